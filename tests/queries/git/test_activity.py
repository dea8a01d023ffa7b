"""What a call wrote and committed, told from what git only brought."""

import os

import pytest

from loop_ledger.queries.git import activity, snapshots
from loop_ledger.queries.git.repository import Repository
from tests.queries.git.test_snapshots import during, sh, shop  # noqa: F401

pytestmark = pytest.mark.slow

OTHER = "git switch -qc x; for n in 2 3; do echo $n > a; git commit -qam $n; done; git switch -q -"
APART = """seq 20 > a; git commit -qam 1; git switch -qc x; seq 0 20 > a; git commit -qam 2
    git switch -q -; seq 21 > a; git commit -qam 3"""
THEIRS = (
    "git clone -q ../shop.git ../other; cd ../other; echo 2 > a; git commit -qam x; git push -q"
)


def blob(text):
    return sh(f"echo {text} | git hash-object --stdin")


@pytest.mark.parametrize(
    ("earlier", "script"),
    [
        (f"{OTHER}; echo 4 > a; git commit -qam 4", "git merge x | grep CONFLICT"),
        (APART, "git merge -q --squash x"),
        (APART, "git merge -q --no-edit x"),
        (APART, "git rebase -q x"),
        (OTHER, "git switch -q x"),
        (OTHER, "git checkout -q x~ -- a"),
        (OTHER, "git show x:a > a"),
        (OTHER, "git merge -q --squash x; git commit -qm Squash"),
        (OTHER, "git cherry-pick x~"),
        (
            "git switch -qc x; git rm -q a; git commit -qm x; git switch -q -",
            "git merge --squash x",
        ),
        ("echo 2 > a; git commit -qam 2", "git revert --no-edit HEAD"),
        ("echo 2 > a; echo 1 > new", "git stash -qu"),
        ("echo 2 > a; echo 1 > new; git stash -qu", "git stash pop -q"),
        ("echo 2 > a; git stash -q; echo 3 > a; git stash -q", "git stash pop -q 'stash@{1}'"),
        (THEIRS, "git fetch -q ../other main; git checkout -q FETCH_HEAD -- a"),
        (THEIRS, "git pull -q"),
    ],
)
def test_content_that_git_brought_was_not_written(earlier, script):
    sh(earlier)
    seen = during(script)
    assert seen.changed and (seen.written, seen.unknown) == ({}, None)


@pytest.mark.parametrize(
    ("earlier", "script"),
    [
        ("", "echo 9 > a"),
        ("", "echo 9 > a; git add a"),
        ("", "echo 9 > a; git stash -q; git stash pop -q"),
        ("", "git switch -qc y; echo 9 > a; git commit -qam 9; git switch -q -"),
        ("echo 2 > src/b", "echo 9 > a; git commit -qam 9"),
        (OTHER, "git switch -q x; echo 9 > a"),
        ("git switch -qc x; echo 9 > a; git commit -qam 9; git switch -q -", "echo 9 > a"),
        (THEIRS.replace("> a", "> src/b"), "echo 9 > a; git commit -qam 9; git pull -q --rebase"),
    ],
)
def test_content_that_the_call_wrote_has_its_id(earlier, script):
    sh(earlier)
    assert during(script).written == {"a": blob(9)}


def test_a_deletion_has_the_id_that_went_and_a_return_has_none():
    assert during("rm src/b").written == {"src/b": "-" + blob(1)}
    sh("echo 2 > a; git commit -qam 2")
    assert during("echo 1 > a").written == during("echo 2 > a").written == {"a": ""}


@pytest.mark.parametrize(
    ("script", "made"),
    [
        ("git fetch -q; git checkout -q -B main origin/main", []),
        ("git fetch -q; git merge -q -m Update origin/main", []),
        ("git fetch -q; git cherry-pick --ff origin/main", []),
        ("git fetch -q; git merge -q --no-ff -m Update origin/main", ["Update"]),
        ("git commit -q --allow-empty -m Own; git pull -qr file://$PWD/../shop.git main", ["Own"]),
    ],
)
def test_a_fetched_commit_was_not_made(script, made):
    sh(THEIRS)
    assert [commit.subject for commit in during(script).commits] == made


def test_a_commit_in_another_working_tree_counts_only_if_that_is_named():
    sh("git worktree add -q -b side ../side")
    git = Repository(os.getcwd(), 60)
    before = snapshots.take(git)
    sh("cd ../side; echo 9 > a; git commit -qam Side")
    now = snapshots.take(git)
    assert activity.since(git, before, now).commits == []
    seen = activity.since(git, before, now, elsewhere=[os.path.abspath("../side")])
    assert (len(seen.commits), seen.changed, seen.written) == (1, [], {"a": blob(9)})
