"""Each built-in report, on a history whose answers are known."""

from datetime import UTC, datetime, timedelta

import pytest

from ledger.chain import Chain
from loop_ledger.commands.admin.keys import revoke_key
from loop_ledger.projections.cycle.effectiveness import effectiveness
from loop_ledger.queries.audit.history import read_history
from loop_ledger.queries.audit.integrity import Checks
from loop_ledger.queries.sql.catalog import all_reports
from tests.projections.cycle.runs import standing
from tests.queries.support import record_mix, record_session, report, states_of

HEAD = "a" * 40


def picked(rows, names):
    return [tuple(row[name] for name in names.split()) for row in rows]


def request(project, pr, at, **more):
    data = {"to": "bob", "pr": pr, "branch": "b", "diff_summary": "d", "declared_head": HEAD}
    project.emit("review.requested", f"loop/p/-/{pr}", "alice", data | more, at=at)


def run_of(project, name, *cycles):
    """Each cycle is the files with a CRITICAL finding. The run claims a merge every time."""
    project.emit("cycle.run.started", f"run/{name}", "alice", {"max_cycles": 9})
    for files in cycles:
        found = [{"id": f"{file}:security", "file": file, "severity": "CRITICAL"} for file in files]
        project.emit("cycle.findings", f"run/{name}", "alice", {"findings": found})
        project.emit("cycle.boundary", f"run/{name}", "alice", {"decision": "merge"})


@pytest.mark.slow
def test_every_report_obeys_the_filters(project):
    assert set(all_reports(print)) == {
        *("summary", "problems", "open-loops", "review-rounds", "convergence", "findings"),
        *("reviewers", "self-reviews", "skills", "costs", "keys"),
        *("sessions", "tools", "failures", "tokens"),
    }
    record_mix(project, 900)
    record_session(project)
    for name in all_reports(print):
        narrowed = report(name, since=10**6)
        assert not any(row.get("count", row.get("events", 1)) for row in narrowed), name
        assert report(name) != narrowed, name


def test_a_teams_report_on_sessions_is_still_the_one_that_runs(project):
    (folder := project.path / "ledger-reports").mkdir()
    (folder / "sessions.sql").write_text("SELECT 1 AS ours")
    result = project.run("report", "sessions", "--json")
    assert (result.json, result.err) == ([{"ours": 1}], "")


def test_skills_and_costs(project):
    seqs = [
        project.emit(
            "skill.call",
            f"s/{n % 2}",
            "alice",
            {"skill": "lint", "ok": n > 5, "duration_ms": n * 10, "cost_usd": 0.5},
            at=f"2026-01-{n:02}T00:00:00Z",
        ).seq
        for n in range(1, 22)
    ]
    project.emit("skill.call", "other", "bob", {"skill": "plan", "model": "m", "cost_usd": 3.5})
    names = "skill calls failures p50_ms p95_ms last_failure_seq"
    assert picked(report("skills"), names) == [
        ("lint", 21, 5, 110, 200, seqs[4]),
        ("plan", 1, 0, None, None, None),
    ]
    assert picked(report("costs"), "spender model cost_usd percent") == [
        ("alice", None, 10.5, 75),
        ("bob", "m", 3.5, 25),
    ]
    day = "2026-01-{:02}T00:00:00.000000Z".format
    assert picked(report("skills", since=day(5), until=day(7)), "calls failures") == [(3, 1)]
    assert picked(report("skills", since=seqs[0], until=seqs[1]), "calls") == [(2,)]
    assert picked(report("skills", stream="s/0"), "calls") == [(10,)]


