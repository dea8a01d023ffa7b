"""Each rule of the gate: asked of the present, and by replay of the moment before a merge."""

import pytest

from loop_ledger.projections.audit.rulebook import RULES
from loop_ledger.projections.cross.merge_gate import BASE_NOT_REVIEWED, RUN_NOT_PASSED
from loop_ledger.projections.cross.requirements import CHECK_FAILED, UNMET
from tests.projections.histories import Judged, within
from tests.projections.loop.histories import (
    APPROVED,
    STREAM,
    A,
    B,
    at,
    feedback,
    imported,
    lgtm,
    request,
    step,
)

OTHER = "loop/security/acme/shop/7"
OURS = within(STREAM, *APPROVED)
ASK_CAROL = request(to="carol")
CAROL_OBJECTS = within(OTHER, ASK_CAROL, feedback(by="carol"))
INTRUSION = within(STREAM, step("mallory", "started"))
MERGE = step("hana", "merged", head=A)


def waiver(rule, seq):
    return "hana", "problem.waived", {"rule": rule, "seq": seq, "reason": "Seen"}


CASES = [
    ("no-approval", within("loop/p/acme/shop/8", *APPROVED), within("anything", *APPROVED)),
    (
        "loop-not-approved",
        OURS + CAROL_OBJECTS,
        OURS + CAROL_OBJECTS + within(OTHER, step("hana", "closed", resolution="abandoned")),
    ),
    (
        "loop-not-approved",
        OURS + CAROL_OBJECTS + within(OTHER, step("alice", "closed", resolution="abandoned")),
        OURS + within("loop/p/acme/site/7", request(repo="acme/site"), feedback()),
    ),
    (
        "loop-not-approved",
        OURS + within(OTHER, request(head=B, to="carol"), lgtm(B, by="carol")),
        OURS + within(OTHER, ASK_CAROL, lgtm(by="carol")),
    ),
    (
        "approved-by-author",
        OURS + within(OTHER, request(by="bob", to="carol"), lgtm(by="carol")),
        OURS + within(OTHER, request(by="dave", to="carol"), lgtm(by="carol")),
    ),
    (
        "approved-by-author",
        within(
            STREAM,
            request(),
            step("hana", "sanctioned", human_direction="Swap", author="bob", reviewer="alice"),
            request(by="bob", to="alice"),
            lgtm(by="alice"),
        ),
        within(
            STREAM,
            request(),
            step("hana", "sanctioned", human_direction="Bob left", reviewer="carol"),
            ASK_CAROL,
            lgtm(by="carol"),
        ),
    ),
    (
        "unauthenticated",
        within(STREAM, request(), imported(lgtm(), signature="unsigned")),
        within(STREAM, request(), imported(lgtm())),
    ),
    (
        "violation-stands",
        OURS + INTRUSION,
        OURS + INTRUSION + within(STREAM, waiver("trust.not-a-participant", 3)),
    ),
]


def raised_by_merging(placed):
    merged = Judged(*placed, (placed[0][0], MERGE))
    return [p.rule for p in merged.problems if p.seq == len(placed) + 1]


@pytest.mark.parametrize(("rule", "fires", "nearly"), CASES, ids=[case[0] for case in CASES])
def test_rule(rule, fires, nearly):
    assert Judged(*fires).objections(A) == raised_by_merging(fires) == [f"merge.{rule}"]
    assert Judged(*nearly).objections(A) == raised_by_merging(nearly) == []


def test_every_rule_has_a_case():
    of_the_gate = {rule.id for rule in (CHECK_FAILED, UNMET, RUN_NOT_PASSED, BASE_NOT_REVIEWED)}
    of_loops = {id for id in RULES if id.startswith("merge.")} - of_the_gate
    assert {f"merge.{case[0]}" for case in CASES} == of_loops


def test_a_merge_is_judged_by_what_came_before_it():
    assert Judged(*OURS, (STREAM, MERGE), *CAROL_OBJECTS).violations == []
    asked, approved = within(OTHER, ASK_CAROL, lgtm(by="carol"))
    [problem] = Judged(*OURS, asked, (STREAM, MERGE), approved).problems
    assert (problem.rule, problem.seq, problem.evidence) == ("merge.loop-not-approved", 4, (3,))


def test_a_human_can_waive_a_merge_over_an_objection():
    merged = [*OURS, *CAROL_OBJECTS, (STREAM, MERGE)]
    assert Judged(*merged, (STREAM, waiver("merge.loop-not-approved", 5))).violations == []


@pytest.mark.parametrize(
    ("approved", "violations"), [("09:05", []), ("09:15", ["merge.loop-not-approved"])]
)
def test_an_imported_merge_goes_by_time_and_not_by_the_order_of_import(approved, violations):
    def sent(time, taken):
        return at(f"01-15T{time}:00", imported(taken))

    ours = [sent("09:00", request()), sent("09:01", lgtm()), sent("09:10", step("alice", "merged"))]
    theirs = [sent("09:00", ASK_CAROL), sent(approved, lgtm(by="carol"))]
    assert Judged(*within(STREAM, *ours), *within(OTHER, *theirs)).violations == violations
