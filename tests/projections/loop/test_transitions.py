import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger.vocabulary.review import Addressed, Feedback, Note, Paused, Requested
from loop_ledger.projections.loop.inputs import SHAPES, replay_order
from loop_ledger.projections.loop.summary import describe, summarize
from tests.projections.loop.histories import (
    AT_THE_CAP,
    NIT,
    STREAM,
    TWO_ROUNDS,
    A,
    B,
    C,
    addressed,
    archived,
    at,
    feedback,
    finding,
    held,
    imported,
    lgtm,
    loop_of,
    replacement,
    request,
    sanction,
    step,
    thread,
)
from tests.support import audit

R = [request()]
PAUSE, TIMEOUT = step("alice", "paused", reason="x"), step("hana", "timeout", reason="x")


@pytest.mark.parametrize(
    ("steps", "state", "rounds_used", "owed_by"),
    [
        ([held()], "none", 0, "author"),
        (R, "awaiting_review", 0, "reviewer"),
        ([*R, PAUSE], "paused", 0, "author"),
        ([*R, PAUSE, feedback()], "changes_requested", 1, "author"),
        ([*R, PAUSE, replacement()], "awaiting_review", 0, "reviewer"),
        ([*R, imported(step("bob", "paused", reason="x"))], "awaiting_review", 0, "reviewer"),
        ([*R, request(2, B)], "awaiting_review", 1, "reviewer"),
        ([*R, request(), lgtm()], "approved", 1, "human"),
        ([*R, feedback(), addressed()], "addressed", 1, "author"),
        ([*R, feedback(1, 0, escalation="reviewer_budget_exceeded")], "escalated", 1, "human"),
        ([*TWO_ROUNDS, feedback(2)], "escalated", 2, "human"),
        ([*AT_THE_CAP, addressed(2, human_direction="Go")], "escalated", 2, "human"),
        (thread(*AT_THE_CAP, addressed(2, human_direction="Go")), "addressed", 2, "author"),
        (
            thread(*AT_THE_CAP, request(1, C, human_direction="Anew")),
            "awaiting_review",
            0,
            "reviewer",
        ),
        ([*AT_THE_CAP, sanction()], "sanctioned", 2, "author"),
        ([*R, TIMEOUT], "timed_out", 0, "human"),
        ([*R, TIMEOUT, lgtm()], "approved", 1, "human"),
        ([*R, step("alice", "escalated", reason="Stuck")], "escalated", 0, "human"),
        (
            [*R, step("alice", "escalated", reason="MAX_ROUNDS_EXCEEDED")],
            "awaiting_review",
            0,
            "reviewer",
        ),
        ([*R, lgtm(merge_ready=False), addressed()], "addressed", 1, "author"),
        ([*R, lgtm(B)], "stale_lgtm", 1, "author"),
        ([*R, lgtm(B), step("alice", "head", head=B)], "approved", 1, "human"),
        ([*R, lgtm(), step("runtime", "head", head=B)], "stale_lgtm", 1, "author"),
        ([*R, step("bob", "started"), step("alice", "head", head=B)], "addressed", 1, "author"),
        ([step("hana", "authorized", merges_pr=True), *R, lgtm()], "approved", 1, "author"),
        ([*R, lgtm(), step("hana", "merged"), TIMEOUT, sanction()], "merged", 1, None),
        ([*R, step("hana", "closed", resolution="x")], "closed", 0, None),
    ],
)
def test_state(steps, state, rounds_used, owed_by):
    summary = summarize(loop_of(*steps))
    found = summary["state"], summary["rounds_used"], summary["owed_by"]
    assert found == (state, rounds_used, owed_by)


def test_the_state_holds_each_round_and_what_is_open():
    findings = [finding(), finding(status="fixed", id="F-2")]
    verdict = at("01-15T10:00:00", feedback(findings=findings, telemetry={"turns": 3}))
    loop = loop_of(request(), replacement(), verdict, step("alice", "question", body="Why?"))
    assert [(r.seq, r.head, r.verdict.seq, r.verdict.telemetry.turns) for r in loop.rounds] == [
        (2, B, 3, 3)
    ]
    assert [f.id for f in loop.open_findings] == ["F-1"]
    assert [(s.sender, s.kind, s.state) for s in loop.timeline[2:]] == [
        ("bob", "feedback", "changes_requested"),
        ("alice", "question", "changes_requested"),
    ]
    assert loop.since == "2026-01-15T10:00:00.000000Z"


def test_a_correction_changes_the_nits_and_spends_nothing():
    other = NIT | {"nit_id": "N2"}
    adopted = step("alice", "nit", nit_id="N1", status="adopted")
    loop = loop_of(*R, lgtm(nits=[NIT, other]), adopted, lgtm(nits=[NIT | {"summary": "New"}]))
    assert [(n.nit_id, n.summary, n.status) for n in loop.nits.values()] == [
        ("N1", "New", "adopted")
    ]
    assert (loop.state, loop.rounds_used) == ("approved", 1)


