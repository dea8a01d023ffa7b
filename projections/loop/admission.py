"""Decides which inputs a loop ignores. An ignored input raises one rule at most."""

from typing import Any

from ledger.vocabulary import review
from loop_ledger.projections.loop import rules
from loop_ledger.projections.loop.inputs import ROUND_MESSAGES, Input, Inputs, file_of, recipients
from loop_ledger.projections.loop.policy import is_echo
from loop_ledger.projections.loop.state import CLOSED, FINAL, MERGED, NONE, Loop
from loop_ledger.projections.loop.transitions import is_correction, is_withdrawal, request_answered
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import Rule
from loop_ledger.projections.model.workflow import NOT_A_PARTICIPANT

_NOTICES = (review.Paused, review.Escalated, review.TimedOut, review.Merged)
# Were the reviewer to record the head, they could turn any commit into the approved one.
_NOT_THE_REVIEWERS = (review.Paused, review.TimedOut, review.Closed, review.HeadSeen)

Objection = tuple[Rule, str]  # The rule that an input breaks, and how.


def id_collisions(inputs: Inputs) -> dict[int, str]:
    """Find the inputs that lose a shared message id, and map each one's seq to the winner's name.

    The earlier entry wins. Of two imported files, that with the earlier name does.
    """
    holders: dict[str, Event] = {}
    losers = {}
    for item in sorted(inputs.ordered, key=lambda item: item.event.seq):
        holder = holders.setdefault(item.id, item.event)
        if holder is item.event:
            continue
        if holder.imported_from and item.imported and _name(item.event) < _name(holder):
            holders[item.id] = item.event
            losers[holder.seq] = _name(item.event)
        else:
            losers[item.event.seq] = _name(holder)
    return losers


def _name(event: Event) -> str:
    return file_of(event)[0] or f"entry {event.seq}"


def objection(loop: Loop, item: Input[Any], collisions: dict[int, str]) -> Objection | None:
    """Say why the loop, as it stands, must ignore this input."""
    data = item.data
    if isinstance(data, review.Message):
        if other := collisions.get(item.event.seq) or data.collides_with:
            return rules.ID_COLLISION, f"its id {item.id} is that of {other}"
        if data.malformed and type(data) is not review.Requested:
            return rules.MESSAGE_MALFORMED, f"{item.id}: {data.malformed}"
    if type(data) not in ROUND_MESSAGES:
        return _objection_to_other(loop, item)
    if type(data) is review.Requested and loop.author and loop.pr not in (0, data.pr):
        return rules.MESSAGE_MALFORMED, f"it names PR {data.pr} in the loop of {loop.pr}"
    if fault := _wrong_parties(loop, item):
        return rules.WRONG_ACTOR, fault
    if loop.state in FINAL:
        return rules.AFTER_CLOSE, f"this {item.event.type} came after it was {loop.state}"
    if isinstance(data, review.Judgement):
        return _objection_to_verdict(loop, item)
    if type(data) is review.Addressed and not loop.owes_addressed:
        return rules.ADDRESSED_UNEXPECTED, "no feedback is waiting to be addressed"
    return None


def _wrong_parties(loop: Loop, item: Input[review.Message]) -> str | None:
    event = item.event
    if event.role == "importer" and not (event.imported_from and event.imported_from.sender):
        return "an importer wrote it, and names no original sender"
    to = recipients(item.data)
    if loop.author is None:
        if type(item.data) is review.Requested and (not to or item.sender in to):
            return f"{item.sender} must ask someone else for the review"
        return None
    is_verdict = isinstance(item.data, review.Judgement)
    source = loop.reviewer if is_verdict else loop.author
    target = loop.author if is_verdict else loop.reviewer
    if item.sender == source and (not to or target in to):
        return None
    route = f"{item.sender} to {', '.join(to)}" if to else item.sender
    return f"this {event.type} came from {route}, and must go from {source} to {target}"


def _objection_to_verdict(loop: Loop, item: Input[review.Judgement]) -> Objection | None:
    request = request_answered(loop, item.data)
    if request and request.status == "replaced":
        return rules.VERDICT_ON_VOID_REQUEST, f"it answers {request.message_id}, which was replaced"
    if (request and request.status == "live") or is_correction(loop, item.data):
        return None
    if loop.last_verdict and is_withdrawal(loop, item.data):
        # A file that was written before the approval, and only read late, is not the newer word.
        approved_second = loop.last_verdict.at[:19]
        if not item.imported or item.event.occurred_at >= approved_second:
            return None
    return rules.VERDICT_WITHOUT_REQUEST, "no live request awaits this verdict"


def _objection_to_other(loop: Loop, item: Input[Any]) -> Objection | None:
    shape = type(item.data)
    event = item.event
    if event.role == "agent" and loop.author is not None:
        if item.sender not in (loop.author, loop.reviewer):
            parties = f"{loop.author} and {loop.reviewer}"
            return NOT_A_PARTICIPANT, f"{item.sender} wrote {event.type} in the loop of {parties}"
        if item.sender == loop.reviewer and shape in _NOT_THE_REVIEWERS:
            return rules.WRONG_ACTOR, f"{event.type} is for the author or a human"
    if shape is review.TimedOut and not loop.live and not is_echo(item.data.reason):
        is_the_authors = not item.imported or loop.author in (None, item.sender)
        if is_the_authors and loop.state not in FINAL:
            return rules.TIMEOUT_WITHOUT_DRAIN, "no request is waiting for a verdict"
    return None


def has_no_effect(loop: Loop, item: Input[Any]) -> bool:
    """Whether an input that breaks no rule has nothing to act on."""
    shape = type(item.data)
    if shape in ROUND_MESSAGES or shape in (review.Question, review.Note):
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
