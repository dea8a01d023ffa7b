"""Each rule, with a history where it fires and one where it nearly does."""

import pytest

from loop_ledger.projections.audit.rulebook import RULES
from tests.projections.cross.test_loop_conduct import CASES as LOOP_CASES
from tests.projections.loop import request_cases, verdict_cases
from tests.projections.loop.histories import (
    AT_THE_CAP,
    STALLED,
    STREAM,
    B,
    C,
    R,
    addressed,
    archived,
    held,
    imported,
    lgtm,
    request,
    sanction,
    step,
)
from tests.support import audit, raised

CASES = request_cases.CASES + verdict_cases.CASES
# These fire only beside another rule, which both histories raise.
COMPANIONS = [
    (
        "unverified-processed",
        "unverified-message",
        [*R, held(), archived("alice", sha256="1" * 64)],
        [*R, held(), archived("alice", sha256="2" * 64)],
    ),
    (
        "unverified-processed",
        "unverified-message",
        [held(), imported(request(), parent="held-1")],
        [held(), imported(request(by="carol"), parent="held-1")],
    ),
    (
        "not-converging-ignored",
        "not-converging",
        [*STALLED, request(3, C)],
        [*STALLED, sanction(), request(3, C)],
    ),
]


def rules_of(steps):
    return [rule.removeprefix("loop.") for rule, _ in raised(audit(STREAM, *steps))]


@pytest.mark.parametrize(("rule", "fires", "nearly"), CASES, ids=[case[0] for case in CASES])
def test_rule(rule, fires, nearly):
    assert rules_of(fires) == [rule]
    assert rules_of(nearly) == []


@pytest.mark.parametrize(("rule", "beside", "fires", "nearly"), COMPANIONS)
def test_rule_that_follows_from_another(rule, beside, fires, nearly):
    assert rules_of(fires) == [beside, rule]
    assert rules_of(nearly) == [beside]


def test_every_rule_has_a_case():
    tested = {f"loop.{case[0]}" for case in CASES + COMPANIONS}
    tested |= {f"loop.{case[0]}" for case in LOOP_CASES}
    assert tested == {rule for rule in RULES if rule.startswith("loop.")}


def test_an_ignored_input_raises_one_rule_and_changes_nothing():
    audited = audit(STREAM, *R, lgtm(B, by="carol", round=5, merge_ready=False))
    assert raised(audited) == [("loop.wrong-actor", 2)]
    assert audited.states["loops"].state == "awaiting_review"


def test_an_outsider_cannot_close_a_loop():
    assert rules_of([*R, step("carol", "closed", resolution="x")]) == ["trust.not-a-participant"]


@pytest.mark.parametrize(
    "forged",
    [step("alice", "sanctioned", human_direction="Go"), imported(sanction(), role="human")],
)
def test_only_a_humans_own_key_sanctions(forged):
    steps = [*AT_THE_CAP, forged, addressed(2), request(3, B)]
    assert rules_of(steps) == ["trust.role-not-allowed", "round-past-cap"]


def test_a_sanction_for_one_round_is_no_leave_to_restart():
    assert rules_of([*AT_THE_CAP, sanction(), addressed(2), request(1, B)]) == ["round-sequence"]
    assert rules_of([*AT_THE_CAP, sanction(restart=True), request(1, B)]) == []


def test_a_loop_with_a_held_message_is_not_judged_on_its_archive():
    assert rules_of([*R, archived(message_id="seq-1"), held()]) == ["unverified-message"]
