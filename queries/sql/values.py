"""DuckDB's values as JSON and as text."""

from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import msgspec

from loop_ledger.queries.sql.confinement import Batch, Column

_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode


def json_objects(columns: list[Column], rows: Batch) -> Iterator[bytes]:
    names = _distinct([column.name for column in columns])
    readers = [_embedded if column.type == "JSON" else _plain for column in columns]
    for row in rows:
        fields = zip(names, readers, row, strict=True)
        yield _encode({name: read(value) for name, read, value in fields})


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, bool | list | tuple | dict):
        return _encode(_plain(value)).decode()
    return str(_plain(value))


def _plain(value: Any) -> Any:
    convert = _CONVERSIONS.get(type(value))
    return value if convert is None else convert(value)


def time_text(moment: datetime, timespec: str = "microseconds") -> str:
    """An instant in UTC. A TIMESTAMP, such as AT TIME ZONE gives, is no instant, and gets no Z."""
    if moment.tzinfo is None:
        return moment.isoformat(timespec=timespec)
    return moment.astimezone(UTC).isoformat(timespec=timespec).removesuffix("+00:00") + "Z"


_CONVERSIONS: dict[type, Callable[[Any], object]] = {
    datetime: time_text,
    date: date.isoformat,
    time: time.isoformat,
    timedelta: timedelta.total_seconds,
    bytes: bytes.hex,
    list: lambda items: [_plain(item) for item in items],
    tuple: lambda items: [_plain(item) for item in items],
    dict: lambda fields: {as_text(key): _plain(item) for key, item in fields.items()},
}


def _embedded(text: str | None) -> object:
    try:
        return text and msgspec.Raw(msgspec.json.format(text, indent=-1))
    except (ValueError, RecursionError):  # DuckDB's JSON also admits NaN and trailing commas.
        return text


def _distinct(names: list[str]) -> list[str]:
    """Numbers the names that a join repeats, since an object can hold each only once."""
    taken: dict[str, None] = {}
    for name in names:
        unique = name
        number = 1
        while unique in taken or (unique != name and unique in names):
            number += 1
            unique = f"{name}_{number}"
        taken[unique] = None
    return list(taken)