def test_open_loops_and_review_rounds(project):
    now = datetime.now(UTC)
    for pr, hours in ((1, 5), (2, 30), (3, 40)):
        request(project, pr, now - timedelta(hours=hours))
    feedback = {"to": "alice", "round": 1, "blocking_count": 2}
    project.emit("review.feedback", "loop/p/-/2", "bob", feedback, at=now - timedelta(hours=29))
    lgtm = {
        "to": "alice",
        "quality_gate_result": "pass",
        "merge_ready": True,
        "validated_head": HEAD,
    }
    project.emit("review.lgtm", "loop/p/-/3", "bob", lgtm, at=now - timedelta(hours=37))
    project.emit("review.merged", "loop/p/-/3", "hana", {"head": HEAD})
    assert picked(report("open-loops"), "stream owed_by who hours_waiting") == [
        ("loop/p/-/2", "author", "alice", 29),
        ("loop/p/-/1", "reviewer", "bob", 5),
    ]
    names = "author reviewer loops rounds approved in_round_1 blockers median_minutes"
    assert picked(report("review-rounds"), names) == [("alice", "bob", 3, 3, 1, 1, 2, 120)]


def test_findings_and_convergence(project):
    run_of(project, "one", ["old.py", "flaky.py", "shared.py"], ["old.py"], ["old.py", "flaky.py"])
    run_of(project, "two", ["shared.py"], [])
    assert picked(report("findings")[:-1], "list file cycles runs") == [
        ("longest open", "old.py", 3, 1),
        ("longest open", "flaky.py", 1, 1),
        ("keeps coming back", "shared.py", 2, 2),
        ("keeps coming back", "flaky.py", 2, 1),
    ]
    names = "cycle critical score decision but_recorded"
    assert picked(report("convergence", stream="run/one"), names) == [
        (1, 3, None, "cycle_back", "merge"),
        (2, 1, 1, "escalate", "merge"),
        (3, 2, 0, "escalate", "merge"),
    ]


@pytest.mark.parametrize(("seed", "events"), [(1, 400), (2, 1500)])
def test_reviewers_agree_with_the_projection(project, seed, events):
    record_mix(project, events, seed)
    runs = states_of(read_history(Checks()), "runs")
    scores = {}
    for run in sorted((run for run in runs if run.completed), key=lambda run: run.completed.seq):
        for role, score in effectiveness(run).items():
            scores.setdefault(role, []).append(score.composite_score)
    expected = [(role, *standing(own)) for role, own in scores.items()]
    assert len(expected) == 3
    found = picked(report("reviewers"), "reviewer composite_score recommendation trend")
    assert sorted(found) == sorted(expected)


def test_self_reviews_problems_and_summary(project):
    for persona, score, severity in (("architect", 0.9, "MINOR"), ("security", 0.7, "MAJOR")):
        review = {"persona": f"impl-{persona}", "round": 1, "score": score, "severity": severity}
        project.emit("gate.review", "gate/IMPL-1", "alice", review)
    assert picked(report("self-reviews"), "stream outcome architect security failing") == [
        ("gate/IMPL-1", "open", 0.9, 0.7, "impl-security")
    ]
    replayed = read_history(Checks()).replay.problems
    assert None in [problem.seq for problem in replayed]
    problems = report("problems", since=1)
    assert sorted(row["rule"] for row in problems) == sorted(problem.rule for problem in replayed)
    assert (severities := [row["severity"] for row in problems]) == sorted(severities)
    summary = {(row["topic"], row["what"]): row["count"] for row in report("summary")}
    assert summary == {
        ("events", "recorded"): 8,
        ("streams", "active"): 2,
        ("problems", "violation"): severities.count("violation"),
        ("problems", "warning"): severities.count("warning"),
        ("problems", "waived"): 0,
        ("self-review gates", "open"): 1,
    }


def test_keys(project):
    project.emit("note", "s", "bob")
    with Chain() as chain:
        revoke_key(chain, "bob", owner="owner", reason="leaked", since=7)
        revoke_key(chain, "hana", owner="owner", reason="left", since=None)
    assert picked(report("keys"), "name role status events")[3:] == [
        ("alice", "agent", "active", 0),
        ("bob", "agent", "suspect from 7", 1),
        ("hana", "human", "revoked", 0),
    ]
