"""An answer as a table, JSON, CSV or Markdown. In each, recorded text stays text."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import msgspec

from ledger.text import printable
from loop_ledger.commands.terminal.console import safe_json
from loop_ledger.queries.sql.confinement import Answer, Batch, Column

_WIDEST_PADDING = 66  # A hash fits. A longer cell is printed whole, and pushes its row along.
_NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|DOUBLE|FLOAT|DECIMAL\([\d,]+\)")
_STEERING = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# Spreadsheets skip leading blanks, and some read the full-width signs as the plain ones.
_FORMULA = re.compile("[\t\n]|[\\s\ufeff]*[-=+@\uff0d\uff1d\uff0b\uff20]")
_MARKUP = re.compile(r"[\\`*\[\]|~$&<>]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
# GitHub makes links of addresses, @names and #numbers, and pictures of :names:, even if escaped.
_LINK_START = re.compile(r"@|#(?=\d)|:(?=//|[a-z+][\w+-]*:)|www(?=\.)", re.IGNORECASE)

_encode = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode


def render(answer: Answer, form: str) -> Iterator[bytes]:
    if form == "json":
        return _json(answer)
    pieces = {"table": _table, "csv": _csv, "markdown": _markdown}[form](answer)
    return (piece.encode() for piece in pieces)


def json_objects(columns: list[Column], rows: Batch) -> Iterator[bytes]:
    names = _distinct([column.name for column in columns])
    readers = [_embedded if column.type == "JSON" else _plain for column in columns]
    for row in rows:
        fields = zip(names, readers, row, strict=True)
        yield _encode({name: read(value) for name, read, value in fields})


def _json(answer: Answer) -> Iterator[bytes]:
    lead = b"["
    for batch in answer.batches:
        if batch:
            yield lead + safe_json(b",\n ".join(json_objects(answer.columns, batch)))
            lead = b",\n "
    yield b"[]\n" if lead == b"[" else b"]\n"


def _table(answer: Answer) -> Iterator[str]:
    names = [printable(column.name) for column in answer.columns]
    widths = [0] * len(names)
    for number, batch in enumerate(answer.batches):
        columns = []
        for index, column in enumerate(answer.columns):
            cells = _cells(column, [row[index] for row in batch])
            widest = max(widths[index], *map(_width, [names[index], *set(cells)]))
            widths[index] = width = min(widest, _WIDEST_PADDING)
            cells = cells if number else [names[index], "-" * width, *cells]
            pad = str.rjust if _NUMERIC.fullmatch(column.type) else str.ljust
            padded = {cell: pad(cell, width + len(cell) - _width(cell)) for cell in set(cells)}
            columns.append(map(padded.__getitem__, cells))
        yield "".join(["  ".join(row).rstrip() + "\n" for row in zip(*columns, strict=True)])
        if not number and not batch:
            yield "(no rows)\n"


def _cells(column: Column, values: list[object]) -> list[str]:
    if column.type == "BIGINT":  # A shortcut, as most columns of a long answer are.
        return ["" if value is None else str(value) for value in values]
    return [printable(value if type(value) is str else _for_people(value)) for value in values]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _csv(answer: Answer) -> Iterator[str]:
    yield _csv_lines([tuple(column.name for column in answer.columns)])
    yield from map(_csv_lines, answer.batches)


def _csv_lines(rows: Batch) -> str:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
        map(_csv_cell, r) for r in rows
    )
    return text.getvalue()


def _csv_cell(value: object) -> str:
    text = _as_text(value)
    if isinstance(value, int | float | Decimal | timedelta):
        return text
    text = _STEERING.sub(lambda found: printable(found[0]), text)
    return "'" + text if _FORMULA.match(text) else text


def _markdown(answer: Answer) -> Iterator[str]:
    yield _markdown_line(tuple(column.name for column in answer.columns))
    rules = ("---:" if _NUMERIC.fullmatch(column.type) else "---" for column in answer.columns)
    yield f"| {' | '.join(rules)} |\n"
    for batch in answer.batches:
        yield "".join(map(_markdown_line, batch))


def _markdown_line(row: tuple[object, ...]) -> str:
    return f"| {' | '.join(map(_markdown_cell, row))} |\n"


def _markdown_cell(value: object) -> str:
    text = printable(_for_people(value))
    text = _MARKUP.sub(lambda found: _ENTITIES.get(found[0]) or "\\" + found[0], text)
    return _LINK_START.sub(r"\g<0>&NoBreak;", text)


def _for_people(value: object) -> str:
    if isinstance(value, datetime):
        return _time(value)[:19] + "Z"
    if isinstance(value, float):
        # Twelve digits hide the noise of sums, but a large number keeps its whole part.
        return f"{value:.0f}" if 1e11 <= abs(value) < 1e18 else f"{value:.12g}"
    if isinstance(value, timedelta):  # Python would spell minus an hour "-1 day, 23:00:00".
        return "-" * (value < timedelta()) + str(abs(value))
    return _as_text(value)


def _as_text(value: object) -> str:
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


def _time(moment: datetime) -> str:
    """The stored form. A TIMESTAMP has no zone, but the session's is UTC."""
    return moment.replace(tzinfo=UTC).isoformat(timespec="microseconds")[:-6] + "Z"


_CONVERSIONS: dict[type, Callable[[Any], object]] = {
    datetime: _time,
    date: date.isoformat,
    time: time.isoformat,
    timedelta: timedelta.total_seconds,
    bytes: bytes.hex,
    list: lambda items: [_plain(item) for item in items],
    tuple: lambda items: [_plain(item) for item in items],
    dict: lambda fields: {_as_text(key): _plain(item) for key, item in fields.items()},
}


def _embedded(text: str | None) -> object:
    try:
        return text and msgspec.Raw(msgspec.json.format(text, indent=-1))
    except (ValueError, RecursionError):  # DuckDB's JSON also admits NaN and trailing commas.
        return text


def _distinct(names: list[str]) -> list[str]:
    """A join can repeat a column's name, and an object can hold it only once."""
    taken: dict[str, None] = {}
    for name in names:
        unique, number = name, 1
        while unique in taken or (unique != name and unique in names):
            unique = f"{name}_{(number := number + 1)}"
        taken[unique] = None
    return list(taken)
