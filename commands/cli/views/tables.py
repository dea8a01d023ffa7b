"""An answer as a table, JSON, CSV or Markdown. In each, recorded text stays text."""

import csv
import io
import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from decimal import Decimal

from ledger.text import printable
from loop_ledger.commands.terminal.console import safe_json, write
from loop_ledger.commands.terminal.escaping import csv_text, markdown_text
from loop_ledger.queries.sql.confinement import Answer, Batch, Column
from loop_ledger.queries.sql.values import as_text, json_objects, time_text

_WIDEST_PADDING = 66  # A hash fits. A longer cell is printed whole, and pushes its row along.
_NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|DOUBLE|FLOAT|DECIMAL\([\d,]+\)")


def show(answer: Answer, form: str) -> None:
    for piece in render(answer, form):
        write(piece)


def render(answer: Answer, form: str) -> Iterator[bytes]:
    if form == "json":
        return _json(answer)
    pieces = {"table": _table, "csv": _csv, "markdown": _markdown}[form](answer)
    return (piece.encode() for piece in pieces)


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
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, r) for r in rows)
    return text.getvalue()


def _csv_cell(value: object) -> str:
    text = as_text(value)
    return text if isinstance(value, int | float | Decimal | timedelta) else csv_text(text)


def _markdown(answer: Answer) -> Iterator[str]:
    yield _markdown_line(tuple(column.name for column in answer.columns))
    rules = ("---:" if _NUMERIC.fullmatch(column.type) else "---" for column in answer.columns)
    yield f"| {' | '.join(rules)} |\n"
    for batch in answer.batches:
        yield "".join(map(_markdown_line, batch))


def _markdown_line(row: tuple[object, ...]) -> str:
    return f"| {' | '.join(map(_markdown_cell, row))} |\n"


def _markdown_cell(value: object) -> str:
    return markdown_text(_for_people(value))


def _for_people(value: object) -> str:
    if isinstance(value, datetime):
        return time_text(value, "seconds")
    if isinstance(value, float):
        # Twelve digits hide the noise of sums, but a large number keeps its whole part.
        return f"{value:.0f}" if 1e11 <= abs(value) < 1e18 else f"{value:.12g}"
    if isinstance(value, timedelta):  # Python would spell minus an hour "-1 day, 23:00:00".
        return "-" * (value < timedelta()) + str(abs(value))
    return as_text(value)
