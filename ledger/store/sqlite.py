"""The default store: one SQLite file, through eventsourcing's recorder."""

import sqlite3
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from operator import itemgetter
from typing import Any

import msgspec
from eventsourcing.persistence import IntegrityError, PersistenceError, StoredEvent
from eventsourcing.sqlite import (
    SQLiteAggregateRecorder,
    SQLiteApplicationRecorder,
    SQLiteConnection,
    SQLiteDatastore,
    SQLiteTransaction,
)

from ledger.errors import BrokenChainError, ConflictError, StoreUnavailableError
from ledger.files.location import WRITE_LOCK_FILE
from ledger.store.base import PAGE_BYTES, Newest, Row, Store
from ledger.store.lock import FileLock
from ledger.store.sqlite_connection import Connection

_POLL_SECONDS = 0.1
_state_of = itemgetter(1)
# The casts keep a tampered column from raising anything but a failed verification.
_COLUMNS = "CAST(originator_version AS INTEGER), CAST(coalesce(state, '') AS BLOB)"
_SELECT = f"SELECT {_COLUMNS} FROM stored_events WHERE originator_id = ? "
_NEWEST_OF_ONE = _SELECT + "ORDER BY originator_version DESC LIMIT 1"
_NEWEST = f"""
SELECT name.value, {_COLUMNS} FROM json_each(?) AS name CROSS JOIN stored_events
WHERE stored_events.rowid = (
    SELECT rowid FROM stored_events WHERE originator_id = name.value
    ORDER BY originator_version DESC LIMIT 1
)"""


class _Datastore(SQLiteDatastore):
    """Lends the recorders our one connection: their own pool has no hook for setting pragmas."""

    def __init__(self, connection: Connection) -> None:
        super().__init__("", originator_id_type="text")
        self._connection = connection

    def transaction(self, *, commit: bool) -> SQLiteTransaction:  # type: ignore[override]
        lent = self._connection.use(lambda current: SQLiteConnection(current, max_age=None))
        return SQLiteTransaction(lent, commit=commit)


class SQLiteStore(Store):
    """For one thread at a time. Inserts go through the recorder; reads are plain SQL on its
    table, since the recorder has no bulk look-up and builds an object for every row."""

    def __init__(self, path: str, wait: float, *, create: bool = False) -> None:
        self._wait = wait
        self._connection = Connection(path, wait, create=create)
        datastore = _Datastore(self._connection)
        self._run("PRAGMA journal_mode = WAL" if create else "SELECT 1")
        if create:
            try:
                SQLiteApplicationRecorder(datastore).create_table()
            except (sqlite3.Error, PersistenceError) as error:
                raise self._connection.translate(error) from error
        # On the same table, this recorder inserts many rows in one call.
        self._recorder = SQLiteAggregateRecorder(datastore)

    @contextmanager
    def writing(self, originators: Collection[str] = ()) -> Iterator[Newest]:
        try:
            lock = self._take_lock()
        except StoreUnavailableError:
            if not self._connection.follow_move():
                raise
            lock = self._take_lock()
        try:
            yield self.newest(originators)
        finally:
            lock.release()

    def _take_lock(self) -> FileLock:
        lock = FileLock(f"{self._connection.folder}/{WRITE_LOCK_FILE}", self._wait)
        lock.acquire()
        # A long-lived writer must not go on appending to a file that nobody reads any more.
        if not self._connection.is_current():
            lock.release()
            raise StoreUnavailableError(
                f"{self._connection.path} was moved or replaced while it was open. Open it again.",
                code="store-moved",
            )
        return lock

    def insert(self, rows: Sequence[Row]) -> None:
        try:
            self._recorder.insert_events([StoredEvent(o, v, "", state) for o, v, state in rows])
        except IntegrityError as error:
            raise ConflictError("another writer got there first. Retry.") from error
        except (sqlite3.Error, PersistenceError) as error:
            self._connection.use(sqlite3.Connection.rollback)
            raise self._connection.translate(error) from error

    def newest(self, originators: Collection[str]) -> Newest:
        if len(originators) == 1:
            return {name: row for name in originators for row in self._run(_NEWEST_OF_ONE, name)}
        rows = self._run(_NEWEST, msgspec.json.encode(list(originators)).decode())
        return {name: (version, state) for name, version, state in rows}

    def originators(self, prefix: str) -> list[str]:
        statement = "SELECT DISTINCT originator_id FROM stored_events WHERE originator_id GLOB ?"
        return [name for (name,) in self._run(statement, prefix + "*")]

    def select(self, originator: str, after: int, limit: int) -> list[tuple[int, bytes]]:
        statement = _SELECT + "AND originator_version > ? ORDER BY originator_version LIMIT ?"

        def read(connection: sqlite3.Connection) -> list[tuple[int, bytes]]:
            rows: list[tuple[int, bytes]] = []
            size = 0
            with closing(connection.execute(statement, (originator, after, limit))) as cursor:
                while size <= PAGE_BYTES and (more := cursor.fetchmany(16)):
                    rows += more
                    size += sum(map(len, map(_state_of, more)))
            return rows

        try:
            return self._connection.use(read)
        except BrokenChainError:
            if limit == 1:
                raise
            return self.select(originator, after, limit // 2)  # The rows before the damage count.

    def fetch(self, originator: str, versions: Collection[int]) -> dict[int, bytes]:
        statement = _SELECT + "AND originator_version IN (SELECT value FROM json_each(?))"
        return dict(self._run(statement, originator, msgspec.json.encode(list(versions)).decode()))

    def require_erasing(self) -> None:
        self._run("DELETE FROM stored_events WHERE false")

    def erase(self, states: Mapping[tuple[str, int], bytes | None]) -> None:
        where = "WHERE originator_id = ? AND originator_version = ?"
        self._run("BEGIN IMMEDIATE")
        try:
            for key, state in states.items():
                if state is None:
                    self._run(f"DELETE FROM stored_events {where}", *key)
                else:
                    self._run(f"UPDATE stored_events SET state = ? {where}", state, *key)
            self._run("COMMIT")
        finally:
            self._connection.use(sqlite3.Connection.rollback)
        # `secure_delete` zeroes the rows' pages. Splitting a page can leave stale copies of a row
        # in its unused space, which only rebuilding the file removes.
        self._run("VACUUM")
        self.empty_log()

    def empty_log(self) -> None:
        """Move all that the write-ahead log holds into the database file."""
        if self._run("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            raise StoreUnavailableError(
                "a reader keeps the write-ahead log in use, so it could not be emptied. "
                "Run the same command again once that reader is done."
            )

    def changes(self) -> Iterator[None]:
        while True:  # SQLite has no notifications.
            yield
            time.sleep(_POLL_SECONDS)

    def before_fork(self) -> None:
        """SQLite forbids a child to use a database that was open at the fork."""
        self._connection.disconnect()

    def close(self) -> None:
        self._connection.close()

    def _run(self, statement: str, *parameters: object) -> list[Any]:
        return self._connection.use(
            lambda current: current.execute(statement, parameters).fetchall()
        )
