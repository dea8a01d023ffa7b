"""C2SP checkpoints, and the proofs that lead to one, as text.

A checkpoint is a signed note of three lines, with the log's origin, size and tree root. A proof
ends in an empty line and the checkpoint. Inclusion is a C2SP tlog-proof, whose `extra` line carries
the leaf: the header and signature. Consistency is the body of a C2SP tlog-witness request.
"""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from hashlib import sha256

import msgspec

from ledger.errors import BrokenChainError, InputError
from ledger.format.entry import Record
from ledger.format.merkle import HASH_SIZE, Tree, consistency_holds, inclusion_holds
from ledger.format.public_keys import from_base64, signature_holds, to_base64
from ledger.format.trust import Trust
from ledger.keys import Signer

# The types of verifier key, from C2SP signed-note.
ED25519 = b"\1"
ED25519_COSIGNER = b"\4"
ML_DSA_COSIGNER = b"\6"
_KEY_SIZES = {ED25519: 32, ED25519_COSIGNER: 32, ML_DSA_COSIGNER: 1312}

_DASH = "\N{EM DASH} "
_MAX_SIGNATURES = 100
SIZE_PATTERN = r"0|[1-9][0-9]{0,17}"

_INCLUSION = "c2sp.org/tlog-proof@v1"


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
    digest = from_base64(text)
    if len(digest) != HASH_SIZE:
        raise ValueError("a hash is not 32 bytes long")
    return digest


class InclusionProof(msgspec.Struct):
    index: int  # The entry's seq, less one.
    leaf: bytes | None
    path: list[bytes]
    checkpoint: Checkpoint

    def __str__(self) -> str:
        extra = [] if self.leaf is None else [f"extra {to_base64(self.leaf)}"]
        return _text([_INCLUSION, *extra, f"index {self.index}"], self.path, self.checkpoint)

    def require_holds(self, leaf: bytes) -> None:
        size = self.checkpoint.size
        root = self.checkpoint.root
        if not inclusion_holds(sha256(b"\0" + leaf).digest(), self.index, size, self.path, root):
            raise _bad_proof(f"that this is entry {self.index + 1} of the checkpoint's history")


class ConsistencyProof(msgspec.Struct):
    old_size: int
    path: list[bytes]
    checkpoint: Checkpoint

    def __str__(self) -> str:
        return _text([f"old {self.old_size}"], self.path, self.checkpoint)

    def require_holds(self, old: Checkpoint) -> None:
        new = self.checkpoint
        if (old.origin, old.size) != (new.origin, self.old_size) or not consistency_holds(
            old.size, old.root, new.size, new.root, self.path
        ):
            raise _bad_proof("that the new checkpoint extends the old one")


def prove_inclusion(tree: Tree, seq: int, record: Record, checkpoint: Checkpoint) -> InclusionProof:
    path = tree.prove_inclusion(seq - 1, checkpoint.size)
    return InclusionProof(seq - 1, record[0] + record[1], path, checkpoint)


def prove_consistency(tree: Tree, old: Checkpoint, new: Checkpoint) -> ConsistencyProof:
    return ConsistencyProof(old.size, tree.prove_consistency(old.size, new.size), new)


def parse_proof(text: str) -> InclusionProof | ConsistencyProof:
    """Raises ValueError with the reason if `text` is no proof."""
    inclusion = (
        rf"{re.escape(_INCLUSION)}\n(?:extra (?P<leaf>\S*)\n)?index (?P<index>{SIZE_PATTERN})"
    )
    match = re.match(rf"(?:{inclusion}|old (?P<old>{SIZE_PATTERN}))\n(?P<path>(?:\S+\n)*)\n", text)
    if match is None:
        raise ValueError(f"it starts with neither `{_INCLUSION}` nor `old SIZE`, then hashes")
    path = [parse_hash(line) for line in match["path"].split()]
    checkpoint = parse_checkpoint(text[match.end() :])
    if match["old"]:
        return ConsistencyProof(int(match["old"]), path, checkpoint)
    leaf = from_base64(match["leaf"]) if match["leaf"] else None
    return InclusionProof(int(match["index"]), leaf, path, checkpoint)


def _text(opening: list[str], path: list[bytes], checkpoint: Checkpoint) -> str:
    return "\n".join([*opening, *map(to_base64, path), "", checkpoint.note])


def _bad_proof(claim: str) -> BrokenChainError:
    message = f"the proof does not show {claim}. Do not rely on it."
    return BrokenChainError(message, code="bad-proof")
