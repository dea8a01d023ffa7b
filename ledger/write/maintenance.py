"""The writes that append nothing: erasing what redactions name, and copying a whole chain."""

from collections.abc import Callable, Iterable
from typing import BinaryIO, Protocol

from ledger.errors import RefusedError
from ledger.evidence.exports import ExportFile
from ledger.format.attachments import attachments_in
from ledger.format.entry import Entry, entry_hash
from ledger.format.trust import Trust
from ledger.store import layout
from ledger.store.base import Row, Store
from ledger.store.layout import ENTRIES, StoredChain
from ledger.verify.chain import Source
from ledger.verify.whole import Verified, verify_chain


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


class Copyable(Source, Protocol):
    def blob(self, digest: str) -> bytes | None: ...


class RestorableExport(ExportFile):
    """Holds each attachment from its line until its first use."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self._unused: dict[str, bytes] = {}

    def take_blob(self, digest: str, content: bytes) -> None:
        super().take_blob(digest, content)
        self._unused[digest] = content

    def blob(self, digest: str) -> bytes | None:
        return self._unused.pop(digest, None)


def copy_chain(
    source: Copyable, target: Store, progress: Callable[[int], None] | None = None
) -> Verified:
    """Copy a chain byte for byte, and verify it on the way.

    `target` is empty, or holds a prefix of `source`. Discard what was added if this raises.
    """
    stored = StoredChain(target)
    held = stored.size()
    held_head = entry_hash(stored.records([held])[0]) if held else ""
    uses = BlobUses()

    def copy(entries: list[Entry]) -> None:
        uses.take(entries)
        if new := [entry for entry in entries if entry.header.seq > held]:
            rows = layout.rows_of((entry.header, entry.record) for entry in new)
            target.insert(_absent(rows, target))
            for digest in {item.sha256 for entry in new for item in attachments_in(entry.data)}:
                if stored.blob(digest) is None and (content := source.blob(digest)) is not None:
                    target.insert([(layout.blob_index(digest), 1, content)])

    verified = verify_chain(source, collect=copy, progress=progress)
    verified.require_intact()
    if isinstance(source, ExportFile) and (error := source.stowaway_error(verified.trust)):
        raise error
    if held and verified.hash_at(held) != held_head:
        raise RefusedError("that database holds another history. Choose an empty one.")
    if verified.unerased:
        target.erase(leftovers(target, verified.trust, uses))
    return verified


def _absent(rows: list[Row], target: Store) -> list[Row]:
    """Leave out the index rows of repeated ids, which a verifier allows. The first use counts."""
    seen = set(target.newest([name for name, _, _ in rows if name.startswith("id/")]))
    kept = []
    for row in rows:
        if row[0] not in seen:
            kept.append(row)
            if row[0] != layout.ENTRIES:
                seen.add(row[0])
    return kept
