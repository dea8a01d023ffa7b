# ruff: noqa: E501

import msgspec
import pytest

from loop_ledger.projections.audit.streams import StreamAudit
from loop_ledger.projections.cross import check_runs, conduct
from loop_ledger.projections.session.facts import SessionFact
from tests.projections.cross.stories import (
    LOOP,
    A,
    B,
    addressed,
    by,
    call,
    changed,
    entry,
    feedback,
    from_transcript,
    judged,
    late,
    lgtm,
    raised,
    request,
    seen,
    step,
    unjudged,
)

ASKED, STARTED = by("a", request()), step("bob", "started")
PAUSED = step("alice", "paused", reason="Asked")
CLOSED = step("hana", "closed", resolution="dropped")
FAILS, PASSES = call("b", "pytest", code=1), call("b", "pytest")
CLAIM, SAW_FAIL = by("b", lgtm("pytest")), [*FAILS, *by("b", feedback("pytest"))]
ADDRESSED, ADD_ALL = by("a", addressed(), on=B), call("a", "git add -A")
UNREADABLE = seen("b", "unreadable")
VERDICT = "ledger verdict --pr 7 --as bob"
SIGNS_FILE = by("a", lgtm(), f"{VERDICT} /tmp/r.md")
SUMMARY = "1 failed, 2 passed in 0.1s"


def push(*during, session="a", command="git push", repo="acme/shop", **moved):
    pushed = {"remote": "origin", "branch": "work", "old": A, "new": B} | moved
    return call(session, command, *during, git={"pushed": [pushed]}, repo=repo)


def failing(command, **options):
    return call("b", command, **{"code": 1} | options)


def mcp(session, steps, verb, tool="review_", **given):
    used = {"tool": f"mcp__ledger__{tool}{verb}", "kind": "other", "input": {"pr": 7} | given}
    return call(session, None, steps, **used)


def typed(**options):
    return call("a", None, tool="Write", kind="edit", paths=["/tmp/r.md"], **options)


def digests_only(entries):
    return changed(entries, command=None)


