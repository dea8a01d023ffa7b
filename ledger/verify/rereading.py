"""Reads an entry again after a verification, which is how a reader avoids holding them all."""

from hashlib import sha256

from ledger.errors import BrokenChainError
from ledger.format.entry import SALT_SIZE, Entry, Record, decode_header, entry_hash
from ledger.verify import entry_checks
from ledger.verify.whole import Verified


def reread(record: Record, seq: int, verified: Verified) -> Entry:
    """Raises unless it is still the entry that was verified. Redacted data is left out."""
    if verified.only_stream is not None:
        return entry_checks.open_entry(record, seq, verified.trust)
    if (digest := entry_hash(record)) != verified.hash_at(seq):
        raise changed_meanwhile(seq)
    header = decode_header(record[0])
    role = verified.trust.grants[header.key].role
    if seq in verified.trust.redactions:
        return Entry(header, digest, role, None, (record[0], record[1], b""))
    if sha256(record[2]).hexdigest() != header.digest:
        raise changed_meanwhile(seq)
    return Entry(header, digest, role, record[2][SALT_SIZE:], record)


def changed_meanwhile(seq: int) -> BrokenChainError:
    message = f"entry {seq} was changed or erased after this history was verified. Read it again."
    return BrokenChainError(message, code="changed-meanwhile", seq=seq)
