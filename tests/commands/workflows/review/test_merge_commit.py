"""`merge --merge-commit`: the commit must hold the approved change, and nothing else."""

from pathlib import Path

import pytest

from ledger.vocabulary.review import Fingerprint
from loop_ledger.queries.git.commits import content_of, patch_ids
from loop_ledger.queries.git.merges import match_merge
from loop_ledger.queries.git.repository import Repository
from tests.commands.workflows.review.team import git, rules

pytestmark = pytest.mark.slow

REFUSED = "loop.merge-without-approval"


def edit(old, new, name="list.py"):
    Path(name).write_text(Path(name).read_text().replace(old, new))
    git("commit", "--all", "--message", f"Make {old!r} {new!r}")


@pytest.fixture
def approved(team):
    """The branch has three commits of its own. Main is checked out."""
    git("switch", "main")
    Path("list.py").write_text("".join(f"line {n}\n" for n in range(30)))
    git("add", "list.py")
    team.push("README")
    git("rebase", "main", "work")
    edit("line 5\n", "five\n")
    team.commit()
    git("push", "--force", "origin", "work")
    team.play("request", "lgtm")
    git("switch", "main")
    return team


def squash():
    git("merge", "--squash", "work")
    git("commit", "--message", "Squash")


def rebase():
    git("cherry-pick", "-x", "main..work")


def merge():
    git("merge", "--no-ff", "--no-edit", "work")


def lose_the_branch():
    git("push", "origin", ":work")
    git("branch", "-D", "work")
    Path(".git/ORIG_HEAD").unlink(missing_ok=True)
    git("reflog", "expire", "--expire=now", "--all")
    git("prune")


@pytest.mark.parametrize(
    ("method", "moved", "is_gone", "matched_by"),
    [
        (merge, None, False, "commit"),
        (merge, "line 7\n", True, "commit"),
        (squash, None, True, "tree"),
        (squash, "line 7\n", False, "tree"),
        (squash, "line 25\n", True, "patch"),
        (rebase, None, True, "tree"),
        (rebase, "line 7\n", False, "tree"),
        (rebase, "line 25\n", True, "patch"),
    ],
)
def test_exactly_the_change_is_taken_and_one_line_more_is_not(
    approved, method, moved, is_gone, matched_by
):
    if moved:
        edit(moved, "moved\n")
    method()
    if is_gone:
        lose_the_branch()
    honest = git("rev-parse", "HEAD")
    Path("cart.py").write_text(Path("cart.py").read_text() + "more\n")
    git("commit", "--all", "--amend", "--no-edit")
    assert approved.refusal("merge", merge_commit="HEAD").code == REFUSED
    objects = git("count-objects")
    merged = approved.data(approved.do("merge", merge_commit=honest))
    assert (merged["matched_by"], merged["merge_sha"], rules()) == (matched_by, honest, [])
    assert git("count-objects") == objects


@pytest.mark.parametrize("is_gone", [False, True])
def test_a_squash_that_undoes_the_base_is_refused(approved, is_gone):
    approved.commit("other.py")
    git("read-tree", "--reset", "-u", "work")
    git("commit", "--message", "Squash")
    if is_gone:
        lose_the_branch()
    assert approved.refusal("merge", merge_commit="HEAD").code == REFUSED


def test_a_later_commit_or_a_part_of_the_branch_is_refused(approved):
    rebase()
    assert approved.refusal("merge", merge_commit="HEAD~").code == REFUSED
    approved.commit("other.py")
    assert approved.refusal("merge", merge_commit="HEAD").code == REFUSED


def test_indentation_counts(approved):
    squash()
    lose_the_branch()
    Path("list.py").write_text(Path("list.py").read_text().replace("five", "    five"))
    git("commit", "--all", "--amend", "--no-edit")
    assert approved.refusal("merge", merge_commit="HEAD").code == REFUSED


def test_a_merge_commit_that_is_given_later_is_compared_too(approved):
    approved.do("merge")
    squash()
    approved.commit()
    assert approved.refusal("merge", merge_commit="HEAD").code == REFUSED
    assert approved.data(approved.do("merge", merge_commit="HEAD~"))["matched_by"] == "tree"
    assert approved.do("merge", merge_commit="HEAD~")["duplicate"]


