"""One pass over a chain that checks everything but signatures.

For each entry:
  1. the header is canonical, and stands at its `seq`
  2. `prev` is the hash of the entry before
  3. the data matches the digest, and is a compact JSON object
  4. the key is granted, not revoked, and belongs to `actor`
  5. `own` is the hash of that key's previous entry
  6. `version` follows on in its stream
  7. attachments are whole
  8. a trust entry obeys the trust rules

What passes is still provisional, until `ledger.verify` has checked the signatures.
"""

from collections.abc import Callable

import msgspec

from ledger.errors import BrokenChainError
from ledger.format import jsondata
from ledger.format.attachments import ATTACHMENTS_FIELD, AttachmentCheck
from ledger.format.entry import Entry, Header, Record, is_label, read_header
from ledger.format.trust import TRUST_STREAM, TRUST_TYPES, Trust
from ledger.verify import entry_checks
from ledger.verify.fast import Digested, Screened, screen


class Position(msgspec.Struct):
    """A verified prefix of a chain, from which verification can go on."""

    size: int = 0
    head: str | None = None
    trust: Trust = msgspec.field(default_factory=Trust)
    newest_by_key: dict[str, str] = {}  # The hash of each key's newest entry.
    version_of: Callable[[str], int] = lambda _stream: 0


class Walk:
    def __init__(self, start: Position, blob_size: Callable[[str], int | None]) -> None:
        self.size, self.head = start.size, start.head
        self.trust = start.trust.until(start.size)
        self.newest_by_key = dict(start.newest_by_key)
        self.unvouched: dict[str, Record] = {}  # Each key's newest entry.
        self.versions: dict[str, int] = {}
        self.leaves = bytearray()  # The 32-byte hash of each entry walked.
        self.erased: list[int] = []
        self.attachments = AttachmentCheck(blob_size)
        self._earlier_version = start.version_of
        self._plain_types: set[str] = set()

    def take(self, records: list[Record], digested: Digested, entries: list[Entry] | None) -> None:
        """Check the next records, adding them to `entries`. Raises at the first bad one."""
        hashes = digested.hashes
        before = self.size
        try:
            if page := screen(records, digested):
                self._take_screened(records, hashes, page, entries)
                return
            for record, digest in zip(records, hashes, strict=True):
                self._take_one(record, digest, entries)
        finally:
            self.leaves += bytes.fromhex("".join(hashes[: self.size - before]))

    def _take_screened(
        self, records: list[Record], hashes: list[str], page: Screened, entries: list[Entry] | None
    ) -> None:
        """This loop sets the speed of every reader. It settles the common case inline, and hands
        anything new or wrong to `_take_one`, which accepts it or names the fault."""
        seq, head = self.size, self.head
        active, newest, unvouched = self.trust.active, self.newest_by_key, self.unvouched
        versions, plain_types, may_attach = (
            self.versions,
            self._plain_types,
            page.may_list_attachments,
        )
        for record, digest, header, data in zip(
            records, hashes, page.headers, page.data, strict=True
        ):
            seq += 1
            key, stream = header.key, header.stream
            if (
                header.seq == seq
                and header.prev == head
                and data
                and (grant := active.get(key)) is not None
                and grant.name == header.actor
                and header.own == newest.get(key)
                and header.version - 1 == (versions.get(stream) or self._first_sight(stream))
                and header.type in plain_types
                and stream != TRUST_STREAM
                and not (may_attach and jsondata.mentions(data, ATTACHMENTS_FIELD))
            ):
                newest[key], unvouched[key], versions[stream] = digest, record, header.version
                if entries is not None:
                    entries.append(Entry(header, digest, grant.role, data, record))
            else:
                self.size, self.head = seq - 1, head
                self._take_one(record, digest, entries)
            head = digest
        self.size, self.head = seq, head

    def version_of(self, stream: str) -> int:
        return self.versions.get(stream) or self._earlier_version(stream)

    def _first_sight(self, stream: str) -> int | None:
        return self._earlier_version(stream) if is_label(stream) else None

    def _take_one(self, record: Record, digest: str, entries: list[Entry] | None) -> None:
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
        if header.version != (due := self.version_of(header.stream) + 1):  # 6
            raise entry_checks.bad_version(header, due)
        if data is None:
            self.erased.append(seq)
        else:
            self.attachments.take(seq, data)  # 7
        if entry_checks.is_trust_entry(header):  # 8
            self._apply_trust(header, data)
        elif header.type not in TRUST_TYPES:
            self._plain_types.add(header.type)
        self.size, self.head, self.versions[header.stream] = seq, digest, header.version
        self.newest_by_key[header.key], self.unvouched[header.key] = digest, record
        if entries is not None:
            entries.append(Entry(header, digest, self.trust.grants[header.key].role, data, record))

    def _apply_trust(self, header: Header, data: bytes | None) -> None:
        if data is None:
            raise entry_checks.erased_silently(header.seq)
        self.trust.apply(header, data)
