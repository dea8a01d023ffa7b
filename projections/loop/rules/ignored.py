"""Which inputs are ignored. An ignored input raises one rule, and no other."""

from typing import Any

from ledger.vocabulary import review
from loop_ledger.projections.loop.inputs import Input, Inputs, recipients
from loop_ledger.projections.loop.moves import is_correction, is_withdrawal, request_answered
from loop_ledger.projections.loop.policy import is_echo
from loop_ledger.projections.loop.state import CLOSED, FINAL, MERGED, NONE, Loop
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import VIOLATION, WARNING, Problem, Rule
from loop_ledger.projections.model.workflow import NOT_A_PARTICIPANT

ID_COLLISION = Rule("loop.id-collision", VIOLATION)
MESSAGE_MALFORMED = Rule("loop.message-malformed", VIOLATION)
WRONG_ACTOR = Rule("loop.wrong-actor", VIOLATION)
AFTER_CLOSE = Rule("loop.after-close", WARNING)
VERDICT_ON_VOID_REQUEST = Rule("loop.verdict-on-void-request", WARNING)
VERDICT_WITHOUT_REQUEST = Rule("loop.verdict-without-request", VIOLATION)
ADDRESSED_UNEXPECTED = Rule("loop.addressed-unexpected", WARNING)
TIMEOUT_WITHOUT_DRAIN = Rule("loop.timeout-without-drain", VIOLATION)

REVIEW_MESSAGES = (review.Requested, review.Feedback, review.Lgtm, review.Addressed)
_NOTICES = (review.Paused, review.Escalated, review.TimedOut, review.Merged)
# Were the reviewer to record the head, they could turn any commit into the approved one.
_NOT_THE_REVIEWERS = (review.Paused, review.TimedOut, review.Closed, review.HeadSeen)
_TALK = (review.Question, review.Note)


def unreadable(event: Event) -> Problem:
    message = f"this {event.type} has missing or mistyped fields; it is ignored"
    return MESSAGE_MALFORMED.at(event, message)


def id_collisions(inputs: Inputs) -> dict[int, str]:
    """What each loser of a shared id collides with, by seq. Of two files the later name loses."""
    holders: dict[str, Event] = {}
    losers = {}
    for item in sorted(inputs.ordered, key=lambda item: item.event.seq):
        first, second = holders.setdefault(item.id, item.event), item.event
        if first is second:
            continue
        if first.imported_from and second.imported_from and _name(second) < _name(first):
            first, second = second, first
            holders[item.id] = first
        losers[second.seq] = _name(first)
    return losers


def _name(event: Event) -> str:
    return (event.imported_from and event.imported_from.source) or f"entry {event.seq}"


def objection(loop: Loop, item: Input[Any], collisions: dict[int, str]) -> Problem | None:
    data, event = item.data, item.event
    if isinstance(data, review.Message):
        if other := collisions.get(event.seq) or data.collides_with:
            return _ignored(ID_COLLISION, event, f"its id {item.id} is that of {other}")
        if data.malformed and type(data) is not review.Requested:
            return _ignored(MESSAGE_MALFORMED, event, f"{item.id}: {data.malformed}")
    if type(data) not in REVIEW_MESSAGES:
        return _objection_to_other(loop, item)
    if type(data) is review.Requested and loop.author and loop.pr not in (0, data.pr):
        return _ignored(MESSAGE_MALFORMED, event, f"it names PR {data.pr} in the loop of {loop.pr}")
    if fault := _misdirection(loop, item):
        return _ignored(WRONG_ACTOR, event, fault)
    if loop.state in FINAL:
        return _ignored(AFTER_CLOSE, event, f"this {event.type} came after it was {loop.state}")
    if isinstance(data, review.Judgement):
        request = request_answered(loop, data)
        if request and request.status == "replaced":
            fault = f"it answers {request.message_id}, which was replaced"
            return _ignored(VERDICT_ON_VOID_REQUEST, event, fault)
        is_asked = request is not None and request.status == "live"
        if not (is_asked or is_correction(loop, data) or _withdraws(loop, item)):
            return _ignored(VERDICT_WITHOUT_REQUEST, event, "no live request awaits this verdict")
    elif type(data) is review.Addressed and not loop.owes_addressed:
        return _ignored(ADDRESSED_UNEXPECTED, event, "no feedback is waiting to be addressed")
    return None


def _withdraws(loop: Loop, item: Input[review.Judgement]) -> bool:
    """A file that was written before the approval, and only read late, is not the newer word."""
    approved_at = loop.last_verdict.at[:19] if loop.last_verdict else ""
    is_older = item.imported and item.event.occurred_at < approved_at
    return is_withdrawal(loop, item.data) and not is_older


def _misdirection(loop: Loop, item: Input[review.Message]) -> str | None:
    sender, event = item.sender, item.event
    if event.role == "importer" and not (event.imported_from and event.imported_from.sender):
        return "an importer wrote it, and names no original sender"
    to = recipients(item.data)
    if loop.author is None:
        if type(item.data) is review.Requested and (not to or sender in to):
            return f"{sender} must ask someone else for the review"
        return None
    is_verdict = isinstance(item.data, review.Judgement)
    source, target = (loop.reviewer, loop.author) if is_verdict else (loop.author, loop.reviewer)
    if sender != source or (to and target not in to):
        went = f"came from {sender}" + f" to {', '.join(to)}" * bool(to)
        return f"this {event.type} {went}, and must go from {source} to {target}"
    return None


def _objection_to_other(loop: Loop, item: Input[Any]) -> Problem | None:
    shape, event = type(item.data), item.event
    if event.role == "agent" and loop.author is not None:
        if item.sender not in (loop.author, loop.reviewer):
            fault = f"{item.sender} wrote {event.type} in the loop of {loop.author}"
            return _ignored(NOT_A_PARTICIPANT, event, f"{fault} and {loop.reviewer}")
        if item.sender == loop.reviewer and shape in _NOT_THE_REVIEWERS:
            return _ignored(WRONG_ACTOR, event, f"{event.type} is for the author or a human")
    if shape is review.TimedOut and not loop.live and not is_echo(item.data.reason):
        is_the_authors = not item.imported or loop.author in (None, item.sender)
        if is_the_authors and loop.state not in FINAL:
            return _ignored(TIMEOUT_WITHOUT_DRAIN, event, "no request is waiting for a verdict")
    return None


def is_idle(loop: Loop, item: Input[Any]) -> bool:
    """Whether an input breaks no rule, yet has nothing to act on."""
    shape = type(item.data)
    if shape in REVIEW_MESSAGES or shape in _TALK:
        return False
    if shape is review.NitUpdated:
        return item.data.nit_id not in loop.nits
    if shape in _NOTICES and item.imported and loop.author not in (None, item.sender):
        return True
    if shape is review.Merged:  # A second one may name the merge commit.
        return loop.state == MERGED and (loop.merge_sha is not None or not item.data.merge_sha)
    if shape is review.Sanctioned and loop.state == CLOSED:  # It reopens the loop.
        return loop.moved_to is not None
    if shape is review.Closed and loop.state == CLOSED:  # A human may confirm the author's word.
        return loop.closed_by_human or loop.moved_to is not None or not item.by_human
    return loop.state in FINAL or (loop.state == NONE and shape is not review.Authorized)


def _ignored(rule: Rule, event: Event, fault: str) -> Problem:
    return rule.at(event, f"{fault}; it is ignored")
