"""Of duplicate keys in data the last counts. DuckDB would take the first, so it never sees one."""

import json
from contextlib import suppress

import msgspec

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


class _DuplicateError(Exception):
    pass


def last_keys_only(data: bytes) -> str:
    """`data` as text. Without a duplicate key, which writers refuse, it is unchanged."""
    text = data.decode()
    with suppress(msgspec.ValidationError):  # A number too large for msgspec.
        if _encode(_decode(data)) == data:
            return text
    try:
        _refuse_duplicates(text)
    except _DuplicateError:
        return _encode(json.loads(text, parse_int=msgspec.Raw, parse_float=msgspec.Raw)).decode()
    return text


def _check_object(pairs: list[tuple[str, object]]) -> None:
    if len(dict(pairs)) < len(pairs):
        raise _DuplicateError


_refuse_duplicates = json.JSONDecoder(object_pairs_hook=_check_object, parse_int=len).decode
