"""The default store: one SQLite file, written through eventsourcing's recorder."""

import os
import sqlite3
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from operator import itemgetter
from typing import Any, TypeVar

import msgspec
from eventsourcing.persistence import IntegrityError, PersistenceError, StoredEvent
from eventsourcing.sqlite import (
    SQLiteAggregateRecorder,
    SQLiteApplicationRecorder,
    SQLiteConnection,
    SQLiteDatastore,
    SQLiteTransaction,
)

from ledger.errors import (
    BrokenChainError,
    ConflictError,
    LedgerError,
    StoreUnavailableError,
    read_only,
)
from ledger.files.location import URL_FILE, WRITE_LOCK_FILE, current_place
from ledger.store.base import PAGE_BYTES, Newest, Row, Store
from ledger.store.lock import FileLock
from ledger.store.sqlite_uri import database_uri

_POLL_SECONDS = 0.05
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

_Result = TypeVar("_Result")
_PRAGMAS = (
    "synchronous = FULL",
    "fullfsync = ON",
    "secure_delete = ON",
    "wal_autocheckpoint = 400",  # A short log is soon reused, and syncs faster than one that grows.
)
_CLOCK_TICK = 0.02  # Two writes within this many seconds can leave a file with the same time.
_SETTLING_SECONDS = 2.0
# SQLITE_ERROR is also what a faulty URI or a library that is too old gives.
_DAMAGE = ("no such table: stored_events", "no such column", "unsupported file format")


class Connection:
    """One SQLite connection, which also works for a guest: a user who may only read.

    Reading needs the write-ahead log, which exists only while someone has the database open. A
    guest cannot create it, and so opens the file as immutable, without locks. SQLite may then
    return anything if the file changes, so such a read counts only if the file stood still.
    """

    def __init__(self, path: str, wait: float, *, create: bool) -> None:
        self._wait = wait
        self._mode = "rwc" if create else "rw"
        self._current: sqlite3.Connection | None = None
        self._immutable_at: tuple[int, ...] | None = None
        self._point_at(os.path.abspath(path))

    def _point_at(self, path: str) -> None:
        self.path = path
        self.folder = os.path.dirname(path)
        self._is_guest = not os.access(self.folder, os.W_OK)
        self._inode = _inode_of(path)

    def is_current(self) -> bool:
        """Whether the file that was opened is still the folder's ledger."""
        is_in_postgres = os.access(f"{self.folder}/{URL_FILE}", os.F_OK)
        return not is_in_postgres and _inode_of(self.path) == self._inode

    def follow_move(self) -> bool:
        """If the ledger has moved into git's folder, use it there from now on."""
        folder = current_place(self.folder)
        if folder == self.folder:
            return False
        self.disconnect()
        self._point_at(os.path.join(folder, os.path.basename(self.path)))
        return True

    def use(self, work: Callable[[sqlite3.Connection], _Result]) -> _Result:
        """Run `work` on the connection, and translate its errors. It may run more than once."""
        started = time.monotonic()
        while True:
            failure: sqlite3.Error | None = None
            try:
                result = work(self._current or self._connect())
            except sqlite3.Error as error:
                failure = error
            if failure is not None and self.follow_move():
                continue
            waited = time.monotonic() - started
            if self._immutable_at is not None and self._immutable_at != self._stamp():
                if waited > max(self._wait, _SETTLING_SECONDS):
                    raise StoreUnavailableError(f"{self.path} keeps changing as it is read. Retry.")
            elif failure is None:
                return result
            elif self._is_guest and _is_log_in_flux(failure) and waited < _SETTLING_SECONDS:
                time.sleep(_CLOCK_TICK)
            else:
                raise self.translate(failure) from failure
            self.disconnect()

    def disconnect(self) -> None:
        """Close the connection, so that the next use opens a new one."""
        self.close()
        self._current = None

    def close(self) -> None:
        if self._current is not None:
            self._current.close()

    def translate(self, error: BaseException) -> LedgerError:
        name = getattr(error.__cause__ or error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) or str(error).startswith(_DAMAGE):
            return BrokenChainError(f"{self.path} is damaged ({error})", code="store-damaged")
        if name.startswith("SQLITE_BUSY"):
            return StoreUnavailableError(
                f"another program holds {self.path} locked. Close it, then retry.", code="locked"
            )
        if self._is_guest and name == "SQLITE_READONLY":
            return read_only(self.folder)
        return StoreUnavailableError(
            f"cannot use {self.path} ({error}). "
            "Check free space and permissions, then retry; the same --id is safe to repeat."
        )

    def _connect(self) -> sqlite3.Connection:
        self._immutable_at = self._stamp() if self._is_guest else None
        if self._immutable_at is None:
            option = f"mode={self._mode}"
        else:
            option = "immutable=1"
            if abs(time.time() - self._immutable_at[0] / 1e9) < _CLOCK_TICK:
                time.sleep(_CLOCK_TICK)
        uri = database_uri(self.path, option)
        connection = sqlite3.connect(
            uri, uri=True, timeout=self._wait, isolation_level=None, check_same_thread=False
        )
        try:
            for pragma in _PRAGMAS:
                connection.execute(f"PRAGMA {pragma}")
        except sqlite3.Error:
            connection.close()
            raise
        self._current = connection
        self._inode = self._inode or _inode_of(self.path)  # It may have been created just now.
        return connection

    def _stamp(self) -> tuple[int, ...] | None:
        """What tells one state of the file from another. None while it has a log."""
        if os.path.exists(self.path + "-wal"):
            return None
        try:
            status = os.stat(self.path)
        except OSError:
            return None
        return status.st_ctime_ns, status.st_size, status.st_ino


class _Datastore(SQLiteDatastore):
    """Lends the recorders our one connection: their own pool has no hook for setting pragmas."""

    def __init__(self, connection: Connection) -> None:
        super().__init__("", originator_id_type="text")
        self._connection = connection

    def transaction(self, *, commit: bool) -> SQLiteTransaction:  # type: ignore[override]
        lent = self._connection.use(lambda current: SQLiteConnection(current, max_age=None))
        return SQLiteTransaction(lent, commit=commit)


class SQLiteStore(Store):
    """A ledger in one SQLite file, for one thread at a time.

    Inserts go through the recorder. Reads are plain SQL on its table, since the recorder has no
    bulk look-up and builds an object for every row.
    """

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
            raise self._moved()
        return lock

    def _moved(self) -> StoreUnavailableError:
        return StoreUnavailableError(
            f"{self._connection.path} was moved or replaced while it was open. Open it again.",
            code="store-moved",
        )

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
            if not self._connection.is_current() and not self._connection.follow_move():
                raise self._moved()

    def before_fork(self) -> None:
        """SQLite forbids a child to use a database that was open at the fork."""
        self._connection.disconnect()

    def close(self) -> None:
        self._connection.close()

    def _run(self, statement: str, *parameters: object) -> list[Any]:
        return self._connection.use(
            lambda current: current.execute(statement, parameters).fetchall()
        )


def _inode_of(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None


def _is_log_in_flux(error: sqlite3.Error) -> bool:
    """Whether a writer may be just making or removing the log."""
    name = getattr(error, "sqlite_errorname", "")
    return name.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY_"))
