"""`--github`, against a stand-in for `gh`."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bench.oacp_home import Home
from ledger.chain import Chain
from ledger.errors import RefusedError, StoreUnavailableError
from tests.commands.workflows.review.team import rules
from tests.support import require

REAL_GH = shutil.which("gh")
TARGET = ["7", "--repo", "acme/shop"]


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


def test_every_flag_and_field_is_in_the_manual_of_gh(team, github):
    require(REAL_GH, "gh")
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
