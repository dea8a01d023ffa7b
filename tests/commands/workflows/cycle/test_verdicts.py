"""Whom `ledger act` waits for, how it follows findings, and what it says that it judged."""

import json
from pathlib import Path

import msgspec
import pytest

from ledger.chain import Chain
from ledger.errors import RefusedError
from loop_ledger.commands.workflows.cycle.act import decide_cycle
from loop_ledger.commands.workflows.judged import judged_now
from loop_ledger.projections.model import subjects
from loop_ledger.projections.model.decided import RunFact
from loop_ledger.queries.audit.history import read_history
from loop_ledger.queries.audit.integrity import Checks
from loop_ledger.queries.git.commits import content_of
from tests.commands.sources.archeflow.workspace import BYPASS, SLOW, VAGUE, Workspace, loaded
from tests.commands.workflows.review.team import Team, git
from tests.queries.support import column, report, rows
from tests.support import audit


def critical(location, description, **more):
    return {"severity": "CRITICAL", "location": location, "description": description} | more


INJECTION = critical("app.py:10", "SQL injection in search")


@pytest.fixture
def say(project):
    project.grant(carol="agent")
    terms = {"max_cycles": 3, "reviewers": {"guardian": "bob", "skeptic": "carol"}}
    project.emit("cycle.run.started", "run/r1", "alice", terms)

    def say(name, *findings, **more):
        verdict = {"verdict": "REJECTED" if findings else "APPROVED", "findings": findings}
        project.emit("cycle.verdict", "run/r1", name, verdict | more)

    return say


def act(**options):
    with Chain() as chain:
        return decide_cycle(chain, "r1", actor="alice", **options).summary()


def fact():
    [found] = [fact for fact in loaded().audit.facts if type(fact) is RunFact]
    return found


@pytest.mark.parametrize(("found", "word"), [([], "REJECTED"), ([INJECTION], "APPROVED")])
def test_it_waits_for_whoever_objected(say, found, word):
    say("bob")
    say("carol", *found, verdict=word)
    act()
    say("bob")
    with pytest.raises(RefusedError, match="skeptic objected in cycle 1"):
        act()
    say("hana", role="skeptic")
    assert act()["decision"] == "merge"


def test_it_does_not_wait_for_one_who_approved_or_to_stop_for_a_failure(project, say):
    say("bob", INJECTION)
    say("carol")
    act()
    say("bob")
    assert act(dry_run=True)["decision"] == "merge"
    say("carol", critical("db.py:4", "Orders are dropped"))
    act()
    say("bob")
    for _ in range(3):
        project.emit("cycle.agent.failed", "run/r1", "alice", {"role": "skeptic"})
    assert act()["decision"] == "stop"


@pytest.mark.parametrize("is_logged", [False, True])
def test_only_a_signature_stands_for_an_assigned_reviewer(say, is_logged):
    space = Workspace()
    if is_logged:
        space.add("review.verdict", "guardian", verdict="APPROVED")
    else:
        space.review("APPROVED")
    with pytest.raises(RefusedError, match="bob is the guardian, and has not signed"):
        act()
    say("bob")
    space.review("APPROVED", role="sage")
    assert act()["decision"] == "merge"


@pytest.mark.parametrize("place", [{"file": "pay.py", "line": 12}, {"file": "pay.py"}])
def test_a_file_is_evidence(say, place):
    say("bob", {"severity": "CRITICAL", "title": "Paid twice", "body": "Lock it."} | place)
    [found] = act()["findings"]
    assert (found["severity"], found["file"], found["line"]) == (
        "CRITICAL",
        "pay.py",
        place.get("line"),
    )
    assert (found["body"], loaded().audit.problems) == ("Paid twice\nLock it.", [])


@pytest.mark.parametrize("line", [12, "12-14"])
def test_a_cycle_that_was_decided_without_reading_the_file_replays_as_it_was(line):
    given = {"severity": "CRITICAL", "file": "pay.py", "line": line, "description": "Paid twice"}
    listed = {"id": "unknown:security", "severity": "INFO", "description": "Paid twice"}
    audited = audit(
        "run/r",
        ("guardian", "cycle.verdict", {"verdict": "APPROVED", "findings": [given]}),
        ("runtime", "cycle.downgrade", {"role": "guardian"}),
        ("runtime", "cycle.findings", {"findings": [listed]}),
        ("runtime", "cycle.boundary", {"decision": "merge"}),
    )
    assert audited.problems == []


@pytest.mark.parametrize(
    ("again", "life"),
    [
        (critical("app.py:200", "Password written to the log"), "new"),
        (critical("app.py:12", "Password written to the log"), "new"),
        (critical("app.py:200", "The search index is stale"), "new"),
        (critical("app.py:200", "SQL injection in search"), "persisting"),
        (critical("app.py:10", "The term is pasted into the query"), "persisting"),
        (critical("app.py:14", "The search term is pasted into the query"), "persisting"),
        (
            critical("app.py:200", "As before", id="app.py:security", category="design"),
            "persisting",
        ),
    ],
)
def test_only_the_same_finding_keeps_an_id(say, again, life):
    say("bob", INJECTION)
    act()
    say("bob", again)
    [found] = act()["findings"]
    assert (found["life"], found["id"] == "app.py:security") == (life, life == "persisting")
    assert loaded().audit.problems == []


def test_a_new_finding_does_not_take_the_id_of_one_that_is_long_gone(say):
    for found in (INJECTION, critical("b.py:1", "Leaks"), critical("app.py:90", "Logs a key")):
        say("bob", found)
        last = act()
    assert [(f["id"], f["life"]) for f in last["findings"]] == [("app.py:security:2", "new")]


