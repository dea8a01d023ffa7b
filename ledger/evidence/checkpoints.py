"""C2SP checkpoints: a signed note of three lines, with the log's origin, size and tree root."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from hashlib import sha256

import msgspec

from ledger.errors import BrokenChainError, InputError
from ledger.format.merkle import HASH_SIZE
from ledger.format.public_keys import from_base64, signature_holds, to_base64
from ledger.format.trust import Trust
from ledger.keys.keyring import Signer

# The types of verifier key, from C2SP signed-note.
ED25519 = b"\1"
ED25519_COSIGNER = b"\4"
ML_DSA_COSIGNER = b"\6"
_KEY_SIZES = {ED25519: 32, ED25519_COSIGNER: 32, ML_DSA_COSIGNER: 1312}

_DASH = "\N{EM DASH} "
_MAX_SIGNATURES = 100
SIZE_PATTERN = r"0|[1-9][0-9]{0,17}"


class Verifier(msgspec.Struct, frozen=True):
    """A key that signs notes, under the name of its log or witness."""

    name: str
    public_key: bytes
    kind: bytes = ED25519

    @property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + self.kind + self.public_key).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{to_base64(self.kind + self.public_key)}"


class Checkpoint(msgspec.Struct, frozen=True):
    """A parsed checkpoint. Do not believe it before `require_signed_by`."""

    origin: str
    size: int
    root: bytes
    note: str
    signatures: list[tuple[str, bytes]]  # Each key's name, and its id followed by the signature.

    @property
    def text(self) -> bytes:
        """What the signatures cover."""
        return self.note[: self.note.rindex("\n\n") + 1].encode()

    def signatures_by(self, verifier: Verifier) -> list[bytes]:
        """Return the signatures that name this key, unchecked and without the key's id."""
        wanted = (verifier.name, verifier.id)
        return [signed[4:] for name, signed in self.signatures if (name, signed[:4]) == wanted]

    def with_signature(self, verifier: Verifier, signature: bytes) -> "Checkpoint":
        return parse_checkpoint(self.note + _signature_line(verifier, signature))

    def require_signed_by(self, verifiers: Iterable[Verifier]) -> None:
        """Raise unless one of these keys signed it. Signatures by other keys are passed over."""
        results = [
            signature_holds(verifier.public_key, signature, self.text)
            for verifier in verifiers
            if verifier.name == self.origin
            for signature in self.signatures_by(verifier)
        ]
        if not results or not all(results):
            fault = "has a bad signature" if results else "is not signed by a key of this ledger"
            raise BrokenChainError(f"the checkpoint {fault}", code="bad-checkpoint")


def parse_verifier(text: str, kinds: Collection[bytes] = (ED25519,)) -> Verifier:
    with suppress(ValueError):
        name, _, encoded = text.strip().split("+", 2)
        key = from_base64(encoded)
        verifier = Verifier(name, public_key=key[1:], kind=key[:1])
        is_known = verifier.kind in kinds and len(verifier.public_key) == _KEY_SIZES[verifier.kind]
        if is_known and str(verifier) == text.strip():
            return verifier
    raise InputError("that is not a verifier key. Copy one, whole, from `ledger key list`.")


def verifiers_at(trust: Trust, size: int) -> list[Verifier]:
    """The keys that could sign a checkpoint of `size` entries: the runtime's, valid just then."""
    return [
        Verifier(trust.origin, grant.public_key)
        for grant in trust.grants.values()
        if grant.role == "runtime" and grant.granted_seq <= size < (grant.revoked_seq or size + 1)
    ]


def sign_checkpoint(origin: str, size: int, root: bytes, signer: Signer) -> str:
    text = f"{origin}\n{size}\n{to_base64(root)}\n"
    verifier = Verifier(origin, signer.grant.public_key)
    return f"{text}\n{_signature_line(verifier, signer.private_key.sign(text.encode()))}"


def _signature_line(verifier: Verifier, signature: bytes) -> str:
    return f"{_DASH}{verifier.name} {to_base64(verifier.id + signature)}\n"


def parse_checkpoint(note: str) -> Checkpoint:
    """Parse a signed note. Raises ValueError with the reason if it is no checkpoint."""
    text, blank, block = note.rpartition("\n\n")
    lines = text.split("\n")
    if not blank or len(lines) < 3 or not all(lines) or not note.endswith("\n"):
        raise ValueError("expected three lines, an empty line and a signature")
    if re.search("[\x00-\x09\x0b-\x1f\ud800-\udfff]", note):
        raise ValueError("it holds control characters")
    if not re.fullmatch(SIZE_PATTERN, lines[1]):
        raise ValueError("its second line is not a size")
    signatures: list[tuple[str, bytes]] = []
    for line in block[:-1].split("\n"):
        name, _, signed = line.removeprefix(_DASH).partition(" ")
        if not line.startswith(_DASH) or not name or len(signatures) == _MAX_SIGNATURES:
            raise ValueError("a signature line is malformed")
        signatures.append((name, from_base64(signed)))
    return Checkpoint(lines[0], int(lines[1]), parse_hash(lines[2]), note, signatures)


def parse_hash(text: str) -> bytes:
    if len(digest := from_base64(text)) != HASH_SIZE:
        raise ValueError("a hash is not 32 bytes long")
    return digest
