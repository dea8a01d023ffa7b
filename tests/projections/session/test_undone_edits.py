"""Where git tells the content, a claim goes by the runs on the content that stands now."""

import pytest

from tests.projections.session.scripts import edit, findings, git, reply, shell


def run(code, content):
    return shell("pytest", code, git=content and git(content=content))


def change(content):
    return edit("a.py", git("a.py", content=content))


LINT = shell("ruff check", git=git(content="a"))


@pytest.mark.parametrize(
    ("finding", "steps"),
    [
        ("supported", [run(0, "a"), change("b"), change("a")]),
        ("supported", [run(0, "a"), change("b"), run(1, "b"), change("a"), LINT]),
        ("stale", [run(0, "a"), change("b"), change("c")]),
        ("stale", [run(0, "a"), change("b"), change("a"), edit("b.py")]),
        ("contradicted", [run(0, "a"), change("b"), run(1, "b")]),
        ("contradicted", [run(0, "a"), run(1, "a"), change("b"), change("a")]),
        ("contradicted", [run(0, "a"), run(1, None), LINT]),
    ],
)
def test_an_edit_that_was_undone_leaves_a_pass_standing(finding, steps):
    assert findings(*steps, reply()) == [finding]
