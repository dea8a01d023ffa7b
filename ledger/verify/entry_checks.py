"""Checks of one entry that need nothing from the entries around it."""

import re
from hashlib import sha256
from typing import Final

from ledger.errors import BrokenChainError, LedgerError
from ledger.format import jsondata
from ledger.format.entry import (
    SALT_SIZE,
    VERSION,
    Entry,
    Header,
    Record,
    decode_header,
    entry_hash,
    read_header,
)
from ledger.format.trust import TRUST_STREAM, TRUST_TYPES, Trust


class _Withheld(bytes):
    __slots__ = ()


# The body of a record whose data a view withholds. It is told from an erased one by identity.
WITHHELD: Final[bytes] = _Withheld()


def checked_data(header: Header, body: bytes) -> bytes | None:
    """The data that `header` commits to, or None if it was erased."""
    seq = header.seq
    if not body:
        return None
    if sha256(body).hexdigest() != header.digest:
        message = f"the data of entry {seq} was changed: it does not match its digest"
        raise BrokenChainError(message, code="bad-digest", seq=seq)
    data = body[SALT_SIZE:]
    if not jsondata.is_stored_form(data):
        message = f"the data of entry {seq} is not a compact JSON object"
        raise BrokenChainError(message, code="bad-data", seq=seq)
    return data


def is_trust_entry(header: Header) -> bool:
    return header.stream == TRUST_STREAM or header.type in TRUST_TYPES or header.seq == 1


def open_entry(record: Record, seq: int, trust: Trust) -> Entry:
    """Check one entry alone, signature included. Data that `trust` redacts is left out."""
    header = read_header(record[0], seq)
    grant = trust.signer_of(header)
    if not grant.signed(record):
        error = bad_signature(seq)
        error.message += ". `ledger verify --every-signature` tells whether its key vouched for it."
        raise error
    data = checked_data(header, record[2])
    if seq in trust.redactions:
        data = None
        record = (record[0], record[1], b"")
    elif data is None:
        raise erased_silently(seq)
    return Entry(header, entry_hash(record), grant.role, data, record)


def reread(record: Record, seq: int, trust: Trust, verified_hash: str) -> Entry:
    """Check that an entry is still the one that was verified. Redacted data is left out."""
    if entry_hash(record) != verified_hash:
        raise changed_meanwhile(seq)
    header = decode_header(record[0])
    role = trust.grants[header.key].role
    if record[2] is WITHHELD:
        return Entry(header, verified_hash, role, b"", record)
    if seq in trust.redactions:
        return Entry(header, verified_hash, role, None, (record[0], record[1], b""))
    if sha256(record[2]).hexdigest() != header.digest:
        raise changed_meanwhile(seq)
    return Entry(header, verified_hash, role, record[2][SALT_SIZE:], record)


def extend_trust(trust: Trust, record: Record, seq: int) -> None:
    """Check the next entry of the stream `ledger` alone, and apply it."""
    header = read_header(record[0], seq)
    if header.version != len(trust.entries) + 1:
        raise bad_version(header, len(trust.entries) + 1)
    if (data := checked_data(header, record[2])) is None:
        raise erased_silently(seq)
    signers = trust
    if seq == 1:  # Entry 1 names its own key.
        signers = Trust()
        signers.apply(header, data)
    if not signers.signer_of(header).signed(record):
        raise bad_signature(seq)
    trust.apply(header, data)


def only_looks_newer(record: Record, trust: Trust) -> bool:
    """Whether an entry that seems to need a later release is provably an altered or forged one."""
    as_version_1 = re.sub(rb'"v":\s*-?\d+', b'"v":%d' % VERSION, record[0])
    try:
        header = decode_header(as_version_1)
    except ValueError:
        return False
    if as_version_1 == record[0]:
        return header.key not in trust.grants or not trust.grants[header.key].signed(record)
    if header.seq == 1:
        trust = Trust()
        try:
            trust.apply(header, checked_data(header, record[2]) or b"{}")
        except LedgerError:
            return False
    grant = trust.grants.get(header.key)
    return grant is not None and grant.signed((as_version_1, record[1], b""))


def bad_signature(seq: int) -> BrokenChainError:
    message = f"the signature of entry {seq} does not match: it was changed or forged"
    return BrokenChainError(message, code="bad-signature", seq=seq)


def bad_version(header: Header, expected: int) -> BrokenChainError:
    message = (
        f"entry {header.seq} is version {header.version} of the stream {header.stream}, "
        f"where version {expected} was due"
    )
    return BrokenChainError(message, code="bad-version", seq=header.seq)


def erased_silently(seq: int) -> BrokenChainError:
    message = f"the data of entry {seq} is gone, and no redaction accounts for it"
    return BrokenChainError(message, code="missing-data", seq=seq)


def changed_meanwhile(seq: int) -> BrokenChainError:
    message = f"entry {seq} was changed or erased after this history was verified. Read it again."
    return BrokenChainError(message, code="changed-meanwhile", seq=seq)
