"""The RFC 6962 Merkle tree over entry hashes, and its two kinds of proof."""

from collections.abc import Sequence
from hashlib import sha256

HASH_SIZE = 32


def _node(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


def _split(size: int) -> int:
    """The largest power of two below `size`."""
    return 1 << ((size - 1).bit_length() - 1)


class Tree:
    """Keeps the root of every complete subtree: 64 bytes a leaf. Indexes count from 0."""

    def __init__(self, leaves: bytes | bytearray) -> None:
        self.size = len(leaves) // HASH_SIZE
        self._levels = [leaves]
        while len(self._levels[-1]) >= 2 * HASH_SIZE:
            below = self._levels[-1]
            level = bytearray()
            for at in range(0, len(below) - 2 * HASH_SIZE + 1, 2 * HASH_SIZE):
                level += sha256(b"\1" + below[at : at + 2 * HASH_SIZE]).digest()
            self._levels.append(level)

    def root(self, size: int) -> bytes:
        """The root of the first `size` leaves."""
        return self._subtree(0, size) if size else sha256().digest()

    def prove_inclusion(self, index: int, size: int) -> list[bytes]:
        start = 0
        end = size
        path = []
        while end - start > 1:
            middle = start + _split(end - start)
            if index < middle:
                path.append(self._subtree(middle, end))
                end = middle
            else:
                path.append(self._subtree(start, middle))
                start = middle
        return path[::-1]

    def prove_consistency(self, old_size: int, size: int) -> list[bytes]:
        start = 0
        end = size
        path = []
        while end != old_size:
            middle = start + _split(end - start)
            if old_size <= middle:
                path.append(self._subtree(middle, end))
                end = middle
            else:
                path.append(self._subtree(start, middle))
                start = middle
        if start:  # Otherwise this subtree is the old root, which the verifier has.
            path.append(self._subtree(start, end))
        return path[::-1]

    def _subtree(self, start: int, end: int) -> bytes:
        width = end - start
        if width & (width - 1):
            middle = start + _split(width)
            return _node(self._subtree(start, middle), self._subtree(middle, end))
        at = start // width * HASH_SIZE
        return bytes(self._levels[width.bit_length() - 1][at : at + HASH_SIZE])


def inclusion_holds(leaf: bytes, index: int, size: int, path: Sequence[bytes], root: bytes) -> bool:
    if not 0 <= index < size:
        return False
    sides = []  # From the root down: whether the leaf lies in the left half.
    while size > 1:
        half = _split(size)
        sides.append(index < half)
        if index < half:
            size = half
        else:
            index -= half
            size -= half
    if len(sides) != len(path):
        return False
    for is_left, sibling in zip(reversed(sides), path, strict=True):
        leaf = _node(leaf, sibling) if is_left else _node(sibling, leaf)
    return leaf == root


def consistency_holds(
    old_size: int, old_root: bytes, size: int, root: bytes, path: Sequence[bytes]
) -> bool:
    if not 0 < old_size <= size:
        return False
    sides = []  # From the root down: whether the old tree ends in the left half.
    while old_size != size:
        half = _split(size)
        sides.append(old_size <= half)
        if old_size <= half:
            size = half
        else:
            old_size -= half
            size -= half
    hashes = [old_root, *path] if all(sides) else list(path)
    if len(hashes) != len(sides) + 1:
        return False
    old = new = hashes[0]
    for is_left, sibling in zip(reversed(sides), hashes[1:], strict=True):
        if is_left:
            new = _node(new, sibling)
        else:
            old = _node(sibling, old)
            new = _node(sibling, new)
    return (old, new) == (old_root, root)
