"""Which repository, head and base, with real git. Each host is a folder here."""

import os
from pathlib import Path

import pytest

from ledger.errors import InputError
from ledger.files.location import find_folder
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.status import status
from loop_ledger.queries.git.checkout import Checkout
from loop_ledger.queries.git.pulls import Naming, Recorded
from loop_ledger.queries.git.remotes import identity_of
from tests.commands.workflows.review.team import git, rules

pytestmark = pytest.mark.slow


class World:
    def __init__(self, team, root):
        self.team, self.root = team, root

    def host(self, url, *, like=None, options=()):
        """An empty repository at `url`, or a copy of the one at `like`."""
        if "://" in url:
            start, _, path = url.replace("://", ":", 1).partition("/")
            folder = self.root / start.replace(":", "-")
            git("config", "--global", f"url.{folder}/.insteadOf", start.replace(":", "://") + "/")
            path = folder / path
        else:
            path = url
        if like:
            git("clone", "--bare", like, str(path))
        else:
            git("init", "--bare", "--initial-branch", "main", *options, str(path))
        return url

    def clone(self, url, *options):
        folder = self.root / f"clone-{len(list(self.root.glob('clone-*')))}"
        git("clone", *options, url, str(folder))
        os.chdir(folder)
        return folder

    def start(self, url, *options):
        """A new repository, with the branch `work` pushed and checked out."""
        folder = self.clone(self.host(url, options=options))
        git("symbolic-ref", "HEAD", "refs/heads/main")
        self.team.push("README")
        git("switch", "--create", "work")
        self.team.push()
        return folder

    def request(self, repo=None, **given):
        return self.team.do("request", repo=repo, **given)

    def means(self):
        """The repository that the gate, `status` and `merge` each take PR 7 to be of."""
        head = git("rev-parse", "HEAD")
        merged = self.team.do("merge", dry_run=True)["loop"]["repo"]
        checked = self.team.check(head)
        assert checked["ok"] and checked["repo"] == self.team.loop["repo"] == merged
        return merged


@pytest.fixture
def world(team, tmp_path, monkeypatch):
    monkeypatch.setenv("LEDGER_DIR", find_folder())
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    return World(team, tmp_path)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("https://git.invalid/pay/backend/api.git", "https://git.invalid/find/backend/api.git"),
        ("https://git.invalid/backend/api.git", "https://git.invalid/find/backend/api.git"),
        ("https://git.invalid/acme/api.git", "https://corp.invalid/acme/api.git"),
        ("https://git.invalid/acme/api.git", "{root}/b.git"),
        ("{root}/a.git", "{root}/b.git"),
        ("{root}/a/api.git", "{root}/b/api.git"),
    ],
)
def test_two_repositories_never_share_a_loop(world, team, first, second):
    folder, head = world.start(first.format(root=world.root)), team.head
    blocked = world.request()["loop"]["repo"]
    team.do("feedback")
    world.start(second.format(root=world.root))
    assert world.request()["loop"]["rounds_used"] == 0
    team.do("lgtm")
    assert world.means() != blocked and len(status(arguments.Status()).summary()["loops"]) == 2
    os.chdir(folder)
    assert team.loop["state"] == "changes_requested" and not team.check(head)["ok"]
    assert team.refusal("merge").code == "loop.merge-without-approval"


def test_another_folder_repository_s_approval_is_not_found(world, team):
    world.request()
    approved = team.do("lgtm")["loop"]["head"]
    world.start(f"{world.root}/other.git")
    assert team.check(approved)["rules"] == ["merge.no-approval"]
    assert team.refusal("merge").code == "no-loop"
    assert status(arguments.Status(pr=7)).summary()["loops"] == []


def test_a_rewritten_branch_in_a_fresh_clone_stays_in_its_loop(world, team):
    world.start(url := "https://git.invalid/acme/shop.git")
    world.request()
    team.do("feedback")
    git("commit", "--amend", "--message", "Anew")
    git("push", "--force", "origin", "work")
    world.clone(url, "--no-local", "--branch", "work")
    assert world.request()["loop"]["stream"] == "loop/default/acme/shop/7"


@pytest.mark.parametrize(
    ("url", "earlier", "name"),
    [
        ("https://git.invalid/pay/backend/api.git", "backend/api", "pay/backend/api"),
        ("https://azure.invalid/org/project/_git/api", "_git/api", "org/project/api"),
    ],
)
def test_a_loop_under_its_earlier_name_goes_on(world, team, url, earlier, name):
    folder = world.start(url)
    asked = {"to": "bob", "pr": 7, "branch": "work", "diff_summary": "x", "repo": earlier}
    asked |= {"round": 1, "declared_head": team.head}
    team.project.emit("review.requested", f"loop/default/{earlier}/7", "alice", asked)
    team.play("feedback", "push", "addressed")
    assert world.request()["loop"]["rounds_used"] == 1
    team.do("lgtm")
    assert world.means() == earlier and identity_of(str(folder))["repo"] == name
    assert world.request(pr=8)["loop"]["repo"] == name
    os.chdir(world.root)
    assert team.check(repo=name)["ok"] and team.check(pr=8, repo=earlier)["repo"] == name


@pytest.fixture
def fork(world):
    """Upstream has a branch `work` of its own. Alice's fork is cloned and checked out."""
    world.upstream = "https://git.invalid/acme/shop.git"
    world.home = world.start(world.upstream)
    world.clone(world.host("https://git.invalid/alice/shop.git", like=world.upstream))
    return world


