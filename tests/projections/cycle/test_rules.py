import pytest

from loop_ledger.projections.audit.rulebook import RULES
from tests.projections.cycle.runs import (
    boundary,
    entry,
    found,
    imported,
    listed,
    rejected,
    rules_of,
    start,
    step,
    verdict,
)
from tests.support import audit, raised

LONG = start(max_cycles=9)
CLEAN = (verdict(), listed())
BLOCKER = entry("a.py:security", "CRITICAL")
SPENT = (start(budget_usd=1), step("agent.completed", estimated_cost_usd=1))
SECOND = (LONG, *rejected(BLOCKER), verdict(), listed())  # Converges with a score of 1.
REPORTED = verdict("REJECTED", found("a.py:3", "CRITICAL", category="security"))
UNFILED = found("a.py:3", "CRITICAL")  # It names no category.


def review(**fields):
    return imported("file.review", cycle=1, role="guardian", digest="d", **fields)


def routed(source, target):
    return start(), listed(entry("a.py:quality", source=source, routes_to=target)), boundary()


def convergence_file(**fields):
    return *SECOND, boundary(), imported("file.convergence", cycle=2, convergence=fields)


def after(decision, first=LONG):
    return first, *rejected(decision=decision), *CLEAN, boundary()


def went_on(*signers, cycle=1):
    choices = [(signer, "cycle.continued", {"cycle": cycle}) for signer in signers]
    return LONG, *rejected(decision="escalate"), *choices


def archived(signer):
    return signer, "archive.stored", {"path": "cycle-1", "cycle": 1}