def test_a_stacked_branch_may_not_bring_its_unmerged_base_along(team):
    git("switch", "--create", "upper")
    team.push("upper.py")
    team.do("request", base="work")
    team.do("lgtm")
    git("switch", "main")
    git("merge", "--no-ff", "--no-edit", "upper")
    assert team.refusal("merge", merge_commit="HEAD").code == REFUSED
    git("reset", "--hard", "HEAD~")
    squash()
    git("cherry-pick", "upper")
    assert team.data(team.do("merge", merge_commit="HEAD"))["matched_by"] == "patch"


def test_a_record_with_only_the_id_is_compared_through_git(approved):
    edit("line 25\n", "moved\n")
    rebase()
    reviewed = Fingerprint(approved.head)
    match = match_merge(git("rev-parse", "HEAD"), reviewed)
    assert (match.by, match.commits) == ("tree", git("rev-list", "-3", "HEAD").split())
    assert match_merge(git("rev-parse", "HEAD~"), reviewed) is None


def patch_id(base, head):
    [found] = patch_ids(Repository(".", 60), [git("rev-parse", head, base).split()]).values()
    return found


def test_requests_and_verdicts_name_the_commit_in_every_way(team):
    named = {
        "tree": git("rev-parse", "HEAD^{tree}"),
        "content": content_of("HEAD"),
        "base_commit": git("rev-parse", "main"),
        "patch_id": patch_id("main", "HEAD"),
    }
    for step in ("request", "lgtm", "feedback"):
        assert named.items() <= team.data(team.do(step)).items()


def test_the_same_patch_in_another_place_is_refused(team):
    block = "a\nb\nc\n{}\nd\ne\nf\n"
    git("switch", "main")
    Path("list.py").write_text(block.format("old") * 2)
    git("add", "list.py")
    team.push("README")
    git("switch", "--force-create", "work")
    Path("list.py").write_text(block.format("new") + block.format("old"))
    git("commit", "--all", "--message", "The first")
    git("push", "--force", "origin", "work")
    team.play("request", "lgtm")
    git("switch", "main")
    Path("list.py").write_text(block.format("old") + block.format("new"))
    git("commit", "--all", "--message", "The second")
    assert patch_id("HEAD~", "HEAD") == patch_id("HEAD~", "work")
    assert team.refusal("merge", merge_commit="HEAD").code == REFUSED


@pytest.mark.parametrize(
    ("method", "is_gone"), [(merge, True), (squash, True), (squash, False), (rebase, False)]
)
def test_a_merge_on_the_forge_is_only_owed_its_record(approved, method, is_gone):
    edit("line 25\n", "moved\n")
    git("push", "origin", "main")
    assert approved.loop["merged_as"] is None and "merge exactly" in approved.loop["next_action"]
    method()
    merged = git("rev-parse", "HEAD")
    approved.push("README")
    if is_gone:
        lose_the_branch()
    loop = approved.loop
    assert loop["next_action"] == f"record that it was merged as {merged}"
    assert loop["next_command"].endswith(f"--merge-commit {merged}")
    approved.do("merge", merge_commit=loop["merged_as"])
    assert approved.loop["state"] == "merged"


def rebase_on_more(team):
    git("switch", "main")
    team.push("README")
    git("rebase", "main", "work")
    git("push", "--force", "origin", "work")


def test_a_clean_rebase_costs_no_round_and_a_changed_patch_does(approved):
    for _ in range(3):
        rebase_on_more(approved)
        assert not approved.check(git("rev-parse", "HEAD"))["ok"]
        approved.do("request", reason="Rebased")
        approved.do("lgtm")
        assert approved.check(git("rev-parse", "HEAD"))["ok"] and approved.loop["rounds_used"] == 1
    approved.push()
    approved.do("request", reason="More")
    approved.do("lgtm")
    assert approved.loop["rounds_used"] == 2
    approved.push()
    assert approved.refusal("request", reason="More").code == "loop.round-past-cap"
    git("reset", "--hard", "HEAD~")
    rebase_on_more(approved)
    approved.do("request", reason="Rebased")
    rebase_on_more(approved)
    approved.do("supersede")
    approved.push()
    assert approved.refusal("supersede").code == "loop.round-past-cap"
    assert set(rules()) == {"loop.post-lgtm-push"}


def test_a_replacement_that_changes_a_rebased_patch_takes_the_next_round(approved):
    rebase_on_more(approved)
    approved.do("request", reason="Rebased")
    approved.play("push", "supersede", "lgtm")
    assert (approved.loop["state"], approved.loop["rounds_used"]) == ("approved", 2)
