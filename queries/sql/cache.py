"""Keeps a history's results in one DuckDB file, which is never changed in place.

A newer file is made aside and renamed over it, so queries need no lock and a crash leaves the old
one. A few new entries are not worth that: each query takes them into memory. DuckDB only receives
results. It verifies and judges nothing, and nothing is read back from it.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Final, Protocol, TypeVar

import duckdb
import msgspec

from ledger.format.entry import Entry
from ledger.format.trust import TRUST_STREAM, Trust
from ledger.store.layout import PAGE_SIZE, StoredChain
from loop_ledger.projections.model.problems import Problem
from loop_ledger.queries.basis import Basis
from loop_ledger.queries.sql import schema
from loop_ledger.queries.sql.database import WORKING_MEMORY, Database
from loop_ledger.queries.sql.table import NAMES, as_array, encode_rows

if TYPE_CHECKING:
    from loop_ledger.projections.audit.admission import TrustFacts
    from loop_ledger.projections.audit.streams import Folds

CACHE_FOLDER: Final = "cache"
CACHE_FILE: Final = "tables.duckdb"
_LABEL_FILE: Final = "tables.json"
_LONGEST_TAIL: Final = 2000
_Result = TypeVar("_Result")


class Results(Protocol):
    """What the tables need of a `History`."""

    basis: Basis
    trust: "TrustFacts"

    @property
    def keys(self) -> Trust: ...
    def extends(self, earlier: Basis) -> bool: ...
    def seqs_of(self, stream: str) -> Sequence[int]: ...
    def seqs_after(self, seq: int) -> Sequence[int]: ...
    def streams_after(self, seq: int) -> list[str]: ...
    def entries(self, seqs: Iterable[int]) -> Iterator[Entry]: ...
    def built_in_problems(self) -> list[Problem]: ...
    def fold_in_workers(
        self, streams: Iterable[str], render: Callable[["Folds"], _Result]
    ) -> Iterator[_Result]: ...


class _Label(msgspec.Struct):
    """Says what the file beside it holds."""

    basis: Basis
    has_sql_rules: bool
    stamp: list[int | str]


def _stamp_of(path: str) -> list[int | str]:
    """Returns what changes when a file is replaced, cut short or written by another program."""
    found = os.stat(path)
    return [duckdb.__version__, found.st_ino, found.st_size, found.st_mtime_ns]


def open_if_current(folder: str, stored: StoredChain) -> Database | None:
    """Opens a ledger's tables if they lack nothing. That needs neither the lock nor the rules."""
    if opened := _open_file(os.path.join(folder, CACHE_FOLDER)):
        database, label = opened
        is_whole = label.basis.size == stored.size() and not label.has_sql_rules
        if is_whole and label.basis.is_start_of(stored):
            with suppress(duckdb.Error):
                database.create_views()
                return database
        database.close()
    return None


def open_tables(results: Results, folder: str | None, *, rebuild: bool) -> Database:
    """Opens tables that hold these results. One process at a time may use `folder` for that."""
    database = None
    if folder is not None:
        if rebuild:
            discard_tables(folder)
        database = _open_saved(results, os.path.join(folder, CACHE_FOLDER))
    if database is None:  # The folder is read-only, or the disk is full.
        database = Database()
        database.create_tables()
        _fill(database, results, 0)
    database.create_views()
    return database


def discard_tables(folder: str) -> None:
    shutil.rmtree(os.path.join(folder, CACHE_FOLDER), ignore_errors=True)


