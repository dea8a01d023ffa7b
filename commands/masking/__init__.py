"""Finds secrets by their shape, their name or their place, and hides nothing around them.

Every hook and every imported transcript comes through here, and a web page can be the input. So no
pattern searches the text: a few plain words are looked for, and patterns are tried only where one
stands. A pattern that can fail reads a bounded stretch, which keeps the time linear. Patterns are
compiled on first use, since compiling them all would take longer than the rest of a hook.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from ledger.files.location import find_folder
from loop_ledger.commands.masking.by_name import NAME_CUES, holds_a_secret, named_secrets
from loop_ledger.commands.masking.by_place import (
    PLACE_CUES,
    placed_secrets,
    reads_a_secret_store,
    stored_values,
)
from loop_ledger.commands.masking.by_shape import is_in_key_after, shaped_secrets
from loop_ledger.commands.masking.settings import read_settings
from loop_ledger.commands.masking.text import MASK, Span, Text, compiled, looks_made_up

__all__ = [
    "MASK",
    "Masker",
    "holds_a_secret",
    "is_in_key_after",
    "ledger_masker",
    "mask",
    "reads_a_secret_store",
]

_Struct = TypeVar("_Struct", bound=msgspec.Struct)

# Fields that hold the ids of public keys, which their names would give out as secrets.
_KEY_IDS = frozenset({"epoch_key", "embedded_key"})
# Rules tell things apart by these fields, and `bin/reset_password:12` is no password.
_LABELS = _KEY_IDS | {"id", "location", "file", "branch", "base", "repo", "oacp_dir"}
_SHORTEST_WITH_A_SECRET = 8
# Most texts are short and tell nothing. For those, one search is quicker than one for each word.
_SHORT = 400
_ANY_CUE = "|".join(re.escape(cue.decode()) for cue in (*NAME_CUES, *PLACE_CUES))
# A terminal's colour code, as it is printed or as JSON spells it.
_COLOUR = r"(?:\x1b|\\{1,8}u001[bB])(?:\[[\d;:]{0,40}[mK]|\(B)"


def mask(text: str, patterns: Iterable[str] = (), *, is_from_store: bool = False) -> str:
    """Replace each secret in a text with MASK.

    `patterns` are a team's own. `is_from_store` says that a secret store printed `text`.
    """
    return _hide(text, _find(text, patterns, is_from_store))


def ledger_masker() -> "Masker":
    """Return the masker for all that a command gathers for the ledger that it finds."""
    folder = find_folder()
    return Masker(read_settings(folder).secrets if folder else (), kept=_LABELS)


class Masker:
    """Masks texts, files and JSON values, and notes each secret that it hid in `found`."""

    def __init__(self, patterns: Iterable[str] = (), kept: frozenset[str] = _KEY_IDS) -> None:
        """A text in one of the `kept` fields is left as it is."""
        self._kept = kept
        self.found: list[str] = []
        self._patterns = tuple(patterns)
        self._harmless: set[str] = set()  # Keys, names and folders come again and again.

    def text(self, text: str) -> str:
        if text in self._harmless:
            return text
        spans = _find(text, self._patterns, is_from_store=False)
        if not spans and len(text) < _SHORT and len(self._harmless) < 10_000:
            self._harmless.add(text)
        self.found += [text[start:end] for start, end in spans]
        return _hide(text, spans)

    def file(self, content: bytes) -> bytes:
        """Mask a file. Every byte outside a secret stays, whether or not it is UTF-8."""
        return self.text(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def struct(self, struct: _Struct) -> _Struct:
        """Return the struct itself if it holds no secret, and else a masked copy."""
        known = len(self.found)
        masked = self.data(msgspec.to_builtins(struct))
        return struct if len(self.found) == known else msgspec.convert(masked, type(struct))

    def data(self, value: Any, name: object = None) -> Any:
        """Mask the texts in a JSON value, which keeps its shape. `name` is the value's field."""
        if isinstance(value, str):
            if value and isinstance(name, str) and holds_a_secret(name, value):
                return self._whole(value)
            return self.text(value)
        if isinstance(value, dict):
            return self._object(value, name)
        if isinstance(value, list | tuple):
            return list(self._items(value, name))
        return value

    def _object(self, fields: dict[str, Any], name: object) -> dict[str, Any]:
        # As in {"name": "API_KEY", "value": ...}.
        label = next((fields[key] for key in ("name", "key", "Name", "Key") if key in fields), None)
        masked: dict[str, Any] = {}
        for key, value in fields.items():
            masked_key = self.text(key)
            while masked_key in masked:  # Two keys that were masked alike.
                masked_key += "'"
            if key in self._kept and isinstance(value, str):
                masked[masked_key] = value
            elif name in ("secrets", "passwords"):
                masked[masked_key] = self.data(value, name)
            else:
                masked[masked_key] = self.data(value, label if key in ("value", "Value") else key)
        return masked

    def _items(self, items: Sequence[Any], name: object) -> Iterator[Any]:
        before = ""
        is_in_key = False
        for item in items:
            if not isinstance(item, str):
                yield self.data(item, name)
                continue
            if is_in_key or (before in ("-u", "--user") and ":" in item):
                yield self._whole(item)
            elif before.startswith("-") or (before and len(items) == 2 and looks_made_up(item)):
                yield self.data(item, before)  # As in ["--token", ...] or ["X-Auth-Token", ...].
            else:
                yield self.data(item, name)
            is_in_key = is_in_key_after(item, is_in_key)
            before = item

    def _whole(self, secret: str) -> str:
        if secret != MASK:
            self.found.append(secret)
        return MASK


