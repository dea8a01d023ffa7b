"""Whether a request is complete, and comes at its proper place."""

from collections.abc import Iterator

from ledger.vocabulary.review import Requested
from loop_ledger.projections.loop.inputs import Input
from loop_ledger.projections.loop.moves import Ask
from loop_ledger.projections.loop.policy import is_head
from loop_ledger.projections.loop.rules import threads
from loop_ledger.projections.loop.rules.ignored import MESSAGE_MALFORMED
from loop_ledger.projections.loop.state import APPROVED, Loop
from loop_ledger.projections.model.problems import VIOLATION, WARNING, Problem, Rule

REQUEST_INCOMPLETE = Rule("loop.request-incomplete", WARNING)
DUPLICATE_REQUEST = Rule("loop.duplicate-request", VIOLATION)
SUPERSEDE_INVALID = Rule("loop.supersede-invalid", VIOLATION)
SUPERSEDE_WITHOUT_PAUSE = Rule("loop.supersede-without-pause", VIOLATION)
ROUND_ABANDONED = Rule("loop.round-abandoned", VIOLATION)
ADDRESSED_MISSING = Rule("loop.addressed-missing", WARNING)
POST_LGTM_PUSH = Rule("loop.post-lgtm-push", WARNING)


def judge(
    loop: Loop, item: Input[Requested], move: Ask, senders: dict[str, str]
) -> Iterator[Problem]:
    data, event, request = item.data, item.event, move.request
    if data.malformed:
        yield MESSAGE_MALFORMED.at(event, f"{item.id}: {data.malformed}; defaults are used")
    if gaps := _gaps(data, move):
        yield REQUEST_INCOMPLETE.at(event, f"the request lacks {', '.join(gaps)}")
    if data.supersedes_message_id:
        yield from _judge_replacement(loop, item, move)
    elif not move.restart:
        yield from threads.judge_conversation(loop, item)
    if move.target is None:
        yield from _judge_plain(loop, item, move, senders)
    for live in () if move.restart else loop.live:
        if live.round == request.round and live is not move.target:
            message = f"round {live.round} has a live request already, {live.message_id}"
            yield DUPLICATE_REQUEST.at(event, f"{message}; replace it, or wait for its verdict")
            break
    last = move.previous
    if last and last.blocking_count and not last.followed and last.addressed_id is None:
        message = f"the feedback of round {last.round} had blockers, and was never addressed"
        yield ADDRESSED_MISSING.at(event, message)
    if loop.state == APPROVED and request.head not in (None, loop.approved_head):
        message = f"the head moved to {request.head} after {loop.approved_head} was approved"
        yield POST_LGTM_PUSH.at(event, message)


def _gaps(data: Requested, move: Ask) -> list[str]:
    checks = (
        (data.repo, "`repo`"),
        (data.round is not None or data.review_round is not None, "`round`"),
        (data.max_rounds is not None, "`max_rounds`"),
        (is_head(move.request.head), "a full `declared_head`"),
        (data.side_effects is not None, "`side_effects`"),
        (data.artifact_class or move.request.round != 1, "`artifact_class`"),
        (data.review_round in (None, move.request.round), "a `review_round` that agrees"),
        (data.requested_head in (None, move.request.head), "a `requested_head` that agrees"),
    )
    return [what for holds, what in checks if not holds]


def _judge_replacement(loop: Loop, item: Input[Requested], move: Ask) -> Iterator[Problem]:
    data, event, target = item.data, item.event, move.target
    if not (data.supersede_reason or "").strip():
        yield SUPERSEDE_INVALID.at(event, "the replacement gives no `supersede_reason`")
    elif loop.request_named(data.supersedes_message_id) is None:
        yield SUPERSEDE_INVALID.at(event, f"{data.supersedes_message_id} is no known request")
    if target is None:
        return
    if threads.names_parent(item) and data.parent_message_id != target.message_id:
        yield threads.wrong_parent(item, f"the request that it replaces, {target.message_id}")
    if move.request.round != target.round:
        yield threads.wrong_round(item, move.request.round, target.round)
    if target.started and not target.paused and move.request.head != target.head:
        message = f"the review of {target.head} had started; pause it before changing the head"
        yield SUPERSEDE_WITHOUT_PAUSE.at(event, message)


def _judge_plain(
    loop: Loop, item: Input[Requested], move: Ask, senders: dict[str, str]
) -> Iterator[Problem]:
    number, spent = move.request.round, move.spent
    if move.abandons:
        lost = max(request.round for request in move.abandons)
        message = f"round {number} was requested while round {lost} had no verdict"
        yield ROUND_ABANDONED.at(item.event, message)
        spent = max(spent, lost)
    if number != spent + 1:
        yield threads.wrong_round(item, number, spent + 1)
    if move.previous and threads.names_parent(item):
        parent = item.data.parent_message_id or ""
        claimed = (held.sender for held in loop.held if held.message_id == parent)
        if (senders.get(parent) or next(claimed, None)) != loop.reviewer:
            yield threads.wrong_parent(item, f"a message from {loop.reviewer}")
