# ruff: noqa: E501

from hashlib import sha256

import pytest

from loop_ledger.projections.cross.coverage import Head
from loop_ledger.projections.cross.requirements import HeadWaived, can_be_required, judge_checks
from loop_ledger.projections.session.facts import SessionFact
from loop_ledger.projections.team.rules import parse_rules
from tests.projections.cross.stories import CONTENT, A, B, call, entry, from_transcript, judged

FAILED, UNMET = "merge.check-failed", "merge.requirement-unmet"
RED = {"code": 1, "printed": "1 failed, 2 passed in 0.1s"}
PASSES, FAILS = call("a", "pytest"), call("a", "pytest", **RED)
PART = call("a", "pytest test_one.py")
RUN = "uv run pytest --junitxml={report}"
DECLARED = parse_rules(f"""
[[check]]
name = "api"
kind = "tests"
run = "{RUN}"
dir = "api"
paths = ["api/**"]

[[check]]
name = "web"
kind = "tests"
run = "./prepare && ./prove"
paths = ["web/**"]
""").declared


def facts(*story):
    judgement = judged(*story)
    return [*judgement.facts(SessionFact), *judgement.facts(HeadWaived)]


def ask(*story, require=(), declared=(), changed=None, **options):
    head = Head(A, CONTENT[A], changed)
    return judge_checks(head, {None: facts(*story)}, declared, require, **options)


def rules(answer):
    return [objection.rule.id for objection in answer.objections]


def checked(run=RUN, on=A, code=0, dir="api", **data):
    """A run by `ledger check`."""
    git = {"top": "/shop", "files": {"content": CONTENT[on]}, "changed": []}
    ran = {
        "name": "api",
        "kind": "tests",
        "command": run,
        "dir": dir,
        "exit_code": code,
        "git": git,
    }
    ran |= {"run_sha256": sha256(run.encode()).hexdigest(), "report": {"tests": 3}}
    return entry("check/api", "runtime", "check.ran", **ran | data)


def waived(rule, head=A, by="owner"):
    return entry(f"commit/{head}", by, "problem.waived", rule=rule, reason="Flaky", head=head)


@pytest.mark.parametrize(
    ("requirement", "met", "unmet"),
    [
        ("tests", [PASSES], [call("a", "pytest", on=B)]),
        ("tests", [FAILS, PASSES], [PASSES, FAILS]),
        ("tests", [PASSES, PART], [PART]),
        ("tests", [call("a", "pytest -k x", **RED), PASSES], [from_transcript(PASSES)]),
        ("tests", [PASSES], [PASSES[:1], from_transcript(PASSES)]),
        ("tests", [call("a", "pytest; echo rc=$?", printed="rc=0")], [call("a", "pytest && echo OK; true", printed="OK")]),
        ("tests", [call("a", "make test")], [call("a", "pytest || true")]),
        ("tests", [call("a", "set -o pipefail; pytest | tail")], [call("a", "pytest | tail", printed="3 passed in 0.1s")]),
        ("tests", [call("a", "CI=1 uv run python -m pytest -xq --tb short")], [call("a", "pytest --new-flag")]),
        ("tests", [call("a", "cd /shop && pytest")], [call("a", "cd api && pytest")]),
        ("tests", [call("a", "export CI=1; pytest")], [call("a", "export PYTEST_ADDOPTS=-kx; pytest")]),
        ("tests", [call("a", "go test -race ./...")], [call("a", "go test")]),
        ("tests", [call("a", "cargo test --workspace")], [call("a", "cargo test test")]),
        ("tests", [call("a", "npm test -- --run")], [call("a", "npm test --if-present")]),
        ("tests", [call("a", "timeout 60 npx vitest run")], [call("a", "setsid pytest")]),
        ("tests", [checked("pytest --junitxml={report}", dir="")], [checked("true", dir="")]),
        ("tests", [call("a", "pytest && sed -i 1d f", then=B)], [call("a", "sed -i 1d f && pytest", then=B)]),
        ("lint", [call("a", "ruff check .")], [call("a", "ruff check --exit-zero"), PASSES]),
        ("types", [call("a", "npx tsc --noEmit")], [call("a", "npx tsc -v")]),
        ("npx tsc", [call("a", "tsc --pretty")], [call("a", "npx tsc -v")]),
        ("pytest", [call("a", "python -m pytest -q")], [PART]),
        ("pytest -k x", [call("a", "pytest -q -k x")], [call("a", "cd api && pytest -k x")]),
        ("./prove && pytest", [call("a", "./prove"), PASSES], [call("a", "./prove", code=2), PASSES]),
    ],
)  # fmt: skip
def test_only_a_known_pass_on_that_content_meets_it(requirement, met, unmet):
    assert rules(ask(*met, require=[requirement])) == []
    assert UNMET in rules(ask(*unmet, require=[requirement]))


