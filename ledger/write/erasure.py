"""Removes from a store whatever its redactions name."""

from collections.abc import Iterable

from ledger.format.attachments import attachments_in
from ledger.format.entry import Entry
from ledger.format.trust import Trust
from ledger.store import layout
from ledger.store.base import Store
from ledger.store.layout import ENTRIES, StoredChain


class BlobUses:
    """Which entries list each attachment."""

    def __init__(self) -> None:
        self.seqs: dict[str, list[int]] = {}

    def take(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            for attachment in attachments_in(entry.data):
                self.seqs.setdefault(attachment.sha256, []).append(entry.header.seq)

    def later_use(self, digest: str, trust: Trust) -> int | None:
        """An entry that attached the blob anew after its redaction, and so still needs it."""
        erased_at = trust.blobs_erased_at[digest]
        seqs = self.seqs.get(digest, ())
        return next((s for s in seqs if s > erased_at and s not in trust.redactions), None)


def leftovers(store: Store, trust: Trust, uses: BlobUses) -> dict[tuple[str, int], bytes | None]:
    """The argument for `Store.erase` that finishes every redaction. `uses` must be up to date."""
    seqs = list(trust.redactions)
    states: dict[tuple[str, int], bytes | None] = {
        (ENTRIES, seq): layout.pack((header, signature, b""))
        for seq, (header, signature, body) in zip(
            seqs, StoredChain(store).records(seqs), strict=True
        )
        if body
    }
    for digest in trust.blobs_erased_at:
        if digest.isalnum() and uses.later_use(digest, trust) is None:
            states[layout.blob_index(digest), 1] = None
    return states
