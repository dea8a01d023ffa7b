"""The store of results: where each stream lies, and its brief, accounts and findings.

A store is a few tables of keys and values. It lives in memory, and a ledger's is also saved in
`resume.db`, which can be deleted at any time. There, each table is spread over buckets, one to a
row, and a root row lists the checksum of every bucket. So a row that is changed, stale or lost
is always noticed, and a key that is absent really was never saved.
"""

import os
import sqlite3
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Final, Generic, TypeVar
from zlib import crc32

import msgspec

from ledger.errors import StoreUnavailableError
from ledger.format.entry import Header
from ledger.format.trust import Trust
from ledger.store.lock import FileLock
from ledger.store.sqlite_uri import database_uri
from ledger.verify.chain import Position
from ledger.verify.whole import Verified
from loop_ledger.projections.audit.judgement import Findings, asked_by, subjects_of
from loop_ledger.projections.audit.replay import Account
from loop_ledger.projections.audit.rulebook import WORKFLOWS
from loop_ledger.projections.audit.streams import StreamAudit, brief_type
from loop_ledger.queries.basis import Basis

STORE_FILE: Final = "resume.db"
_LOCK_FILE: Final = "resume.lock"
_LOCK_WAIT: Final = 900.0  # Longer than the first read of a very large ledger.
_ROOT: Final = "root"
_BUCKETS: Final = 512
_HASH_SIZE: Final = 32
_HASHES_IN_A_PAGE: Final = 256
# A damaged file can also give a message that is not UTF-8, or a length that no memory holds.
_FAILURES: Final = (sqlite3.Error, OSError, ValueError, MemoryError)

_Value = TypeVar("_Value")
_decode_bucket = msgspec.msgpack.Decoder(dict[str, bytes]).decode


class UnusableStoreError(Exception):
    """The saved store is damaged or has another basis, so the reader must start from nothing."""


class Root(msgspec.Struct):
    """How far the store has come, and all that is needed to go on from there."""

    basis: Basis = Basis()
    trust_entries: list[tuple[Header, bytes]] = []
    newest_by_key: dict[str, str] = {}
    clock: str = ""  # The latest of the briefs' clocks.
    queried: Findings | None = None  # What the SQL rules gave, once they were run on this basis.
    checksums: dict[str, dict[int, int]] = {}  # By table and bucket.


class Table(Generic[_Value]):
    """Reads a bucket when one of its keys is first asked for, and remembers what was changed."""

    def __init__(self, kind: Any, checksums: dict[int, int], read: Callable[[int], bytes]) -> None:
        self._decode: Callable[[bytes], _Value] = msgspec.json.Decoder(kind).decode
        self._checksums = checksums
        self._read = read
        self._buckets: dict[int, dict[str, bytes]] = {}
        self._values: dict[str, _Value | None] = {}
        self._changed: set[str] = set()

    def get(self, key: str) -> _Value | None:
        if self._checksums and key not in self._values:
            encoded = self._bucket(_bucket_number(key)).get(key)
            self._values[key] = None if encoded is None else self._decode(encoded)
        return self._values.get(key)

    def put(self, key: str, value: _Value | None) -> None:
        """Sets a value. None removes the key."""
        if value is not None or self.get(key) is not None:
            self._values[key] = value
            self._changed.add(key)

    def items(self) -> Iterator[tuple[str, _Value]]:
        """Reads every bucket at once, and returns the pairs in no particular order."""
        for number in self._checksums:
            for key, encoded in self._bucket(number).items():
                if key not in self._values:
                    self._values[key] = self._decode(encoded)
        return ((key, value) for key, value in self._values.items() if value is not None)

    def changed_buckets(self) -> Iterator[tuple[int, bytes]]:
        """Yields the new content of each bucket that must be written, and notes its checksum."""
        numbers = set()
        for key in self._changed:
            number = _bucket_number(key)
            numbers.add(number)
            if self._values[key] is None:
                self._bucket(number).pop(key, None)
            else:
                self._bucket(number)[key] = msgspec.json.encode(self._values[key])
        self._changed.clear()
        for number in numbers:
            content = msgspec.msgpack.encode(self._buckets[number])
            self._checksums[number] = crc32(content)
            yield number, content

    def _bucket(self, number: int) -> dict[str, bytes]:
        if number not in self._checksums:
            return self._buckets.setdefault(number, {})
        if number not in self._buckets:
            content = self._read(number)
            if crc32(content) != self._checksums[number]:
                raise UnusableStoreError
            self._buckets[number] = _decode_bucket(content)
        return self._buckets[number]


