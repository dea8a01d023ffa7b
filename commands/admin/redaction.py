"""`ledger redact`: records a redaction, then erases what it names."""

import glob
import os

import msgspec

from ledger.chain import Chain
from ledger.errors import InputError, RefusedError
from ledger.format import jsondata
from ledger.format.attachments import attachments_in
from ledger.format.entry import Entry
from ledger.format.trust import REDACTED, TRUST_STREAM, Redaction, Trust
from ledger.store import url_of
from ledger.verify.whole import verify_chain
from ledger.vocabulary.base import Provenance
from ledger.write.drafts import trust_draft
from ledger.write.maintenance import BlobUses, leftovers
from loop_ledger.commands.admin.lifecycle import BROKEN_SUFFIX, MOVED_FILE
from loop_ledger.commands.admin.push_outbox import discard_outbox
from loop_ledger.commands.sources.imported_files import forget_imported_files
from loop_ledger.commands.terminal.progress import progress
from loop_ledger.queries.audit.history import discard_saved
from loop_ledger.queries.audit.integrity import Checks, verify_intact


class Erased(msgspec.Struct):
    redaction: Redaction
    kept_blobs: dict[str, int]  # Attachments that stay, each with the entry that attached it anew.
    is_in_postgres: bool
    old_copies: list[str]  # From before a move to PostgreSQL, or before a recovery.


def redact(chain: Chain, seq: int, *, reason: str, owner: str, shared_too: bool) -> Erased:
    """Redact an entry. It is safe to repeat: each call finishes what an earlier one left undone."""
    chain.store.require_erasing()
    uses = BlobUses()
    finder = _Finder(seq)

    def collect(entries: list[Entry]) -> None:
        uses.take(entries)
        finder.take(entries)

    position = verify_intact(collect, Checks(progress=progress)).require_intact()
    if finder.entry is None:
        raise InputError(f"there is no entry {seq}. Choose one from 1 to {position.size}.")
    if finder.entry.header.stream == TRUST_STREAM:
        raise RefusedError(f"entry {seq} is a trust entry, which verification needs. It must stay.")
    if seq not in position.trust.redactions:
        blobs = finder.blobs_holding(finder.entry)
        if not shared_too:
            _refuse_if_shared(seq, blobs, uses, position.trust)
        data: dict[str, object] = {"seq": seq, "reason": reason}
        if blobs:
            data["blobs"] = blobs
        chain.append([trust_draft(REDACTED, owner, data)])
    forget_imported_files(chain.folder)
    discard_saved(chain.folder)  # Whatever is saved from here on leaves the data out.
    with chain.store.writing():  # Under the lock, nobody can attach a blob as we delete it.
        verified = verify_chain(chain.reader.stored, collect=uses.take, start=position)
        trust = verified.require_intact().trust
        chain.store.erase(leftovers(chain.store, trust, uses))
    discard_outbox(chain.folder)
    redaction = trust.redactions[seq]
    kept = {digest: later for digest in redaction.blobs if (later := uses.later_use(digest, trust))}
    copies = glob.glob(os.path.join(glob.escape(chain.folder), MOVED_FILE + "*"))
    copies += glob.glob(glob.escape(chain.folder) + BROKEN_SUFFIX + "-*")
    return Erased(redaction, kept, url_of(chain.folder) is not None, sorted(copies))


class _Finder:
    """Picks one entry out of a verification, with the stored copies of imported files."""

    def __init__(self, seq: int) -> None:
        self._seq = seq
        self.entry: Entry | None = None
        self._copies: dict[tuple[str, str, str], list[str]] = {}

    def take(self, entries: list[Entry]) -> None:
        for entry in entries:
            if entry.header.seq == self._seq:
                self.entry = entry
            if (attached := attachments_in(entry.data)) and (source := _source_of(entry)):
                self._copies.setdefault(source, []).extend(item.sha256 for item in attached)

    def blobs_holding(self, entry: Entry) -> list[str]:
        """The entry's attachments and, if it was imported, each copy of its source file."""
        source = _source_of(entry)
        copies = self._copies.get(source, []) if source else []
        return list(dict.fromkeys([item.sha256 for item in attachments_in(entry.data)] + copies))


def _source_of(entry: Entry) -> tuple[str, str, str] | None:
    try:
        origin = msgspec.convert(jsondata.decode(entry.data or b"{}"), Provenance).imported_from
    except msgspec.ValidationError:
        return None
    return (entry.header.stream, origin.format, origin.source) if origin and origin.source else None


def _refuse_if_shared(seq: int, blobs: list[str], uses: BlobUses, trust: Trust) -> None:
    others = {other for digest in blobs for other in uses.seqs[digest]} - {seq, *trust.redactions}
    if others:
        named = ", ".join(map(str, sorted(others)[:10]))
        if len(others) > 10:
            named += ", ..."
        raise RefusedError(
            f"a file with the content of entry {seq} is also attached to entry {named}, and would "
            "be erased there too. Nothing was changed; pass --shared-too to go ahead.",
            code="shared-attachment",
        )
