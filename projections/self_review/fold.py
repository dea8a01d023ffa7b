"""Rebuilds a self-review run from its stream."""

from contextlib import suppress

import msgspec

from ledger.vocabulary.common import SkillCall
from ledger.vocabulary.gate import (
    PERSONAS,
    RUN_PREFIX,
    STREAM_PREFIX,
    GateChain,
    GateExhausted,
    GateOther,
    GateReview,
    as_round,
    review_fault,
)
from ledger.vocabulary.judged import Judged
from loop_ledger.projections.model import decided
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.facts import Fact
from loop_ledger.projections.model.problems import Problem
from loop_ledger.projections.model.workflow import Folded, Participants, Stream, malformed
from loop_ledger.projections.self_review import rules
from loop_ledger.projections.self_review.policy import (
    PERSONA_OF_SKILL,
    cap_of,
    gate_stream,
)
from loop_ledger.projections.self_review.state import GateCall, GateFields, GateRun, PersonaReview

TYPES = frozenset(
    payload.TYPE for payload in (SkillCall, GateReview, GateExhausted, GateOther, GateChain)
)


def fold(stream: Stream) -> Folded[GateRun] | None:
    # A hook reports that an agent used a skill of that name, not what the gate answered.
    may_call = not stream.name.startswith("session/")
    has_only_calls = {event.type for event in stream.events} <= {SkillCall.TYPE}
    if has_only_calls and not (may_call and any(map(_is_gate_call, stream.events))):
        return None
    problems: list[Problem] = []
    steps, chain = _read(stream, problems, may_call=may_call)
    run_id = chain.run_id if chain else _run_id_in(stream.name, steps)
    run = GateRun(stream.name, run_id, imported=chain is not None)
    if chain and not chain.ok:
        message = f"the imported chain fails its own checks ({chain.reason}), and is not judged"
        problems.append(rules.CHAIN_INVALID.in_stream(run.stream, message))
        steps = [(event, fields) for event, fields in steps if not event.imported_from]
    problems += rules.judge_identities(run.run_id, steps)
    if any(event.imported_from for event, _ in steps):
        problems += rules.judge_keys(steps)
    if chain and chain.ok and not chain.sealed:
        problems.append(rules.UNSEALED.in_stream(run.stream, "no imported line is signed"))
    if run.run_id.startswith(RUN_PREFIX):
        for event, fields in steps:
            if event.type == GateReview.TYPE:
                _take_review(run, event, fields, problems)
            elif event.type == GateExhausted.TYPE:
                problems += rules.judge_exhausted(run, event, fields.final_round)
                run.exhausted = run.exhausted or event
            elif event.type == SkillCall.TYPE and (persona := _persona_called(event, fields)):
                _take_call(run, event, persona, fields, problems)
        run.outcome = _outcome(run)
        problems += rules.judge_end(run)
    if chain and not chain.ok:
        run.outcome = "invalid"
    return Folded(run, problems, facts=_facts(run))


def _read(
    stream: Stream, problems: list[Problem], *, may_call: bool
) -> tuple[list[tuple[Event, GateFields]], GateChain | None]:
    """Decode the run's events, and find the latest check of an imported chain."""
    steps = []
    chain = None
    participants = Participants(stream)
    for event in stream.events:
        if event.type == SkillCall.TYPE and (event.role == "agent" or not may_call):
            continue  # Anyone may record a skill call, and it says nothing about the gate.
        if objection := participants.objection(event):
            problems.append(objection)
        elif event.type == GateChain.TYPE and (checked := event.read(GateChain)):
            chain = checked
        elif event.type != GateChain.TYPE and (fields := event.read(GateFields)):
            steps.append((event, fields))
            if type(fields.team) is list:
                participants.invite(event, (name for name in fields.team if type(name) is str))
        else:
            problems.append(malformed(event))
    return steps, chain


def _run_id_in(stream: str, steps: list[tuple[Event, GateFields]]) -> str:
    if "~" in stream and steps and type(identity := steps[0][1].identity) is dict:
        named = str(identity.get("run_id"))
        if gate_stream(named) == stream:  # An id that had to be cut to fit.
            return named
    if stream.startswith(STREAM_PREFIX):
        return stream.removeprefix(STREAM_PREFIX)
    return stream.rpartition("/")[2]


def _is_gate_call(event: Event) -> bool:
    fields = event.read(GateFields) if event.sender_role == "runtime" else None
    return fields is not None and _persona_called(event, fields) is not None


def _persona_called(event: Event, fields: GateFields) -> str | None:
    """The persona that a skill call asks the gate about. Only a runtime's call counts."""
    if event.sender_role != "runtime" or type(fields.skill) is not str:
        return None
    return PERSONA_OF_SKILL.get(fields.skill)


def _take_call(
    run: GateRun, event: Event, persona: str, fields: GateFields, problems: list[Problem]
) -> None:
    if fields.ok is not True:
        message = f"the gate call for {persona} failed ({fields.reason or 'no reason given'})"
        problems.append(rules.CALL_FAILED.at(event, message))
        return
    tier = fields.tier.lower() if type(fields.tier) is str else None
    call = GateCall(event, persona, as_round(fields.round), tier, fields.should_proceed)
    if not event.imported_from:
        call.asked_by = fields.asked_by if type(fields.asked_by) is str else None
        call.answered = fields.converged is True  # It was told that no review is due.
        with suppress(msgspec.ValidationError):
            call.judged = msgspec.convert(fields.judged, Judged | None)
    problems += rules.judge_call(run, call, fields)
    if run.cap is None:
        run.tier = tier
        run.cap = cap_of(tier)
    run.calls.setdefault((persona, call.round), []).append(call)


def _take_review(run: GateRun, event: Event, fields: GateFields, problems: list[Problem]) -> None:
    if fault := review_fault(fields.persona, fields.round, fields.score, fields.severity):
        problems.append(rules.REVIEW_MALFORMED.at(event, f"the review is ignored: {fault}"))
        return
    persona = fields.persona
    number = int(fields.round)
    calls = run.calls.get((persona, number), [])
    judged = calls[-1].judged if calls else None
    review = PersonaReview(event, persona, number, fields.score, fields.severity, judged)
    problems += rules.judge_review(run, review)
    run.reviews[persona, number] = review
    run.highest_round[persona] = max(number, run.highest_round.get(persona, 0))
    for call in calls:
        call.answered = True


def _facts(run: GateRun) -> list[Fact]:
    if not (judged := run.judged):
        return []
    reviews = run.last_reviews
    is_at_cap = len(reviews) == len(PERSONAS) and run.last_round >= (run.cap or 0)
    if run.has_passed:
        state = decided.PASSED
    elif run.outcome == "invalid":
        state = decided.STOPPED
    else:
        state = decided.EXHAUSTED if run.exhausted or is_at_cap else decided.OPEN
    signers = dict.fromkeys(review.event.sender for review in reviews)
    fact = decided.RunFact(
        stream=run.stream,
        kind=decided.SELF_REVIEW,
        state=state,
        seq=run.exhausted.seq if run.exhausted else max(review.event.seq for review in reviews),
        round=run.last_round,
        judged=judged,
        approved_by=list(signers) if state == decided.PASSED else [],
    )
    return [fact]


def _outcome(run: GateRun) -> str:
    if run.exhausted:
        return "exhausted"
    if run.converged:
        return "converged"
    return "open" if run.reviews else "no-reviews"