def _bucket_number(key: str) -> int:
    return crc32(key.encode(errors="surrogatepass")) % _BUCKETS


class Store:
    """With no `file`, it starts empty and lasts only as long as this object."""

    def __init__(self, file: "StoreFile | None" = None) -> None:
        self.file = file
        self.root = file.read_root() if file else Root()
        self._tables: dict[str, Table[Any]] = {}
        self._unindexed: list[tuple[StreamAudit | None, StreamAudit]] = []
        self._places: Table[bytes] = self._table("places", bytes)  # Each stream's seqs.
        self._hashes: Table[bytes] = self._table("hashes", bytes)  # Of the entries, by page.
        self.briefs: Table[StreamAudit] = self._table("briefs", brief_type())
        self.findings: Table[Findings] = self._table("findings", Findings)
        self.accounts: dict[str, Table[Account]] = {
            workflow.name: self._table(workflow.name, Account) for workflow in WORKFLOWS
        }
        self._about: Table[list[str]] = self._table("about", list[str])  # Streams, by subject.
        self._asking: Table[list[str]] = self._table("asking", list[str])  # Likewise.

    def _table(self, name: str, kind: Any) -> Table[Any]:
        def read(number: int) -> bytes:
            assert self.file is not None  # Only a saved store has checksums.
            return self.file.read(f"{name}/{number}")

        self._tables[name] = Table(kind, self.root.checksums.setdefault(name, {}), read)
        return self._tables[name]

    def position(self) -> Position:
        """Returns the point from which verification goes on."""
        trust = Trust()
        for header, data in self.root.trust_entries:
            trust.apply(header, data)
        basis = self.root.basis
        return Position(basis.size, basis.head, trust, self.root.newest_by_key, self._version_of)

    def _version_of(self, stream: str) -> int:
        return len(self.seqs_of(stream))

    def seqs_of(self, stream: str) -> "array[int]":
        return array("q", self._places.get(stream) or b"")

    def places(self) -> Iterator[tuple[str, "array[int]"]]:
        return ((stream, array("q", seqs)) for stream, seqs in self._places.items())

    def place(self, stream: str, new_seqs: "array[int]") -> None:
        self._places.put(stream, (self.seqs_of(stream) + new_seqs).tobytes())

    def hash_at(self, seq: int) -> str:
        """Returns the hash that an entry had when it was verified, or nothing if none is saved."""
        page, index = divmod(seq - 1, _HASHES_IN_A_PAGE)
        hashes = self._hashes.get(str(page)) or b""
        return hashes[index * _HASH_SIZE : (index + 1) * _HASH_SIZE].hex()

    def load_hashes(self) -> None:
        """Reads them all now, for workers, which must not use this process's connection."""
        self._hashes.items()

    def replace_brief(self, brief: StreamAudit) -> StreamAudit | None:
        """Puts a brief in the place of its stream's last, and returns that."""
        old = self.briefs.get(brief.stream)
        is_blank = brief == StreamAudit(brief.stream)
        self.briefs.put(brief.stream, None if is_blank else brief)
        if brief.facts or old:
            self._unindexed.append((old, brief))
        if (brief.clock or "") >= self.root.clock:
            self.root.clock = brief.clock or ""
        elif old and old.clock == self.root.clock:
            self.root.clock = max((each.clock or "" for _, each in self.briefs.items()), default="")
        return old

    def about(self, subjects: Iterable[str]) -> list[StreamAudit]:
        """Finds the briefs that have a fact with any of these subjects or lists."""
        return self._briefs_under(self._about, subjects)

    def asking(self, subjects: Iterable[str]) -> list[StreamAudit]:
        """Finds the briefs that ask for the witnesses of any of these subjects."""
        return self._briefs_under(self._asking, subjects)

    def _briefs_under(self, index: Table[list[str]], names: Iterable[str]) -> list[StreamAudit]:
        self._update_indexes()
        streams = {stream for name in names for stream in index.get(name) or ()}
        return [brief for stream in sorted(streams) if (brief := self.briefs.get(stream))]

    def _update_indexes(self) -> None:
        """Indexes the new briefs. That waits until it is needed, since a replay never needs it."""
        for old, new in self._unindexed:
            for index, names_of in ((self._about, subjects_of), (self._asking, asked_by)):
                before = names_of(old) if old else set()
                for name in before ^ names_of(new):
                    streams = index.get(name) or []
                    if name in before:
                        streams.remove(new.stream)
                    else:
                        streams.append(new.stream)
                    index.put(name, streams)
        self._unindexed.clear()

    def advance(self, basis: Basis, verified: Verified) -> None:
        """Notes that the results cover all that was `verified`, and saves them if it can."""
        if self.file is None or basis == self.root.basis:
            return
        page, index = divmod(self.root.basis.size, _HASHES_IN_A_PAGE)
        hashes = (self._hashes.get(str(page)) or b"")[: index * _HASH_SIZE] + verified.leaves
        size = _HASHES_IN_A_PAGE * _HASH_SIZE
        for number, start in enumerate(range(0, len(hashes), size), page):
            self._hashes.put(str(number), hashes[start : start + size])
        self.root.basis = basis
        self.root.trust_entries = verified.trust.entries
        self.root.newest_by_key = verified.require_intact().newest_by_key
        self.root.queried = None
        self.save()

    def save(self) -> None:
        if self.file is not None:
            self._update_indexes()
            rows = [
                (f"{name}/{number}", content)
                for name, table in self._tables.items()
                for number, content in table.changed_buckets()
            ]
            self.file.write(self.root, rows)