def is_short_tail(saved: int, new: int, refolded: int) -> bool:
    """Says whether redoing the new entries in each query is cheaper than rewriting the file."""
    return new <= min(_LONGEST_TAIL, saved // 500) and refolded <= saved // 20


def _open_saved(results: Results, cache: str) -> Database | None:
    if opened := _open_file(cache):
        database, label = opened
        saved = label.basis.size
        if results.extends(label.basis):
            with suppress(duckdb.Error):  # Damage deep in the file shows only when it is read.
                return _catch_up(database, results, cache, saved)
        database.close()
    shutil.rmtree(cache, ignore_errors=True)  # After a redaction, it holds what was erased.
    with suppress(OSError, duckdb.OperationalError, duckdb.FatalException):
        return _rewrite(results, cache, 0)
    return None


def _catch_up(database: Database, results: Results, cache: str, saved: int) -> Database:
    new = results.basis.size - saved
    if new == 0:
        return database
    refolded = sum(len(results.seqs_of(stream)) for stream in results.streams_after(saved))
    if not is_short_tail(saved, new, refolded):
        with suppress(OSError):
            newer = _rewrite(results, cache, saved)
            database.close()
            return newer
    database.open_tail()
    _fill(database, results, saved)
    return database


def _open_file(cache: str) -> tuple[Database, _Label] | None:
    path = os.path.join(cache, CACHE_FILE)
    with suppress(OSError, ValueError, duckdb.Error):
        with open(os.path.join(cache, _LABEL_FILE), "rb") as file:
            label = msgspec.json.decode(file.read(), type=_Label)
        if label.stamp == _stamp_of(path):
            database = Database(path, read_only=True)
            if label.stamp == _stamp_of(path):  # It may have been replaced just now.
                return database, label
            database.close()
    return None


def _rewrite(results: Results, cache: str, saved: int) -> Database:
    """Makes a new file, from the one that holds the first `saved` entries, and opens it."""
    os.makedirs(cache, mode=0o700, exist_ok=True)
    for name in set(os.listdir(cache)) - {CACHE_FILE, _LABEL_FILE}:  # Left by a killed build.
        shutil.rmtree(os.path.join(cache, name), ignore_errors=True)
    path = os.path.join(cache, CACHE_FILE)
    try:
        _build(results, path, saved, WORKING_MEMORY)
    except duckdb.OutOfMemoryException:  # The limit grows with new rows, but not with old ones.
        _build(results, path, saved, None)
    label = _Label(results.basis, bool(results.trust.adoptions.queries), _stamp_of(path))
    with open(os.path.join(cache, _LABEL_FILE), "wb") as file:
        file.write(msgspec.json.encode(label))
    return Database(path, read_only=True)


def _build(results: Results, path: str, saved: int, memory_limit: int | None) -> None:
    with tempfile.TemporaryDirectory(dir=os.path.dirname(path), ignore_cleanup_errors=True) as work:
        draft = os.path.join(work, CACHE_FILE)
        if saved:
            shutil.copyfile(path, draft)
        with Database(draft) as database:
            database.spill_into(work, memory_limit)
            if not saved:
                database.create_tables()
            _fill(database, results, saved)
            database.checkpoint()
        os.replace(draft, path)


def _fill(database: Database, results: Results, saved: int) -> None:
    """Adds the entries after the first `saved`, and replaces the rows of their streams."""
    from loop_ledger.projections.audit.waivers import TRUST_WAIVERS
    from loop_ledger.queries.sql.loading import EventPipe, RowLoader
    from loop_ledger.queries.sql.rows import rows_of

    streams = results.streams_after(saved)
    if saved and not database.read_only:
        replaced = [*streams, TRUST_WAIVERS] if TRUST_STREAM in streams else streams
        for table in schema.DERIVED:
            delete = f"DELETE FROM stored.{table.TABLE} WHERE stream IN {NAMES}"
            database.connection.execute(delete, [as_array(replaced)])
    batches = results.fold_in_workers(
        streams,
        lambda folds: encode_rows(row for fold in folds for row in rows_of(*fold, results.keys)),
    )
    entries = results.entries(results.seqs_after(saved))
    pages = iter(lambda: list(islice(entries, PAGE_SIZE)), [])
    with RowLoader(database) as loader, EventPipe(database) as pipe:
        for batch in batches:
            loader.add(batch)
            for page in islice(pages, 2):  # So DuckDB compresses while the workers fold.
                pipe.add(page)
        for page in pages:
            pipe.add(page)
    database.write_problems(results.built_in_problems(), database.destination)
