"""Hands the tables to a warehouse."""

import os
import tempfile

import duckdb

from ledger.errors import InputError, StoreUnavailableError
from ledger.location import require_folder
from ledger.text import counted
from loop_ledger.commands.reporting.answers import open_tables
from loop_ledger.queries import schema
from loop_ledger.queries.table import literal


def export_parquet(directory: str) -> list[str]:
    """Write `<table>.parquet` for each table, replacing earlier ones. Returns lines to print."""
    ledger, real = os.path.realpath(require_folder()), os.path.realpath(directory)
    if os.path.commonpath([ledger, real]) == ledger:
        raise InputError(f"{directory} is inside the ledger's own folder. Choose another place.")
    if not directory or (os.path.exists(real) and not os.path.isdir(real)):
        raise InputError(f"{directory!r} is not a folder. Name a folder, or a new name for one.")
    lines = []
    with open_tables() as database:
        os.makedirs(real, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=real) as work:
            for table in schema.TABLES:
                name = f"{table.TABLE}.parquet"
                path = literal(os.path.join(work, name))
                try:
                    copy = f"COPY {table.TABLE} TO {path} (FORMAT parquet, COMPRESSION zstd)"
                    [(count,)] = database.connection.execute(copy).fetchall()
                except duckdb.IOException as error:
                    message = f"cannot write {name} ({error}). Check free space, then retry."
                    raise StoreUnavailableError(message) from None
                lines.append(f"{os.path.join(directory, name)}: {counted(count, 'row')}")
            for name in os.listdir(work):
                os.replace(os.path.join(work, name), os.path.join(real, name))
    return lines