@pytest.mark.parametrize(("branch", "has_remote"), [("work", True), ("main", False)])
def test_a_fork_s_pull_request_has_upstream_s_name_ref_and_base(fork, team, branch, has_remote):
    git("switch", "--no-track", "--force-create", branch, "origin/main")
    team.commit(lines=3)
    git("push", "--force", "origin", branch)
    git("push", fork.upstream, "HEAD:refs/pull/7/head")
    if has_remote:
        git("remote", "add", "--fetch", "upstream", fork.upstream)
    asked = team.data(fork.request(None if has_remote else "acme/shop"))
    assert (asked["repo"], asked["head_repo"]) == ("acme/shop", "alice/shop")
    assert asked["changed_lines"] == 3
    os.chdir(fork.home)
    git("fetch", "origin", "refs/pull/7/head")
    git("switch", "--detach", "FETCH_HEAD")
    team.do("lgtm")
    assert (fork.means(), rules()) == ("acme/shop", [])
    team.commit()
    git("push", "origin", "HEAD:refs/pull/7/head")
    assert team.do("head")["loop"]["state"] == "stale_lgtm"


def test_a_copy_that_keeps_its_own_pull_requests_keeps_its_name(fork, team):
    git("remote", "add", "--fetch", "upstream", fork.upstream)
    git("switch", "--create", "ours")
    team.push()
    git("push", "origin", "HEAD:refs/pull/7/head")
    assert "head_repo" not in team.data(fork.request())
    team.do("lgtm")
    assert fork.means() == "alice/shop"


def test_a_refusal_by_git_is_shown_and_does_not_widen_the_gate(team, monkeypatch):
    team.play("request", "lgtm")
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    with pytest.raises(InputError, match=r"safe\.directory"):
        team.check()
    assert team.refusal("request", pr=8).code == "git-refused"
    assert team.check(repo="acme/shop")["ok"]


def test_the_trial_merge_of_a_shallow_ci_checkout_is_explained(world, team):
    team.play("request", "lgtm")
    git("switch", "--detach", "main")
    git("merge", "--no-ff", "--no-edit", "work")
    git("push", "origin", "HEAD:refs/heads/trial")
    world.clone(f"file://{team.remote}", "--depth=1", "--branch=trial")
    reasons = team.check("HEAD")["reasons"]
    assert team.head in reasons[-1] and "head.sha" in reasons[-1] and team.check()["ok"]


def test_a_shallow_clone_is_told_to_deepen(world, team):
    git("push", "origin", "main")
    world.clone(f"file://{team.remote}", "--depth=1", "--no-single-branch", "--branch=work")
    assert "--unshallow" in team.refusal("request").message
    git("fetch", "--unshallow")
    assert team.data(team.do("request"))["changed_lines"] == 100


def test_tags_named_as_the_branch_and_its_base_mislead_nothing(team):
    git("remote", "remove", "origin")
    git("tag", "work", "main")
    git("tag", "main", "HEAD")
    asked = team.data(team.do("request"))
    assert (asked["branch"], asked["declared_head"]) == ("work", team.head)
    assert asked["changed_lines"] == 100


def test_no_setting_hides_a_change(team, monkeypatch):
    Path(".gitattributes").write_text("*.py -diff\n")
    Path(".gitmodules").write_text('[submodule "lib"]\npath = lib\nurl = ./lib\nignore = all\n')
    Path("image.png").write_bytes(b"\0\n" * 50)
    git("add", "image.png")
    git("update-index", "--add", "--cacheinfo", f"160000,{team.head},lib")
    team.push()
    git("config", "diff.ignoreSubmodules", "all")
    git("config", "diff.relative", "true")
    git("replace", "main", git("commit-tree", "-m", "Same", "HEAD^{tree}"))
    Path("folder").mkdir()
    monkeypatch.chdir("folder")
    asked = team.data(team.do("request", task="T"))
    assert (asked["changed_paths"], asked["changed_lines"]) == (
        ["cart.py", "image.png", "lib"],
        102,
    )


def test_a_loop_runs_on_sha256(world, team):
    (folder := world.root / "long").mkdir()
    os.chdir(folder)
    git("init", "--object-format=sha256", "--initial-branch", "main")
    team.commit("README")
    git("switch", "--create", "work")
    team.commit()
    team.play("request", "lgtm")
    assert len(team.head) == 64 and team.check()["ok"] and team.check(team.head[:40])["ok"]
    git("switch", "main")
    team.commit("README")
    git("cherry-pick", "work")
    assert (team.data(team.do("merge", merge_commit="HEAD"))["matched_by"], rules()) == ("tree", [])


def test_a_submodule_of_a_linked_worktree_has_the_main_checkout_s_ledger(team, tmp_path):
    expected = find_folder()
    git("worktree", "add", str(linked := tmp_path / "linked"))
    adding = ("-c", "protocol.file.allow=always", "submodule", "add", "--branch", "main")
    git("-C", str(linked), *adding, str(team.remote), "lib")
    assert find_folder(str(linked / "lib")) == expected


@pytest.mark.parametrize("other", ["git.invalid/pay/backend/api", "backend/api"])
def test_a_loop_under_another_spelling_does_not_bury_the_first(world, team, other):
    world.start("https://git.invalid/pay/backend/api.git")
    known = Recorded(other, [team.head], "git.invalid/pay/backend/api")
    first = known._replace(repo="pay/backend/api", heads=["e" * 40])
    assert Naming(Checkout(), None).among([first, known]) == first.repo
