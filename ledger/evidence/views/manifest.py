"""The manifest of a view. Its one signature binds the briefs and the checkpoint to one head."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Final

import msgspec

from ledger.errors import BrokenChainError, UnsupportedError
from ledger.format.public_keys import from_base64, signature_holds, to_base64
from ledger.format.trust import Grant, Trust
from ledger.keys.keyring import Signer

VERSION: Final = 1
SIGNING_PREFIX: Final = b"ledger-view/v1\n"


class Manifest(msgspec.Struct, kw_only=True):
    view: int = VERSION
    key: str
    size: int
    head: str
    signed_at: str
    with_sessions: bool
    redactions: int
    basis: str  # A digest of all that the briefs rest on, beside their own streams.
    briefs: str  # A digest of their files, and the size of those.
    briefs_size: int
    checkpoint: str


class _Versioned(msgspec.Struct):
    view: int


def sign_manifest(manifest: Manifest, signer: Signer) -> bytes:
    text = msgspec.json.encode(manifest)
    return b"%s\n%s\n" % (text, to_base64(signer.private_key.sign(SIGNING_PREFIX + text)).encode())


def open_manifest(content: bytes, trust: Trust) -> tuple[Manifest, Grant]:
    """It is signed by a runtime key of `trust`. Whether that key still counts is not checked."""
    try:
        text, signature, rest = content.split(b"\n")
        if (version := msgspec.json.decode(text, type=_Versioned).view) != VERSION:
            raise UnsupportedError(f"this view has version {version}. Upgrade ledger to read it.")
        manifest = msgspec.json.decode(text, type=Manifest)
        signed = from_base64(signature.decode())
    except (ValueError, RecursionError):
        raise bad_view("its manifest cannot be read") from None
    grant = trust.grants.get(manifest.key)
    if grant is None or grant.role != "runtime":
        raise bad_view("its manifest is not signed by a runtime key of this ledger")
    if rest or not signature_holds(grant.public_key, signed, SIGNING_PREFIX + text):
        raise bad_view("its manifest was changed after it was signed")
    return manifest, grant


def digest_of(files: Iterable[bytes]) -> str:
    return sha256(b"".join(sha256(content).digest() for content in files)).hexdigest()


def bad_view(fault: str, code: str = "bad-view") -> BrokenChainError:
    return BrokenChainError(f"the view is not as it was pushed: {fault}", code=code)
