"""The steps keep each finding's id and text, and let none vanish."""

import json
from pathlib import Path

import pytest

from tests.commands.workflows.review.team import rules
from tests.queries.support import report, rows
from tests.support import ROOT

FOUND = ["P1: cart.py:1: Round the total", "P0: cart.py:2: eval of user input", "P3: Name it"]


def dispositions(team):
    return {finding["id"]: finding["disposition"] for finding in team.loop["findings"]}


@pytest.fixture
def rejected(team):
    team.do("request", max_rounds=3)
    team.do("feedback", finding=FOUND)
    return team


def test_a_skipped_blocker_is_pointed_out_at_each_step_and_an_earlier_p3_becomes_a_nit(rejected):
    team = rejected
    team.push()
    skipped = ["F-002 (P0) blocks, and is neither listed as fixed nor disputed"]
    assert team.do("addressed", finding=["F-001"])["notes"] == skipped
    assert team.do("request")["notes"] == skipped
    approval = team.do("lgtm")
    assert approval["notes"] == ["F-002 (P0) was not fixed, so it counts as withdrawn"]
    assert dispositions(team) == {"F-001": "fixed", "F-002": "withdrawn", "F-003": "nit"}
    assert team.do("lgtm")["duplicate"]
    team.do("lgtm", nit=["Add a docstring"])
    team.do("lgtm", nit=["Sort the imports"])
    assert {nit["summary"] for nit in team.loop["nits"]} == {"Name it", "Sort the imports"}
    assert list(dispositions(team).values())[2:] == ["nit", "withdrawn", "nit"]
    assert rules() == []


def test_a_fix_needs_another_commit_and_a_whole_answer_gets_no_warning(rejected):
    assert "in the very commit" in rejected.do("addressed")["notes"][0]
    rejected.push()
    assert rejected.do("request")["notes"] == []


def test_ids_last_and_a_new_finding_gets_a_new_one(rejected):
    rejected.play("push", "addressed", "request")
    given = ["P1: tax.py:4: VAT is missing", "P0: cart.py:6: eval of user input"]
    verdict = rejected.data(rejected.do("feedback", finding=given))
    assert [finding["id"] for finding in verdict["findings"]] == ["F-004", "F-002"]
    assert rejected.do("feedback", finding=given)["duplicate"]
    assert [finding["id"] for finding in rejected.loop["open_findings"]] == ["F-002", "F-004"]


@pytest.mark.parametrize(("file", "id"), [(None, "F-001"), ("tax.py", "F-004")])
def test_a_stated_id_counts_unless_it_plainly_names_something_else(rejected, file, id):
    rejected.play("push", "addressed", "request")
    again = {"id": "F-001", "severity": "P1", "file": file, "recommendation": "Half a cent is lost"}
    Path("r.json").write_text(json.dumps([again]))
    verdict = rejected.data(rejected.do("feedback", finding=[], findings="r.json"))
    assert verdict["findings"][0]["id"] == id


def test_a_dry_run_and_the_status_show_the_whole_text(team):
    team.do("request")
    found = {"severity": "P1", "recommendation": "Check it", "body": "150 goes negative.\nRaise."}
    Path("r.json").write_text(json.dumps([found]))
    step = ("review", "feedback", "--pr", "7", "--findings", "r.json", "--as", "bob")
    text = "open: F-001 P1: Check it\n    | 150 goes negative.\n    | Raise.\n"
    assert text in team.project.run(*step, "--dry-run").out
    team.project.run(*step)
    assert text in team.project.run("review", "status").out


def test_a_request_to_a_new_reviewer_follows_the_old_ones_verdict(rejected):
    rejected.project.grant(dave="agent")
    rejected.do("sanction", reviewer="dave")
    rejected.play("push", "addressed")
    assert rejected.do("request", to=None)["raised"] == []


@pytest.mark.slow
def test_the_manuals_audit_questions_and_the_reports(rejected):
    team, project = rejected, rejected.project
    team.do("question", finding="F-001")
    team.push()
    team.do("addressed", finding=["F-002"])
    team.do("request")
    team.do("feedback", finding=[FOUND[1]])
    fixed_in = team.push()
    team.do("addressed", finding=["F-002"])
    team.do("sanction")
    team.play("request", "lgtm", "merge")
    for run, vague in (("login", {}), ("search", {"location": "a.py:1"})):
        project.emit("cycle.run.started", f"run/{run}", "alice", {"reviewers": {"guardian": "bob"}})
        found = [{"severity": "CRITICAL", "description": f"Slow {run}"} | vague]
        project.emit(
            "cycle.verdict", f"run/{run}", "bob", {"verdict": "APPROVED", "findings": found}
        )
        project.run("act", run)
    queries = (ROOT / "examples/findings.sql").read_text()
    assert [[tuple(row.values()) for row in rows(query)] for query in queries.split("\n\n")] == [
        [("F-002", "eval of user input", "fixed", fixed_in)],
        [(fixed_in, ["bob"])],
        [("Round the total",)],
        [("run/search", "a.py:security", "Slow search")],
        [(7, "F-001", "disputed")],
        [("alice", "F-001", "Round the total")],
        [("F-002", 1, 2)],
        [(7, "NIT-001", "Name it")],
        [("login", "Slow login")],
        [("bob", 0.33)],
    ]
    names = ("cycle", "critical", "info", "resolved", "score", "week_score")
    rounds = report("convergence", stream="loop/default/acme/shop/7")
    assert [tuple(row[name] for name in names) for row in rounds] == [
        (1, 2, 1, 0, None, 1),
        (2, 1, 1, 1, 1, 1),
        (3, 0, 1, 1, 1, 1),
    ]
    week = "5 raised, 3 blocking: 1 fixed, 1 open, 2 nit, 1 disputed, 0 withdrawn"
    assert report("findings")[-1]["description"] == week
