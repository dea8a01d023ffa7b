"""Rebuilds a loop from its stream: each input is judged against the loop so far, then applied.

An erased event still has its header, which says who did what. For some types that is all that
matters. For the others a stand-in keeps the timeline readable, but the outcome is a guess, so at
the redaction the loop stops for a human.
"""

from typing import Any

from msgspec.structs import replace

from ledger.vocabulary import review
from ledger.vocabulary.base import Payload
from ledger.vocabulary.common import ArchiveStored
from loop_ledger.projections.loop import admission, findings, rules, transitions
from loop_ledger.projections.loop.facts import FactRecorder
from loop_ledger.projections.loop.inputs import (
    SHAPES,
    Input,
    held_messages,
    read_inputs,
    without_refiled,
)
from loop_ledger.projections.loop.policy import identity_in
from loop_ledger.projections.loop.state import APPROVED, FINAL, MERGED, Loop, Step
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import Problem
from loop_ledger.projections.model.workflow import Folded, Stream

TYPES = frozenset({*SHAPES, ArchiveStored.TYPE})

_KIND_OF_TYPE = {event_type: event_type.removeprefix("review.") for event_type in SHAPES}
_CHANGE_NO_STANDING = (review.Started, review.Question, review.Note, review.NitUpdated)
_ERASED = "(erased)"
_TOLD_BY_TYPE: dict[str, Payload] = {
    review.Started.TYPE: review.Started(),
    review.Paused.TYPE: review.Paused(reason=_ERASED),
    review.Escalated.TYPE: review.Escalated(reason=_ERASED),
    review.TimedOut.TYPE: review.TimedOut(reason=_ERASED),
    review.Closed.TYPE: review.Closed(_ERASED),
}
_CHANGE_NO_STATE = {
    shape.TYPE
    for shape in (review.Question, review.Note, review.Merging, review.Held, review.CopiesDiffer)
}


def fold(stream: Stream) -> Folded[Loop] | None:
    events = stream.events
    if erased := [event for event, _ in stream.erased if event.type in SHAPES]:
        events = sorted([*events, *erased], key=lambda event: event.seq)
    events = without_refiled(events)
    if all(event.type == ArchiveStored.TYPE for event in events):
        return None
    inputs = read_inputs(events)
    collisions = admission.id_collisions(inputs) if inputs.repeats_an_id else {}
    gaps = [(e.seq, seq) for e, seq in stream.erased if not bridges(e) and e in events]
    redactions = sorted(seq for _, seq in gaps)
    project, repo, pr = identity_in(stream.name)
    loop = Loop(stream.name, project, repo, pr, held=held_messages(inputs))
    recorder = FactRecorder(loop)
    problems = [
        rules.MESSAGE_MALFORMED.at(
            e, f"this {e.type} has missing or mistyped fields; it is ignored"
        )
        for e in inputs.unreadable
    ]
    clock = ""
    for item in inputs.ordered:
        event = item.event
        while redactions and redactions[0] < event.seq:
            _stop_at_redaction(loop, redactions.pop(0), recorder)
        if event.raw is None:
            if (data := _stand_in(loop, event, inputs.ordered)) is None:
                continue
            item = replace(item, data=data)
        clock = max(clock, event.happened_by)
        if event.imported_from and event.imported_from.signature != "verified":
            loop.unauthenticated = True
        if objection := admission.objection(loop, item, collisions):
            rule, fault = objection
            problems.append(rule.at(event, f"{fault}; it is ignored"))
        elif not admission.has_no_effect(loop, item):
            _take_step(loop, item, inputs.senders, problems)
            recorder.note_step(item)
        if type(item.data) not in _CHANGE_NO_STANDING or loop.unauthenticated:
            recorder.note_standing(event.seq, event.occurred_at)
    for seq in redactions:
        _stop_at_redaction(loop, seq, recorder)
    if gaps and loop.pr == 0:  # A stand-in opened the loop.
        loop.pr = pr
    problems += rules.judge_message_files(loop, inputs)
    if not gaps:
        problems += rules.judge_deadlines(loop)
    return Folded(loop, problems, clock or None, recorder.facts(events[0].seq, gaps))


