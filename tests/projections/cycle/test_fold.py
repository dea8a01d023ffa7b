import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger.vocabulary import all_payloads
from loop_ledger.projections.cycle import WORKFLOW
from loop_ledger.projections.cycle.effectiveness import effectiveness
from loop_ledger.projections.cycle.summary import describe, summarize
from tests.projections.cycle.runs import (
    boundary,
    entry,
    found,
    imported,
    listed,
    outcome_of,
    rejected,
    rules_of,
    run_of,
    standing,
    start,
    step,
    verdict,
)
from tests.support import audit


def test_generic_events_make_no_run():
    steps = [("alice", "skill.call", {"skill": "lint"}), ("bob", "archive.stored", {"path": "x"})]
    assert (audit("run/7", *steps).states, audit("run/7", *steps).problems) == ({}, [])
    assert rules_of(start(), *steps) == []


def test_an_outsider_is_ignored():
    steps = (start(team=["sage"]), verdict(), ("bob", "cycle.boundary", {"decision": "merge"}))
    assert rules_of(*steps) == ["trust.not-a-participant"] * 2
    assert (run_of(*steps).cycles, run_of(*steps).open.verdicts) == ([], {})


def test_reviewers_need_no_invitation_before_a_run_is_started():
    steps = (verdict(), verdict("REJECTED", role="sage"), verdict(role="bob"))
    assert list(run_of(*steps).open.verdicts) == ["guardian", "sage"]


def test_an_approval_under_another_role_does_not_count():
    forged = ("sage", "cycle.verdict", {"role": "Guardian", "verdict": "APPROVED"})
    steps = (start(), verdict("REJECTED"), forged, listed(), boundary("merge"))
    assert {"cycle.role-not-held", "cycle.merge-without-approval"} <= set(rules_of(*steps))


def test_starting_again_changes_no_terms():
    again = start(max_cycles=9, reviewers={"guardian": "alice"})
    own = ("alice", "cycle.verdict", {"role": "guardian", "verdict": "APPROVED"})
    assert rules_of(start(), again, own) == ["cycle.role-not-held"]
    assert run_of(start(), again).max_cycles == 1


def test_a_late_start_cannot_replace_a_reviewer_who_has_rejected():
    own = ("alice", "cycle.verdict", {"role": "guardian", "verdict": "APPROVED"})
    late = (step("agent.started"), verdict("REJECTED"), start(reviewers={"guardian": "alice"}), own)
    assert "cycle.merge-without-approval" in rules_of(*late, listed(), boundary("merge"))


def test_a_late_start_cannot_raise_the_limit_of_cycles_that_are_over():
    steps = (step("agent.started"), *rejected(), *rejected(), *rejected())
    assert "cycle.over-limit" in rules_of(*steps, start(max_cycles=9))


def test_a_log_line_does_not_overrule_a_signed_verdict():
    logged = imported("verdict", role="guardian", verdict="APPROVED")
    assert outcome_of(start(), verdict("REJECTED"), logged, boundary()).decision == "stop"


def test_only_an_import_can_list_an_earlier_cycles_findings():
    steps = (start(), verdict(), listed(entry("a", "CRITICAL")), boundary("merge"))
    late = {"cycle": 1, "findings": []}
    assert "cycle.merge-with-critical" in rules_of(*steps, step("findings", **late))
    assert rules_of(*steps, imported("findings", **late)) == []


def test_an_agent_cannot_raise_the_budget_or_undo_a_cost():
    spent = (start(budget_usd=1), step("agent.completed", estimated_cost_usd=1))
    tricks = (step("budget", budget_usd=99), step("agent.completed", estimated_cost_usd=-1))
    assert rules_of(*spent, *tricks) == ["trust.role-not-allowed", "trust.malformed-event"]
    assert outcome_of(*spent, *tricks, boundary()).triggers
    assert not outcome_of(*spent, ("hana", "cycle.budget", {"budget_usd": 9}), boundary()).triggers


def test_costs_are_kept_by_role_and_model():
    run = run_of(
        step("agent.started", role="maker", model="small"),
        step("agent.completed", role="maker", estimated_cost_usd=1, cost_usd=5),
        boundary(),
        step("agent.completed", role="maker", model="large", cost_usd=2),
    )
    costs = [(c.event.seq, c.cycle, c.role, c.model, c.usd) for c in run.costs]
    assert costs == [(2, 1, "maker", "small", 1), (4, 2, "maker", "large", 2)]


