"""A team's rules at the merge gate. Replay, steps, status and SQL must all agree with it."""

import pytest

from loop_ledger.commands.admin.rules import Selection, waive
from tests.commands.cli.test_rules import FORCE, NO_FORCE, adopt, replayed_problems, sql_problems
from tests.commands.workflows.review.team import rules
from tests.projections.session.scripts import call, reply, shell
from tests.projections.team.scripts import rule
from tests.queries.support import record_steps, redact

pytestmark = pytest.mark.slow

HERE = {"branch": "work", "repo": "acme/shop"}
STANDS = "merge.violation-stands"


def is_held(team):
    held = not team.check()["ok"]
    assert held == (team.loop["owed_by"] == "HUMAN" or bool(team.loop["objections"]))
    assert replayed_problems() == sql_problems()
    return held


def accept(rule_id):
    waive(Selection(rule=rule_id), reason="Fine", actor="hana")


def test_a_violation_on_the_branch_holds_the_merge_until_it_is_waived(team):
    adopt(NO_FORCE)
    [seq, _] = record_steps(team.project, shell(FORCE, **HERE))
    team.play("request", "lgtm")
    assert is_held(team) and f"entry {seq} of session/s breaks team.x" in team.check()["reasons"][0]
    assert team.refusal("merge").code == "team.x"
    accept("team.x")
    assert not is_held(team)
    team.do("merge")
    record_steps(team.project, shell(FORCE, **HERE))  # Too late to be the merge's fault.
    assert rules() == ["team.x", "team.x"]


def test_a_merge_past_one_is_a_violation_itself(team):
    adopt(NO_FORCE)
    team.play("request", "lgtm")
    assert not is_held(team)
    record_steps(team.project, shell(FORCE, **HERE))
    assert is_held(team)
    merged = {"pr": 7, "head": team.head, "merge_sha": team.head}
    team.project.emit("review.merged", team.loop["stream"], "hana", merged)
    assert STANDS in rules() and replayed_problems() == sql_problems()


def test_what_does_not_count_against_it(team):
    record_steps(team.project, shell(FORCE, **HERE))
    adopt(NO_FORCE + rule("y", "warning", never_run=["ls"]))
    elsewhere = [shell(FORCE, **HERE | other) for other in ({"branch": "b"}, {"repo": "acme/b"})]
    denied = call("Bash", "shell", "denied", command=FORCE, **HERE)
    record_steps(team.project, *elsewhere, denied, shell("ls", **HERE), shell(FORCE, **HERE)[:1])
    team.play("request", "lgtm")
    assert not is_held(team) and rules().count("team.x") == 2
    assert any("no recorded result" in note for note in team.check()["integrity"]["not_checked"])


@pytest.mark.parametrize(
    ("text", "raised"),
    [
        ("[severity]\n'session.claim-unsupported' = 'violation'", "session.claim-unsupported"),
        (rule(sql="SELECT stream, seq FROM tool_calls WHERE exit_code = 1"), "team.x"),
        (rule(sql="SELECT stream, seq FROM loops WHERE rounds_used > 0"), "team.x"),
        (rule(sql="SELECT stream, seq FROM loops WHERE stream::INT > 0"), "rules.query-failed"),
    ],
)
def test_a_raised_rule_and_a_query_hold_it_too(team, text, raised):
    adopt(text)
    record_steps(team.project, shell("pytest", 1, **HERE), reply(**HERE))
    team.play("request", "lgtm")
    assert is_held(team) and team.refusal("merge").code == raised
    accept(raised)
    assert not is_held(team)


def test_a_rule_over_several_streams_is_raised_from_the_adoption_on(team):
    team.play("request", "feedback")
    record_steps(team.project, shell("git add -A", acting_as="alice", **HERE))
    assert [severity for _, severity, *_ in replayed_problems()] == ["warning"]
    adopt("[severity]\n'loop.staged-everything' = 'violation'")
    record_steps(team.project, shell("git add -A", acting_as="alice", **HERE))
    assert [severity for _, severity, *_ in replayed_problems()] == ["violation", "warning"]
    assert replayed_problems() == sql_problems()


def test_an_erased_adoption_holds_every_merge(team):
    seq = adopt(NO_FORCE)
    record_steps(team.project, shell(FORCE, **HERE))
    team.play("request", "lgtm")
    assert is_held(team)
    redact(team.project, seq)
    assert "team.x" not in rules()
    assert is_held(team) and "rules.adoption-void" in team.check()["reasons"][0]
    accept("rules.adoption-void")
    assert not is_held(team)


def test_a_file_given_to_the_gate_adds_and_takes_nothing_away(team):
    def check(text, code):
        (team.project.path / "more.toml").write_text(text)
        words = ("review", "check", "--pr", 7, "--head", team.head, "--rules", "more.toml")
        return team.project.run(*words, code=code).out

    record_steps(team.project, shell("ls", **HERE))
    team.play("request", "lgtm")
    check(NO_FORCE, 0)
    assert "team.y" in check(rule("y", never_run=["ls"]), 1)
    adopt(NO_FORCE)
    record_steps(team.project, shell(FORCE, **HERE))
    assert "team.x" in check(rule(severity="warning", never_run=[FORCE]), 1)
