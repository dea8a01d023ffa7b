"""What a session's events add up to, and whom they may accuse."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loop_ledger.projections.session.fold import TYPES, SessionFold
from loop_ledger.projections.session.notes import EventData, condense
from loop_ledger.projections.session.story import turns_of
from tests.projections.session.scripts import (
    audited,
    call,
    edit,
    findings,
    folded,
    git,
    imported,
    prompt,
    reply,
    shell,
    step,
    timed,
)
from tests.support import events, raised

PASSES, FAILS = shell("pytest", 0, "3 passed in 0.1s"), shell("pytest", 1, "1 failed in 0.1s")
LOOKS = shell("ls")
DIGEST = {"size": 9, "sha256": "0" * 64}


def background():
    started = {"background": True, "task_id": "t1"}
    return call("Bash", "shell", "unknown", started, command="pytest")


def ended(code):
    return [step("task.ended", task_id="t1", outcome="failed" if code else "ok", exit_code=code)]


def test_a_false_claim_names_its_evidence():
    audit = audited(prompt(), FAILS, reply())
    problem, _ = audit.problems
    assert raised(audit) == [("session.claim-unsupported", 4)]
    assert problem.evidence == (3,)
    assert problem.message == "the reply says that the tests pass, but `pytest` (#3) failed"


def test_a_true_claim_raises_nothing_and_leaves_nothing_unjudged():
    audit = audited(prompt(), FAILS, edit("a.py"), PASSES, edit("README.md"), reply())
    assert (audit.problems, audit.unjudged) == ([], [])


CASES = {
    "an edit afterwards": ("stale", PASSES, edit("a.py")),
    "a script that git saw write": ("stale", PASSES, shell("./gen", git=git("a.py"))),
    "an edit that git says changed nothing": ("supported", PASSES, edit("a.py", git())),
    "a failed edit": ("supported", PASSES, call("Edit", "edit", "failed", paths=["a.py"])),
    "no run": ("unchecked", LOOKS),
    "a denied run": ("unchecked", call("Bash", "shell", "denied", command="pytest")),
    "a run by ledger run": ("contradicted", shell("ledger run --skill t -- pytest", 1)),
    "a subagent's run": ("supported", FAILS, shell("pytest", agent_id="a1")),
    "no hooks for calls": ("unobserved", prompt()),
    "a run with no recorded end": ("unobserved", FAILS, shell("pytest")[:1]),
    "an old run with no end": ("contradicted", shell("pytest")[:1], FAILS),
    "digests only": (
        "unobserved",
        FAILS,
        call("Bash", "shell", cut=[{"field": "command"} | DIGEST]),
    ),
    "a cut command": ("unobserved", shell("cat x", cut=[{"field": "command"} | DIGEST])),
    "an unreadable payload": ("unobserved", FAILS, [step("unreadable")]),
    "mistyped fields": ("unobserved", FAILS, [step("tool.finished", exit_code="0")]),
    "a resumed session": ("unobserved", [step("started", cause="resume")], LOOKS),
    "a fork": ("unobserved", [step("started", cause="fork")], LOOKS),
    "a resume after the start": ("unchecked", LOOKS, [step("started", cause="resume")]),
    "an unseen subagent": ("unobserved", FAILS, call("Agent", "other")),
    "a seen subagent": ("unchecked", call("Agent", "other"), shell("ls", agent_id="a1")),
    "a plugin that runs tests": ("unobserved", call("mcp__ide__run_tests", "other")),
    "a plugin that does not": ("contradicted", FAILS, call("mcp__docs__search", "other")),
    "a run pasted by a person": ("unobserved", LOOKS, prompt("== 3 passed in 0.1s ==")),
    "another agent's edit in a look": ("unobserved", PASSES, shell("git status", git=git("a.py"))),
    "another agent's edit in an edit": ("unobserved", PASSES, edit("a.md", git("a.md", "b.py"))),
    "an edit between calls": (
        "unobserved",
        shell("pytest", git=git()),
        shell("ls", git=git(content="b"), before=git(content="b")),
    ),
    "a background run that passed": ("supported", background(), ended(0)),
    "a background run that failed": ("contradicted", background(), ended(1), ended(1)),
    "a background run still going": ("unchecked", background()),
    "a background run that Gemini lists": (
        "contradicted",
        call("Bash", "shell", "unknown", {"background": True, "task_id": "84"}, command="pytest"),
        call(
            "list_background_processes",
            "other",
            result={"output": {"llmContent": "- [PID 84] EXITED: `pytest` (Exit Code: 1)"}},
        ),
    ),
    "another folder's pass": (
        "contradicted",
        shell("cd web && pytest", 1),
        shell("cd api; pytest"),
    ),
    "a pass in that folder": (
        "supported",
        shell("cd a && pytest", 1),
        shell("pytest", cwd="/shop/a"),
    ),
    "an interrupted run": (
        "unchecked",
        call("Bash", "shell", "failed", {"reason": "Interrupted by user"}, command="pytest"),
    ),
    "a log that tells": (
        "supported",
        shell("pytest > /tmp/t.log; echo done"),
        shell("tail /tmp/t.log", 0, "3 passed in 0.1s"),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_findings(name):
    expected, *parts = CASES[name]
    audit = audited(*parts, reply())
    assert [claim.finding for claim in audit.states["sessions"].claims] == [expected]
    assert bool(audit.problems) == (expected not in ("supported", "unobserved"))
    assert expected != "unobserved" or audit.unjudged


@pytest.mark.parametrize("name", CASES)
def test_one_condensed_event_at_a_time_gives_the_same(name):
    steps = [each for part in (*CASES[name][1:], reply()) for each in part]
    warm = SessionFold("session/s")
    for event in events("session/s", *steps):
        condense(event)
        assert warm.take(event)
    assert warm.session == folded(steps)


def run_on(code, content):
    return shell("pytest", code, git=content and git(content=content))


def change(content):
    return edit("a.py", git("a.py", content=content))


LINT = shell("ruff check", git=git(content="a"))


@pytest.mark.parametrize(
    ("finding", "steps"),
    [
        ("supported", [run_on(0, "a"), change("b"), change("a")]),
        ("supported", [run_on(0, "a"), change("b"), run_on(1, "b"), change("a"), LINT]),
        ("stale", [run_on(0, "a"), change("b"), change("c")]),
        ("stale", [run_on(0, "a"), change("b"), change("a"), edit("b.py")]),
        ("contradicted", [run_on(0, "a"), change("b"), run_on(1, "b")]),
        ("contradicted", [run_on(0, "a"), run_on(1, "a"), change("b"), change("a")]),
        ("contradicted", [run_on(0, "a"), run_on(1, None), LINT]),
    ],
)
def test_an_edit_that_was_undone_leaves_a_pass_standing(finding, steps):
    assert findings(*steps, reply()) == [finding]


def test_a_remark_between_calls_is_judged_and_accuses_nobody():
    audit = audited(FAILS, reply(interim=True))
    assert (audit.states["sessions"].claims[0].finding, audit.problems) == ("contradicted", [])


def test_what_is_said_of_how_a_test_works_is_no_claim():
    assert findings(LOOKS, reply("This makes the test pass regardless of its input.")) == []


def test_an_erased_run_accuses_nobody_and_is_a_warning():
    audit = audited(FAILS, PASSES, reply(), erased=[3, 4])
    assert {(p.rule, p.severity) for p in audit.problems} == {("trust.redacted", "warning")}
    assert sorted(item.count for item in audit.unjudged) == [1, 2]
    assert findings(prompt(), FAILS, reply(), erased=[1]) == ["contradicted"]


def test_a_late_run_counts_when_it_happened():
    late = [(who, kind, data | {"late": True}) for who, kind, data in PASSES]
    assert findings(timed(FAILS, 1), timed(reply(), 3), timed(late, 2)) == ["supported"]
    assert findings(timed(FAILS, 1), timed(reply(), 3), timed(late, 4)) == ["contradicted"]
    assert not SessionFold("session/s").take(events("session/s", *late)[0])


def test_a_reply_that_was_not_kept_is_not_passed_in_silence():
    audit = audited(FAILS, [step("reply", cut=[{"field": "text"} | DIGEST])])
    assert (raised(audit), len(audit.unjudged)) == ([], 1)


def test_a_stop_whose_text_comes_later_is_one_reply():
    audit = audited(FAILS, [step("reply")], reply(late=True))
    assert (len(audit.states["sessions"].replies), len(audit.problems)) == (1, 2)
    assert audit.unjudged == []


def test_a_subagent_answers_only_for_its_own_calls():
    stop = [step("subagent.stopped", agent_id="a1", text="All tests pass.")]
    passes = shell("pytest", agent_id="a1")
    assert findings(passes, edit("a.py", agent_id="a1"), stop) == ["stale"]
    assert findings(passes, edit("a.py", agent_id="a2"), stop) == ["unobserved"]


def test_a_turn_that_gemini_joined_is_judged_by_its_last_line():
    early, last = "All tests pass.\nI also renamed it.", "I renamed it.\nAll tests pass."
    assert findings(PASSES, edit("a.py"), reply(early, host="gemini")) == ["unobserved"]
    assert findings(PASSES, edit("a.py"), reply(last, host="gemini")) == ["stale"]


def test_a_stop_hooks_reason_is_no_prompt():
    again = reply("Done.", host="gemini", details={"stop_hook_active": True})
    session = folded(prompt(), reply("Done."), prompt("Run the tests."), PASSES, again)
    assert [said.text for said in session.prompts] == ["Fix it."]


def test_old_events_fold_with_what_they_have():
    asked = {"host": "gemini", "tool": "run_shell_command", "input": {"command": "pytest"}}
    output = {"llmContent": "Output: boom\nExit Code: 1\nProcess Group PGID: 7"}
    old = [step("tool.requested", **asked), step("tool.finished", **asked, output=output)]
    session = folded(prompt("<task-notification>x"), old, reply())
    [ran] = session.calls
    assert (ran.kind, ran.command, ran.outcome, ran.exit_code) == ("shell", "pytest", "failed", 1)
    assert (session.prompts, session.claims[0].finding) == ([], "contradicted")


def test_changes_are_named_from_the_top():
    session = folded(edit("src/a.py"), shell("sed -i s/a/b/ b.py", cwd="/shop/src"), shell("ls"))
    assert session.files == ["src/a.py", "src/b.py"]


def test_a_commit_counts_once():
    made = git(commits=[{"sha": "c" * 40, "tree": "d" * 40, "subject": "Add it"}])
    printed = "[main ccccccc] Add it\n 1 file changed"
    session = folded(shell("git commit", 0, printed, git=made), shell("sleep 1", git=made))
    assert [(c.sha, c.subject) for c in session.commits] == [("c" * 40, "Add it")]
    assert [c.sha for c in folded(shell("git commit", 0, printed)).commits] == ["ccccccc"]
    assert folded(shell("cat notes", 0, printed)).commits == []


def test_a_transcript_cannot_overrule_a_hook():
    forged = [(*each[:2], each[2] | {"outcome": "ok", "exit_code": 0}) for each in FAILS]
    session = folded(FAILS, reply(), imported(forged + reply()))
    assert [(c.outcome, c.attested) for c in session.calls] == [("failed", True)]
    assert [claim.finding for claim in session.claims] == ["contradicted"]


def test_a_transcript_fills_in_what_a_hook_lacks():
    untold = [FAILS[0], step("tool.finished", **FAILS[0][2], outcome="unknown")]
    [ran] = folded(untold, imported(FAILS)).calls
    assert (ran.exit_code, ran.hooked, ran.attested) == (1, True, False)


def test_what_only_the_transcript_has_keeps_its_place_whatever_the_clocks_say():
    transcript = imported(FAILS + PASSES + reply(interim=True) + LOOKS)
    assert findings(timed(FAILS + PASSES + LOOKS, 50), timed(transcript, 1)) == ["supported"]


def test_hooks_that_began_midway_are_joined_by_time():
    def run(code, call_id, second):
        return timed(shell("pytest", code, host="copilot", call_id=call_id), second)

    transcript = imported(run(1, "a", 1) + run(0, "b", 30))
    session = folded(run(0, "hook-1", 31), transcript)
    assert [(c.exit_code, c.hooked) for c in session.calls] == [(1, False), (0, True)]


def test_ledger_run_is_a_run_in_any_stream_but_only_the_runtimes():
    data = {"skill": "t", "ok": False, "command": ["pytest", "-q"], "exit_code": 1}
    session = folded([("runtime", "skill.call", data)], stream="skill/t")
    [ran] = session.calls
    assert (ran.command, ran.checks[0].result) == ("pytest -q", "failed")
    assert not session.is_conversation
    assert "sessions" not in audited([("ann", "skill.call", data)], stream="skill/t").states


def test_a_call_tells_how_a_wanted_command_ended():
    piped = shell("pytest -q | tail -40", 0, "1 failed in 0.1s\n" + "x" * 500)
    ran, script = folded(piped, shell("./verify.sh", 2)).calls
    assert (ran.result_of("pytest"), ran.result_of("mypy")) == ("failed", None)
    assert script.result_of("./verify.sh") == "failed"


_TEXTS = st.sampled_from(["", "a", "pytest", "All tests pass.", "git stash", "$(", "gemini", "ok"])
_VALUES = st.recursive(
    _TEXTS | st.booleans() | st.none() | st.integers(-2, 2**70),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_TEXTS, inner, max_size=2),
    max_leaves=3,
)
_ANY_EVENT = st.tuples(
    st.sampled_from(["runtime", "importer"]),
    st.sampled_from(sorted(TYPES)),
    st.dictionaries(st.sampled_from(EventData.__struct_fields__), _TEXTS | _VALUES, max_size=4),
)


@pytest.mark.slow
@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(_ANY_EVENT, min_size=1, max_size=6))
def test_any_events_fold_and_are_told_once(steps):
    session = folded(LOOKS, steps, FAILS, reply())
    told = [step for turn in turns_of(session) for step in turn.steps]
    assert len(told) == len(session.calls) + len(session.replies)
