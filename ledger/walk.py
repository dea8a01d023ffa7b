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
from hashlib import sha256

import msgspec

from ledger import checks, jsondata
from ledger.blobs import AttachmentCheck
from ledger.errors import BrokenChainError
from ledger.format import (
    SALT_SIZE,
    VERSION,
    Entry,
    Header,
    Record,
    decode_header,
    encode_header,
    is_label,
    read_header,
)
from ledger.times import is_stored_form
from ledger.trust import TRUST_STREAM, TRUST_TYPES, Grant, Trust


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
        self.unvouched: dict[str, tuple[int, Record]] = {}  # Each key's newest entry.
        self.versions: dict[str, int] = {}
        self.leaves = bytearray()  # The 32-byte hash of each entry walked.
        self.erased: list[int] = []
        self.attachments = AttachmentCheck(blob_size)
        self._earlier_version = start.version_of
        self._plain_types: set[str] = set()

    def take(self, records: list[Record], entries: list[Entry] | None) -> None:
        """Check the next records, adding them to `entries`. Raises at the first bad one.

        This loop sets the speed of every reader. It settles the common case inline, and hands
        anything new or wrong to the slower checks, which accept it or name the fault.
        """
        seq, head, last_time = self.size, self.head, ""
        active, newest, unvouched = self.trust.active, self.newest_by_key, self.unvouched
        versions, plain_types = self.versions, self._plain_types
        is_stored_data = jsondata.is_stored_form
        hashes: list[str] = []
        try:
            for record in records:
                raw, signature, body = record
                seq += 1
                try:
                    header = decode_header(raw)
                except (ValueError, RecursionError):
                    header = read_header(raw, seq)
                key, stream, time = header.key, header.stream, header.recorded_at
                grant = active.get(key)
                data: bytes | None = body[SALT_SIZE:]
                if not (
                    header.seq == seq
                    and header.v == VERSION
                    and encode_header(header) == raw
                    and header.type in plain_types
                    and stream != TRUST_STREAM
                    and is_label(header.id)
                    and ((time == last_time and time) or is_stored_form(time))
                    and (header.occurred_at == time or is_stored_form(header.occurred_at))
                    and header.prev == head
                    and data
                    and sha256(body).hexdigest() == header.digest
                    and is_stored_data(data)
                    and grant is not None
                    and grant.name == header.actor
                    and header.own == newest.get(key)
                    and header.version - 1 == (versions.get(stream) or self._first_sight(stream))
                    and b"_attachments" not in data
                    and b"\\u00" not in data
                ):
                    grant, data = self._check_in_full(record, seq, head)
                head = newest[key] = sha256(b"\0" + raw + signature).hexdigest()
                unvouched[key] = (seq, record)
                versions[stream] = header.version
                last_time = time
                hashes.append(head)
                if entries is not None:
                    entries.append(Entry(header, head, grant.role, data, record))
        finally:
            self.size += len(hashes)
            self.head = head
            self.leaves += bytes.fromhex("".join(hashes))

    def version_of(self, stream: str) -> int:
        return self.versions.get(stream) or self._earlier_version(stream)

    def _first_sight(self, stream: str) -> int | None:
        return self._earlier_version(stream) if is_label(stream) else None

    def _check_in_full(
        self, record: Record, seq: int, head: str | None
    ) -> tuple[Grant, bytes | None]:
        header = read_header(record[0], seq)  # 1
        if header.prev != head:  # 2
            message = f"entry {seq} does not link to the entry before it"
            raise BrokenChainError(message, code="bad-prev", seq=seq)
        data = checks.checked_data(header, record[2])  # 3
        if seq > 1:  # 4; entry 1 brings its own key.
            self.trust.signer_of(header)
        if header.own != self.newest_by_key.get(header.key):  # 5
            message = f"entry {seq} does not link to the previous entry of its key"
            raise BrokenChainError(message, code="bad-own", seq=seq)
        if header.version != (due := self.version_of(header.stream) + 1):  # 6
            raise checks.bad_version(header, due)
        if data is None:
            self.erased.append(seq)
        else:
            self.attachments.take(seq, data)  # 7
        if checks.is_trust_entry(header):  # 8
            self._apply_trust(header, data)
        elif header.type not in TRUST_TYPES:
            self._plain_types.add(header.type)
        return self.trust.grants[header.key], data

    def _apply_trust(self, header: Header, data: bytes | None) -> None:
        if data is None:
            raise checks.erased_silently(header.seq)
        self.trust.apply(header, data)
