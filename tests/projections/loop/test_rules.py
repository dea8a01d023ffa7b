"""Each rule, with a history where it fires and one where it nearly does."""

import pytest

from loop_ledger.projections.audit.rulebook import RULES
from tests.projections.cross.test_loop_conduct import CASES as LOOP_CASES
from tests.projections.loop.histories import (
    APPROVED,
    AT_THE_CAP,
    FAILED,
    MERGED,
    NIT,
    PASSED,
    ROUND_3,
    STALLED,
    STANDING,
    STARTED,
    STREAM,
    TRACKED,
    TWO_ROUNDS,
    A,
    B,
    C,
    R,
    addressed,
    archived,
    feedback,
    finding,
    held,
    imported,
    later,
    lgtm,
    past_cap,
    replacement,
    request,
    round_4,
    sanction,
    step,
    thread,
    with_packet,
)
from tests.support import audit, raised

# Each case is a rule, a history that raises it alone, and a like one that raises nothing.
REQUEST_CASES = [
    (
        "unverified-message",
        [*R, held()],
        [*R, held(), imported(lgtm(), source="held.yaml", sha256="1" * 64)],
    ),
    ("invalid-signature", [*R, held("invalid")], [*R, imported(lgtm())]),
    ("copy-mismatch", [*R, imported(step("bob", "mismatch", outbox_sha256="2" * 64))], R),
    (
        "id-collision",
        [request(message_id="x"), lgtm(message_id="x")],
        [request(message_id="x"), lgtm(message_id="y")],
    ),
    (
        "id-collision",
        [*R, imported(lgtm(collides_with="other.yaml"))],
        [*R, *[imported(lgtm(), "x", sha256="3" * 64)] * 2],
    ),
    ("message-malformed", [*R, lgtm(merge_ready="yes")], APPROVED),
    ("message-malformed", [imported(request(malformed="no branch"))], [imported(request())]),
    ("message-malformed", [*R, replacement(pr=8)], [*R, replacement()]),
    ("wrong-actor", [*R, lgtm(by="alice")], APPROVED),
    ("wrong-actor", [*R, lgtm(by="carol")], [*R, lgtm(to="alice")]),
    ("wrong-actor", [*R, lgtm(to="carol")], [*R, lgtm(to=["carol", "alice"])]),
    ("wrong-actor", [request(to="alice")], R),
    ("wrong-actor", [request(to="importer"), lgtm(by="importer")], [*R, imported(lgtm())]),
    ("wrong-actor", [*R, step("bob", "head", head=B)], [*R, step("alice", "head", head=B)]),
    (
        "after-close",
        [*R, step("alice", "closed", resolution="x"), lgtm()],
        [*APPROVED, step("alice", "closed", resolution="x")],
    ),
    (
        "verdict-on-void-request",
        [*R, replacement(), lgtm(parent_message_id="seq-1")],
        [*R, replacement(), lgtm(B, parent_message_id="seq-2")],
    ),
    ("verdict-without-request", [*APPROVED, lgtm(B)], [*APPROVED, lgtm(nits=[NIT])]),
    (
        "verdict-without-request",
        [*TWO_ROUNDS, lgtm(B, parent_message_id="seq-1")],
        [*TWO_ROUNDS, lgtm(B)],
    ),
    ("addressed-unexpected", [*APPROVED, addressed()], [*R, feedback(), addressed()]),
    ("addressed-unexpected", [*R, feedback(), addressed(), addressed()], TWO_ROUNDS),
    (
        "timeout-without-drain",
        [*APPROVED, step("alice", "timeout", reason="x")],
        [*R, step("alice", "timeout", reason="x")],
    ),
    *[
        ("request-incomplete", [request(**{field: ...})], R)
        for field in (
            "repo",
            "round",
            "max_rounds",
            "declared_head",
            "side_effects",
            "artifact_class",
        )
    ],
    (
        "request-incomplete",
        [request(head=A[:39])],
        [*TWO_ROUNDS[:3], request(2, B, artifact_class=...)],
    ),
    ("request-incomplete", [request(review_round=2)], [request(review_round=1)]),
    ("request-incomplete", [request(requested_head=B)], [request(head=..., requested_head=B)]),
    (
        "thread-mismatch",
        [request(conversation_id="x"), imported(lgtm())],
        [request(conversation_id="x"), lgtm()],
    ),
    (
        "thread-mismatch",
        [request(conversation_id="x"), lgtm(conversation_id="y")],
        [
            request(conversation_id="x"),
            replacement(conversation_id="y"),
            lgtm(B, conversation_id="y"),
        ],
    ),
    (
        "parent-mismatch",
        [*R, replacement(parent_message_id="x")],
        [*R, replacement(parent_message_id="seq-1")],
    ),
    (
        "parent-mismatch",
        [*R, feedback(), addressed(parent_message_id="seq-1")],
        [*R, feedback(), addressed(parent_message_id="seq-2")],
    ),
    (
        "parent-mismatch",
        [*TWO_ROUNDS[:3], request(2, B, parent_message_id="seq-3")],
        thread(*TWO_ROUNDS),
    ),
    ("duplicate-request", [*R, request()], [*R, replacement()]),
    ("supersede-invalid", [*R, replacement(supersede_reason=" ")], [*R, replacement()]),
    ("supersede-invalid", [replacement("nothing")], [*TWO_ROUNDS[:3], replacement(number=2)]),
    (
        "supersede-without-pause",
        [*STARTED, replacement()],
        [*STARTED, step("alice", "paused", reason="x"), replacement()],
    ),
    ("supersede-without-pause", [*STARTED, replacement()], [*STARTED, replacement(head=A)]),
    ("round-abandoned", [*R, request(2, B)], TWO_ROUNDS),
    (
        "round-abandoned",
        [*STARTED, step("alice", "head", head=B)],
        [*STARTED, step("alice", "head", head=A)],
    ),
    ("round-sequence", [request(2)], R),
    ("round-sequence", [*R, replacement(number=2)], [*R, replacement()]),
    ("round-sequence", [*R, lgtm(round=2)], [*R, lgtm(round=1)]),
    ("round-sequence", [*R, feedback(), addressed(2)], [*R, feedback(), addressed(1)]),
    ("addressed-missing", [*R, feedback(), request(2, B)], [*R, feedback(1, 0), request(2, B)]),
    ("cap-raised", [request(max_rounds=4)], [*R, replacement(max_rounds=3)]),
    (
        "cap-raised",
        [*TWO_ROUNDS[:3], request(2, B, max_rounds=3)],
        [*TWO_ROUNDS[:3], sanction(), request(2, B, max_rounds=3)],
    ),
    ("round-past-cap", past_cap("Hana said so", max_rounds=2), thread(*past_cap("Hana said so"))),
    (
        "round-past-cap",
        [
            *AT_THE_CAP,
            sanction(),
            addressed(2),
            request(3, B, max_rounds=3),
            feedback(3, 0, escalation="x"),
            request(4, B),
        ],
        [
            *ROUND_3[:5],
            sanction("Continue until LGTM, breaker 9"),
            *ROUND_3[6:],
            request(4, B, max_rounds=5),
        ],
    ),
    (
        "continued-after-escalation",
        [*R, feedback(1, 0, escalation="x"), request(2, B)],
        [*R, feedback(1, 0, escalation="x"), sanction(), request(2, B)],
    ),
    (
        "continued-after-escalation",
        [*R, step("hana", "timeout", reason="x"), replacement()],
        [*R, step("hana", "timeout", reason="x"), sanction(), replacement()],
    ),
    ("escalation-missing", [*TWO_ROUNDS, feedback(2)], AT_THE_CAP),
    ("sanction-incomplete", thread(*past_cap("Go on", max_rounds=2)), thread(*past_cap("Go on"))),
    ("sanction-incomplete", thread(*past_cap("Go on", "Go further")), thread(*past_cap("Go on"))),
    ("sanction-incomplete", thread(*past_cap("continue-until-LGTM")), thread(*past_cap(STANDING))),
    ("sanction-reused", round_4("Go on"), round_4("Go on again")),
    (
        "breaker-passed",
        [*ROUND_3, request(4, A, max_rounds=5)],
        [*ROUND_3, sanction("Continue until merged, breaker 5"), request(4, A, max_rounds=5)],
    ),
    (
        "breaker-passed",
        [*ROUND_3, sanction("Continue until merged, breaker 4"), request(4, A, max_rounds=5)],
        ROUND_3,
    ),
    ("not-converging", STALLED, [STALLED[0], feedback(1, 2), *STALLED[2:]]),
    (
        "not-converging",
        [*STALLED[:4], feedback(2, 5)],
        [*STALLED[:4], feedback(2, 5, escalation="reviewer_budget_exceeded")],
    ),
    (
        "not-converging",
        *(
            [
                request(max_rounds=3, changed_lines=100),
                feedback(1, 2),
                addressed(),
                request(2, B, lines_since_round_1=lines),
                feedback(2),
            ]
            for lines in (80, 79)
        ),
    ),
]


