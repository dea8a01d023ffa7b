"""Bulk inserts into DuckDB, which run on other threads while the next rows are being made.

Derived rows go in as a few long JSON arrays, one for each column. Entries flow through a pipe, in
one INSERT: a parameter would be copied several times over, and a file would need a disk.
"""

import json
import os
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Self

import duckdb
import msgspec

from ledger.format.entry import Entry
from loop_ledger.queries.sql import schema
from loop_ledger.queries.sql.database import ROW_GROUP_SIZE, Database
from loop_ledger.queries.sql.table import Columns, Row, as_select, columns_of

_BATCH_BYTES = 2 << 20
_MOST_WAITING = 32 << 20  # Bytes. They let the reading go on while DuckDB compresses.
_BUFFER = 4 << 20
_LONGEST_HEAD = 4096
# No verified header or data holds a raw control character, so nothing needs quoting.
_READ = (
    f"FROM read_csv($pipe, columns = {columns_of(schema.Event)}, auto_detect = false, "
    "header = false, delim = '\t', new_line = '\\n', quote = '', escape = '', parallel = false, "
    "buffer_size = $buffer, max_line_size = $buffer)"
)
_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


class RowLoader:
    """Inserts derived rows, in one transaction."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._cursor = database.connection.cursor()
        self._cursor.begin()
        self._worker = ThreadPoolExecutor(1)
        self._running: Future[object] | None = None
        self._waiting: dict[type[Row], list[Columns]] = {}
        self._waiting_bytes: dict[type[Row], int] = {}

    def add(self, tables: dict[type[Row], Columns]) -> None:
        for table, columns in tables.items():
            self._waiting.setdefault(table, []).append(columns)
            self._waiting_bytes[table] = self._waiting_bytes.get(table, 0) + sum(map(len, columns))
            if self._waiting_bytes[table] >= _BATCH_BYTES:
                self._send(table)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._cursor, self._worker:
            if failure is None:
                for table in list(self._waiting):
                    self._send(table)
                self._wait()
                self._cursor.commit()

    def _send(self, table: type[Row]) -> None:
        select, parameters = as_select(table, self._waiting.pop(table))
        self._wait()  # One batch loads while the next is made, which bounds the memory.
        self._database.make_room(self._waiting_bytes.pop(table))
        statement = f"INSERT INTO {self._database.destination(table)} {select}"
        self._running = self._worker.submit(self._cursor.execute, statement, parameters)

    def _wait(self) -> None:
        if self._running:
            self._running.result()


class EventPipe:
    """Inserts entries into `events`. After a failure, the table must be thrown away."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._group: deque[tuple[int, int]] = deque()  # The newest pages' entries and bytes.
        self._insert: _Insert | None = None  # Made late: workers are forked only beside no thread.

    def add(self, entries: list[Entry]) -> None:
        longest = _LONGEST_HEAD + max(len(entry.data or b"") for entry in entries)
        if self._insert is None or longest > self._insert.buffer:
            self.close()  # Writers keep data to 1 MiB, but a verifier accepts more.
            self._insert = _Insert(self._database, max(_BUFFER, 2 * longest))
        lines = _as_lines(entries)
        self._group.append((len(entries), len(lines)))
        while sum(count for count, _ in self._group) - self._group[0][0] >= ROW_GROUP_SIZE:
            self._group.popleft()
        self._database.make_room(sum(size for _, size in self._group))
        self._insert.write(lines)

    def close(self) -> None:
        insert = self._insert
        self._insert = None
        if insert:
            insert.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            self.close()
        except duckdb.Error:
            if failure is None:  # Else the first failure is the one to tell.
                raise


class _Insert:
    def __init__(self, database: Database, buffer: int) -> None:
        self.buffer = buffer
        self._statement = f"INSERT INTO {database.destination(schema.Event)} {_READ}"
        self._cursor = database.connection.cursor()
        self._reader = ThreadPoolExecutor(1)
        self._writer = ThreadPoolExecutor(1)
        self._waiting: deque[tuple[Future[int], int]] = deque()
        self._waiting_bytes = 0
        reading, writing = os.pipe()
        self._pipe = open(writing, "wb")  # noqa: SIM115
        self._inserted = self._reader.submit(self._read, reading)

    def write(self, lines: bytes) -> None:
        self._waiting.append((self._writer.submit(self._pipe.write, lines), len(lines)))
        self._waiting_bytes += len(lines)
        while self._waiting_bytes > _MOST_WAITING:
            written, size = self._waiting.popleft()
            self._waiting_bytes -= size
            if isinstance(written.exception(), BrokenPipeError):
                self._inserted.result()
            written.result()

    def finish(self) -> None:
        # They close from the last to the first. A pipe breaks only if the INSERT has failed.
        with self._reader, suppress(BrokenPipeError), self._pipe, self._writer:
            for written, _ in self._waiting:
                written.result()
        self._inserted.result()

    def _read(self, reading: int) -> None:
        with open(reading, "rb"), self._cursor:
            options = {"pipe": f"/dev/fd/{reading}", "buffer": self.buffer}
            self._cursor.execute(self._statement, options)


def _as_lines(entries: list[Entry]) -> bytes:
    parts: list[bytes] = []
    for entry in entries:
        h = entry.header
        head = (
            f"{h.seq}\t{h.recorded_at}\t{h.occurred_at}\t{h.stream}\t{h.version}\t{h.type}\t"
            f"{h.actor}\t{entry.role}\t{h.key}\t{h.id}\t{entry.hash}\t"
        )
        parts += head.encode(), last_keys_only(entry.data) if entry.data else b"", b"\n"
    return b"".join(parts)


class _DuplicateError(Exception):
    pass


def last_keys_only(data: bytes) -> bytes:
    """Keeps only the last of duplicate keys, as the format says. DuckDB would take the first.

    Without a duplicate key, which writers refuse, `data` is unchanged.
    """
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
