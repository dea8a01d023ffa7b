"""An entry's data: one JSON object, stored without whitespace and otherwise as it was given."""

import json
import re
from collections.abc import Mapping
from typing import Any, NoReturn

import msgspec

from ledger.errors import InputError
from ledger.format.entry import MAX_DATA_SIZE, MAX_NESTING
from ledger.text import shorten

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_reformat = msgspec.json.format
_ESCAPED_LETTER = re.compile(rb"\\u00[5-7]").search
_ALL_BUT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


def compact(text: bytes) -> bytes:
    """Check JSON text as a writer must, and drop its whitespace. Numbers keep their spelling."""
    try:
        data = _reformat(text, indent=-1)
        # Most data is spelled as msgspec would spell it, which rules out a duplicate key.
        is_plain = _encode(_decode(data)) == data
    except (ValueError, RecursionError):
        data = b""
        is_plain = False
    if not is_plain:
        parse_strictly(text)
        data = data or _reformat(text, indent=-1)
    if not data.startswith(b"{"):
        raise InputError(
            f"data must be a JSON object, not {shorten(data[:200].decode(errors='replace'), 40)}. "
            'Wrap it, as in {"value": ...}.'
        )
    return _within_limits(data)


def _within_limits(data: bytes) -> bytes:
    check_size(data)
    if _is_too_deep(data):
        raise _too_deep()
    return data


def check_size(data: bytes) -> None:
    if len(data) > MAX_DATA_SIZE:
        raise InputError("data is over the limit of 1 MiB. Store large content with --attach.")


def encode(value: Mapping[str, object] | msgspec.Struct) -> bytes:
    """Encode Python values, refusing what JSON would change in silence."""
    try:
        data = _encode(value)
        if isinstance(value, dict) and _reads_back_as(data, value):
            return _within_limits(data)
        if b"null" in data:  # msgspec writes NaN and infinity as null.
            json.dumps(msgspec.to_builtins(value), allow_nan=False)
    except RecursionError:
        raise _too_deep() from None
    except (TypeError, ValueError) as error:
        raise InputError(
            f"data cannot be stored as JSON ({error}). Use text, finite numbers, lists and dicts."
        ) from None
    return compact(data)


def _reads_back_as(data: bytes, value: Mapping[str, object]) -> bool:
    """Whether encoding changed nothing, which rules out NaN and a duplicate key."""
    try:
        return bool(_decode(data) == value)
    except (ValueError, ArithmeticError):  # A number that is too large, or a signalling NaN.
        return False


def require_json_types(value: object) -> None:
    """Refuse what `encode` has turned into text that a reader could not tell from the caller's."""
    from decimal import Decimal  # Only the Python API pays for this import.

    pending = [msgspec.to_builtins(value, builtin_types=(bytes, bytearray, memoryview, Decimal))]
    for item in pending:
        if isinstance(item, dict):
            for key in item:
                if not isinstance(key, str):
                    raise InputError(
                        f"data has the key {key!r}, and JSON keys are text. Use str()."
                    )
            pending += item.values()
        elif isinstance(item, list | tuple):
            pending += item
        elif isinstance(item, bytes | bytearray | memoryview):
            raise InputError("data holds bytes, which JSON cannot. Decode them, or attach a file.")
        elif isinstance(item, Decimal) and not item.is_finite():
            raise InputError(f"{item} is not a JSON value. Use None or a string instead.")


def decode(data: bytes) -> dict[str, Any]:
    """Read stored data. Of duplicate keys the last counts, and no number is too large."""
    try:
        fields: dict[str, Any] = _decode(data)
    except msgspec.ValidationError:
        fields = json.loads(data, parse_int=_whole_number)
    return fields


def is_stored_form(data: bytes) -> bool:
    """Whether a verifier accepts `data`: a compact JSON object in UTF-8."""
    try:
        if not data.isascii():
            data.decode()
        return data[:1] == b"{" and not _is_too_deep(data) and _reformat(data, indent=-1) == data
    except ValueError:
        return False


def mentions(data: bytes, field: bytes) -> bool:
    """A quick test that is true whenever `data` could hold `field`, however it is escaped.

    `field` is of lower-case letters and underscores.
    """
    # For bytes, `find` is far quicker than `in`, and quickest for one byte. 92 is a backslash.
    if data.find(field) >= 0:
        return True
    if (escape := data.find(92)) < 0 or (escape := data.find(b"\\u00", escape)) < 0:
        return False
    return _ESCAPED_LETTER(data, escape) is not None


def same_value(left: bytes, right: bytes) -> bool:
    """Whether two objects differ at most in the order of keys and the escaping of text."""
    return left == right or _sorted_form(left) == _sorted_form(right)


def nesting(text: bytes) -> tuple[int, int]:
    """Return how many brackets stay open at the end of `text`, and the most open at once."""
    between_strings = text.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2]
    depth = deepest = 0
    for bracket in b"".join(between_strings).translate(None, _ALL_BUT_BRACKETS):
        depth += 1 if bracket in b"[{" else -1
        deepest = max(deepest, depth)
    return depth, deepest


def parse_strictly(text: bytes) -> object:
    """Parse slowly, to name what is wrong: syntax, a duplicate key, NaN or a lone surrogate."""
    if nesting(text)[1] > 2 * MAX_NESTING:
        raise _too_deep()
    try:
        value = json.loads(
            text.decode(),
            object_pairs_hook=_unique_keys,
            parse_constant=_no_constants,
            parse_int=_whole_number,
        )
        json.dumps(value, ensure_ascii=False).encode()
    except UnicodeDecodeError as error:
        raise InputError(
            f"the JSON is not valid UTF-8 (byte {error.start}). Save it as UTF-8."
        ) from None
    except UnicodeEncodeError:
        raise InputError(
            "the JSON holds a lone surrogate, half of a character. Complete or remove it."
        ) from None
    except json.JSONDecodeError as error:
        raise InputError(
            f"this is not valid JSON: {error.msg} (line {error.lineno}, column {error.colno}). "
            "Fix it there, and check the shell's quoting."
        ) from None
    return value


def _is_too_deep(data: bytes) -> bool:
    # `replace` finds a byte with memchr, which makes it several times quicker than `count`.
    openers = len(data) - len(data.replace(b"[", b"").replace(b"{", b""))
    return openers > MAX_NESTING and nesting(data)[1] > MAX_NESTING


def _sorted_form(data: bytes) -> str:
    return json.dumps(
        json.loads(data, parse_int=lambda n: {"\ud800": n}, parse_float=lambda n: {"\ud800": n}),
        sort_keys=True,
    )  # Numbers compare by spelling; no stored key is a lone surrogate, so none can collide.


def _whole_number(digits: str) -> int | float:
    return int(digits) if len(digits) < 4000 else float(digits)


def _unique_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields: dict[str, object] = {}
    for key, value in pairs:
        if key in fields:
            raise InputError(f"the JSON has the duplicate key {shorten(key)!r}. Keep one of them.")
        fields[key] = value
    return fields


def _no_constants(name: str) -> NoReturn:
    raise InputError(f"{name} is not a JSON value. Use null or a string instead.")


def _too_deep() -> InputError:
    return InputError(f"data is nested more than {MAX_NESTING} levels deep. Flatten it.")