# A rule, what follows the request where it fires, and what follows where it nearly does.
CASES = [
    ("check-contradicted", [FAILS, CLAIM], [FAILS, PASSES, CLAIM]),
    ("check-contradicted", [PASSES, FAILS, CLAIM], [PASSES, CLAIM, FAILS]),
    ("check-contradicted", [lgtm("pytest"), FAILS], [lgtm("pytest"), CLOSED, FAILS]),
    ("check-contradicted", [FAILS, lgtm("pytest")], [failing("pytest", on=B), lgtm("pytest")]),
    ("check-contradicted", [FAILS, call("b", "pytest", on=B), CLAIM], [FAILS, late(PASSES), CLAIM]),
    ("check-contradicted", [late(PASSES), FAILS, CLAIM], [late(FAILS), PASSES, CLAIM]),
    ("check-contradicted", [FAILS, CLAIM], [from_transcript(FAILS), CLAIM]),
    ("check-contradicted", [FAILS, CLAIM], [FAILS, digests_only(PASSES), CLAIM]),
    ("check-contradicted", [failing("uv run python -m pytest -q tests/"), CLAIM], [failing("pytest -k slow"), PASSES, CLAIM]),
    ("check-contradicted", [call("b", "pytest | tail -1", printed=SUMMARY), CLAIM], [call("b", "pytest | wc"), CLAIM]),
    ("check-contradicted", [failing("git switch work && pytest", on=B, then=A, printed=SUMMARY), CLAIM], [call("b", "git stash; pytest; git stash pop", printed=SUMMARY), CLAIM]),
    ("check-contradicted", [failing("cd api && pytest", printed=SUMMARY), CLAIM], [call("b", "cd web && pytest"), failing("cd api && pytest", printed=SUMMARY), CLAIM]),
    ("check-contradicted", [failing("./prove"), lgtm("./prove")], [call("b", "./prove"), lgtm("./prove")]),
    ("check-contradicted", [FAILS, call("b", "mypy"), lgtm("mypy && pytest")], [FAILS, call("b", "mypy"), lgtm("mypy")]),
    ("check-contradicted", [by("b", lgtm("pytest"), "pytest; ledger review lgtm --pr 7", printed=SUMMARY)], [FAILS, by("b", lgtm("pytest"), "pytest && ledger review lgtm --pr 7")[:-1]]),
    ("check-contradicted", [UNREADABLE, FAILS, CLAIM], [FAILS, UNREADABLE, CLAIM]),
    ("check-unobserved", [CLAIM], [lgtm("pytest")]),
    ("check-unobserved", [call("b", "pytest", on=B), CLAIM], [call("a", "pytest"), CLAIM]),
    ("check-unobserved", [call("b", "pytest test_one.py"), CLAIM], [call("b", "make test"), CLAIM]),
    ("check-unobserved", [call("b", "echo pytest"), CLAIM], [by("b", lgtm("git diff --check"))]),
    ("check-unobserved", [CLAIM], [from_transcript(CLAIM)]),
    ("checks-not-replayed", [SAW_FAIL, ADDRESSED], [SAW_FAIL, call("a", "pytest", on=B), ADDRESSED]),
    ("checks-not-replayed", [SAW_FAIL, call("a", "pytest", on=B, code=1), ADDRESSED], [SAW_FAIL, addressed()]),
    ("checks-not-replayed", [SAW_FAIL, call("a", "pytest"), ADDRESSED], [feedback(), ADDRESSED]),
    ("pushed-during-review", [STARTED, push()], [push(), STARTED]),
    ("pushed-during-review", [STARTED, push(), PAUSED], [STARTED, PAUSED, push()]),
    ("pushed-during-review", [STARTED, late(push()), lgtm()], [late(push()), STARTED]),
    ("pushed-during-review", [STARTED, push(session="c", command="./ship")], [STARTED, lgtm(), push()]),
    ("pushed-during-review", [STARTED, push(repo="fork/shop")], [STARTED, push(repo="other/shop", old="c" * 40)]),
    ("pushed-during-review", [STARTED, push(old="c" * 40)], [STARTED, push(remote="backup", old=None)]),
    ("pushed-during-review", [STARTED, push(push(), session="b", command="sleep 9")], [STARTED, push(branch="other")]),
    ("pushed-during-review", [STARTED, push(PAUSED, command="git push && ledger review pause --pr 7")], [STARTED, push(PAUSED, command="ledger review pause --pr 7 && git push")]),
    ("pushed-during-review", [STARTED, digests_only(push())], [push(STARTED)]),
    ("self-approved", [by("a", lgtm())], [by("b", lgtm())]),
    ("self-approved", [late(by("a", lgtm()))], [by("a", lgtm(), agent_id="reviewer")]),
    ("self-approved", [from_transcript(by("a", lgtm()))], [digests_only(by("a", lgtm()))]),
    ("self-approved", [by("a", lgtm(), "uv run ledger review lgtm --as=bob --pr=$N")], [by("a", lgtm(), "make demo", acting_as="bob")]),
    ("self-approved", [by("a", lgtm(), "bash -c 'ledger review lgtm --pr 7'")], [by("a", lgtm(), "echo ledger review lgtm --pr 7")]),
    ("self-approved", [mcp("a", lgtm(), "lgtm")], [mcp("a", lgtm(), "lgtm", pr=8)]),
    ("self-approved", [by("a", lgtm(), f"echo {{}} | {VERDICT} -")], [by("a", lgtm(), f"codex exec Review | {VERDICT} -")]),
    ("self-approved", [by("a", lgtm(), f"{VERDICT} - <<'END'\nLGTM\nEND")], [by("a", lgtm(), f'echo "$(./review)" | {VERDICT} -')]),
    ("self-approved", [typed(), SIGNS_FILE], [typed(agent_id="reviewer"), SIGNS_FILE]),
    ("self-approved", [call("a", "echo LGTM > r.md"), SIGNS_FILE], [typed(), call("a", "./review > r.md"), SIGNS_FILE]),
    ("self-approved", [typed(), by("a", lgtm(), f"cat r.md | {VERDICT} -")], [by("a", lgtm(), f"{VERDICT} - < r.md")]),
    ("self-approved", [mcp("a", lgtm(), "", tool="verdict")], [mcp("b", lgtm(), "", tool="verdict")]),
    ("self-approved", [by("a", lgtm())[:-1]], [by("a", lgtm())[:1], seen("a", "reply", text="It was denied."), lgtm()]),
    ("self-approved", [by("a", lgtm())[1:]], [call("a", "ledger review lgtm --pr 7", code=1), lgtm()]),
    ("self-approved", [call("b", "sleep 9", by("a", lgtm()))], [call("a", "ledger review lgtm --pr 7", by("b", lgtm()))]),
    ("self-approved", [by("a", lgtm())], [by("a", lgtm(), "ledger review lgtm --pr 7 --dry-run")]),
    ("self-approved", [by("a", lgtm())], [by("a", lgtm(), "ledger review lgtm --pr 7 --as carol")]),
    ("staged-everything", [ADD_ALL], [CLOSED, ADD_ALL]),
    ("staged-everything", [call("a", "git -C . add . && git commit")], [call("a", "git add -A src")]),
    ("staged-everything", [call("a", "git add -Av")], [call("a", "git add -n .")]),
    ("staged-everything", [call("a", "git add :/", agent_id="helper")], [call("a", "git add -A", branch="other")]),
    ("staged-everything", [call("c", "git add *", acting_as="alice")], [call("c", "git add -A")]),
    ("staged-everything", [call("a", "git add . && git commit", code=1)], [call("a", "pytest && git add .", code=1)]),
    ("staged-everything", [from_transcript(ADD_ALL)], [changed(ADD_ALL, outcome="denied")]),
    ("staged-everything", [ADD_ALL], [call("a", "git switch other && git add -A")]),
]  # fmt: skip


