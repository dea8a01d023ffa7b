from functools import reduce
from operator import xor

import pytest

from ledger.vocabulary.worktree import MAX_UNTRACKED, Files, Git, covers, mark_of, spelled


def content(**files):
    return spelled(reduce(xor, (mark_of(p.encode(), b.encode()) for p, b in files.items()), 0))


STRAYS = [content(**{f"stray{n}": "x"}) for n in range(MAX_UNTRACKED - 2)]
RUN = Git(files=Files(content(a="1"), [content(b="1"), *STRAYS, content(c="1")]), changed=[])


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
def test_a_run_covers_its_tracked_files_with_any_of_the_untracked(commit, expected):
    assert covers(RUN, content(**commit)) is expected


def test_what_the_record_cannot_tell_is_not_known():
    one, two = Files(content(a="1")), Files(content(a="2"))
    assert covers(None, one.content) is covers(RUN, None) is None
    assert covers(Git(files=one), one.content) is None
    assert covers(Git(files=Files(one.content, [], True), changed=[]), two.content) is None
    edited = Git(files=two, before=one, changed=["a"])
    assert covers(edited, one.content) is covers(edited, two.content) is None
    assert covers(edited, content(a="3")) is False
