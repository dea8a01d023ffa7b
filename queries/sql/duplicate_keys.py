"""Of duplicate keys in data the last counts. DuckDB would take the first, so it never sees one."""

import json

import msgspec

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


class _DuplicateError(Exception):
    pass


def last_keys_only(data: bytes) -> str:
    """`data` as text. Without a duplicate key, which writers refuse, it is unchanged."""
    text = data.decode()
    try:
        fields = _decode(data)
        # Every key ends in `":`, so the first test settles flat data, and the second most else.
        if len(fields) == text.count('":') or _encode(fields) == data:
            return text
    except msgspec.ValidationError:
        pass  # A number too large for msgspec.
    try:
        _refuse_duplicates(text)
    except _DuplicateError:
        return _encode(json.loads(text, parse_int=msgspec.Raw, parse_float=msgspec.Raw)).decode()
    return text


def _check_object(pairs: list[tuple[str, object]]) -> None:
    if len(dict(pairs)) < len(pairs):
        raise _DuplicateError


_refuse_duplicates = json.JSONDecoder(object_pairs_hook=_check_object, parse_int=len).decode