def test_one_finding_with_no_category_counts_once_whoever_reports_it(say):
    say("bob", INJECTION)
    say("carol", INJECTION | {"body": "Bind it."})
    [found] = act()["findings"]
    assert (found["source"], loaded().audit.problems) == (["guardian", "skeptic"], [])
    assert found["body"] == "SQL injection in search\nBind it."


def test_a_downgrade_in_a_file_keeps_its_severity_on_record(project):
    aside = "| src/d.py | INFO | quality | A long name | |"
    Workspace().review("APPROVED", SLOW, VAGUE, aside).act()
    assert column("SELECT original_severity FROM findings ORDER BY file") == [
        "WARNING",
        "CRITICAL",
        "INFO",
    ]


@pytest.mark.parametrize("dry_run", [False, True])
def test_the_first_file_of_a_run_is_decided_at_once(project, dry_run):
    project.emit("cycle.verdict", "run/r1", "hana", {"role": "guardian", "verdict": "REJECTED"})
    act()
    Workspace().review("REJECTED", BYPASS)
    result = act(dry_run=dry_run)
    assert (result["cycle"], result["already_decided"]) == (2, False)


def test_a_merge_ends_the_run_and_scores_its_reviewers(project, say):
    say("bob")
    act()
    assert (project.replay("--strict", code=0)["runs"][0]["status"]) == "awaiting_merge"
    assert [row["reviewer"] for row in report("reviewers")] == ["guardian"]


@pytest.mark.slow
def test_a_decision_is_tied_to_what_it_judged(project, say):
    team = Team(project)
    say("bob", INJECTION)
    act()
    assert (fact().state, fact().judged[0].commit) == ("open", team.head)
    Path("new.py").write_text("untracked")
    Path("cart.py").write_text("edited")
    say("bob")
    act()
    assert (fact().state, fact().approved_by, fact().findings) == ("passed", ["bob"], {"fixed": 1})
    assert rows("SELECT approved_commit, head FROM runs") == [
        {"approved_commit": None, "head": team.head}
    ]
    assert read_history(Checks()).streams_under(subjects.of_commit(team.head)) == ["run/r1"]
    assert not fact().covers(content_of("HEAD"))
    git("add", "new.py", "cart.py")
    git("commit", "--message", "All")
    assert fact().covers(content_of("HEAD")) and not fact().covers(content_of(team.commit()))
    say("carol", INJECTION)
    assert fact().state == "stopped"


@pytest.mark.slow
def test_a_finding_that_goes_while_the_files_stay_is_withdrawn(project, say):
    Team(project)
    for found in ([INJECTION], []):
        say("bob", *found)
        act()
    assert fact().findings == {"withdrawn": 1}


@pytest.mark.slow
def test_it_merges_only_the_files_that_were_approved(project, say):
    team = Team(project)
    reviewed = team.head
    say("bob", judged=msgspec.to_builtins(judged_now()))
    team.commit()
    with pytest.raises(RefusedError, match="guardian approved other files"):
        act()
    assert "is no commit" in project.run("act", "r1", "--commit", "nothing", code=2).err
    project.run("act", "r1", "--commit", "HEAD~1")
    assert column("SELECT approved_commit FROM runs") == [reviewed]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cycles", "state"),
    [([INJECTION] * 2, "stopped"), ([critical(f"{n}.py:1", "Bad") for n in "abc"], "exhausted")],
)
def test_a_run_that_fails_says_how(project, say, cycles, state):
    Team(project)
    for found in cycles:
        say("bob", found)
        act()
    assert (fact().state, fact().approved_by) == (state, [])


APPROVAL = ("guardian", "cycle.verdict", {"verdict": "APPROVED"})


def ended(decision):
    judged = {"files": {"content": "a" * 40}}
    return "runtime", "cycle.boundary", {"decision": decision, "judged": judged}


@pytest.mark.parametrize(
    ("steps", "state"),
    [
        ([APPROVAL], "passed"),
        ([], "open"),
        ([("guardian", "cycle.verdict", {"verdict": "REJECTED"})], "open"),
        ([APPROVAL, ended("stop"), APPROVAL], "stopped"),
        (
            [
                ("guardian", "cycle.verdict", {"verdict": "APPROVED", "findings": [INJECTION]}),
                ("runtime", "cycle.findings", {"findings": []}),
            ],
            "stopped",
        ),
    ],
)
def test_a_merge_that_is_recorded_by_hand_passes_only_if_it_is_sound(steps, state):
    facts = audit("run/r", *steps, ended("merge")).facts
    assert [fact.state for fact in facts if type(fact) is RunFact] == [state]


@pytest.mark.slow
def test_an_erased_boundary_may_have_been_a_stop(project):
    stop = project.emit(ended("stop")[1], "run/r1", "hana", ended("stop")[2])
    project.emit("cycle.verdict", "run/r1", "hana", {"role": "guardian", "verdict": "APPROVED"})
    project.emit(ended("merge")[1], "run/r1", "hana", ended("merge")[2])
    project.run("redact", stop.seq, "--reason", "private")
    assert fact().state == "stopped"


@pytest.mark.parametrize("status", ["fixed", "withdrawn"])
def test_a_reviewer_says_how_a_finding_ends(project, say, status):
    def give(verdict, **more):
        found = {"severity": "P1", "title": "Paid twice", "body": "Lock it.", "file": "a.py"}
        review = {"verdict": verdict, "summary": "", "findings": [found | more]}
        project.run("verdict", "-", "--run", "r1", "--as", "bob", stdin=json.dumps(review))
        return act()["decision"]

    assert give("request_changes") == "cycle_back"
    assert give("approve", id="a.py:security", status=status) == "merge"
    assert rows("SELECT body, disposition FROM run_findings") == [
        {"body": "Paid twice\nLock it.", "disposition": status}
    ]
