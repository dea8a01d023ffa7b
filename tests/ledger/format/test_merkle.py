import base64
from hashlib import sha256

from ledger.format.merkle import Tree, consistency_holds, inclusion_holds

LEAVES = [sha256(b"\0%d" % number).digest() for number in range(34)]
TREE = Tree(b"".join(LEAVES))


def damaged(path):
    """The path with one hash changed, dropped or added."""
    for at, node in enumerate(path):
        yield [*path[:at], bytes([node[0] ^ 1]) + node[1:], *path[at + 1 :]]
        yield path[:at] + path[at + 1 :]
    yield [*path, LEAVES[0]]


def test_the_root_of_a_known_tree():
    tree = Tree(b"".join(sha256(b"\0" + bytes([letter])).digest() for letter in b"abcde"))
    assert base64.b64encode(tree.root(5)) == b"/hSlQm+9cMD6c/UjQq/tDaC9I8SDhmLM9riKMHDq2Xs="


def test_every_leaf_is_proved_at_every_size():
    for size in range(1, len(LEAVES) + 1):
        root = TREE.root(size)
        for index, leaf in enumerate(LEAVES[:size]):
            path = TREE.prove_inclusion(index, size)
            assert inclusion_holds(leaf, index, size, path, root)
            assert not inclusion_holds(leaf, index + 1, size, path, root)
            assert not inclusion_holds(LEAVES[index - 1], index, size, path, root)
            assert not any(inclusion_holds(leaf, index, size, bad, root) for bad in damaged(path))


def test_every_prefix_is_proved_at_every_size():
    for size in range(1, len(LEAVES) + 1):
        root = TREE.root(size)
        for old in range(1, size + 1):
            path, old_root = TREE.prove_consistency(old, size), TREE.root(old)
            assert consistency_holds(old, old_root, size, root, path)
            assert not consistency_holds(old, LEAVES[-1], size, root, path)
            assert not consistency_holds(old, old_root, size, LEAVES[-1], path)
            assert not any(consistency_holds(old, old_root, size, root, p) for p in damaged(path))
