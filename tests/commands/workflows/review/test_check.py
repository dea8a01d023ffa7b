"""The merge gate, against an author who would rather not be stopped."""

import pytest

from ledger import Ledger
from ledger.errors import InputError
from tests.commands.workflows.review.team import STREAM, git
from tests.projections.loop.histories import feedback, held, imported, lgtm, request, step


def emit(team, stream, *steps):
    for actor, event_type, data in steps:
        receipt = team.project.emit(event_type, stream, actor, data)
    return receipt


def why(team, **given):
    result = team.check(**given)
    assert (result["ok"], result["approved_by"]) == (False, None)
    return " ".join(result["reasons"])


def test_only_the_approved_commit_of_that_pull_request_passes(team):
    assert "no review" in why(team)
    team.do("request")
    assert "awaiting_review" in why(team)
    team.do("lgtm")
    assert team.check(team.head.upper())["approved_by"] == "bob"
    assert "has an approval for" in why(team, head=team.head[:39] + "10"[team.head[-1] == "1"])
    assert "no review" in why(team, pr=8)
    assert "no review" in why(team, repo="acme/site")
    with pytest.raises(InputError):
        team.check("no-such-commit")
    team.do("merge")
    assert team.check(repo="ACME/shop")["ok"]


def test_an_approval_lapses_with_a_push(team):
    approved = team.head
    team.play("request", "lgtm", "push", "head")
    assert "stale" in why(team) and "stale" in why(team, head=approved)


def test_a_waived_merge_is_no_approval(team):
    team.do("request")
    seq = emit(team, STREAM, step("hana", "merged", head=team.head)).seq
    waiver = {"rule": "loop.merge-without-approval", "seq": seq, "reason": "Urgent"}
    team.project.emit("problem.waived", STREAM, "hana", waiver)
    assert "not approved" in why(team)


def test_a_violation_fails_it_until_a_human_waives_it(team):
    team.do("request")
    seq = emit(team, STREAM, lgtm(team.head, by="alice")).seq
    assert "not approved" in why(team)
    team.do("lgtm")
    assert "loop.wrong-actor" in why(team)
    waiver = {"rule": "loop.wrong-actor", "seq": seq, "reason": "A slip"}
    team.project.emit("problem.waived", STREAM, "hana", waiver)
    assert team.check()["ok"]


@pytest.mark.parametrize(
    "other", ["anything", "loop/elsewhere/acme/shop/7", "loop/default/acme/shop/8"]
)
def test_a_second_loop_does_not_bury_the_first(team, other):
    team.project.grant(carol="agent")
    team.play("request", "feedback")
    emit(team, other, request(head=team.head, to="carol"), lgtm(team.head, by="carol"))
    assert "changes_requested" in why(team, repo="acme/shop")
    emit(team, STREAM, step("alice", "closed", resolution="moved"))
    assert "not by a human" in why(team, repo="acme/shop")


def test_a_loop_that_a_human_closed_is_set_aside(team):
    team.play("request", "feedback")
    team.do("close", "hana")
    emit(team, "again", request(head=team.head), lgtm(team.head))
    assert team.check()["ok"]


def test_an_author_cannot_approve_by_changing_sides(team):
    team.do("request")
    team.do("close", "hana")
    emit(
        team, "swapped", request(head=team.head, by="bob", to="alice"), lgtm(team.head, by="alice")
    )
    assert "an author of this PR" in why(team)


def test_a_reviewer_cannot_move_the_head_to_a_commit_of_their_own(team):
    emit(
        team,
        STREAM,
        request(by="bob", to="alice"),
        lgtm(team.head, by="alice"),
        step("alice", "head", head=team.head),
    )
    assert "stale" in why(team)


def test_an_approval_in_another_repository_does_not_count(team):
    team.play("request", "feedback")
    emit(
        team, "loop/default/acme/site/7", request(head=team.head, repo="acme/site"), lgtm(team.head)
    )
    assert "--repo" in why(team)
    assert team.check(repo="acme/site")["ok"]
    git("remote", "set-url", "origin", "https://example.com/acme/shop.git")
    assert why(team) == f"{STREAM} is changes_requested, not approved"


@pytest.mark.slow
def test_an_authors_word_is_no_sanction(team):
    team.reach_the_cap()
    asked = request(3, team.head, max_rounds=3, human_direction="Hana said so")
    emit(team, STREAM, asked, lgtm(team.head))
    assert "loop.round-past-cap" in why(team)


def test_an_unauthenticated_loop_never_passes(team):
    emit(team, STREAM, request(head=team.head), imported(lgtm(team.head), signature="unsigned"))
    assert team.loop["state"] == "approved" and "unauthenticated" in why(team)
    assert team.refusal("merge").code == "loop.merge-without-approval"


