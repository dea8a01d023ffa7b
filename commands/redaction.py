"""`ledger redact`: records a redaction, then erases what it names."""

import glob
import os

import msgspec

from ledger import jsondata
from ledger.chain import Chain
from ledger.checks import attachments_in
from ledger.creation import trust_draft
from ledger.erasure import BlobUses, leftovers
from ledger.errors import RefusedError
from ledger.format import Entry
from ledger.store import url_of
from ledger.text import counted
from ledger.trust import REDACTED, TRUST_STREAM, Trust
from ledger.verify import verify_chain
from ledger.vocabulary.base import Provenance
from loop_ledger.commands.browsing import read_entry
from loop_ledger.commands.relocation import MOVED_FILE
from loop_ledger.commands.verification import verify_intact
from loop_ledger.queries.cache import discard


def redact(chain: Chain, seq: int, *, reason: str, owner: str, shared_too: bool) -> list[str]:
    """Safe to repeat: each call finishes whatever an earlier one left undone."""
    entry = read_entry(chain, seq)
    if entry.header.stream == TRUST_STREAM:
        raise RefusedError(f"entry {seq} is a trust entry, which verification needs. It must stay.")
    chain.store.require_erasing()
    uses = BlobUses()
    position = verify_intact(uses.take).require_intact()
    if seq not in position.trust.redactions:
        blobs = _blobs_holding(chain, entry, uses)
        if not shared_too:
            _refuse_if_shared(seq, blobs, uses, position.trust)
        data = {"seq": seq, "reason": reason} | ({"blobs": blobs} if blobs else {})
        chain.append([trust_draft(REDACTED, owner, data)])
    with chain.store.writing():  # Under the lock, nobody can attach a blob as we delete it.
        trust = (
            verify_chain(chain.reader.stored, collect=uses.take, start=position)
            .require_intact()
            .trust
        )
        chain.store.erase(leftovers(chain.store, trust, uses))
    discard(chain.folder)
    return _account(chain, seq, trust, uses)


def _blobs_holding(chain: Chain, entry: Entry, uses: BlobUses) -> list[str]:
    """The entry's attachments and, if it was imported, each stored copy of its source file."""
    blobs = [attachment.sha256 for attachment in attachments_in(entry.data)]
    if (source := _source_of(entry)) is not None:
        for other in chain.reader.stream(entry.header.stream):
            if _source_of(other) == source:
                blobs += [attachment.sha256 for attachment in attachments_in(other.data)]
    return [digest for digest in dict.fromkeys(blobs) if digest in uses.seqs]


def _source_of(entry: Entry) -> tuple[str, str] | None:
    try:
        origin = msgspec.convert(jsondata.decode(entry.data or b"{}"), Provenance).imported_from
    except msgspec.ValidationError:
        return None
    return (origin.format, origin.source) if origin and origin.source else None


def _refuse_if_shared(seq: int, blobs: list[str], uses: BlobUses, trust: Trust) -> None:
    others = {other for digest in blobs for other in uses.seqs[digest]} - {seq, *trust.redactions}
    if others:
        named = ", ".join(map(str, sorted(others)[:10])) + ", ..." * (len(others) > 10)
        raise RefusedError(
            f"a file with the content of entry {seq} is also attached to entry {named}, and would "
            "be erased there too. Nothing was changed; pass --shared-too to go ahead.",
            code="shared-attachment",
        )


def _account(chain: Chain, seq: int, trust: Trust, uses: BlobUses) -> list[str]:
    redaction = trust.redactions[seq]
    kept = {d: later for d in redaction.blobs if (later := uses.later_use(d, trust))}
    erased = counted(len(redaction.blobs) - len(kept), "attachment")
    lines = [f"Erased the data of entry {seq} and {erased}; entry {redaction.seq} records that."]
    lines += [f"The attachment {d} stays: entry {s} attached it anew." for d, s in kept.items()]
    lines.append("Exports, backups and imported source files are out of reach: see to those too.")
    if url_of(chain.folder):
        lines.append(
            "So are PostgreSQL's write-ahead log and replicas, and other machines' query caches "
            "until their next query."
        )
    if copies := glob.glob(os.path.join(glob.escape(chain.folder), MOVED_FILE + "*")):
        lines.append(f"So is {copies[0]}, the copy from before the move. Delete it.")
    return lines