@pytest.mark.parametrize(
    ("holds", "lets_pass"),
    [
        ([FAILS], [call("a", "pytest", on=B, **RED)]),
        ([call("a", "pytest | tail", printed=RED["printed"])], [call("a", "pytest", code=127, printed="pytest: command not found")]),
        ([FAILS, call("a", "npm test")], [FAILS, call("b", "pytest -q")]),
        ([FAILS, call("a", "cd web && pytest")], [call("a", "pytest test_one.py", **RED), PART]),
        ([FAILS, PART], [call("a", "ruff check", code=1)]),
        ([FAILS, call("a", "pytest | tail", printed="3 passed in 0.1s")], []),
        ([checked(code=1, report={"tests": 3, "failed": 1})], [checked(code=1, report={"unread": "none"})]),
    ],
)  # fmt: skip
def test_failed_tests_hold_the_commit_with_no_option(holds, lets_pass):
    assert rules(ask(*holds)) == [FAILED]
    assert rules(ask(*lets_pass)) == []


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        ([checked()], []),
        ([], [UNMET]),
        ([checked(on=B)], [UNMET]),
        ([checked(code=1)], [FAILED]),
        ([checked(code=1), checked()], []),
        ([checked(), checked(code=1)], [FAILED]),
        ([checked(code=1), checked(code=None, signal=2)], [FAILED]),
        ([checked(code=None, signal=2)], [UNMET]),
        ([checked(report={"tests": 3, "failed": 1})], [FAILED]),
        ([checked(report={})], [UNMET]),
        ([checked(report={"tests": 2, "skipped": 2})], [UNMET]),
        ([checked(report={"unread": "it wrote no report"})], [UNMET]),
        ([checked("uv run pytest", report=None)], [UNMET]),
        ([checked(dir="")], [UNMET]),
        ([PASSES], [UNMET]),
        ([checked(), FAILS], []),
        ([call("a", "cd api && uv run pytest")], []),
        ([call("a", "cd api && uv run pytest --junitxml=/tmp/r.xml", **RED)], [FAILED]),
        ([call("a", "uv run pytest")], [UNMET]),
        ([call("a", "cd api && uv run pytest -k x")], [UNMET]),
        ([call("a", "cd api && uv run pytest | tail", printed="3 passed in 0.1s")], [UNMET]),
        ([checked(), call("a", "./prepare && ./prove", code=1)], []),
        ([checked(), call("a", "./prove", code=1)], [FAILED]),
    ],
)
def test_a_declared_check_alone_decides(story, expected):
    assert rules(ask(*story, declared=DECLARED, changed=["api/tax.py"])) == expected


def test_a_check_that_the_rules_do_not_declare_can_fail_the_gate_and_not_pass_it():
    passed = ask(checked("./prove", report=None), require=["tests"])
    assert rules(passed) == [UNMET] and "rules adopt" in passed.notes[0]
    assert rules(ask(checked("./prove", code=1, report=None))) == [FAILED]


def test_a_check_of_several_steps_needs_them_all():
    def result(line):
        return ask(call("a", line), declared=DECLARED).checks[1].result

    assert result("./prepare && ./prove") == "passed"
    assert result("./prove") == result("./prepare; ./prove") == "unknown"


@pytest.mark.parametrize(
    ("options", "demanded"),
    [
        ({"changed": ["web/a.ts", "README.md"]}, ["web"]),
        ({"changed": ["README.md"]}, []),
        ({"changed": None}, ["api", "web"]),
        ({"changed": None, "demands_declared": False}, []),
        ({"changed": ["web/a.ts"], "require": ["tests"]}, ["web"]),
        ({"changed": ["tools/a.py"], "require": ["tests"]}, ["api", "web"]),
        ({"changed": [], "require": ["api"]}, ["api"]),
    ],
)
def test_the_checks_that_a_change_touches_are_demanded(options, demanded):
    checks = ask(declared=DECLARED, **options).checks
    assert [check.name for check in checks if check.is_demanded] == demanded


def test_a_failure_comes_with_its_counts_and_ids():
    report = {"tests": 96, "failed": 1, "skipped": 2}
    answer = ask(checked(code=1, report=report, failed_ids=["basket > vat"]), declared=DECLARED[:1])
    [check] = answer.checks
    assert (check.tests, check.skipped, check.failed, check.seq) == (96, 2, ["basket > vat"], 1)
    assert "basket > vat" in answer.objections[0].message


def test_only_a_humans_waiver_of_that_rule_and_commit_lets_a_failure_pass():
    answer = ask(FAILS, waived(FAILED, by="owner"), require=["tests"])
    assert not answer.objections and answer.checks[0].waived_by == 3 and answer.notes
    assert rules(ask(waived(UNMET, by="owner"), require=["tests"])) == []
    for other in (
        waived(FAILED, by="alice"),
        waived(FAILED, B, "owner"),
        waived(UNMET, by="owner"),
    ):
        assert rules(ask(FAILS, other)) == [FAILED]


def test_a_pass_in_one_ledger_counts_unless_it_failed_in_another():
    def in_team(**ledgers):
        return judge_checks(Head(A, CONTENT[A]), ledgers, require=["tests"])

    assert not in_team(dana=[], erik=facts(PASSES)).objections
    held = in_team(dana=facts(FAILS), erik=facts(PASSES))
    assert rules(held) == [FAILED, UNMET] and "dana" in held.objections[0].message


def test_a_command_whose_runs_are_not_kept_cannot_be_required():
    asked = ["tests", "./prove", "", "git status", "pytest 'open"]
    assert list(map(can_be_required, asked)) == [True, True, False, False, False]


@pytest.mark.parametrize(("report", "notes"), [({"tests": 2}, 1), ({"tests": 3, "skipped": 1}, 1), ({"tests": 3}, 0)])  # fmt: skip
def test_a_pass_with_fewer_tests_than_failed_on_the_same_content_is_told(report, notes):
    failed = checked(code=1, report={"tests": 3, "failed": 1})
    answer = ask(failed, checked(report=report), declared=DECLARED[:1])
    assert rules(answer) == []
    assert sum("2 tests in place of 3" in note for note in answer.notes) == notes


def test_a_pass_that_does_not_count_is_explained_before_a_run_on_other_content():
    [state] = ask(PART, call("a", "pytest", on=B)).checks
    assert state.last.why == "is not known to be the whole suite"
