"""Pushes and merges, and what falls overdue while a loop waits."""

from collections.abc import Iterator
from typing import Any

from ledger.vocabulary.review import HeadSeen, Merged
from loop_ledger.projections.loop.inputs import Input
from loop_ledger.projections.loop.policy import DAY, later
from loop_ledger.projections.loop.rules.requests import POST_LGTM_PUSH, ROUND_ABANDONED
from loop_ledger.projections.loop.state import APPROVED, AWAITING_REVIEW, MERGED, STALE_LGTM, Loop
from loop_ledger.projections.loop.transitions import abandoned_by
from loop_ledger.projections.model.problems import VIOLATION, WARNING, Problem, Rule

MERGE_WITHOUT_APPROVAL = Rule("loop.merge-without-approval", VIOLATION)
MERGE_UNAUTHORIZED = Rule("loop.merge-unauthorized", VIOLATION)
REVIEW_OVERDUE = Rule("loop.review-overdue", WARNING)
NIT_UNTRACKED = Rule("loop.nit-untracked", WARNING)
NIT_OVERDUE = Rule("loop.nit-overdue", WARNING)


def judge(loop: Loop, item: Input[Any]) -> Iterator[Problem]:
    if type(item.data) is Merged and loop.state != MERGED:
        yield from _judge_merge(loop, item)
    elif type(item.data) is HeadSeen:
        head = item.data.head
        if loop.state == APPROVED and head != loop.approved_head:
            message = f"the head moved to {head} after {loop.approved_head} was approved"
            yield POST_LGTM_PUSH.at(item.event, message)
        if abandoned_by(loop, head):
            message = f"the head moved to {head} while {loop.head} was under review"
            yield ROUND_ABANDONED.at(item.event, message)


def _judge_merge(loop: Loop, item: Input[Merged]) -> Iterator[Problem]:
    event, head = item.event, item.data.head or loop.head
    if loop.state not in (APPROVED, STALE_LGTM):
        yield MERGE_WITHOUT_APPROVAL.at(event, f"the loop is {loop.state}, not approved")
    elif loop.state == STALE_LGTM or head != loop.approved_head:
        validated = (loop.last_verdict and loop.last_verdict.head) or "no named commit"
        actual = head if head != validated else loop.head
        message = f"the approval is for {validated}, and the head is {actual}"
        yield MERGE_WITHOUT_APPROVAL.at(event, message)
    if event.role != "agent":
        return
    if item.sender == loop.reviewer:
        yield MERGE_UNAUTHORIZED.at(event, f"{item.sender} is the reviewer, who may not merge")
    elif not loop.merges_pr:
        yield MERGE_UNAUTHORIZED.at(event, f"no human has authorized {item.sender} to merge")


def judge_waiting(loop: Loop) -> Iterator[Problem]:
    """The time rules. Each holds only once some loop has an input later than its `due`."""

    def due(rule: Rule, seq: int, time: str, message: str) -> Problem:
        return Problem(rule.id, rule.severity, loop.stream, seq, message, due=time)

    if loop.state == AWAITING_REVIEW:
        request = loop.live[-1]
        message = f"round {request.round} had no verdict within {request.max_runtime_s} seconds"
        yield due(REVIEW_OVERDUE, request.seq, later(request.at, request.max_runtime_s), message)
    if loop.state != MERGED or (merge := loop.ended) is None:
        return
    for nit in loop.nits.values():
        if not nit.is_open:
            continue
        if not nit.tracking_ref:
            message = f"{nit.nit_id} has no `tracking_ref` 24 hours after the merge"
            yield due(NIT_UNTRACKED, merge.seq, later(merge.at, DAY), message)
        days, owed = (30, "decision") if (nit.updated_seq or 0) > merge.seq else (14, "update")
        deadline = later(merge.at, days * DAY)
        if nit.expires_at and nit.expires_at < deadline:
            deadline, owed = nit.expires_at, "decision"
        yield due(NIT_OVERDUE, merge.seq, deadline, f"{nit.nit_id} had no {owed} by {deadline}")
