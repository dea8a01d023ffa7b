"""`--github`, against a stand-in for `gh`."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from bench.oacp_home import Home
from ledger.chain import Chain
from ledger.errors import InputError, LedgerError, RefusedError, StoreUnavailableError
from loop_ledger.commands.workflows.review.github import PullRequest, PullView
from loop_ledger.queries.git.checkout import Checkout
from tests.commands.workflows.review.team import git, rules
from tests.support import needs

pytestmark = pytest.mark.slow

REAL_GH = shutil.which("gh")
TARGET = ["7", "--repo", "acme/shop"]
WITHOUT_APPROVAL = "loop.merge-without-approval"


class GitHub:
    def __init__(self, path):
        self.path = path

    def read(self):
        return json.loads(self.path.read_text())

    def set(self, pr=(), **others):
        state = self.read()
        self.path.write_text(json.dumps(state | others | {"pr": state["pr"] | dict(pr)}))

    def calls(self, verb):
        return [call[2:] for call in self.read()["calls"] if call[:2] == ["pr", verb]]


@pytest.fixture
def github(team, tmp_path, monkeypatch):
    (program := tmp_path / "bin" / "gh").parent.mkdir()
    source = Path(__file__).with_name("gh_stand_in.py").read_text()
    program.write_text(f"#!{sys.executable} -S\n{source}")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("GH_STATE", str(state := tmp_path / "gh.json"))
    pr = {
        "state": "OPEN",
        "headRefName": "work",
        "headRefOid": team.head,
        "baseRefName": "main",
        "mergeable": "MERGEABLE",
        "mergeCommit": None,
        "reviewDecision": "",
        "comments": [],
        "reviews": [],
    }
    state.write_text(json.dumps({"pr": pr, "calls": [], "refuse": {}}))
    team.always = {"github": True}
    return GitHub(state)


def whole_loop(team, github):
    team.do("request", summary="SECRET")
    team.do("feedback", finding=["P0: SECRET"])
    github.set({"headRefOid": team.push()})
    team.do("addressed", summary="SECRET")
    return team.play("request", "lgtm", "merge")


def test_a_loop_posts_only_status_and_merges_the_validated_head(team, github):
    merged = whole_loop(team, github)
    assert github.calls("merge") == [[*TARGET, "--squash", "--match-head-commit", team.head]]
    assert [call[3] for call in github.calls("review")] == ["--request-changes", "--approve"]
    assert len(github.calls("comment")) == 5 and "SECRET" not in github.path.read_text()
    assert (team.data(merged)["merge_sha"], rules()) == ("f" * 40, [])


@needs("gh", REAL_GH)
def test_every_flag_and_field_is_in_the_manual_of_gh(team, github):
    whole_loop(team, github)
    used = {(call[1], word) for call in github.read()["calls"] for word in call if word[:2] == "--"}
    for verb in {verb for verb, _ in used}:
        manual = subprocess.check_output([REAL_GH, "pr", verb, "--help"], text=True)
        flags = {
            flag for v, flag in used | {("merge", "--merge"), ("merge", "--rebase")} if v == verb
        }
        assert flags <= set(re.findall(r"--[a-z-]+", manual))
    # With no value, `--json` lists the fields and stops, before any request.
    listing = subprocess.run(
        [REAL_GH, "pr", "view", "--json"],
        capture_output=True,
        text=True,
        env=os.environ | {"GH_TOKEN": "unused", "GH_NO_UPDATE_NOTIFIER": "1"},
    )
    assert set(github.calls("view")[0][-1].split(",")) <= set(listing.stderr.split())


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"refuse": {"view": "Could not resolve to a PullRequest"}}, "Could not resolve"),
        ({"pr": {"state": "CLOSED"}}, "is closed"),
        ({"pr": {"mergeable": "CONFLICTING"}}, "conflicts"),
        ({"pr": {"headRefName": "other"}}, "branch other"),
        ({"pr": {"headRefOid": "e" * 40}}, "e" * 40),
    ],
)
def test_a_failed_precondition_stops_the_request(team, github, change, told):
    github.set(**change)
    assert told in team.refusal("request").message and not github.calls("comment")


def test_nothing_is_posted_by_a_dry_run_a_refusal_or_a_retry(team, github, monkeypatch):
    team.do("request", dry_run=True)
    team.refusal("request", max_rounds=9)
    assert not github.calls("comment")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Chain, "append", lambda *_, **__: (_ for _ in ()).throw(KeyboardInterrupt))
        team.do("request")
    assert not team.do("request")["duplicate"] and team.do("request")["duplicate"]
    assert len(github.calls("comment")) == 1


def test_a_reviewer_does_only_what_is_declared(team, github):
    team.do("request", effect=["comments_on_github"])
    team.do("lgtm")
    assert (len(github.calls("comment")), github.calls("review"), rules()) == (2, [], [])


def test_an_approval_that_github_refuses_is_withheld(team, github):
    github.set(refuse={"review": "Can not approve your own pull request"})
    result = team.play("request", "lgtm")
    assert (result["loop"]["state"], rules()) == ("approved", ["loop.approval-withheld"])


def test_a_head_that_moved_on_github_is_not_merged(team, github):
    team.play("request", "lgtm")
    github.set({"headRefOid": "e" * 40})
    with pytest.raises(RefusedError, match="merge-without-approval"):
        team.do("merge")
    assert not github.calls("merge")


def test_a_merge_is_recorded_only_once_github_has_made_it(team, github):
    team.play("request", "lgtm")
    github.set(refuse={"merge": "Head branch was modified"})
    with pytest.raises(RefusedError, match="Head branch was modified"):
        team.do("merge")
    assert [entry["type"] for entry in team.project.log("-n", 2)] == [
        "review.lgtm",
        "review.merging",
    ]
    github.set(refuse={}, queue=True)
    assert isinstance(team.refusal("merge"), StoreUnavailableError)
    github.set({"state": "MERGED"})
    assert team.do("merge")["loop"]["state"] == "merged" and len(github.calls("merge")) == 2


def test_a_notification_is_feedback_only_with_a_change_request(team, github, tmp_path):
    home = Home(tmp_path / "oacp")
    team.always = {"oacp_dir": str(home.path)}
    team.do("request")
    home.send("bob", "alice", "notification", "See my review on GitHub.")
    assert team.do("intake")["loops"][0]["state"] == "awaiting_review"
    assert team.refusal("intake", as_feedback="msg-1").code == "github"
    github.set({"reviewDecision": "CHANGES_REQUESTED"})
    for _ in range(2):
        assert team.do("intake", as_feedback="msg-1")["loops"][0]["state"] == "changes_requested"
    team.play("push", "addressed", "request")
    assert rules() == []


@pytest.mark.parametrize(
    ("said", "exit_code"),
    [
        ("failed to create review: HTTP 502: Bad Gateway", 4),
        ("non-200 OK status code: 503 Service Unavailable", 4),
        ("GraphQL: API rate limit exceeded for user ID 1.", 4),
        ("HTTP 403: You have exceeded a secondary rate limit", 4),
        ("error connecting to api.github.com\ncheck your internet connection", 4),
        ('Post "https://api.github.com/graphql": net/http: TLS handshake timeout', 4),
        ("HTTP 401: Bad credentials", 1),
        ("GraphQL: Could not resolve to a PullRequest with the number of 502.", 1),
        ("! The merge strategy is set by the merge queue\nGraphQL: Auto merge is not allowed", 1),
    ],
)
def test_only_a_passing_failure_is_exit_4_and_the_error_is_shown(github, said, exit_code):
    github.set(refuse={"view": said})
    with pytest.raises(LedgerError) as caught:
        PullRequest(Checkout(), "acme/shop", 7)
    assert caught.value.exit_code == exit_code
    assert said.split("\n")[-1] in caught.value.message and "!" not in caught.value.message


@pytest.mark.parametrize(
    ("url", "repo", "typed", "host"),
    [
        ("https://corp.invalid/acme/shop", "acme/shop", None, "corp.invalid"),
        ("https://corp.invalid/acme/shop", "corp.invalid/acme/shop", None, "corp.invalid"),
        ("/srv/shop", "acme/shop", "corp.invalid/acme/shop", "corp.invalid"),
        ("/srv/shop", "acme/shop", None, None),
    ],
)
def test_gh_is_told_the_host_and_not_to_colour(github, monkeypatch, url, repo, typed, host):
    monkeypatch.delenv("GH_HOST", raising=False)
    monkeypatch.setenv("CLICOLOR_FORCE", "1")
    monkeypatch.setenv("GH_FORCE_TTY", "80")
    git("remote", "set-url", "origin", url)
    PullRequest(Checkout(), repo, 7, typed)
    assert (github.read()["host"], github.calls("view")[0][:3]) == (host, TARGET)


def test_a_host_that_only_the_record_names_is_not_called(github):
    with pytest.raises(InputError):
        PullRequest(Checkout(), "elsewhere.invalid/acme/shop", 7)
    assert not github.calls("view")


def fail_once(team, github, step, verb):
    github.set(refuse={verb: "HTTP 502: Bad Gateway"})
    with pytest.raises(StoreUnavailableError):
        team.do(step)
    github.set(refuse={})


@pytest.mark.parametrize("effect", [[], ["submits_github_review"]])
def test_a_retry_posts_once_and_another_s_copy_does_not_count(team, github, effect):
    team.do("request", effect=effect)
    fail_once(team, github, "lgtm", "review")
    copy = {"author": {"login": "mallory"}, "body": github.calls("review")[0][-1]}
    github.set({"reviews": [copy]})
    assert team.do("lgtm")["duplicate"] and team.do("lgtm")["duplicate"]
    assert [post["author"]["login"] for post in github.read()["pr"]["reviews"]] == ["mallory", "me"]
    assert rules() == []


def test_another_s_comment_does_not_stand_for_ours(team, github):
    fail_once(team, github, "request", "comment")
    github.set({"comments": [{"body": github.calls("comment")[0][-1], "viewerDidAuthor": False}]})
    team.do("request")
    assert len(github.read()["pr"]["comments"]) == 2


@pytest.mark.parametrize("meanwhile", ["push", "feedback"])
def test_a_late_retry_does_not_post_an_approval_that_no_longer_holds(team, github, meanwhile):
    team.do("request")
    fail_once(team, github, "lgtm", "review")
    approved = team.head
    team.play(meanwhile)
    github.set({"headRefOid": team.head})
    assert "nothing was posted" in team.do("lgtm", commit=approved)["notes"][0]
    assert [call[3] for call in github.calls("review")].count("--approve") == 1


def test_another_base_is_refused_until_it_is_reviewed_or_makes_the_same_change(team, github):
    git("switch", "--create", "upper")
    github.set({"headRefName": "upper", "headRefOid": team.push("a.py"), "baseRefName": "work"})
    assert "goes into work" in team.refusal("request", base="main").message
    assert team.data(team.do("request"))["base"] == "work"
    team.do("lgtm")
    github.set({"baseRefName": "main"})
    assert "--base main" in team.refusal("merge").message and not github.calls("merge")
    assert (
        team.do("request", base="origin/main", dry_run=True)["loop"]["state"] == "awaiting_review"
    )
    git("push", "origin", "work:main")
    assert team.data(team.do("merge"))["matched_by"] == "host"


@pytest.mark.parametrize(
    ("meanwhile", "raised"),
    [(None, []), ("feedback", [WITHOUT_APPROVAL]), ("close", [WITHOUT_APPROVAL])],
)
def test_a_merge_that_github_made_while_the_run_died_is_recorded(team, github, meanwhile, raised):
    team.play("request", "lgtm")
    fail_once(team, github, "merge", "merge")
    github.set({"state": "MERGED", "mergeCommit": {"oid": "f" * 40}})
    assert team.loop["next_command"].endswith("--github")
    team.always = {}
    if meanwhile:
        assert "has merged" in team.do(meanwhile)["notes"][0]
    team.refusal("merge", "bob", github=True)
    result = team.do("merge", github=True)
    assert (result["loop"]["state"], team.data(result)["merge_sha"]) == ("merged", "f" * 40)
    assert (rules(), len(github.calls("merge"))) == (raised, 1)
    assert team.do("merge", github=True)["duplicate"]


@pytest.fixture
def queued(team, github):
    team.play("request", "lgtm")
    github.set(queue=True)
    with pytest.raises(StoreUnavailableError):
        team.do("merge")
    team.always = {}
    team.do("authorize")
    assert github.read()["armed"]


@pytest.mark.parametrize("step", ["feedback", "escalate", "close"])
def test_auto_merge_goes_with_the_approval(team, github, queued, step):
    fail_once(team, github, step, "merge")
    assert team.do(step)["duplicate"] and not github.read()["armed"]


def test_auto_merge_goes_when_a_merge_finds_a_push(team, github, queued):
    github.set({"headRefOid": team.push()})
    with pytest.raises(RefusedError):
        team.do("merge", github=True)
    assert not github.read()["armed"]


def test_a_queue_that_cannot_be_left_is_not_passed_over(team, github, queued):
    github.set(queue="entered")
    assert "may still merge" in team.do("close")["notes"][0]


@pytest.mark.parametrize(
    ("states", "asks"),
    [
        ("CHANGES_REQUESTED", True),
        ("CHANGES_REQUESTED COMMENTED", True),
        ("CHANGES_REQUESTED APPROVED", False),
        ("DISMISSED", False),
    ],
)
def test_without_a_review_decision_each_reviewer_s_last_word_counts(states, asks):
    reviews = [{"author": {"login": "bob"}, "state": state} for state in states.split()]
    pr = {"state": "OPEN", "headRefName": "", "headRefOid": "", "reviewDecision": ""}
    assert msgspec.convert(pr | {"reviews": reviews}, PullView).asks_for_changes == asks
