"""Partial reads of a store. Nothing vouches for these entries, so each signature is checked."""

from collections.abc import Sequence

from ledger.format.attachments import missing_blob
from ledger.format.entry import Entry, is_label
from ledger.format.trust import TRUST_STREAM, Trust
from ledger.store.base import Store
from ledger.store.layout import StoredChain, bad_index
from ledger.verify import entry_checks


class Reader:
    def __init__(self, store: Store) -> None:
        self.stored = StoredChain(store)
        self.known_trust = Trust()

    def trust(self) -> Trust:
        """Trust as it stands now."""
        trust = self.known_trust
        seqs = self.stored.seqs_of(TRUST_STREAM, len(trust.entries))
        for seq, record in zip(seqs, self.stored.records(seqs), strict=True):
            entry_checks.extend_trust(trust, record, seq)
        if not trust.entries:
            raise bad_index("it has no trust entries")
        return trust

    def entries(self, seqs: Sequence[int]) -> list[Entry]:
        records = self.stored.records(list(seqs))
        trust = self.trust()  # Read second, so that it covers whatever was just read.
        return [
            entry_checks.open_entry(r, seq, trust) for seq, r in zip(seqs, records, strict=True)
        ]

    def stream(self, stream: str) -> list[Entry]:
        return self.stream_part(stream, 0, self.stored.seqs_of(stream) if is_label(stream) else [])

    def stream_part(self, stream: str, after: int, seqs: Sequence[int]) -> list[Entry]:
        """The entries at `seqs`, which must be the stream's next versions above `after`."""
        entries = self.entries(seqs)
        for version, entry in enumerate(entries, after + 1):
            if (entry.header.stream, entry.header.version) != (stream, version):
                raise bad_index(f"the index of the stream {stream} points at other entries")
        return entries

    def attachment(self, entry: Entry, digest: str) -> bytes | None:
        """One of the entry's attachments, or None if it was erased on the record."""
        content = self.stored.blob(digest)
        if self.trust().blobs_erased_at.get(digest, 0) > entry.header.seq:
            return None  # Even if the erasure has not finished.
        if content is None:
            raise missing_blob(digest, entry.header.seq)
        return content
