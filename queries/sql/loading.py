"""Bulk inserts. Rows travel as a few long strings, which DuckDB splits on a second thread."""

import gc
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

import msgspec

from ledger.format.entry import Entry
from loop_ledger.queries.sql import schema
from loop_ledger.queries.sql.database import Database
from loop_ledger.queries.sql.duplicate_keys import last_keys_only
from loop_ledger.queries.sql.table import Row, columns_of

_BATCH_ROWS = 8192
_BATCH_CHARACTERS = 16 << 20
# No verified header or data holds a raw control character, so these two need no escaping.
_SPLIT_EVENTS = (
    "SELECT f[1], f[2], f[3], f[4], f[5], f[6], f[7], f[8], f[9], f[10], f[11], nullif(f[12], '') "
    "FROM (SELECT string_split(unnest(string_split(?, chr(10))), chr(9)) AS f)"
)


class Loader:
    """One transaction of inserts."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._cursor = database.connection.cursor()
        self._cursor.begin()
        self._worker = ThreadPoolExecutor(1)  # Its thread starts late, so a verifier can fork.
        self._running: Future[object] = Future()
        self._running.set_result(None)
        self._lines: list[str] = []
        self._characters = 0
        self._rows: dict[type[Row], list[Row]] = {}

    def add_entries(self, entries: list[Entry]) -> None:
        lines = [
            f"{(h := entry.header).seq}\t{h.recorded_at}\t{h.occurred_at}\t{h.stream}\t"
            f"{h.version}\t{h.type}\t{h.actor}\t{entry.role}\t{h.key}\t{h.id}\t{entry.hash}\t"
            f"{last_keys_only(entry.data) if entry.data else ''}"
            for entry in entries
        ]
        self._lines += lines
        self._characters += sum(map(len, lines))
        if len(self._lines) >= _BATCH_ROWS or self._characters >= _BATCH_CHARACTERS:
            self._send_entries()

    def add_rows(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if (batch := self._rows.get(type(row))) is None:
                batch = self._rows[type(row)] = []
            batch.append(row)
            if len(batch) >= _BATCH_ROWS:
                self._send_rows(type(row))

    def __enter__(self) -> Self:
        gc.disable()  # Millions of objects and no cycles: collecting would only cost time.
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        gc.enable()
        with self._cursor, self._worker:
            if failure is None:
                self._send_entries()
                for table in list(self._rows):
                    self._send_rows(table)
                self._running.result()
                self._cursor.commit()

    def _send_entries(self) -> None:
        if self._lines:
            self._database.count_data(self._characters, len(self._lines))
            self._send(schema.Event, _SPLIT_EVENTS, ["\n".join(self._lines)])
            self._lines, self._characters = [], 0

    def _send_rows(self, table: type[Row]) -> None:
        self._send(table, *as_select(self._rows.pop(table)))

    def _send(self, table: type[Row], select: str, texts: list[str]) -> None:
        self._running.result()  # One batch loads while the next is made, which bounds memory.
        statement = f"INSERT INTO {self._database.destination(table)} {select}"
        self._running = self._worker.submit(self._cursor.execute, statement, texts)


def as_select(rows: list[Row]) -> tuple[str, list[str]]:
    """A query that gives these rows of one table, and its parameters."""
    arrays = [
        f"unnest(from_json(?, '[\"{kind}\"]'))" for kind in columns_of(type(rows[0])).values()
    ]
    by_column = zip(*map(msgspec.structs.astuple, rows), strict=True)
    texts = [msgspec.json.encode(values).decode() for values in by_column]
    return "SELECT " + ", ".join(arrays), texts
