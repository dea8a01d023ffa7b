"""One SQLite connection, which a user who may only read can have too, and its errors."""

import os
import sqlite3
import time
from collections.abc import Callable
from typing import TypeVar

from ledger.errors import BrokenChainError, LedgerError, StoreUnavailableError, read_only
from ledger.files.location import URL_FILE, current_place
from ledger.store.sqlite_uri import database_uri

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
    """Reading a database needs its write-ahead log, which exists only while someone has it open.

    A user who cannot create the log opens the file as immutable, without locks. SQLite may then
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
        """For a user who may only read, `work` can run more than once."""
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
        """The next use connects again."""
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


def _inode_of(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None


def _is_log_in_flux(error: sqlite3.Error) -> bool:
    """Whether a writer may be just making or removing the log."""
    name = getattr(error, "sqlite_errorname", "")
    return name.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY_"))
