"""Of duplicate keys in data the last counts. DuckDB would take the first, so it never sees one."""

import json

import msgspec

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


class _DuplicateError(Exception):
    pass


def last_keys_only(data: bytes) -> bytes:
    """Without a duplicate key, which writers refuse, `data` is unchanged."""
    try:
        fields = _decode(data)
        # Every key ends in `":`, so the count settles flat data that is spelled in another way.
        if _encode(fields) == data or len(fields) == data.count(b'":'):
            return data
    except msgspec.ValidationError:
        pass  # A number too large for msgspec.
    try:
        _refuse_duplicates(data.decode())
    except _DuplicateError:
        return _encode(json.loads(data, parse_int=msgspec.Raw, parse_float=msgspec.Raw))
    return data


def _check_object(pairs: list[tuple[str, object]]) -> None:
    if len(dict(pairs)) < len(pairs):
        raise _DuplicateError


_refuse_duplicates = json.JSONDecoder(object_pairs_hook=_check_object, parse_int=len).decode