def test_an_unsigned_message_marks_the_loop():
    assert loop_of(*R, imported(lgtm(), signature="unsigned")).unauthenticated
    assert not loop_of(*R, imported(lgtm())).unauthenticated


def test_of_two_files_with_one_id_the_later_name_loses():
    first, second = (
        imported(feedback(), "x", source="2.yaml"),
        imported(lgtm(), "x", source="1.yaml"),
    )
    assert loop_of(*R, first, second).state == "approved"


def test_other_archives_make_no_loop():
    assert "loops" not in audit("run/7", archived()).states


@given(st.permutations(thread(*TWO_ROUNDS, lgtm(B))))
@settings(max_examples=30)
def test_imported_messages_of_one_second_replay_alike_in_any_order(shuffled):
    audited = audit(STREAM, *(taken[:3] for taken in shuffled))
    assert summarize(audited.states["loops"])["order"] == ["m1", "m2", "m3", "m4", "m5"]
    assert audited.problems == []


def test_an_import_does_not_slip_in_before_an_event_of_our_own():
    backdated = at("01-01T00:00:00", imported(feedback()))
    assert loop_of(*R, lgtm(), backdated).state == "approved"


def test_ties_go_by_round_then_rank_and_a_cycle_by_its_smallest():
    asked = {"to": "bob", "pr": 7, "branch": "", "diff_summary": ""}
    messages = [
        Note(body="", message_id="a"),
        Addressed(commit_sha=B, changes_summary="", round=1, message_id="b"),
        Feedback(round=1, blocking_count=1, message_id="c"),
        Requested(**asked, supersedes_message_id="gone", message_id="d"),
        Paused(reason="", parent_message_id="f", message_id="e"),
        Requested(**asked, round=1, message_id="f"),
    ]
    assert replay_order([("t", message) for message in messages]) == [5, 4, 3, 2, 1, 0]
    cycle = [Note(body="", message_id=id, parent_message_id=parent) for id, parent in ("ba", "ab")]
    assert replay_order([("t", message) for message in cycle]) == [1, 0]


VALUES = st.sampled_from(
    [
        None,
        True,
        0,
        1,
        2,
        -1,
        10**15,
        10**30,
        1.5,
        "",
        A,
        B,
        "seq-1",
        "bob",
        "alice",
        "N1",
        [],
        {},
        ["bob"],
        [NIT],
        [{}],
        "9999-12-31T23:59:59Z",
        "continue until merged, breaker " + "9" * 5000,
    ]
)
FIELDS = st.sampled_from(sorted({f for shape in SHAPES.values() for f in shape.__struct_fields__}))
STEPS = st.sampled_from(
    [
        *AT_THE_CAP,
        request(),
        request(estimated_minutes=1),
        replacement(),
        lgtm(nits=[NIT]),
        lgtm(B),
        PAUSE,
        TIMEOUT,
        sanction(),
        sanction(restart=True),
        held(),
        archived(message_id="seq-1"),
        request(
            supersedes_message_id="x",
            continues={"stream": "s", "rounds_used": 1, "cap": 2, "live_round": 2},
        ),
        step("bob", "started"),
        step("alice", "head", head=C),
        step("hana", "merged"),
        step("hana", "authorized", estimated_minutes=1),
        step("importer", "moved", stream="s"),
        step("alice", "nit", nit_id="N1", status="task"),
    ]
)
TIMES = st.sampled_from(["0001-01-01T00:00:00.000000Z", "9999-12-31T23:59:59.000000Z"])


@given(
    st.lists(
        st.tuples(STEPS, st.dictionaries(FIELDS, VALUES, max_size=2), st.booleans(), TIMES),
        max_size=12,
    )
)
@settings(max_examples=300)
@pytest.mark.slow
def test_no_signed_data_crashes_the_fold(drawn):
    steps = []
    for taken, changes, is_imported, time in drawn:
        changed = (taken[0], taken[1], taken[2] | changes, time)
        steps.append(imported(changed) if is_imported else changed)
    if loop := audit(STREAM, *steps).states.get("loops"):
        assert describe(loop)[0].startswith(STREAM)
        assert (summarize(loop)["approved_head"] is not None) <= (
            loop.state in ("approved", "merged")
        )


@pytest.mark.parametrize(
    ("escalation", "state"),
    [("reviewer_budget_exceeded", "escalated"), ("max_rounds_exceeded", "sanctioned")],
)
def test_a_sanction_lifts_the_stop_that_it_saw_and_no_new_one(escalation, state):
    def stopping(why):
        return feedback(2, escalation=why, validated_head=B)

    steps = [*TWO_ROUNDS, stopping("max_rounds_exceeded"), sanction(), stopping(escalation)]
    assert loop_of(*steps).state == state
