"""Message files: those that were held, those whose copies differ, and those archived."""

from collections.abc import Iterator

from loop_ledger.projections.loop.inputs import Inputs
from loop_ledger.projections.loop.rules.ignored import MESSAGE_MALFORMED, REVIEW_MESSAGES
from loop_ledger.projections.loop.state import (
    ADDRESSED,
    AWAITING_REVIEW,
    CHANGES_REQUESTED,
    HeldMessage,
    Loop,
)
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import VIOLATION, WARNING, Problem, Rule

UNVERIFIED_MESSAGE = Rule("loop.unverified-message", WARNING)
INVALID_SIGNATURE = Rule("loop.invalid-signature", VIOLATION)
UNVERIFIED_PROCESSED = Rule("loop.unverified-processed", VIOLATION)
COPY_MISMATCH = Rule("loop.copy-mismatch", VIOLATION)
ARCHIVED_EARLY = Rule("loop.archived-early", VIOLATION)

_RULE_OF_STATUS = {"invalid": INVALID_SIGNATURE, "verified": MESSAGE_MALFORMED}


def still_held(inputs: Inputs) -> list[HeldMessage]:
    """A held file is released if the same bytes are accepted later, as once its key is pinned."""
    if not inputs.held:
        return []
    accepted = {_file_of(item.event): item.event.seq for item in inputs.ordered if item.imported}
    return [
        HeldMessage(
            event.seq, event.occurred_at, held.status, *_file_of(event), held.message_id,
            held.kind, event.imported_from.sender if event.imported_from else None, held.to,
        )
        for event, held in inputs.held
        if accepted.get(_file_of(event), 0) < event.seq
    ]  # fmt: skip


def _file_of(event: Event) -> tuple[str | None, str | None]:
    origin = event.imported_from
    return (origin.source, origin.sha256) if origin else (None, None)


def judge(loop: Loop, inputs: Inputs) -> Iterator[Problem]:
    for event in inputs.mismatches:
        message = f"the recipient's copy of {_file_of(event)[0]} differs from the sender's"
        yield COPY_MISMATCH.at(event, message)
    if loop.held:
        yield from _judge_held(loop, inputs)
    elif inputs.archived:
        yield from _judge_archive(loop, inputs)


def _judge_held(loop: Loop, inputs: Inputs) -> Iterator[Problem]:
    events = {event.seq: (event, held.reason) for event, held in inputs.held}
    archived = {stored.sha256 for event, stored in inputs.archived if _counts(loop, event)}
    # A held file may only have borrowed the id of the true parent. But nobody can make one up.
    asked = {request.message_id for request in loop.requests}
    replies = {
        (parent, item.sender)
        for item in inputs.ordered
        if type(item.data) in REVIEW_MESSAGES
        and inputs.senders.get(parent := item.data.parent_message_id, item.sender) == item.sender
        and not (parent in asked and getattr(item.data, "supersedes_message_id", None) == parent)
    }
    for held in loop.held:
        event, reason = events[held.seq]
        rule = _RULE_OF_STATUS.get(held.status, UNVERIFIED_MESSAGE)
        why = f" ({reason})" if reason else ""
        yield rule.at(event, f"{held.file} is {held.status}{why}; it is held and changes nothing")
        if held.sha256 and held.sha256 in archived:
            yield UNVERIFIED_PROCESSED.at(event, f"{held.file} was held, yet it is in the archive")
        elif held.message_id and (held.message_id, held.to) in replies:
            yield UNVERIFIED_PROCESSED.at(event, f"{held.file} was held, yet {held.to} replied")


def _judge_archive(loop: Loop, inputs: Inputs) -> Iterator[Problem]:
    pending = {}
    if loop.state == AWAITING_REVIEW:
        pending = {request.message_id: "its verdict" for request in loop.live}
    elif loop.state in (CHANGES_REQUESTED, ADDRESSED):
        verdict = loop.last_verdict
        if verdict and not verdict.approves and not verdict.escalates:
            pending = {verdict.message_id: "the next request"}
    for event, stored in inputs.archived if pending else ():
        if _counts(loop, event) and (owed := pending.pop(stored.message_id or "", None)):
            yield ARCHIVED_EARLY.at(event, f"{stored.message_id} was archived before {owed}")


def _counts(loop: Loop, event: Event) -> bool:
    return event.role != "agent" or event.actor in (loop.author, loop.reviewer)
