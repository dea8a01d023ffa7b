"""One pass over a chain that checks everything but signatures, with no shortcut.

For each entry:
  1. the header is canonical, and stands at its `seq`
  2. `prev` is the hash of the entry before
  3. the data matches the digest, and is a compact JSON object
  4. the key is granted, not revoked, and belongs to `actor`
  5. `own` is the hash of that key's previous entry
  6. `version` follows on in its stream
  7. attachments are whole
  8. a trust entry obeys the trust rules

What passes is still provisional, until `verify_chain` has checked the signatures. `fast.py` must
accept and refuse exactly what this does.
"""

from collections.abc import Callable, Iterator
from typing import Protocol

import msgspec

from ledger.errors import BrokenChainError, UnsupportedError
from ledger.format.attachments import AttachmentCheck
from ledger.format.entry import Entry, Record, entry_hash, read_header
from ledger.format.trust import Trust
from ledger.verify import entry_checks


class Source(Protocol):
    """A store or an export. It can be read more than once."""

    def pages(self, after: int = 0) -> Iterator[list[Record]]: ...

    def blob_size(self, digest: str) -> int | None:
        """None if the blob is absent. Raises BrokenChainError if it was altered."""


class Position(msgspec.Struct):
    """A verified prefix of a chain, from which verification can go on."""

    size: int = 0
    head: str | None = None
    trust: Trust = msgspec.field(default_factory=Trust)
    newest_by_key: dict[str, str] = {}  # The hash of each key's newest entry.
    version_of: Callable[[str], int] = lambda _stream: 0


class Walk:
    def __init__(self, source: Source, start: Position) -> None:
        self.source = source
        self.size = start.size
        self.head = start.head
        self.trust = start.trust.until(start.size)
        self.newest_by_key = dict(start.newest_by_key)
        self.unvouched: dict[str, Record] = {}  # Each key's newest entry.
        self.versions: dict[str, int] = {}
        self.earlier_version = start.version_of
        self.leaves = bytearray()  # The 32-byte hash of each entry walked.
        self.erased: list[int] = []
        self.attachments = AttachmentCheck(source.blob_size)

    def run(self, entries: list[Entry] | None) -> Iterator[None]:
        """Add each entry that passes to `entries`, and pause after each page.

        Raises at the first bad entry.
        """
        for page in self.source.pages(self.size):
            for record in page:
                self.take(record, entries)
            yield

    def take(self, record: Record, entries: list[Entry] | None) -> None:
        try:
            entry = self._check(record)
        except UnsupportedError:
            if entry_checks.only_looks_newer(record, self.trust):
                raise entry_checks.bad_signature(self.size + 1) from None
            raise
        header = entry.header
        self.size = header.seq
        self.head = entry.hash
        self.versions[header.stream] = header.version
        self.newest_by_key[header.key] = entry.hash
        self.unvouched[header.key] = record
        self.leaves += bytes.fromhex(entry.hash)
        if entry.data is None:
            self.erased.append(header.seq)
        if entries is not None:
            entries.append(entry)

    def _check(self, record: Record) -> Entry:
        seq = self.size + 1
        header = read_header(record[0], seq)  # 1
        if header.prev != self.head:  # 2
            message = f"entry {seq} does not link to the entry before it"
            raise BrokenChainError(message, code="bad-prev", seq=seq)
        data = entry_checks.checked_data(header, record[2])  # 3
        if seq > 1:  # 4; entry 1 brings its own key.
            self.trust.signer_of(header)
        if header.own != self.newest_by_key.get(header.key):  # 5
            message = f"entry {seq} does not link to the previous entry of its key"
            raise BrokenChainError(message, code="bad-own", seq=seq)
        last_version = self.versions.get(header.stream) or self.earlier_version(header.stream)
        if header.version != last_version + 1:  # 6
            raise entry_checks.bad_version(header, last_version + 1)
        if data is not None:  # 7
            self.attachments.take(seq, data)
        if entry_checks.is_trust_entry(header):  # 8
            if data is None:
                raise entry_checks.erased_silently(seq)
            self.trust.apply(header, data)
        return Entry(header, entry_hash(record), self.trust.grants[header.key].role, data, record)
