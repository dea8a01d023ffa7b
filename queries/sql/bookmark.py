"""How much of which chain a cache holds, and which code built it."""

import os
from functools import cache
from hashlib import sha256

import duckdb
import msgspec

import ledger
from ledger.format.entry import Header, entry_hash
from ledger.format.trust import Trust
from ledger.store.layout import StoredChain
from loop_ledger import projections, queries
from loop_ledger.queries.sql.database import Database


class Bookmark(msgspec.Struct, kw_only=True):
    code: str = ""
    stamp: int = 0  # The cache file's modification time. Any write by another program changes it.
    size: int = 0
    head: str | None = None
    first: str | None = None  # The hash of entry 1.
    newest_by_key: dict[str, str] = {}
    trust_entries: list[tuple[Header, bytes]] = []

    def trust(self) -> Trust:
        trust = Trust()
        for header, data in self.trust_entries:
            trust.apply(header, data)
        return trust

    def is_prefix_of(self, stored: StoredChain) -> bool:
        if not 0 < self.size <= stored.size():
            return False
        return list(map(entry_hash, stored.records([1, self.size]))) == [self.first, self.head]

    def save(self, database: Database) -> None:
        content = msgspec.json.encode(self)
        database.connection.execute("UPDATE stored.bookmark SET content = ?", [content])


def read_bookmark(database: Database) -> Bookmark | None:
    """None if other code built this cache: its tables, or the rules behind them, may differ."""
    try:
        [(content,)] = database.connection.execute("SELECT content FROM stored.bookmark").fetchall()
        bookmark = msgspec.json.decode(content, type=Bookmark)
    except (ValueError, TypeError):
        return None
    return bookmark if bookmark.code == code_fingerprint() else None


@cache
def code_fingerprint() -> str:
    digest = sha256(duckdb.__version__.encode())
    for package in (ledger, projections, queries):
        for folder, subfolders, names in os.walk(package.__path__[0]):
            subfolders[:] = sorted(name for name in subfolders if name != "__pycache__")
            for name in sorted(names):
                if name.endswith(".py"):
                    with open(os.path.join(folder, name), "rb") as file:
                        digest.update(file.read())
    return digest.hexdigest()
