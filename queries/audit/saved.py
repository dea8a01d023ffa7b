"""What lets a step resume: each stream's brief, in a file that can always be deleted."""

import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress

import msgspec

from loop_ledger.projections.audit.briefs import decode_brief, encode_brief, names_of
from loop_ledger.projections.audit.streams import StreamAudit

SAVED_FILE = "resume.db"
_WAIT_SECONDS = 30
_SCHEMA = """
PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS mark (content BLOB);
CREATE TABLE IF NOT EXISTS briefs (stream TEXT PRIMARY KEY, clock TEXT, content BLOB);
CREATE INDEX IF NOT EXISTS by_clock ON briefs (clock);
CREATE TABLE IF NOT EXISTS names (name TEXT, stream TEXT, PRIMARY KEY (name, stream)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_stream ON names (stream);
CREATE TABLE IF NOT EXISTS unread (stream TEXT PRIMARY KEY, last_seq INTEGER);
"""
_EACH = "(SELECT value FROM json_each(?))"


class Mark(msgspec.Struct):
    """How much of which chain is saved."""

    basis: str = ""  # A digest of the code and the trust facts, on which every brief rests.
    size: int = 0
    head: str | None = None


class SavedState:
    """With no folder, it lasts only as long as this object."""

    def __init__(self, folder: str | None) -> None:
        path = ":memory:" if folder is None else os.path.join(folder, SAVED_FILE)
        self._connection = sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None)
        try:
            self._connection.executescript(_SCHEMA)
        except sqlite3.Error:
            self.close()
            raise

    @contextmanager
    def changing(self) -> Iterator[None]:
        """One process at a time, and all of the block or none."""
        self._connection.execute("BEGIN IMMEDIATE")
        with self._connection:
            yield

    @property
    def mark(self) -> Mark:
        row = self._connection.execute("SELECT content FROM mark").fetchone()
        return msgspec.json.decode(row[0], type=Mark) if row else Mark()

    @mark.setter
    def mark(self, mark: Mark) -> None:
        self._connection.execute("DELETE FROM mark")
        self._connection.execute("INSERT INTO mark VALUES (?)", [msgspec.json.encode(mark)])

    def clear(self) -> None:
        for table in ("mark", "briefs", "names", "unread"):
            self._connection.execute(f"DELETE FROM {table}")

    def save(self, audits: Iterable[StreamAudit]) -> None:
        run = self._connection.execute
        for audit in audits:
            for table in ("briefs", "names", "unread"):
                run(f"DELETE FROM {table} WHERE stream = ?", [audit.stream])
            if audit.facts:
                row = (audit.stream, audit.clock, encode_brief(audit))
                run("INSERT INTO briefs VALUES (?, ?, ?)", row)
                names = [(name, audit.stream) for name in names_of(audit)]
                self._connection.executemany("INSERT INTO names VALUES (?, ?)", names)

    def put_off(self, last_seqs: dict[str, int]) -> None:
        """Note witnesses that have changed. They are folded once a judged fact calls for them."""
        statement = "INSERT OR REPLACE INTO unread VALUES (?, ?)"
        self._connection.executemany(statement, last_seqs.items())

    def unread_since(self, seq: int) -> list[str]:
        return self._column("SELECT stream FROM unread WHERE last_seq >= ?", seq)

    def has_brief(self, stream: str) -> bool:
        return bool(self._column("SELECT stream FROM briefs WHERE stream = ?", stream))

    def streams_under(self, name: str) -> list[str]:
        return self._column("SELECT stream FROM names WHERE name = ?", name)

    def briefs_under(self, names: Collection[str]) -> list[StreamAudit]:
        streams = f"SELECT stream FROM names WHERE name IN {_EACH}"
        statement = f"SELECT content FROM briefs WHERE stream IN ({streams})"
        contents = self._column(statement, msgspec.json.encode(list(names)).decode())
        return [decode_brief(content) for content in contents]

    def clock(self) -> str:
        return self._column("SELECT coalesce(max(clock), '') FROM briefs")[0]

    def close(self) -> None:
        self._connection.close()

    def _column(self, statement: str, *parameters: object) -> list[str]:
        return [row[0] for row in self._connection.execute(statement, parameters)]


def discard_saved(folder: str) -> None:
    for name in (SAVED_FILE, SAVED_FILE + "-journal"):
        with suppress(FileNotFoundError):
            os.unlink(os.path.join(folder, name))
