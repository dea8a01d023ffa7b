"""Storage on eventsourcing's recorders. `layout` says what the rows mean."""

import os

from ledger.errors import InputError
from ledger.store.base import Store

DATABASE_FILE = "ledger.db"
URL_FILE = "database-url"
DEFAULT_WAIT = 60.0


def open_store(folder: str, wait: float = DEFAULT_WAIT) -> Store:
    """Open the store of a ledger folder. `wait` bounds the time spent queueing, in seconds."""
    if os.path.exists(path := os.path.join(folder, DATABASE_FILE)):
        from ledger.store.sqlite import SQLiteStore

        return SQLiteStore(path, wait)
    raise InputError(
        f"{folder} holds no ledger. Run `ledger init`, or point LEDGER_DIR at one.",
        code="no-ledger",
    )
