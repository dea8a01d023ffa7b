"""Proofs as text. Both kinds end in an empty line and the signed checkpoint.

Inclusion is a C2SP tlog-proof, whose `extra` line carries the leaf: the header and signature.
Consistency is the body of a C2SP tlog-witness request.
"""

import re
from hashlib import sha256

import msgspec

from ledger.errors import BrokenChainError
from ledger.evidence.checkpoints import SIZE_PATTERN, Checkpoint, parse_checkpoint, parse_hash
from ledger.format.entry import Record
from ledger.format.merkle import Tree, consistency_holds, inclusion_holds
from ledger.format.public_keys import from_base64, to_base64

_INCLUSION = "c2sp.org/tlog-proof@v1"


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
