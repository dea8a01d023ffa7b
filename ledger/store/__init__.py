"""Storage on eventsourcing's recorders. `layout` says what the rows mean."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING

from ledger.errors import InputError, StoreUnavailableError
from ledger.files.location import DATABASE_FILE, URL_FILE, current_place
from ledger.store.base import Store

if TYPE_CHECKING:
    from ledger.store.postgres import PostgresStore

__all__ = ["DATABASE_FILE", "DEFAULT_WAIT", "URL_FILE", "open_postgres", "open_store", "url_of"]

DEFAULT_WAIT = 60.0


def open_store(folder: str, wait: float = DEFAULT_WAIT) -> Store:
    """Open the store of a ledger folder. `wait` bounds the time spent queueing, in seconds."""
    if url := url_of(folder):
        return open_postgres(url, wait)
    path = os.path.join(folder, DATABASE_FILE)
    if os.path.exists(path):
        from ledger.store.sqlite import SQLiteStore

        return SQLiteStore(path, wait)
    if (moved_to := current_place(folder)) != folder:
        return open_store(moved_to, wait)
    if os.path.isdir(folder) and not os.access(folder, os.X_OK):
        raise StoreUnavailableError(
            f"you have no access to {folder}. Check its permissions, or run as its owner."
        )
    raise InputError(
        f"{folder} holds no ledger. Run `ledger init`, or point LEDGER_DIR at one.",
        code="no-ledger",
    )


def url_of(folder: str) -> str | None:
    """The PostgreSQL database that holds this folder's ledger, if one does."""
    path = os.path.join(folder, URL_FILE)
    if not os.path.exists(path):
        return None
    with suppress(FileNotFoundError), open(path, encoding="utf-8-sig", errors="replace") as file:
        return file.read().strip()
    return None  # The folder moved just now.


def open_postgres(url: str, wait: float = DEFAULT_WAIT, *, create: bool = False) -> "PostgresStore":
    try:
        from ledger.store.postgres import PostgresStore
    except ImportError as error:
        raise InputError(
            f"PostgreSQL support is not installed ({error.name or error} is missing). "
            "Install ledger again with its extra, as in `pip install '.[postgres]'`."
        ) from error
    return PostgresStore(url, wait, create=create)