class StoreFile:
    """The rows of `resume.db`. Where they cannot be written, the reader goes on without them."""

    def __init__(self, folder: str, *, is_writable: bool) -> None:
        self.folder = folder
        self.is_writable = is_writable
        self._path = os.path.join(folder, STORE_FILE)
        self._has_rows = os.path.exists(self._path)
        self._connection: sqlite3.Connection | None = None

    def read_root(self) -> Root:
        if not self._has_rows:
            return Root()
        content = self.read(_ROOT)
        if content[:4] != crc32(content[4:]).to_bytes(4):
            raise UnusableStoreError
        try:
            return msgspec.msgpack.decode(content[4:], type=Root)
        except msgspec.DecodeError:  # Another release wrote it.
            raise UnusableStoreError from None

    def read(self, name: str) -> bytes:
        select = "SELECT coalesce(CAST(content AS BLOB), x'') FROM rows WHERE name = ?"
        try:
            row = self._connect().execute(select, [name]).fetchone()
        except _FAILURES:
            raise UnusableStoreError from None
        return bytes(row[0]) if row else b""

    def write(self, root: Root, rows: list[tuple[str, bytes]]) -> None:
        """Writes the rows and the root in one transaction."""
        if not self.is_writable:
            return
        content = msgspec.msgpack.encode(root)
        rows.append((_ROOT, crc32(content).to_bytes(4) + content))
        try:
            Path(self._path).touch(0o600)
            with self._connect() as file:
                # What a power cut spoils, the checksums notice, so nothing waits for the disk.
                file.execute("PRAGMA synchronous = OFF")
                file.execute("CREATE TABLE IF NOT EXISTS rows (name TEXT PRIMARY KEY, content)")
                file.executemany("REPLACE INTO rows VALUES (?, ?)", rows)
        except _FAILURES:
            self.is_writable = False

    def discard(self) -> None:
        self.close()
        self._has_rows = False
        for path in (self._path, self._path + "-journal"):
            with suppress(OSError):
                os.unlink(path)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = sqlite3.connect(database_uri(self._path, "mode=rw"), uri=True)
        return self._connection


@contextmanager
def locked_store_file(folder: str) -> Iterator[StoreFile]:
    """Takes the lock on all that is saved in a ledger folder. Without it, nothing is written."""
    with ExitStack() as stack:
        is_writable = False
        with suppress(StoreUnavailableError):
            stack.enter_context(FileLock(os.path.join(folder, _LOCK_FILE), _LOCK_WAIT))
            is_writable = os.access(folder, os.W_OK)
        yield stack.enter_context(closing(StoreFile(folder, is_writable=is_writable)))