def _find(text: str, patterns: Iterable[str], is_from_store: bool) -> list[Span]:
    if "\x1b" in text or "\\u001" in text:
        colours = [code.span() for code in compiled(_COLOUR).finditer(text)]
        plain = compiled(_COLOUR).sub("", text)
        return _among_colours(_find_in_plain(plain, patterns, is_from_store), colours)
    return _find_in_plain(text, patterns, is_from_store)


def _find_in_plain(text: str, patterns: Iterable[str], is_from_store: bool) -> list[Span]:
    spans = [
        match.span("secret" if match.groupdict().get("secret") else 0)
        for pattern in patterns
        for match in compiled(pattern).finditer(text)
    ]
    if is_from_store:
        spans += stored_values(text)
    is_digest = not text.lstrip("0123456789abcdef")  # Most of the long words in recorded data.
    if len(text) >= _SHORTEST_WITH_A_SECRET and not is_digest:
        spans += _known_secrets(text)
    # What is masked already is no secret, even if a cut has taken the end of the mask.
    return [(start, end) for start, end in spans if not MASK.startswith(text[start:end])]


@lru_cache(maxsize=32)  # A call's result repeats its request.
def _known_secrets(whole: str) -> tuple[Span, ...]:
    text = Text(whole)
    spans = shaped_secrets(text)
    if len(whole) > _SHORT or compiled(_ANY_CUE).search(text.lowered.decode()):
        spans += named_secrets(text)
        spans += placed_secrets(text)
    return tuple(spans)


def _among_colours(spans: list[Span], colours: list[Span]) -> list[Span]:
    """Move spans of the text without its colour codes to where they lie in the text with them."""
    removed = [0]  # How many characters the first so many codes take.
    places = []  # Of each code, in the text without them.
    for start, end in colours:
        places.append(start - removed[-1])
        removed.append(removed[-1] + end - start)
    return [
        (start + removed[bisect_right(places, start)], end + removed[bisect_left(places, end)])
        for start, end in spans
    ]


def _hide(text: str, spans: list[Span]) -> str:
    parts: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not parts:
            parts += (text[done:start], MASK)
        done = max(done, end)
    return "".join(parts) + text[done:]
