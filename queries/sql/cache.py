"""The cache: one DuckDB file that is never changed in place.

A newer one is made aside, under a lock, and renamed over it, so readers need no lock and a crash
leaves the old one. A few new entries are not worth that: each query takes them into memory.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import duckdb

from ledger.chain import Chain
from ledger.errors import BrokenChainError, StoreUnavailableError
from ledger.store.layout import StoredChain
from ledger.store.lock import FileLock
from ledger.verify.whole import Collect, Verified
from loop_ledger.queries.sql.bookmark import Bookmark, read_bookmark
from loop_ledger.queries.sql.database import WORKING_MEMORY, Database

if TYPE_CHECKING:
    from loop_ledger.projections.team.adoptions import Trial

CACHE_FOLDER = "cache"
CACHE_FILE = "tables.duckdb"
_LOCK_FILE = "lock"
_LOCK_WAIT = 900.0  # Longer than the first build of a very large ledger.
_LONGEST_TAIL = 2000
_CANNOT_WRITE = (duckdb.OperationalError, duckdb.FatalException)

Advance = Callable[[int], None] | None


def open_cached(chain: Chain, *, fresh: bool = False, progress: Advance = None) -> Database:
    """Tables that hold every entry which the store had when this was called."""
    cache = _Cache(os.path.join(chain.folder, CACHE_FOLDER), chain.reader.stored, progress)
    database = cache.open(fresh=fresh)
    database.create_views()
    return database


def open_temporary(verify: Callable[[Collect], Verified], trial: "Trial | None" = None) -> Database:
    """Tables for what `verify` collects, such as an export. Nothing stays on disk."""
    with tempfile.TemporaryDirectory(prefix="ledger-") as folder:
        build_in(folder, verify, trial)
        return open_built(folder)  # The open file outlives its name, even in a killed query.


def build_in(
    folder: str, verify: Callable[[Collect], Verified], trial: "Trial | None" = None
) -> None:
    from loop_ledger.queries.sql.catch_up import fill

    try:
        with Database(os.path.join(folder, CACHE_FILE)) as database:
            database.spill_into(folder, WORKING_MEMORY)
            database.create_tables()
            fill(database, verify, trial)
            database.checkpoint()
    except _CANNOT_WRITE as error:
        message = f"cannot make the tables ({error}). Free some space, or set TMPDIR."
        raise StoreUnavailableError(message) from None


def open_built(folder: str) -> Database:
    database = Database(os.path.join(folder, CACHE_FILE), read_only=True)
    database.create_views()
    return database


def discard(folder: str) -> None:
    """Remove the whole cache of a ledger folder, once any build of it has ended."""
    if not os.path.isdir(cache := os.path.join(folder, CACHE_FOLDER)):
        return
    with _locked(cache):
        _clear(cache, keep={_LOCK_FILE})
        with suppress(OSError):  # A query may have begun again, from the store as it is now.
            os.unlink(os.path.join(cache, _LOCK_FILE))
            os.rmdir(cache)


def longest_tail(size: int) -> int:
    """How many entries past a cache of `size` are cheaper to redo than to store."""
    return min(_LONGEST_TAIL, size // 500)


def most_refolded(size: int) -> int:
    """Likewise, how many earlier events the streams of those entries may have."""
    return size // 20


class _Cache:
    def __init__(self, folder: str, stored: StoredChain, progress: Advance) -> None:
        self._folder, self._stored, self._progress = folder, stored, progress
        self._path = os.path.join(folder, CACHE_FILE)
        self._size = stored.size()

    def open(self, *, fresh: bool) -> Database:
        if not fresh and (database := self._with_tail(only_if_cheap=True)):
            return database
        try:
            with _locked(self._folder):
                # Whoever held the lock before us has probably done the work.
                if not fresh and (database := self._with_tail(only_if_cheap=True)):
                    return database
                _clear(self._folder, keep={_LOCK_FILE} if fresh else {_LOCK_FILE, CACHE_FILE})
                return self._replace()
        except (OSError, StoreUnavailableError, *_CANNOT_WRITE):
            # A read-only folder, a full disk, or a cache that was deleted under our hands.
            database = None if fresh else self._with_tail(only_if_cheap=False)
            return database or self._in_memory()

    def _usable(self) -> tuple[Database, Bookmark] | None:
        try:
            stamp = os.stat(self._path).st_mtime
            database = Database(self._path, read_only=True)
        except (OSError, duckdb.Error):
            return None
        with suppress(duckdb.Error, BrokenChainError):
            bookmark = read_bookmark(database)
            if bookmark and bookmark.stamp == stamp and bookmark.is_prefix_of(self._stored):
                return database, bookmark
        database.close()
        return None

    def _with_tail(self, *, only_if_cheap: bool) -> Database | None:
        if (usable := self._usable()) is None:
            return None
        database, bookmark = usable
        if bookmark.size >= self._size:
            return database
        from loop_ledger.queries.sql.catch_up import TailTooCostlyError, catch_up

        try:
            if not only_if_cheap or self._size - bookmark.size <= longest_tail(bookmark.size):
                database.open_tail()
                most = most_refolded(bookmark.size) if only_if_cheap else None
                catch_up(database, self._stored, bookmark, most_refolded=most)
                return database
        except (TailTooCostlyError, duckdb.Error):
            pass
        except BaseException:
            database.close()
            raise
        database.close()
        return None

    def _replace(self) -> Database:
        if usable := self._usable():
            usable[0].close()
            with suppress(duckdb.Error):  # Damage deep in the file shows only when it is read.
                return self._build(usable[1])
        _clear(self._folder, keep={_LOCK_FILE})
        return self._build(Bookmark())

    def _build(self, start: Bookmark) -> Database:
        try:
            return self._build_within(start, WORKING_MEMORY)
        except _CANNOT_WRITE:
            # The limit grows with the entries that are loaded, but not with those that are read
            # back. Running out takes several forms, by the step that meets it.
            return self._build_within(start, None)

    def _build_within(self, start: Bookmark, memory_limit: int | None) -> Database:
        from loop_ledger.queries.sql.catch_up import catch_up

        with tempfile.TemporaryDirectory(dir=self._folder, ignore_cleanup_errors=True) as work:
            path = os.path.join(work, CACHE_FILE)
            if start.size:
                shutil.copyfile(self._path, path)
            with Database(path) as database:
                database.spill_into(work, memory_limit)
                if not start.size:
                    database.create_tables()
                done = catch_up(database, self._stored, start, progress=self._progress)
                stamp = done.bookmark.stamp = int(time.time()) // 2 * 2 - 2  # FAT counts in twos.
                done.bookmark.save(database)
                if done.erased_text:  # Only live rows reach a new file.
                    database.attach(path := os.path.join(work, "clean.duckdb"), "clean")
                    database.connection.execute("COPY FROM DATABASE stored TO clean")
                database.checkpoint("clean" if done.erased_text else "stored")
            os.utime(path, (stamp, stamp))
            os.replace(path, self._path)
        return Database(self._path, read_only=True)

    def _in_memory(self) -> Database:
        from loop_ledger.queries.sql.catch_up import catch_up

        database = Database()
        try:
            database.create_tables()
            catch_up(database, self._stored, Bookmark(), progress=self._progress)
        except BaseException:
            database.close()
            raise
        return database


def _locked(folder: str) -> FileLock:
    os.makedirs(folder, exist_ok=True)
    return FileLock(os.path.join(folder, _LOCK_FILE), _LOCK_WAIT)


def _clear(folder: str, keep: set[str]) -> None:
    """With the lock held, whatever else is here was left by a build that was killed."""
    with suppress(FileNotFoundError), os.scandir(folder) as found:
        for item in found:
            if item.name not in keep:
                (shutil.rmtree if item.is_dir(follow_symlinks=False) else os.unlink)(item.path)
