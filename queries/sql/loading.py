"""Bulk inserts of derived rows, as a few long strings that DuckDB splits on a second thread."""

import gc
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

import msgspec

from loop_ledger.queries.sql.database import Database
from loop_ledger.queries.sql.table import Row, columns_of

_BATCH_ROWS = 8192


class Loader:
    """One transaction of inserts."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._cursor = database.connection.cursor()
        self._cursor.begin()
        self._worker = ThreadPoolExecutor(1)
        self._running: Future[object] = Future()
        self._running.set_result(None)
        self._rows: dict[type[Row], list[Row]] = {}

    def add_rows(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if (batch := self._rows.get(type(row))) is None:
                batch = self._rows[type(row)] = []
            batch.append(row)
            if len(batch) >= _BATCH_ROWS:
                self._send_rows(type(row))

    def flush(self) -> None:
        for table in list(self._rows):
            self._send_rows(table)

    def __enter__(self) -> Self:
        gc.disable()  # Millions of objects and no cycles: collecting would only cost time.
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        gc.enable()
        with self._cursor, self._worker:
            if failure is None:
                self.flush()
                self._running.result()
                self._cursor.commit()

    def _send_rows(self, table: type[Row]) -> None:
        select, texts = as_select(self._rows.pop(table))
        self._running.result()  # One batch loads while the next is made, which bounds memory.
        self._database.make_room(sum(map(len, texts)))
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
