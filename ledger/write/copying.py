"""Copies a chain into a store, byte for byte, verifying it on the way."""

from collections.abc import Callable
from typing import BinaryIO, Protocol

from ledger.errors import RefusedError
from ledger.evidence.exports import ExportFile
from ledger.format.attachments import attachments_in
from ledger.format.entry import Entry, entry_hash
from ledger.store import layout
from ledger.store.base import Row, Store
from ledger.store.layout import StoredChain
from ledger.verify.chain import Source
from ledger.verify.whole import Verified, verify_chain
from ledger.write.erasure import BlobUses, leftovers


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
