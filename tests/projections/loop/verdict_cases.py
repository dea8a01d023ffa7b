"""Answering: the rule, a history that raises it alone, and a like one that raises nothing."""

from tests.projections.loop.histories import (
    APPROVED,
    FAILED,
    MERGED,
    NIT,
    PASSED,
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
    imported,
    later,
    lgtm,
    request,
    step,
    with_packet,
)

CASES = [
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
