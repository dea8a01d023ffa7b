"""Writes the SQL tables as Parquet files, for a warehouse."""

import os
import tempfile
from contextlib import suppress

import duckdb

from ledger.errors import InputError, StoreUnavailableError
from ledger.files.location import require_folder
from loop_ledger.queries.answers import open_tables
from loop_ledger.queries.sql import schema
from loop_ledger.queries.sql.confinement import DamagedCacheError, noticing_damage
from loop_ledger.queries.sql.database import WORKING_MEMORY, Database
from loop_ledger.queries.sql.table import Row, literal

_FORMAT = "FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE_BYTES '32MB'"


def export_parquet(directory: str) -> dict[str, int]:
    """Write `<table>.parquet` for each table, and return how many rows each file has."""
    ledger = os.path.realpath(require_folder())
    real = os.path.realpath(directory)
    if os.path.commonpath([ledger, real]) == ledger:
        raise InputError(f"{directory} is inside the ledger's own folder. Choose another place.")
    if not directory or (os.path.exists(real) and not os.path.isdir(real)):
        raise InputError(f"{directory!r} is not a folder. Name a folder, or a new name for one.")
    try:
        return _write_tables(real, fresh=False)
    except DamagedCacheError:
        return _write_tables(real, fresh=True)


def _write_tables(folder: str, *, fresh: bool) -> dict[str, int]:
    """Write the files, and replace earlier ones only once all the new ones are written."""
    with open_tables(fresh=fresh) as database, _work_folder_in(folder) as work:
        # One thread keeps the rows in order by itself, and holds one group of them at a time.
        database.connection.execute(
            "SET threads = 1; SET preserve_insertion_order = false; "
            f"SET memory_limit = '{WORKING_MEMORY}B'"
        )
        counts = {}
        for table in schema.TABLES:
            name = f"{table.TABLE}.parquet"
            counts[name] = _copy(database, table, os.path.join(work, name))
        for name in counts:
            _replace(os.path.join(work, name), os.path.join(folder, name))
    return counts


def _replace(new: str, path: str) -> None:
    """A new file is its user's alone, and one that was shared stays so."""
    mode = os.stat(path).st_mode & 0o777 if os.path.exists(path) else 0o600
    with suppress(PermissionError):  # Some file systems have no modes.
        os.chmod(new, mode)
    os.replace(new, path)


def _work_folder_in(folder: str) -> tempfile.TemporaryDirectory[str]:
    try:
        os.makedirs(folder, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix=".", dir=folder)
    except OSError as error:
        message = f"cannot write in {folder} ({error.strerror}). Name another folder."
        raise InputError(message) from None


def _copy(database: Database, table: type[Row], path: str) -> int:
    copy = f"COPY {table.TABLE} TO {literal(path)} ({_FORMAT})"
    try:
        with noticing_damage():
            try:
                database.connection.execute(copy)
            except duckdb.OutOfMemoryException:  # A run of entries of hundreds of kilobytes.
                database.connection.execute(f"RESET memory_limit; {copy}")
            return int(database.connection.fetchall()[0][0])
    except duckdb.IOException as error:
        message = f"cannot write {table.TABLE}.parquet ({error}). Check free space, then retry."
        raise StoreUnavailableError(message) from None
