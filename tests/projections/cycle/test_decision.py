import pytest

from loop_ledger.projections.cycle.decision import converge
from tests.projections.cycle.runs import (
    boundary,
    entry,
    found,
    imported,
    listed,
    outcome_of,
    rejected,
    run_of,
    start,
    step,
    verdict,
)

LONG = start("standard", max_cycles=9)
FAILED, DONE = step("agent.failed", role="maker"), step("agent.completed", role="sage")
BLOCKER = entry("a.py:security", "CRITICAL")


@pytest.mark.parametrize(
    ("counts", "score", "status"),
    [
        ((0, 0, 0), 1, "converging"),
        ((0, 0, 1), 0, "stuck"),
        ((0, 2, 1), 0, "stuck"),
        ((1, 300, 0), 0, "stuck"),
        ((1, 7, 0), 0.12, "diverging"),
        ((3, 5, 0), 0.38, "diverging"),
        ((124, 126, 0), 0.5, "stalling"),
        ((5, 3, 0), 0.62, "stalling"),
        ((4, 1, 0), 0.8, "stalling"),
        ((201, 49, 0), 0.8, "stalling"),
        ((5, 1, 0), 0.83, "converging"),
    ],
)
def test_bands_go_by_the_rounded_score(counts, score, status):
    assert (converge(*counts).convergence_score, converge(*counts).status) == (score, status)


def shadow(role="maker", name="rogue", **fields):
    return step("shadow", role=role, shadow=name, **fields)


def cycles(*id_sets):
    return [event for ids in id_sets for event in rejected(*ids)]


def spent(*amounts, field="estimated_cost_usd"):
    costs = [step("agent.completed", **{field: amount}) for amount in amounts]
    return imported("budget", budget_usd=10), *costs, boundary()


def choice(what, chosen):
    return step("choice", what=what, chosen=chosen), boundary()


@pytest.mark.parametrize(
    ("steps", "codes"),
    [
        ([shadow(), shadow(cycle=1), shadow(), boundary()], ["shadow-repeat"]),
        ([shadow(), shadow(), shadow(cycle=2), boundary()], []),
        ([shadow(), shadow(), shadow("sage"), shadow(name="other"), boundary()], []),
        ([FAILED, boundary(), FAILED, step("agent.failed"), DONE, boundary()], ["agent-failures"]),
        ([FAILED, FAILED, DONE, FAILED, FAILED, boundary()], []),
        ([FAILED, FAILED, boundary(), FAILED], []),
        (choice("post_merge_test", "revert"), ["merge-reverted"]),
        (choice("post_merge_test", "keep"), []),
        (choice("post_merge_marker", "FAILED"), ["post-merge-marker"]),
        (cycles("ab", "c", "ab"), ["oscillation"]),
        (cycles("ab", "c", "a"), []),
        (cycles("ab", "c", "ab", "a"), []),
        (cycles("a", "ab", "abc"), ["low-convergence"]),
        (cycles("a", "ab", "ac"), []),
        (cycles("a", "ab"), []),
        (cycles("ab", "ab"), ["unchanged"]),
        (cycles("ab", "ab", "a"), ["unchanged"]),
        (cycles("a", "a", "a"), ["low-convergence", "unchanged"]),
        (cycles("", ""), []),
        (spent(9, 0.46), ["budget"]),
        (spent(9, 0.44), []),
        (spent(20, field="cost_usd"), []),
        ([*spent(9)[:-1], imported("other", estimated_cost_usd=1), boundary()], ["budget"]),
        ([*spent(9), imported("other", estimated_cost_usd=1)], []),
        ([imported("budget", budget_usd=0), *spent(9)[1:]], []),
        (
            [
                *spent(20),
                *cycles("ab", "c"),
                FAILED,
                FAILED,
                FAILED,
                *[shadow()] * 3,
                *cycles("ab"),
            ],
            ["shadow-repeat", "agent-failures", "oscillation"],
        ),
    ],
)
def test_break_triggers(steps, codes):
    outcome = outcome_of(LONG, *steps)
    assert [trigger.code for trigger in outcome.triggers] == codes
    assert (outcome.exit_condition == "wiggum_break") == bool(codes)


TWO = (found("a.py:1", "CRITICAL"), found("b.py:1", "CRITICAL"))


@pytest.mark.parametrize(
    ("steps", "row", "decision"),
    [
        ([LONG, *rejected(BLOCKER), *rejected(BLOCKER)], 1, "stop"),
        ([LONG, *rejected("a"), verdict(), listed("a"), boundary()], 1, "stop"),
        ([start("standard"), *rejected(BLOCKER, "b"), *rejected(BLOCKER)], 2, "escalate"),
        ([LONG, *rejected("a.py:security", "b"), *rejected(BLOCKER)], 5, "cycle_back"),
        ([start(), verdict("REJECTED", *TWO), boundary()], 3, "cycle_back"),
        ([start(), verdict("REJECTED", TWO[0]), boundary()], 6, "stop"),
        ([start(), verdict("REJECTED", *TWO, role="sage"), boundary()], 6, "stop"),
        ([start("standard"), verdict("REJECTED", *TWO), boundary()], 5, "cycle_back"),
        ([LONG, verdict("APPROVED", found("a.py:1")), boundary()], 4, "merge"),
        ([LONG, verdict("APPROVED", TWO[0]), boundary()], 5, "cycle_back"),
        ([LONG, verdict(role="sage"), boundary()], 5, "cycle_back"),
        ([LONG, *rejected()], 5, "cycle_back"),
        ([start("thorough"), *cycles("ab", "a")], 5, "cycle_back"),
        ([start("thorough"), *cycles("ab", "a", "")], 6, "stop"),
    ],
)
def test_the_first_row_that_holds_decides(steps, row, decision):
    assert (outcome_of(*steps).row, outcome_of(*steps).decision) == (row, decision)


def test_fast_escalates_once_and_gains_one_cycle():
    others = verdict("REJECTED", found("c.py:1", "CRITICAL"), found("d.py:1", "CRITICAL"))
    run = run_of(start(), verdict("REJECTED", *TWO), boundary(), others, boundary())
    assert [(c.derived.row, c.derived.max_cycles) for c in run.cycles] == [(3, 1), (6, 2)]


def test_a_finding_is_new_then_persisting_resolved_and_back_again():
    run = run_of(LONG, *cycles("a", "a", "", "", "a"))
    lives = [[(f.life, f.cycles_open) for f in cycle.derived.findings] for cycle in run.cycles]
    assert lives == [[("new", 1)], [("persisting", 2)], [], [], [("back-again", 1)]]
    assert [len(cycle.derived.resolved) for cycle in run.cycles] == [0, 0, 1, 0, 0]
