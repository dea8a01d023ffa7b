"""Only a human lifts a stop, bad news counts, and an erasure neither accuses nor excuses."""

import pytest

from loop_ledger.projections.cross.conduct import UNTIED_APPROVALS
from tests.projections.histories import Judged, within
from tests.projections.loop.histories import (
    APPROVED,
    MERGED,
    STREAM,
    TWO_ROUNDS,
    A,
    B,
    R,
    addressed,
    feedback,
    finding,
    imported,
    lgtm,
    loop_of,
    replacement,
    request,
    sanction,
    step,
)

STOP = step("hana", "escalated", reason="Security must look first")
TIMEOUT = step("alice", "timeout", reason="No answer")
CLOSE = step("alice", "closed", resolution="abandoned")


@pytest.mark.parametrize(
    ("steps", "state"),
    [
        ([*R, STOP, lgtm()], "escalated"),
        ([*R, STOP, feedback()], "escalated"),
        ([*R, STOP, TIMEOUT, lgtm()], "escalated"),
        ([*R, STOP, replacement(), lgtm(B)], "escalated"),
        ([*R, step("alice", "escalated", reason="Unsure"), imported(lgtm())], "escalated"),
        ([*R, feedback(), STOP, imported(addressed(human_direction="Hana agreed"))], "escalated"),
        ([*APPROVED, STOP, step("alice", "head", head=A)], "escalated"),
        ([*APPROVED, STOP, imported(request(2, human_direction="Go on")), lgtm()], "escalated"),
        ([*R, STOP, sanction(), lgtm()], "approved"),
        ([*R, TIMEOUT, lgtm()], "approved"),
        ([*R, imported(step("alice", "escalated", reason="Slow")), lgtm()], "approved"),
    ],
)
def test_what_lifts_a_stop(steps, state):
    assert loop_of(*steps).state == state


@pytest.mark.parametrize(
    "news", [feedback(validated_head=A), imported(feedback()), lgtm(findings=[finding("P0")])]
)
def test_bad_news_after_an_approval_withdraws_it(news):
    loop = loop_of(*APPROVED, news)
    assert (loop.state, loop.approved_head, loop.rounds_used) == ("changes_requested", None, 1)
    assert loop_of(*APPROVED, news, lgtm()).state == "changes_requested"


def test_further_findings_count_and_fewer_do_not():
    one, two = [finding()], [finding(), finding("P0", id="F-2")]
    assert len(loop_of(*R, feedback(findings=one), feedback(1, 2, findings=two)).open_findings) == 2
    assert len(loop_of(*R, feedback(1, 2, findings=two), feedback(findings=one)).open_findings) == 2


def test_a_reviewers_word_on_the_head_can_only_make_an_approval_stale():
    assert loop_of(*R, lgtm(live_head=B)).state == "stale_lgtm"
    assert loop_of(*R, lgtm(B, live_head=B)).state == "stale_lgtm"


def test_only_a_human_reopens_a_closed_loop():
    assert loop_of(*R, CLOSE, request(), lgtm()).state == "closed"
    reopened = Judged(*within(STREAM, *R, CLOSE, sanction(), request(), lgtm()))
    assert (reopened.problems, reopened.objections(A)) == ([], [])


def erasing(seq, steps, stream=STREAM):
    """The history with one entry erased, and that erasure waived."""
    waiver = ("hana", "problem.waived", {"rule": "trust.redacted", "seq": seq, "reason": "Secret"})
    return Judged(*within(stream, *steps, waiver), erased={seq: len(steps) + 1})


HISTORIES = [
    [*TWO_ROUNDS, lgtm(B), step("hana", "authorized", merges_pr=True), step("alice", "merged")],
    [*R, step("bob", "started"), step("alice", "paused", reason="x"), replacement(), lgtm(B)],
    [*APPROVED, STOP],
    [*APPROVED, feedback()],
    [*APPROVED, step("alice", "head", head=B)],
    [*APPROVED, CLOSE],
    [*APPROVED, sanction()],
    [*R, STOP, sanction(), lgtm()],
    [imported(request()), imported(feedback()), imported(addressed())],
    MERGED,
]


@pytest.mark.parametrize("steps", HISTORIES)
def test_erasing_any_entry_accuses_nobody_and_passes_nothing_new(steps):
    whole = Judged(*within(STREAM, *steps))
    for seq in range(1, len(steps) + 1):
        erased = erasing(seq, steps)
        assert {p.rule for p in erased.problems} - {p.rule for p in whole.problems} == {
            "trust.redacted"
        }
        for head in (A, B):
            assert erased.objections(head) or not whole.objections(head), seq


def test_erasing_mere_talk_leaves_an_approval_standing():
    erased = erasing(3, [*APPROVED, step("alice", "note", body="The key is abc")])
    unjudged = [item.what for item in erased.judgement.unjudged_in(STREAM)]
    assert (erased.objections(A), unjudged) == ([], [UNTIED_APPROVALS])


def test_after_an_erased_verdict_a_human_lets_the_loop_go_on():
    waiver = ("hana", "problem.waived", {"rule": "trust.redacted", "seq": 2, "reason": "Secret"})
    steps = [*TWO_ROUNDS, lgtm(B), waiver]
    stopped = Judged(*within(STREAM, *steps), erased={2: 6})
    assert stopped.objections(B) and stopped.judgement.unjudged_in(STREAM)
    again = [sanction(), request(3, B, max_rounds=3), lgtm(B)]
    assert Judged(*within(STREAM, *steps, *again), erased={2: 6}).objections(B) == []


def test_erasing_the_request_of_an_unnamed_loop_does_not_hide_it():
    placed = within(STREAM, *APPROVED) + within(
        "anything", request(to="carol"), feedback(by="carol")
    )
    assert Judged(*placed, erased={3: 5}).objections(A) == ["merge.violation-stands"]
