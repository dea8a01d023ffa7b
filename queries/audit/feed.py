"""Hands out a ledger's entries in order, each only once it is verified, in bounded memory.

It verifies one page of entries at a time, with each key's newest signature on that page. It can
start after any entry, and reads none before. Where each stream and key stood at that entry is then
taken from the writers' indexes. A wrong index can raise an alarm, but pass no unsigned entry.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from itertools import islice
from typing import Final, cast

from msgspec.structs import replace

from ledger.chain import Chain
from ledger.errors import BrokenChainError, InputError
from ledger.format.entry import Entry, Record, decode_header, entry_hash, read_header
from ledger.format.trust import Trust
from ledger.store.layout import StoredChain, key_index, seqs_in, stream_index
from ledger.verify.chain import Position
from ledger.verify.fast import FastWalk
from ledger.verify.whole import verify_chain

_PAGE: Final = 250  # More would save signature checks, and lose more by leaving the CPU's cache.
_MOST_STREAMS: Final = 50_000  # Whose versions are kept in memory.
_BEFORE_START: Final = "before the start"  # In place of the hash of a key's newest entry.


class Feed:
    def __init__(self, chain: Chain, after: int = 0) -> None:
        self._chain = chain
        self._stored = chain.reader.stored
        self._versions: dict[str, int] = {}
        self._forgotten = after  # Up to this entry, `_versions` may lack streams.
        self._position = Position(version_of=self._version_of)
        if after > (size := self._stored.size()):
            raise InputError(f"there is no entry {after}: the ledger has {size}. Start earlier.")
        if after:
            [entry] = chain.reader.entries([after])
            trust = chain.reader.known_trust.until(after)
            newest = dict.fromkeys(trust.grants, _BEFORE_START)
            self._position = Position(after, entry.hash, trust, newest, self._version_of)

    @property
    def size(self) -> int:
        """The seq of the last entry that was verified."""
        return self._position.size

    @property
    def head(self) -> str:
        return self._position.head or ""

    def catch_up(self, until: int | None = None) -> Iterator[list[Entry]]:
        """Yields the entries that are there now. At a fault, it yields those before, and raises."""
        size = self._stored.size()
        while self.size < (size if until is None else until) or not self.size:
            yield from self._next_page()
        if size < self.size and (size := self._stored.size()) < self.size:
            message = f"the ledger was rolled back: it had {self.size} entries, and now has {size}"
            raise BrokenChainError(message, code="rolled-back", seq=size + 1)

    def follow(self) -> Iterator[list[Entry]]:
        """Yields for ever. An empty list says that nothing more is there for the moment."""
        with closing(cast(Generator[None, None, None], self._chain.store.changes())) as changes:
            for _ in changes:
                yield from self.catch_up()
                yield []

    def _next_page(self) -> Iterator[list[Entry]]:
        start = self._position
        walk = _Walk(self._chain, _OnePage(self._chain.store), start)
        entries: list[Entry] = []
        verified = verify_chain(
            self._stored, collect=entries.extend, start=start, walker=lambda _: walk
        )
        error = verified.error
        if error and error.code == "bad-signature" and self._is_vouched_for_later(walk):
            error = None
        if error:
            del entries[max(0, verified.size - start.size) :]
        elif not entries:
            raise BrokenChainError(f"entry {self.size + 1} is missing", code="bad-seq")
        redactions = self._chain.reader.known_trust.redactions
        for entry in entries if redactions else ():
            if entry.header.seq in redactions:  # Even if the erasure has not finished.
                entry.data = None
                entry.record = (entry.record[0], entry.record[1], b"")
        if not error:
            self._move_past(walk)
        if entries:
            yield entries
        if error:
            raise error

    def _move_past(self, walk: "_Walk") -> None:
        if len(self._versions) > _MOST_STREAMS:
            self._versions.clear()
            self._forgotten = self.size
        self._versions |= walk.versions
        newest = walk.newest_by_key
        self._position = Position(walk.size, walk.head, walk.trust, newest, self._version_of)

    def _is_vouched_for_later(self, walk: "_Walk") -> bool:
        """A page may end on a bad signature that its key went on to vouch for."""
        start = replace(self._position, trust=walk.trust.until(self.size))
        rest = _Walk(self._chain, self._stored, start)
        verified = verify_chain(self._stored, start=start, walker=lambda _: rest)
        return verified.hash_at(walk.size) == walk.head and verified.size > walk.size

    def _version_of(self, stream: str) -> int:
        if stream in self._versions or not self._forgotten:
            return self._versions.get(stream, 0)
        index = stream_index(stream)

        def next_commit(version: int) -> list[int]:
            """Returns the seqs in the index's next row, or else one that lies beyond all."""
            rows = self._chain.store.select(index, version, 1)
            return seqs_in(rows[0][1]) if rows else [self.size + 1]

        version = 0
        if (seqs := next_commit(0))[-1] <= self.size:
            version = bisect_right(range(self.size), self.size, key=lambda v: next_commit(v)[-1])
            seqs = next_commit(version)
        return version + bisect_right(seqs, self.size)


class _OnePage(StoredChain):
    def pages(self, after: int = 0, most: int = 0) -> Iterator[list[Record]]:
        return islice(super().pages(after, _PAGE), 1)


class _Walk(FastWalk):
    """Walks on from a position, and knows of the redactions that lie beyond its source."""

    def __init__(self, chain: Chain, source: StoredChain, start: Position) -> None:
        super().__init__(source, replace(start, trust=Trust()))
        self.trust = start.trust  # A copy for each page would cost more with every redaction.
        self._chain = chain

    def run(self, entries: list[Entry] | None) -> Iterator[None]:
        try:
            yield from super().run(entries)
        finally:
            self._excuse_redacted()

    def _excuse_redacted(self) -> None:
        with suppress(BrokenChainError):  # The walk meets that fault in its turn.
            self._chain.reader.trust()  # Read second, so that it covers what was just read.
        trust = self._chain.reader.known_trust
        self.erased = [seq for seq in self.erased if seq not in trust.redactions]
        if self.attachments.first_unexplained(trust) is None:
            self.attachments.excuse_absent()

    def take(self, record: Record, entries: list[Entry] | None) -> None:
        if _BEFORE_START in self.newest_by_key.values():
            with suppress(ValueError, RecursionError):  # The walk names that fault.
                header = decode_header(record[0])
                if self.newest_by_key.get(header.key) == _BEFORE_START:
                    del self.newest_by_key[header.key]
                    if newest := self._newest_of(header.key, header.own):
                        self.newest_by_key[header.key] = newest
        super().take(record, entries)

    def _newest_of(self, key: str, claimed: str | None) -> str | None:
        """Returns the hash of the key's last entry so far. The index has that of each commit."""
        store = self._chain.store
        index = key_index(key)

        def is_past(seq: int) -> bool:
            return all(found > self.size for found, _ in store.select(index, seq, 1))

        last = bisect_left(range(self.size + 1), True, key=is_past)
        listed = store.fetch(index, [last]).get(last, b"").decode(errors="replace") or None
        for seq in range(self.size, last, -1) if listed != claimed else ():
            [record] = self._chain.reader.stored.records([seq])  # The start lay inside a commit.
            if read_header(record[0], seq).key == key:
                return entry_hash(record)
        return listed