def test_redacting_a_rejection_does_not_pass(team):
    team.do("request")
    seq = emit(team, STREAM, feedback(), lgtm(team.head)).seq - 1
    team.project.run("redact", seq, "--reason", "Tidy")
    assert "trust.redacted" in why(team)


@pytest.mark.slow
def test_the_chain_must_verify_against_what_ci_knows(team):
    project = team.project
    approved = team.play("request", "lgtm")
    check = ("review", "check", "--pr", 7, "--head", team.head)
    project.run("export", "-o", "../early.jsonl")
    team.do("escalate")
    (project.path.parent / "note").write_bytes(project.run("checkpoint").stdout)
    root = team.check()["integrity"]["root_key"]
    assert "PASS: bob approved" in project.run(*check, "../early.jsonl", f"--root={root}").out
    project.run(*check, "../early.jsonl", "--checkpoint", "../note", code=3)
    project.run(*check, "../early.jsonl", "--root", "A" * 43, code=3)
    project.run(*check, code=1)
    project.edit_entry(approved["seq"] + 1, b"We disagree", b"We all agree")
    assert project.run(*check, "--json", code=3).json["ok"] is False


def test_the_export_of_one_stream_is_refused(team):
    team.play("request", "feedback")
    emit(team, "again", request(head=team.head), lgtm(team.head))
    team.project.run("export", "--stream", "again", "-o", "../part.jsonl")
    check = ("review", "check", "../part.jsonl", "--pr", 7, "--head", team.head, "--json")
    assert "whole ledger" in team.project.run(*check, code=2).json["error"]["message"]


@pytest.mark.parametrize("stream", ["loop/default/acme/shop/8", "loop/default/acme/site/7"])
def test_an_approval_given_under_another_name_does_not_count(team, stream):
    emit(team, stream, request(head=team.head), lgtm(team.head))
    assert "no review" in why(team, repo="acme/shop")


def test_a_human_can_set_aside_a_loop_that_its_author_closed(team):
    team.play("request", "feedback", "close")
    team.do("request", project="again")
    team.do("lgtm", project="again")
    assert "not by a human" in why(team)
    assert team.do("close", project="default")["duplicate"]
    assert not team.do("close", "hana", project="default")["duplicate"]
    assert team.do("close", "hana", project="default")["duplicate"]
    assert team.check()["ok"]


def test_an_author_cannot_excuse_her_reply_to_a_held_message(team):
    asked = request(head=team.head, parent_message_id="held-1")
    emit(team, STREAM, held(), asked, lgtm(team.head))
    emit(team, STREAM, step("alice", "note", body="Mine", message_id="held-1"))
    assert "loop.unverified-processed" in why(team)


@pytest.fixture
def stacked(team):
    """Bob has approved `work` against `lower`, whose own commit nobody reviewed."""
    git("branch", "lower")
    git("push", "origin", "lower")
    team.push()
    team.do("request", base="lower")
    team.do("lgtm")
    return team


def test_an_approval_does_not_follow_a_pull_request_to_another_base(stacked):
    for base in ("lower", "origin/lower", "refs/heads/lower"):
        assert stacked.check(base=base)["approved_by"] == "bob"
    for base in ("main", "origin/main", "no-such-branch"):
        assert stacked.check(base=base)["rules"] == ["merge.base-not-reviewed"]
    assert "request --base main" in why(stacked, base="main")
    with pytest.raises(InputError):
        stacked.check(base="")
    stacked.do("request", base="main", reason="It goes into main")
    stacked.do("lgtm")
    assert stacked.check(base="main")["ok"]


def test_the_base_is_judged_by_its_commits_where_git_has_them(stacked):
    git("push", "--force", "origin", "lower:main", "main:lower")
    assert stacked.check(base="main")["ok"]
    assert stacked.check(base="lower")["rules"] == ["merge.base-not-reviewed"]


def test_without_git_the_base_is_judged_by_its_name(stacked):
    with Ledger.open() as ledger:
        history = ledger.history()
        assert history.check_merge(pr=7, head=stacked.head, base="lower").ok
        refused = history.check_merge(pr=7, head=stacked.head, base="main")
    assert refused.rules == ["merge.base-not-reviewed"]


def test_a_review_that_records_no_base_says_so(team):
    emit(team, STREAM, request(head=team.head), lgtm(head=team.head))
    result = team.check(base="main", repo="acme/shop")
    assert result["ok"]
    assert any("records no base" in note for note in result["integrity"]["not_checked"])


def test_a_mirror_does_not_rename_the_repository(team):
    git("remote", "set-url", "--add", "origin", str(team.remote.with_name("copy.git")))
    assert team.do("request", repo=None)["loop"]["repo"] == "local/shop"