def _take_step(
    loop: Loop, item: Input[Any], senders: dict[str, str], problems: list[Problem]
) -> None:
    """Judge an input, apply it, and add it to the timeline."""
    data = item.data
    event = item.event
    to = getattr(data, "to", None)
    step = Step(
        seq=event.seq,
        at=event.occurred_at,
        sender=item.sender,
        kind=_KIND_OF_TYPE[event.type],
        message_id=item.id if isinstance(data, review.Message) else None,
        to=", ".join(to) if type(to) is list else to,
    )
    state_before = loop.state
    if type(data) is review.Requested:
        step.round, step.head = _take_request(loop, item, senders, problems)
    elif isinstance(data, review.Judgement):
        step.round, step.head = _take_verdict(loop, item, problems)
        findings.take_verdict(loop, data, step)
    elif type(data) is review.Addressed and loop.last_verdict:
        step.round = data.round
        step.head = data.commit_sha
        problems += rules.judge_addressed(loop, item, loop.last_verdict)
        transitions.apply_addressed(loop, item, loop.last_verdict)
        findings.take_addressed(loop, data)
    else:
        step.round = loop.live[-1].round if loop.live else loop.rounds_used or None
        step.head = getattr(data, "head", None)
        if type(data) is review.Merged and loop.state != MERGED:
            problems += rules.judge_merge(loop, item)
        elif type(data) is review.HeadSeen:
            problems += rules.judge_head(loop, item)
        elif type(data) is review.Question:
            findings.take_question(loop, data, item.sender)
        transitions.apply_other(loop, item)
    step.state = loop.state
    loop.timeline.append(step)
    if loop.state != state_before or type(data) is review.Requested:
        loop.since = event.occurred_at
        if loop.state not in (APPROVED, MERGED):
            loop.approved_head = None
        if loop.state in FINAL:
            loop.ended = step


def _take_request(
    loop: Loop, item: Input[review.Requested], senders: dict[str, str], problems: list[Problem]
) -> tuple[int, str | None]:
    """Judge and apply a request. Return its round and head."""
    if loop.author is None:
        transitions.open_loop(loop, item)
    transitions.declare_budget(loop, item)
    plan = transitions.plan_request(loop, item)
    problems += rules.judge_request(loop, item, plan, senders)
    transitions.apply_request(loop, item.data, plan)
    return plan.request.round, plan.request.head


def _take_verdict(
    loop: Loop, item: Input[review.Judgement], problems: list[Problem]
) -> tuple[int, str | None]:
    """Judge and apply feedback or an LGTM. Return its round and head."""
    problems += rules.judge_verdict(loop, item)
    last = loop.last_verdict
    if last and transitions.is_correction(loop, item.data):
        transitions.apply_correction(loop, item, last)
        return last.round, last.head
    request = transitions.request_answered(loop, item.data)
    assert request is not None  # Or the verdict would have been ignored.
    transitions.note_live_head(loop, item.data)
    verdict = transitions.read_verdict(loop, item, request)
    problems += rules.judge_answer(loop, item, request, verdict)
    transitions.apply_verdict(loop, item.data, request, verdict)
    return verdict.round, verdict.head


def bridges(event: Event) -> bool:
    """Whether the loop can be rebuilt exactly from just the header of this erased event."""
    if event.type in _CHANGE_NO_STATE or event.type not in SHAPES:
        return True
    return event.type in _TOLD_BY_TYPE and event.role != "importer"  # An import's sender is data.


def _stand_in(loop: Loop, event: Event, inputs: list[Input[Any]]) -> Payload | None:
    """Make up the likeliest data for an erased event."""
    match event.type:
        case review.Merged.TYPE:
            return review.Merged()
        case _ if event.role == "importer":
            return None
        case review.Requested.TYPE:
            later_senders = (item.sender for item in inputs if item.event.seq > event.seq)
            likely_reviewer = next((name for name in later_senders if name != event.actor), _ERASED)
            return review.Requested(
                to=loop.reviewer or likely_reviewer,
                pr=loop.pr or 0,
                branch="",
                diff_summary=_ERASED,
                round=loop.next_round,
                max_rounds=loop.cap,
                supersedes_message_id=loop.live[-1].message_id if loop.live else None,
            )
        case review.Feedback.TYPE:
            return review.Feedback(round=loop.next_round, blocking_count=None)
        case review.Sanctioned.TYPE:
            return review.Sanctioned(_ERASED)
    return _TOLD_BY_TYPE.get(event.type)


def _stop_at_redaction(loop: Loop, seq: int, recorder: FactRecorder) -> None:
    transitions.apply_redaction(loop, seq)
    recorder.note_standing(seq, recorder.standings[-1].at)
