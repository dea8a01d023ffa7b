from functools import reduce
from operator import xor

import pytest

from ledger.vocabulary.worktree import (
    MAX_UNTRACKED,
    Files,
    differing_files,
    holds,
    mark_of,
    spelled,
)


def content(**files):
    return spelled(reduce(xor, (mark_of(p.encode(), b.encode()) for p, b in files.items()), 0))


STRAYS = [content(**{f"stray{n}": "x"}) for n in range(MAX_UNTRACKED - 2)]
FILES = Files(content(a="1"), [content(b="1"), *STRAYS, content(c="1")])


@pytest.mark.parametrize(
    ("commit", "expected"),
    [
        ({"a": "1"}, True),
        ({"a": "1", "b": "1"}, True),
        ({"a": "1", "b": "1", "c": "1", "stray7": "x"}, True),
        ({"a": "2"}, False),
        ({"a": "1", "b": "2"}, False),
        ({"a": "1", "d": "1"}, False),
        ({"b": "1"}, False),
    ],
)
def test_a_tree_holds_its_tracked_files_with_any_of_the_untracked(commit, expected):
    assert holds(FILES, content(**commit)) is expected


def test_what_the_record_cannot_tell_is_not_known():
    assert holds(Files(content(a="1"), [], True), content(a="2")) is None


def test_the_changes_that_a_commit_left_out_are_named():
    edit = spelled(int(content(a="0"), 16) ^ int(content(a="1"), 16))
    untracked = [content(b="1"), content(c="1")]
    files = Files(content(a="1"), untracked, names=["b", "c"], edited={"a": edit})
    assert differing_files(files, content(a="1", b="1", c="1")) == []
    assert differing_files(files, content(a="1", c="1")) == ["b"]
    assert differing_files(files, content(a="0", b="1")) == ["c", "a"]
    assert differing_files(files, content(a="2")) is None
