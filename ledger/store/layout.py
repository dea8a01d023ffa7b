"""How a chain lies in a store's rows.

    originator         version             state
    entries            seq                 header, a line feed, signature, body
    blob/<sha256>      1                   an attachment
    stream/<name>      its newest version  the seqs that this commit added, joined by commas
    key/<key id>       its newest seq      the hash of that entry
    id/<actor>/<id>    1                   the seq

The last three are indexes for writers, who check the entries that they point to.
"""

from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256

from ledger.errors import BrokenChainError
from ledger.format.attachments import altered_blob
from ledger.format.entry import SIGNATURE_SIZE, Header, Record, entry_hash
from ledger.store.base import Row, Store

ENTRIES = "entries"
PAGE_SIZE = 500
MEND_INDEX = (
    "If `ledger verify` passes, `ledger backup` and then `ledger restore` rebuild the indexes."
)


def blob_index(digest: str) -> str:
    return "blob/" + digest


def stream_index(stream: str) -> str:
    return "stream/" + stream


def key_index(key: str) -> str:
    return "key/" + key


def id_index(actor: str, id: str) -> str:
    return f"id/{actor}/{id}"


def pack(record: Record) -> bytes:
    return b"%s\n%s%s" % record


def unpack(state: bytes) -> Record:
    start = state.find(10) + 1 or len(state) + 1  # After the line feed. The body is copied once.
    return (
        state[: start - 1],
        state[start : start + SIGNATURE_SIZE],
        state[start + SIGNATURE_SIZE :],
    )


def rows_of(entries: Iterable[tuple[Header, Record]]) -> list[Row]:
    """The rows that store consecutive entries, with their indexes."""
    rows: list[Row] = []
    id_rows: list[Row] = []
    streams: dict[str, list[Header]] = {}
    newest_by_key: dict[str, tuple[int, Record]] = {}
    for header, record in entries:
        rows.append((ENTRIES, header.seq, pack(record)))
        id_rows.append((id_index(header.actor, header.id), 1, b"%d" % header.seq))
        streams.setdefault(header.stream, []).append(header)
        newest_by_key[header.key] = (header.seq, record)
    rows += id_rows
    for stream, headers in streams.items():
        seqs = b",".join([b"%d" % header.seq for header in headers])
        rows.append((stream_index(stream), headers[-1].version, seqs))
    for key, (seq, record) in newest_by_key.items():
        rows.append((key_index(key), seq, entry_hash(record).encode()))
    return rows


def seqs_in(state: bytes) -> list[int]:
    try:
        seqs = [int(seq) for seq in state.split(b",")]
    except ValueError:
        seqs = [0]
    if not all(0 < seq < 2**63 for seq in seqs):
        raise bad_index("an index row is unreadable")
    return seqs


def bad_index(fault: str) -> BrokenChainError:
    return BrokenChainError(f"the store was altered: {fault}. {MEND_INDEX}", code="bad-index")


class StoredChain:
    """The entries and attachments of a store, unchecked. A source for `verify_chain`."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def pages(self, after: int = 0, most: int = 2**63) -> Iterator[list[Record]]:
        """Yield up to `most` records that follow entry `after`. Raises at a gap."""
        floor = after or -(2**63)  # A row slipped in before entry 1 must show too.
        while most and (rows := self._store.select(ENTRIES, floor, min(most, PAGE_SIZE))):
            most -= len(rows)
            whole = len(rows)
            if (rows[0][0], rows[-1][0]) != (after + 1, after + whole):
                whole = next(n for n, (version, _) in enumerate(rows) if version != after + n + 1)
            yield [unpack(state) for _, state in rows[:whole]]
            after += whole
            floor = after
            if whole < len(rows):
                message = f"entry {after + 1} is missing: row {rows[whole][0]} stands in its place"
                raise BrokenChainError(message, code="bad-seq")

    def numbered(self) -> Iterator[tuple[int, Record]]:
        """Yield every stored record with its row's number, whether or not there are gaps."""
        floor = -(2**63)
        while rows := self._store.select(ENTRIES, floor, PAGE_SIZE):
            yield from ((version, unpack(state)) for version, state in rows)
            if rows[-1][0] <= floor:  # SQLite lets a tampered version be other than a whole number.
                return
            floor = rows[-1][0]

    def size(self) -> int:
        return self._store.newest([ENTRIES]).get(ENTRIES, (0, b""))[0]

    def has_lagging_index(self, versions: Mapping[str, int], keys: Mapping[str, int]) -> bool:
        """Whether an index ends before these versions and seqs. A writer would then mislink."""
        due = {stream_index(stream): version for stream, version in versions.items()}
        due |= {key_index(key): seq for key, seq in keys.items()}
        found = self._store.newest(due)
        return any(found.get(index, (0,))[0] < version for index, version in due.items())

    def records(self, seqs: list[int]) -> list[Record]:
        states = self._store.fetch(ENTRIES, seqs)
        for seq in seqs:
            if seq not in states:
                raise BrokenChainError(f"entry {seq} is missing", code="bad-seq", seq=seq)
        return [unpack(states[seq]) for seq in seqs]

    def seqs_of(self, stream: str, after: int = 0) -> list[int]:
        """Where the index places the versions of `stream` above `after`."""
        seqs: list[int] = []
        while rows := self._store.select(stream_index(stream), after, PAGE_SIZE):
            for version, state in rows:
                listed = seqs_in(state)
                if version - len(listed) > after or version <= after:
                    raise bad_index(f"the index of the stream {stream} has a gap")
                seqs += listed[after - version :]
                after = version
        return seqs

    def unchecked_blob(self, digest: str) -> bytes | None:
        if not digest.isalnum():  # Recorded text, which a database may not even accept as a key.
            return None
        return self._store.fetch(blob_index(digest), [1]).get(1)

    def blob(self, digest: str) -> bytes | None:
        content = self.unchecked_blob(digest)
        if content is not None and sha256(content).hexdigest() != digest:
            raise altered_blob(digest)
        return content

    def blob_size(self, digest: str) -> int | None:
        content = self.blob(digest)
        return None if content is None else len(content)