VERDICT_CASES = [
    ("packet-invalid", [*R, feedback(findings_packet="gone.yaml")], [*R, feedback()]),
    *[
        ("packet-invalid", [*R, verdict], [*R, with_packet()])
        for verdict in (
            with_packet({"fault": "unreadable"}),
            with_packet({"round": 2}),
            with_packet({"reviewed_head": B}),
            with_packet({"verdict": "pass"}),
            with_packet({"verdict": "maybe"}),
            with_packet({"non_blocking_count": 1}),
            with_packet(blocking=2),
            with_packet(commands_run=[]),
            with_packet(findings=[finding("P3")]),
            with_packet(findings=[finding(id="one")]),
            with_packet(findings=[finding(), finding(status="fixed")]),
        )
    ],
    ("lgtm-gate-failed", [*R, lgtm(merge_ready=False)], APPROVED),
    ("lgtm-gate-failed", [*R, lgtm(quality_gate_result="fail")], APPROVED),
    (
        "lgtm-gate-failed",
        [*R, lgtm(findings=[finding()])],
        [*R, lgtm(findings=[finding(status="wont_fix")])],
    ),
    ("lgtm-gate-failed", [*R, lgtm(commands_run=FAILED)], [*R, lgtm(commands_run=PASSED)]),
    (
        "lgtm-gate-failed",
        [*R, lgtm(findings=[finding("P3", False)], nits=[NIT])],
        [*R, lgtm(findings=[finding("P3", False)], nits=[NIT | {"source": "F-1"}])],
    ),
    ("lgtm-head-mismatch", [*R, lgtm(A[:39] + "b")], APPROVED),
    ("lgtm-head-mismatch", [*R, lgtm(...)], [*R, step("alice", "head", head=B), lgtm(B)]),
    ("post-lgtm-push", [*APPROVED, request(2, B)], [*APPROVED, request(2, A)]),
    (
        "post-lgtm-push",
        [*APPROVED, step("alice", "head", head=B)],
        [*APPROVED, step("alice", "head", head=A)],
    ),
    (
        "approval-withheld",
        [*R, lgtm(withheld_side_effects=["submits_github_review"])],
        [*R, lgtm(withheld_side_effects=["comments_on_github"])],
    ),
    (
        "effect-undeclared",
        [*R, lgtm(performed_side_effects=["sends_oacp_reply"])],
        [
            request(side_effects=["sends_oacp_reply"]),
            lgtm(performed_side_effects=["sends_oacp_reply"]),
        ],
    ),
    (
        "reviewer-over-budget",
        [*R, lgtm(telemetry={"turns": 9})],
        [*R, lgtm(telemetry={"turns": 8, "wall_time_s": 600})],
    ),
    (
        "reviewer-over-budget",
        [*R, feedback(telemetry={"wall_time_s": 601})],
        [*R, feedback(telemetry={"wall_time_s": 601}, escalation="reviewer_budget_exceeded")],
    ),
    ("review-overdue", [*R, later("01-15T09:40:01")], [*R, later("01-15T09:40:00")]),
    (
        "merge-without-approval",
        [*R, step("hana", "merged")],
        [*APPROVED, step("hana", "merged", merge_sha=C)],
    ),
    (
        "merge-without-approval",
        [*APPROVED, step("hana", "merged", head=B)],
        [*APPROVED, step("hana", "merged", head=A)],
    ),
    (
        "merge-unauthorized",
        [*APPROVED, step("alice", "merged")],
        [*APPROVED, step("hana", "authorized", merges_pr=True), step("alice", "merged")],
    ),
    (
        "merge-unauthorized",
        [*APPROVED, step("hana", "authorized", merges_pr=True), step("bob", "merged")],
        [*APPROVED, imported(step("alice", "merged"))],
    ),
    (
        "archived-early",
        [*R, archived(message_id="seq-1")],
        [*APPROVED, archived(message_id="seq-1")],
    ),
    (
        "archived-early",
        [*TWO_ROUNDS[:3], archived("alice", message_id="seq-2")],
        [*TWO_ROUNDS, archived("alice", message_id="seq-2")],
    ),
    ("nit-malformed", [*R, lgtm(nits=[NIT | {"owner": None}])], [*R, lgtm(nits=[NIT])]),
    (
        "nit-malformed",
        [*R, lgtm(nits=[NIT | {"tier": "P1"}])],
        [*R, lgtm(nits=[NIT | {"tier": "P2"}])],
    ),
    ("nit-malformed", [*R, lgtm(nits=[NIT, NIT])], [*R, lgtm(nits=[NIT, NIT | {"nit_id": "N2"}])]),
    ("nit-untracked", [*MERGED, later("01-16T09:30:01")], [*MERGED, later("01-16T09:30:00")]),
    ("nit-overdue", [*TRACKED, later("01-29T09:30:01")], [*TRACKED, later("01-29T09:30:00")]),
    (
        "nit-overdue",
        [*TRACKED, TRACKED[2], later("02-14T09:30:01")],
        [*TRACKED, TRACKED[2], later("02-14T09:30:00")],
    ),
    (
        "nit-overdue",
        [
            *R,
            lgtm(nits=[NIT | {"expires_at_utc": "2026-01-15T10:00:00Z"}]),
            MERGED[2],
            later("01-15T10:00:01"),
        ],
        [
            *MERGED,
            step("alice", "nit", nit_id="N1", status="accepted_risk"),
            later("12-01T00:00:00"),
        ],
    ),
    (
        "file-budget-exceeded",
        [request(expected_files_touched=2, files_touched=3)],
        [request(expected_files_touched=2, files_touched=2)],
    ),
    (
        "file-budget-exceeded",
        [
            request(expected_files_touched=2),
            feedback(),
            addressed(),
            request(2, B, expected_files_touched=3, files_touched=3),
        ],
        [
            request(expected_files_touched=2),
            feedback(),
            step("hana", "authorized", expected_files_touched=3),
            addressed(files_touched=3),
        ],
    ),
    (
        "time-budget-exceeded",
        *(
            [request(estimated_minutes=minutes, work_started_at="2026-01-15T09:00:00Z")]
            for minutes in (44, 45)
        ),
    ),
]


CASES = REQUEST_CASES + VERDICT_CASES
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
