"""How much of which chain a cache holds, and which code built it."""

import duckdb
import msgspec

from ledger.format.entry import Header, entry_hash
from ledger.format.trust import Trust
from ledger.store.layout import StoredChain
from loop_ledger.queries.source_digest import source_digest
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


def code_fingerprint() -> str:
    return duckdb.__version__ + source_digest()