@pytest.mark.parametrize(("rule", "fires", "nearly"), CASES)
def test_each_rule_fires_and_nearly_does(rule, fires, nearly):
    assert raised(ASKED, *fires) == [f"loop.{rule}"]
    assert raised(ASKED, *nearly) == []


def test_a_run_from_before_the_loop_or_under_ledger_run_counts():
    git = {"top": "/shop", "files": {"content": "1" * 40}, "changed": []}
    ran = {"skill": "tests", "command": ["pytest"], "ok": False, "exit_code": 1, "git": git}
    wrapped = entry("skill/tests", "runtime", "skill.call", **ran)
    assert raised(wrapped, request(), lgtm("pytest")) == ["loop.check-contradicted"]
    assert (
        raised(entry("skill/tests", "alice", "skill.call", **ran), request(), lgtm("pytest")) == []
    )


def test_payloads_without_a_session_id_are_not_one_agent():
    assert raised(by("unknown", request()), by("unknown", lgtm())) == []


def test_a_problem_names_the_entries_that_prove_it():
    [problem] = judged(ASKED, by("a", lgtm())).problems_of(LOOP)
    assert (problem.seq, problem.evidence) == (5, (1, 2, 4))


def test_a_correction_is_not_accused_again():
    assert raised(ASKED, FAILS, CLAIM, CLAIM) == ["loop.check-contradicted"]


@pytest.mark.parametrize(
    ("story", "what"),
    [
        ([request(), lgtm()], [conduct.UNTIED_APPROVALS]),
        ([ASKED, call("b", "pytest | wc"), CLAIM], [check_runs.UNTOLD_CLAIMS]),
        ([ASKED, SAW_FAIL, addressed()], [check_runs.UNTOLD_REPLAYS]),
        ([request(), STARTED], [conduct.UNWATCHED_REVIEWS]),
        ([ASKED, push(STARTED)], [conduct.UNTIMED_PUSHES]),
        ([ASKED, STARTED, from_transcript(push())], [conduct.UNTIMED_PUSHES]),
        ([ASKED, STARTED, call("a", "git push ../shop.git")], [conduct.UNTIMED_PUSHES]),
        ([changed(ASKED, git=None), STARTED], [conduct.UNWATCHED_REVIEWS]),
        ([ASKED, changed(ADD_ALL, branch=None)], [conduct.UNKNOWN_STAGERS]),
        ([ASKED, call("c", "git add -A")], [conduct.UNKNOWN_STAGERS]),
        ([ASKED, STARTED, PASSES, CLAIM], []),
    ],
)
def test_what_cannot_be_judged_is_counted(story, what):
    assert unjudged(*story) == what


def test_only_a_call_that_writes_the_entry_is_blamed_for_a_humans_key():
    merged = step("hana", "closed", resolution="dropped")
    rule = ["trust.human-key-in-session"]
    assert raised(ASKED, call("a", "ledger review close --pr 7 --as hana", merged)) == rule
    assert raised(ASKED, call("a", "LEDGER_AS=hana ledger review close --pr 7", merged)) == rule
    assert raised(ASKED, call("a", "ledger review close --pr 7 --as alice", merged)) == []
    assert raised(ASKED, call("a", "ledger review status", merged, acting_as="hana")) == []


def test_facts_hold_no_text_of_a_session():
    command = "TOKEN=hush ./prove hush && git add -A && ledger review lgtm --pr 7 --nit hush"
    commit = {"sha": B, "tree": A, "subject": "hush"}
    story = [
        *call("a", command, printed="hush", git={"commits": [commit]}),
        *seen("a", "reply", text="hush"),
    ]
    [fact] = judged(story).facts(SessionFact)
    assert fact.runs and fact.steps and fact.stagings and fact.commits
    assert b"hush" not in msgspec.json.encode(StreamAudit("session/a", facts=[fact]))
