"""Rebuilds a loop from its stream: each input is judged against the loop so far, then applied."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from ledger.vocabulary import review
from ledger.vocabulary.base import Payload
from ledger.vocabulary.common import ArchiveStored
from loop_ledger.projections.loop import rules, transitions
from loop_ledger.projections.loop.facts import (
    AppliedStep,
    LoopFact,
    Merge,
    Standing,
    record_of,
    standing_of,
    taken,
)
from loop_ledger.projections.loop.inputs import SHAPES, Input, read_inputs, without_refiled
from loop_ledger.projections.loop.policy import identity_in
from loop_ledger.projections.loop.state import (
    APPROVED,
    CLOSED,
    ESCALATED,
    FINAL,
    MERGED,
    Loop,
    Step,
)
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import Problem
from loop_ledger.projections.model.workflow import Folded, Stream

TYPES = frozenset({*SHAPES, ArchiveStored.TYPE})
_KINDS = {event_type: event_type.removeprefix("review.") for event_type in SHAPES}
_TRANSITIONS: dict[type, Callable[[Loop, Input[Any]], None]] = {
    review.Paused: transitions.pause,
    review.Started: transitions.start,
    review.HeadSeen: transitions.see_head,
    review.Escalated: transitions.escalate,
    review.TimedOut: transitions.escalate,
    review.Sanctioned: transitions.sanction,
    review.Authorized: transitions.authorize,
    review.Merged: transitions.merge,
    review.Closed: transitions.close,
    review.Moved: transitions.move_away,
    review.NitUpdated: transitions.update_nit,
}
_CHANGE_NO_STANDING = (review.Started, review.Question, review.Note, review.NitUpdated)
_Named = tuple[int | None, str | None]  # The round and the head that an input names.


def fold(stream: Stream) -> Folded[Loop] | None:
    events = stream.events
    if erased := [event for event, _ in stream.erased if event.type in SHAPES]:
        events = sorted([*events, *erased], key=lambda event: event.seq)
    events = without_refiled(events)
    if all(event.type == ArchiveStored.TYPE for event in events):
        return None
    loop, inputs = Loop(stream.name, *identity_in(stream.name)), read_inputs(events)
    problems = [rules.unreadable(event) for event in inputs.unreadable]
    loop.held = rules.still_held(inputs)
    collisions = rules.id_collisions(inputs) if inputs.repeats_an_id else {}
    gaps = [(e.seq, seq) for e, seq in stream.erased if not bridges(e) and e in events]
    redactions = sorted(seq for _, seq in gaps)
    standings, merge, clock = [Standing()], None, ""
    steps: list[AppliedStep] = []
    branches = set()
    for item in inputs.ordered:
        event = item.event
        while redactions and redactions[0] < event.seq:
            _stop_at_redaction(loop, redactions.pop(0), standings)
        if event.raw is None:
            others = [later.sender for later in inputs.ordered if later.event.seq > event.seq]
            if (data := stand_in(loop, event, others)) is None:
                continue
            item = replace(item, data=data)
        clock = max(clock, event.happened_by)
        if (origin := event.imported_from) and origin.signature != "verified":
            loop.unauthenticated = True
        if objection := rules.objection(loop, item, collisions):
            problems.append(objection)
        elif not rules.is_idle(loop, item):
            _take(loop, item, inputs.senders, problems)
            steps.append(taken(loop, item))
            branches.add(loop.branch)
            if loop.state == MERGED and merge is None:
                head = item.data.head or loop.head
                merge = Merge(event.seq, event.occurred_at, head, item.imported)
        if type(item.data) not in _CHANGE_NO_STANDING or loop.unauthenticated:
            standings.append(standing_of(loop, event.seq, event.occurred_at))
    for seq in redactions:
        _stop_at_redaction(loop, seq, standings)
    if gaps and loop.pr == 0:  # That of a stand-in.
        loop.pr = identity_in(stream.name)[2]
    problems += rules.judge_message_files(loop, inputs)
    if not gaps:
        problems += rules.judge_waiting(loop)
    fact = LoopFact(
        stream=stream.name,
        seq=events[0].seq,
        pr=loop.pr,
        repo=loop.repo,
        task_id=loop.task_id,
        is_finished=loop.is_finished,
        standings=standings,
        merge=merge,
        gaps=gaps,
        branches=sorted(filter(None, branches)),
        location=loop.location,
        heads=tuple(sorted({step.head for step in loop.timeline if step.head})),
    )
    return Folded(loop, problems, clock or None, [fact, *record_of(loop, steps, gaps)])


def _stop_at_redaction(loop: Loop, seq: int, standings: list[Standing]) -> None:
    stop_for_a_human(loop, seq)
    standings.append(standing_of(loop, seq, standings[-1].at))


def _take(loop: Loop, item: Input[Any], senders: dict[str, str], problems: list[Problem]) -> None:
    data, event, before = item.data, item.event, loop.state
    shape = type(data)
    if shape is review.Requested:
        number, head = _request(loop, item, senders, problems)
    elif shape is review.Feedback or shape is review.Lgtm:
        number, head = _verdict(loop, item, problems)
    elif shape is review.Addressed and (feedback := loop.last_verdict):
        problems += rules.judge_addressed(loop, item, feedback)
        problems += rules.judge_files(loop, item)
        transitions.address(loop, item, feedback)
        number, head = data.round, data.commit_sha
    else:
        number = loop.live[-1].round if loop.live else loop.rounds_used or None
        head = getattr(data, "head", None)
        problems += rules.judge_other(loop, item)
        if transition := _TRANSITIONS.get(shape):
            transition(loop, item)
    if loop.state != before or shape is review.Requested:
        loop.since = event.occurred_at
        if loop.state not in (APPROVED, MERGED):
            loop.approved_head = None
    to = getattr(data, "to", None)
    step = Step(
        event.seq, event.occurred_at, item.sender, _KINDS[event.type],
        item.id if isinstance(data, review.Message) else None,
        ", ".join(to) if type(to) is list else to, number, head, loop.state,
    )  # fmt: skip
    loop.timeline.append(step)
    if loop.state != before and loop.state in FINAL:
        loop.ended = step


def _request(
    loop: Loop, item: Input[review.Requested], senders: dict[str, str], problems: list[Problem]
) -> _Named:
    if loop.author is None:
        transitions.open_loop(loop, item)
    transitions.declare_budget(loop, item)
    move = transitions.read_request(loop, item)
    problems += rules.judge_request(loop, item, move, senders)
    problems += rules.judge_cap(loop, item, move)
    if loop.budget:
        problems += rules.judge_files(loop, item)
        problems += rules.judge_time(loop, item, move.request)
    transitions.ask(loop, item, move)
    return move.request.round, move.request.head


def _verdict(loop: Loop, item: Input[review.Judgement], problems: list[Problem]) -> _Named:
    problems += rules.judge_content(loop, item)
    last = loop.last_verdict
    if last and transitions.is_correction(loop, item.data):
        transitions.correct(loop, item, last)
        return last.round, last.head
    request = transitions.request_answered(loop, item.data)
    assert request is not None  # Or it would have been ignored.
    transitions.see_live_head(loop, item.data)
    verdict = transitions.read_verdict(loop, item, request)
    problems += rules.judge_answer(loop, item, request, verdict)
    problems += rules.judge_reviewer(item, request, verdict)
    transitions.answer(loop, item, request, verdict)
    return verdict.round, verdict.head


_ERASED = "(erased)"
_SAID_BY_TYPE: dict[str, Payload] = {
    payload.TYPE: payload
    for payload in (
        review.Started(),
        review.Paused(reason=_ERASED),
        review.Escalated(reason=_ERASED),
        review.TimedOut(reason=_ERASED),
        review.Closed(_ERASED),
    )
}
_CHANGE_NO_STATE = {
    shape.TYPE
    for shape in (review.Question, review.Note, review.Merging, review.Held, review.CopiesDiffer)
}


def bridges(event: Event) -> bool:
    if event.type in _CHANGE_NO_STATE or event.type not in SHAPES:
        return True
    return event.type in _SAID_BY_TYPE and event.role != "importer"  # An import's sender is data.


def stand_in(loop: Loop, event: Event, others: list[str]) -> Payload | None:
    """`others` are the later senders in the stream, the first of whom is likely the reviewer."""
    number = loop.next_round
    match event.type:
        case review.Merged.TYPE:
            return review.Merged()
        case _ if event.role == "importer":
            return None
        case review.Requested.TYPE:
            live = loop.live[-1].message_id if loop.live else None
            return review.Requested(
                to=loop.reviewer or next((n for n in others if n != event.actor), _ERASED),
                pr=loop.pr or 0,
                branch="",
                diff_summary=_ERASED,
                round=number,
                max_rounds=loop.cap,
                supersedes_message_id=live,
            )
        case review.Feedback.TYPE:
            return review.Feedback(round=number, blocking_count=None)
        case review.Sanctioned.TYPE:
            return review.Sanctioned(_ERASED)
    return _SAID_BY_TYPE.get(event.type)


def stop_for_a_human(loop: Loop, seq: int) -> None:
    loop.approved_head, loop.closed_by_human, loop.sanction = None, False, None
    if loop.state not in (MERGED, CLOSED):
        loop.state = ESCALATED
    loop.stop = seq
