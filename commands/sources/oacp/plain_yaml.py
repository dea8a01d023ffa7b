"""Reads untrusted YAML into plain values and structs, within fixed bounds, and writes YAML."""

import re
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, TypeVar

import msgspec
import yaml

from ledger.text import shorten, storable

_MAX_DEPTH = 32
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS: dict[str, bool | None] = dict.fromkeys(("", "~", "null", "Null", "NULL")) | {
    spell(word): value
    for value, words in ((True, ("true", "yes", "on")), (False, ("false", "no", "off")))
    for word in words
    for spell in (str.lower, str.title, str.upper)
}
# Longer runs of digits stay text: a commit id may hold no letter.
_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})(\.[0-9]*(e[-+][0-9]{1,2})?)?").fullmatch
_Shape = TypeVar("_Shape", bound=msgspec.Struct)


class YamlError(ValueError):
    pass


class UnboundedError(YamlError):
    """The document nests too deeply, or its aliases multiply it."""


def load(text: str | bytes, *, typed: bool = True) -> Any:
    """Read YAML into dicts, lists and scalars, which are all strings unless `typed`.

    Tags are not obeyed. PyYAML's own loaders recurse without limit, so this builds the values from
    its parser's events.
    """
    try:
        return _build(_Loader(text), typed, allowance=8 * len(text) + 10_000)
    except (yaml.YAMLError, UnicodeError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or getattr(error, "reason", "bad encoding")
        where = f" on line {mark.line + 1}" if mark else ""
        raise YamlError(f"it is not valid YAML: {cause}{where}") from None


def _build(parser: Any, typed: bool, allowance: int) -> Any:
    anchors: dict[str, tuple[Any, int]] = {}  # Each with its size once expanded.
    stack: list[tuple[list[Any], str | None, int]] = []
    items: list[Any] = []
    size = 0
    while (event := parser.get_event()) is not None:
        kind = type(event)
        start = size
        if kind is yaml.ScalarEvent:
            value = event.value
            anchor = event.anchor
            size += len(value) + 1
            if typed and event.implicit[0]:
                value = _typed(value)
            if type(value) is str and not value.isascii():
                value = storable(value)
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            if len(stack) == _MAX_DEPTH:
                raise UnboundedError(f"it nests more than {_MAX_DEPTH} levels deep")
            stack.append((items, event.anchor, size))
            items = []
            size = size + 1
            continue
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            value = _mapping(items) if kind is yaml.MappingEndEvent else items
            items, anchor, start = stack.pop()
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise UnboundedError("an alias refers to itself, or to nothing")
            value, weight = anchors[event.anchor]
            anchor = None
            size = size + weight
            if size > allowance:
                raise UnboundedError("its aliases expand without bound")
        else:
            continue
        if anchor:
            anchors[anchor] = value, size - start
        items.append(value)
    documents = [document for document in items if document not in (None, "")]
    if len(documents) > 1:
        raise YamlError("it holds more than one YAML document")
    return documents[0] if documents else None


def _typed(text: str) -> object:
    if number := _NUMBER(text):
        return float(text) if number[2] else int(text)
    return _WORDS.get(text, text)


def _mapping(items: list[Any]) -> dict[Any, Any]:
    try:
        mapping = dict(zip(items[::2], items[1::2], strict=True))
    except TypeError:
        raise YamlError("a key is a list or a mapping") from None
    if 2 * len(mapping) != len(items):
        keys = sorted(map(str, items[::2]))
        twice = next((a for a, b in pairwise(keys) if a == b), "?")
        raise YamlError(f"the key `{shorten(twice)}` appears twice")
    inherited = mapping.pop("<<", None)
    if isinstance(inherited, dict):
        return inherited | mapping
    return mapping


def dump(mapping: dict[str, Any]) -> str:
    """Write YAML without folded lines, and check that it reads back as `mapping`."""
    for allow_unicode in (True, False):
        text = yaml.safe_dump(mapping, sort_keys=False, allow_unicode=allow_unicode, width=1 << 30)
        # A block scalar, which will hold this text, would turn other line breaks into LF.
        if not re.search("[\x85\u2028\u2029\ufeff]", text) and yaml.safe_load(text) == mapping:
            return text
    raise YamlError("it cannot be written as YAML that reads back the same")


def quoted(text: str) -> str:
    """Write `text` as one double-quoted line of ASCII."""
    return yaml.safe_dump(text, default_style='"', width=1 << 30).rstrip("\n")


def fit(
    shape: type[_Shape], given: object, names: Iterable[str], defaults: Mapping[str, object]
) -> tuple[_Shape, list[str]]:
    """Fill a struct with those of `names` that fit, from a mapping that somebody else wrote.

    Also returns those of `defaults` that were missing or mistyped.
    """
    mapping = given if isinstance(given, dict) else {}
    fields = {name: value for name in names if (value := mapping.get(name)) is not None}
    if (fitted := _converted(shape, {**defaults, **fields})) is None:
        fields = {k: v for k, v in fields.items() if _converted(shape, {**defaults, k: v})}
        fitted = msgspec.convert({**defaults, **fields}, shape)
    return fitted, [name for name in defaults if name not in fields]


def _converted(shape: type[_Shape], fields: dict[str, Any]) -> _Shape | None:
    try:
        return msgspec.convert(fields, shape)
    except msgspec.ValidationError:
        return None
