"""Format version 1, as plain functions over bytes. docs/format.md is the specification.

header     the fields of `Header` in RFC 8785 form
signature  Ed25519 over "ledger/v1", a line feed, and the header
hash       SHA-256 of a zero byte, the header and the signature (an RFC 6962 leaf hash)
body       16 bytes of salt, then the data; the header's `digest` is its SHA-256
"""

import re
from hashlib import sha256
from typing import TypeAlias

import msgspec

from ledger.errors import BrokenChainError, UnsupportedError
from ledger.format.times import is_stored_form

VERSION = 1
SIGNING_PREFIX = b"ledger/v1\n"
SALT_SIZE = 16
SIGNATURE_SIZE = 64
MAX_DATA_SIZE = 1 << 20
MAX_NESTING = 64
MAX_ATTACHMENT_SIZE = 64 << 20
MAX_LABEL_LENGTH = 200

# The header's fields that a reader is given, beside the entry's role, hash and data.
SHOWN_FIELDS = (
    "seq",
    "recorded_at",
    "occurred_at",
    "stream",
    "version",
    "type",
    "actor",
    "key",
    "id",
)

# Header, signature and body. The body of an erased entry is empty.
Record: TypeAlias = tuple[bytes, bytes, bytes]

_TYPE = re.compile(r"[a-z][a-z0-9_-]*(\.[a-z0-9_-]+)*").fullmatch
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}").fullmatch


class Header(msgspec.Struct, gc=False):
    """The fields stand in sorted order, so msgspec's encoding is the canonical one."""

    actor: str
    digest: str
    id: str
    key: str
    occurred_at: str
    own: str | None
    prev: str | None
    recorded_at: str
    seq: int
    stream: str
    type: str
    v: int
    version: int


class Entry(msgspec.Struct, gc=False):
    """A record that was read and checked, with the role that its signer held."""

    header: Header
    hash: str
    role: str
    data: bytes | None
    record: Record


class _Versioned(msgspec.Struct):
    v: int


encode_header = msgspec.json.Encoder().encode
decode_header = msgspec.json.Decoder(Header).decode


def entry_hash(record: Record) -> str:
    return sha256(b"\0" + record[0] + record[1]).hexdigest()


def is_type(text: str) -> bool:
    return len(text) <= 100 and _TYPE(text) is not None


def is_name(text: str) -> bool:
    return _NAME(text) is not None


def is_label(text: str) -> bool:
    """Whether `text` may be a stream or an id: no control characters, and no lone surrogates."""
    return 0 < len(text) <= MAX_LABEL_LENGTH and (
        text.isprintable() or not re.search("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", text)
    )


def read_header(raw: bytes, seq: int) -> Header:
    """Decode the header found at position `seq`, accepting only its one valid spelling."""
    try:
        version = msgspec.json.decode(raw, type=_Versioned).v
        if version != VERSION:
            raise UnsupportedError(
                f"entry {seq} has format version {version}. Upgrade ledger to read it.", seq=seq
            )
        header = decode_header(raw)
    except (ValueError, RecursionError) as error:
        raise _malformed(seq, f"cannot be read ({error})") from None
    if encode_header(header) != raw:
        raise _malformed(seq, "is not in canonical form")
    for field, is_valid in (
        ("stream", is_label),
        ("id", is_label),
        ("type", is_type),
        ("recorded_at", is_stored_form),
        ("occurred_at", is_stored_form),
    ):
        if not is_valid(getattr(header, field)):
            raise _malformed(seq, f"has an invalid `{field}`")
    if header.seq != seq:
        raise BrokenChainError(
            f"entry {seq} is missing or out of order: entry {header.seq} stands in its place",
            code="bad-seq",
            seq=seq,
        )
    return header


def _malformed(seq: int, fault: str) -> BrokenChainError:
    return BrokenChainError(f"the header of entry {seq} {fault}", code="bad-header", seq=seq)
