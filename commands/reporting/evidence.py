"""Reads a few entries again after a verification, and keeps only those that it covered."""

from collections.abc import Iterator
from contextlib import suppress

from ledger.chain import Chain
from ledger.errors import BrokenChainError
from ledger.format.entry import Entry, Record, decode_header, entry_hash
from ledger.verify import entry_checks
from ledger.verify.whole import Verified
from loop_ledger.queries.inputs import open_export


def verified_entries(export: str | None, verified: Verified, seqs: set[int]) -> dict[int, Entry]:
    entries: dict[int, Entry] = {}
    if not seqs:
        return entries
    with suppress(BrokenChainError, ValueError):  # The source has changed since it was verified.
        for seq, record in _from_ledger(seqs) if export is None else _from_export(export, seqs):
            entries[seq] = entry = _opened(record, seq, verified)
            if seq in verified.trust.redactions:
                entry.data = None
    return entries


def _opened(record: Record, seq: int, verified: Verified) -> Entry:
    if verified.only_stream is not None:
        return entry_checks.open_entry(record, seq, verified.trust)
    digest, header = entry_hash(record), decode_header(record[0])
    if digest != verified.hash_at(seq):
        raise BrokenChainError(f"entry {seq} has changed")
    role = verified.trust.grants[header.key].role
    return Entry(header, digest, role, entry_checks.checked_data(header, record[2]), record)


def _from_ledger(seqs: set[int]) -> Iterator[tuple[int, Record]]:
    with Chain() as chain:
        yield from zip(sorted(seqs), chain.reader.stored.records(sorted(seqs)), strict=True)


def _from_export(path: str, seqs: set[int]) -> Iterator[tuple[int, Record]]:
    last = max(seqs)
    with open_export(path) as export:
        for number, line in export.lines():
            if line.startswith(b'{"header":') and (record := export.take_line(number, line)):
                if (seq := decode_header(record[0]).seq) in seqs:
                    yield seq, record
                if seq >= last:
                    return
