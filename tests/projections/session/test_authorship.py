import pytest

from ledger.vocabulary.worktree import Git
from loop_ledger.projections.session.authorship import (
    Authorship,
    Write,
    has_content,
    version_mark,
    written_by,
)
from loop_ledger.projections.session.state import Call, Where


@pytest.mark.parametrize(
    ("command", "head", "written"),
    [
        ("sh gen.sh", "old", {"a": ""}),
        ("git switch -c x && sh gen.sh", "old", {"a": ""}),
        ("git switch x", "new", {}),
        ("git stash pop", "old", {}),
    ],
)
def test_without_content_ids_the_command_tells_whether_git_brought_a_file(command, head, written):
    call = Call(1, "", Where(), "Bash", "shell", command, False, (), "", changed=("a",))
    call.git_before = Git(head="old")
    call.git = Git(head=head, changed=["a"])
    assert written_by(call, may_commit=True) == written


def test_a_file_that_another_changed_meanwhile_is_not_the_calls():
    call = Call(1, "", Where(), "Edit", "edit", None, False, ("a",), "", changed=("a",))
    call.git = Git(changed=["a", "b"], written={"a": "1", "b": "2"})
    assert written_by(call, may_commit=False) == {"a": "1"}


def test_what_follows_an_entry_is_one_write_and_its_files_until_they_are_committed():
    marks = [version_mark(*each) for each in ("a1", "b1", "a2", "a3")]
    bases = (1, 1, 1, 2)
    writes = [Write(10 * n, 10 * n + 1, None, bases[n], [marks[n]]) for n in range(4)]
    fact = Authorship(stream="s", writes=writes)

    def following(seq):
        return [mark for write in fact.written_from(seq) for mark in write.marks]

    assert following(0) == following(1) == [marks[0], marks[2]]
    assert (following(5), following(25), following(35)) == ([marks[1]], [marks[3]], [])


def test_an_empty_file_has_no_content_mark():
    assert not has_content(version_mark("a", "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"))
    assert has_content(version_mark("a", "e69de29bb2d1d6434b8b29ae775ad8c2e48c5392"))