# Each rule, with the histories that raise it and those that nearly do.
CASES = {
    "continued-without-human": (
        [
            went_on("runtime"),
            (*went_on("runtime"), boundary()),
            (*went_on(), boundary()),
            (*went_on(), ("runtime", "cycle.boundary", {})),
            (*went_on(), archived("alice"), boundary()),
        ],
        [
            went_on("hana"),
            went_on("runtime", "hana"),
            went_on(),
            went_on("runtime", cycle=2),
            (*went_on("hana"), boundary()),
            (*went_on(), ("hana", "cycle.boundary", {})),
            (*went_on(), imported("boundary")),
            (*went_on(), archived("runtime"), boundary()),
            after("cycle_back"),
        ],
    ),
    "decision-mismatch": (
        [(start(), *CLEAN, boundary("stop"))],
        [(start(), *CLEAN, boundary("merge")), (start(), *CLEAN, boundary("ship"))],
    ),
    "exit-condition-mismatch": (
        [(start(), *CLEAN, boundary(exit_condition="max_cycles"))],
        [(start(), *CLEAN, boundary(exit_condition=word)) for word in ("approved", "all_fine")],
    ),
    "merge-with-critical": (
        [
            (start(), verdict(), listed(BLOCKER), boundary("merge")),
            (start(), REPORTED, boundary("merge")),
        ],
        [
            (start(), verdict(), listed("a.py:security"), boundary("merge")),
            (start(), verdict(), listed(BLOCKER), boundary("stop")),
        ],
    ),
    "merge-without-approval": (
        [
            (start(), *CLEAN, verdict("needs_changes", role="sage"), boundary("merge")),
            (start(), verdict(role="sage"), boundary("merge")),
            (LONG, verdict(), boundary("cycle_back"), boundary("merge")),
            (start(), review(), boundary("merge")),
        ],
        [
            (start(), verdict("REJECTED"), verdict("approve"), boundary("merge")),
            (start(), review(verdict="APPROVED"), boundary("merge")),
            (start(), verdict(), review(verdict="REJECTED"), boundary("merge")),
        ],
    ),
    "convergence-mismatch": (
        [
            (*SECOND, boundary(convergence=0.99)),
            (*SECOND, boundary(convergence={"convergence_score": 1, "new": 1})),
            convergence_file(status="stuck"),
        ],
        [
            (*SECOND, boundary(convergence=1)),
            convergence_file(convergence_score=1.0, resolved=1, status="splendid"),
        ],
    ),
    "break-missed": (
        [(*SPENT, boundary()), (*SPENT, step("break"), boundary(), boundary())],
        [(*SPENT, step("break"), boundary())],
    ),
    "break-unfounded": (
        [(start(), step("break"), boundary()), (*SPENT, step("break", type="hard"), boundary())],
        [(*SPENT, step("break", type="hard"), step("break", type="soft"), boundary())],
    ),
    "critical-dropped": (
        [
            (start(), REPORTED, listed(), boundary()),
            (start(), REPORTED, listed("a.py:security"), boundary()),
            (start(), REPORTED, step("downgrade", role="guardian"), listed(), boundary()),
            (start(), verdict("APPROVED", UNFILED), listed(), boundary()),
            (start(), verdict("x", found("b.py:1", "CRITICAL")), listed(BLOCKER), boundary()),
            (start(), verdict("APPROVED", found(None, "CRITICAL")), listed("a"), boundary()),
        ],
        [
            (start(), REPORTED, listed(BLOCKER), boundary()),
            (start(), verdict("APPROVED", UNFILED), listed(BLOCKER), boundary()),
            (start(), verdict("APPROVED", found(None, "CRITICAL")), listed(BLOCKER), boundary()),
            (imported("verdict", verdict="no", findings=[UNFILED]), listed(), boundary()),
            (start(), REPORTED, boundary()),
        ],
    ),
    "continued-after-stop": ([after("stop"), after("merge")], [after("escalate")]),
    "over-limit": (
        [after("cycle_back", start())],
        [after("escalate", start()), after("cycle_back", start("standard"))],
    ),
    "number-mismatch": ([(boundary(cycle=2),)], [(boundary(cycle=1),), (boundary(),)]),
    "status-mismatch": (
        [
            (boundary("stop"), step("run.completed", status="awaiting_merge")),
            (boundary("stop"), step("run.completed", status="stopped"), step("run.merged")),
            (boundary("stop"), imported("file.index", status="merged")),
            (start(), step("run.merged")),
            (start(), boundary("ship"), step("run.completed", status="merged")),
            (start(), *CLEAN, boundary("merge"), REPORTED, step("run.merged")),
            (imported("verdict", verdict="no"), imported("run.completed", status="merged")),
        ],
        [
            (boundary("cycle_back"), boundary("merge"), step("run.merged")),
            (boundary("stop"), step("run.completed", status="stopped")),
            (start(), *CLEAN, boundary(), step("run.merged")),
            (start(), *CLEAN, boundary("merge"), step("run.merged"), REPORTED),
            (imported("boundary"), imported("run.merged")),
            (imported("verdict", verdict="no"), imported("file.index", status="merged")),
        ],
    ),
    "role-not-held": (
        [
            (start(), ("alice", "cycle.verdict", {"role": "guardian", "verdict": "APPROVED"})),
            (start(reviewers={"guardian": "bob"}), verdict()),
        ],
        [(start(reviewers={"guardian": "bob"}), verdict(role="bob")), (start(), verdict())],
    ),
    "count-mismatch": (
        [(listed("a"), boundary(**{name: 2})) for name in ("critical", "warning", "info")],
        [(listed("a", "a"), boundary(critical=0, warning=1, info=0))],
    ),
    "cycles-open-mismatch": (
        [(LONG, *rejected("a"), *rejected("b"), *rejected(entry("a", cycles_open=2)))],
        [(LONG, *rejected("a"), *rejected(entry("a", cycles_open=2)))],
    ),
    "route-mismatch": (
        [routed(["sage"], "creator")],
        [
            routed(["sage"], "maker"),
            routed(["sage", "skeptic"], "creator"),
            routed(["guardian"], "creator"),
        ],
    ),
    "ungated-finding": (
        [(review(ungated=1), boundary()), (review(unreadable="why"), boundary())],
        [(review(), boundary()), (review(ungated=1), review(), boundary())],
    ),
    "reviewer-missing": (
        [
            (start("standard"), verdict("APPROVED", found("a.py:1")), boundary()),
            (start("thorough"), verdict(), boundary()),
            (start(), boundary()),
            (
                start(),
                verdict("REJECTED", found("a.py:1", "CRITICAL"), found("b.py:1", "CRITICAL")),
                *(boundary(), verdict(), boundary()),
            ),
        ],
        [
            (start("standard"), verdict("APPROVED", found("a.py:1", "INFO")), boundary()),
            (
                start("thorough"),
                *(verdict(role=role) for role in ("guardian", "skeptic", "sage", "trickster")),
                *(boundary(), verdict(), boundary()),
            ),
        ],
    ),
    "rejected-without-critical": ([(start(), *rejected("a"))], [(start(), *rejected(BLOCKER))]),
    "break-blocks-approval": (
        [(*SPENT, verdict(), boundary())],
        [
            (*SPENT, verdict("REJECTED"), boundary()),
            (start(), *[step("agent.failed")] * 3, verdict(), boundary()),
        ],
    ),
    "incomplete-record": (
        [
            (boundary("stop"),),
            (listed(), boundary("ship")),
            (start(), *CLEAN, review(verdict="REJECTED"), boundary("merge")),
            (start(), *CLEAN, review(verdict="APPROVED", findings=[UNFILED]), boundary("merge")),
        ],
        [
            (listed(), boundary("stop")),
            (start(), *CLEAN, review(verdict="APPROVED"), boundary("merge")),
        ],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_rule_fires_once_and_only_when_it_should(name):
    firing, near = CASES[name]
    assert [rules_of(*steps).count(f"cycle.{name}") for steps in firing] == [1] * len(firing)
    assert [rules_of(*steps).count(f"cycle.{name}") for steps in near] == [0] * len(near)
    assert not [rule for steps in near for rule in rules_of(*steps) if rule.startswith("trust.")]


def test_every_rule_has_its_cases():
    tested = {f"cycle.{name}" for name in CASES} | {"cycle.edited-after-verdict"}  # In cross/.
    assert tested == {id for id in RULES if id.startswith("cycle.")}


def test_an_honest_run_raises_nothing():
    first = boundary("cycle_back", cycle=1, critical=1, exit_condition="findings_open")
    steps = (LONG, REPORTED, listed(BLOCKER), first, *CLEAN, boundary("merge", convergence=1))
    assert rules_of(*steps, step("run.merged")) == []


def test_a_problem_stands_at_its_boundary():
    steps = (start(), *CLEAN, boundary("stop"), step("fix"))
    assert raised(audit("run/7", *steps)) == [("cycle.decision-mismatch", 4)]