def test_the_grid_shows_what_is_stuck_and_what_came_back():
    stuck = entry("a.py:security", "CRITICAL")
    run = run_of(
        start("thorough", reviewers={"sage": "bob"}),
        *rejected("a.py:security", "b.py:design", entry("c.py:quality", "INFO")),
        *rejected("a.py:security"),
        *rejected(stuck, "b.py:design", decision="merge"),
        verdict(role="bob"),
    )
    assert describe(run) == [
        "run/7: open (thorough; limit 3)",
        "  finding        1  2  3",
        "  a.py:security  W  W  C  open for 3 cycles",
        "  b.py:design    W  .  W  BACK AGAIN",
        "  c.py:quality   I  .  .  resolved",
        "  cycle 1: cycle_back (findings_open)",
        "  cycle 2: cycle_back (findings_open); converging 1.00",
        "  cycle 3: stop (max_cycles), BUT RECORDED merge; stuck 0.00",
        "  cycle 4: not decided yet; bob as sage APPROVED",
    ]


def test_one_returning_finding_is_no_oscillation():
    cycles = summarize(run_of(start(), *rejected("a"), *rejected(), *rejected("a")))["cycles"]
    quiet = {"oscillation_detected": False, "count": 0}
    assert [cycle["oscillation"] for cycle in cycles] == [None, None, quiet]


def test_a_large_grid_keeps_its_criticals():
    lines = describe(run_of(start(), *rejected(*map(str, range(99)), entry("z", "CRITICAL"))))
    assert lines[2].split() == ["z", "C", "new"]
    assert lines[-2] == "  ... and 85 more: use --json"


def test_effectiveness_waits_for_the_end_and_skips_what_needs_no_fix():
    steps = (start(), verdict("x", found("a:1"), found("b:1", fix_required=False)))
    assert effectiveness(run_of(*steps)) == {}
    scores = effectiveness(run_of(*steps, step("run.completed")))["guardian"]
    assert (scores.signal_to_noise, scores.composite_score) == (0.5, 0.3)


@pytest.mark.parametrize(
    ("composites", "expected"),
    [
        ([0.7], (0.7, "keep", "n/a")),
        ([0.39] * 9, (0.39, "consider_removing", "n/a")),
        ([0.0] + [0.4] * 5 + [0.46] * 5, (0.43, "optimize", "improving")),
        ([0.751] * 5 + [0.801] * 5, (0.78, "keep", "stable")),
        ([0.8] * 5 + [0.7] * 5, (0.75, "keep", "declining")),
    ],
)
def test_standing_across_runs(composites, expected):
    assert standing(composites) == expected


SHAPES = {name: shape for name, shape in all_payloads().items() if name in WORKFLOW.types}
SCALARS = st.sampled_from(
    [None, True, 0, 1, 2, -1, 1e308, 5e-324, 10**400, "", "guardian", "CRITICAL", "merge", "a:1"]
)
FINDINGS = st.lists(
    st.fixed_dictionaries(
        {"id": st.sampled_from(["a", "a:b:2", ":"]), "severity": st.just("critical")},
        optional=dict.fromkeys(["location", "file", "line", "category", "cycles_open"], SCALARS),
    ),
    max_size=3,
)


def events_of_type(name):
    fields = {f: FINDINGS if f == "findings" else SCALARS for f in SHAPES[name].__struct_fields__}
    data = st.lists(st.sampled_from(list(fields)), max_size=3).flatmap(
        lambda names: st.fixed_dictionaries({field: fields[field] for field in names})
    )
    return st.tuples(st.sampled_from(["guardian", "importer"]), st.just(name), data)


@settings(max_examples=150)
@given(st.lists(st.sampled_from(sorted(SHAPES)).flatmap(events_of_type), max_size=12))
@pytest.mark.slow
def test_no_signed_data_crashes_the_fold(steps):
    run = run_of(boundary(), *steps, ("runtime", "cycle.boundary", {}), step("run.completed"))
    assert json.dumps(summarize(run), allow_nan=False)
    assert describe(run)
    assert set(effectiveness(run)) == {given.role for _, given in run.verdicts}
