"""The `gate.*` rules. Each judges an event against the run just before it."""

from collections.abc import Iterator
from typing import Any

from ledger.vocabulary.gate import PERSONAS, as_number
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import VIOLATION, WARNING, Problem, Rule
from loop_ledger.projections.self_review.policy import (
    CAP_OF_TIER,
    band_of,
    cap_of,
)
from loop_ledger.projections.self_review.state import GateCall, GateFields, GateRun, PersonaReview

# Where a run's events come from. These apply to planning runs too.
CHAIN_INVALID = Rule("gate.chain-invalid", VIOLATION)
"""An imported chain fails its own checks. Its lines are then not judged."""
IDENTITY_MISMATCH = Rule("gate.identity-mismatch", VIOLATION)
"""An event names another run id, or another OKR, thread or phase than the run began with."""
KEY_MISMATCH = Rule("gate.key-mismatch", VIOLATION)
"""An imported line embeds a key that is not the one in its epoch's key file."""
UNSEALED = Rule("gate.unsealed", WARNING)
"""No line of an imported chain is signed."""
EPOCH_CHANGED = Rule("gate.epoch-changed", WARNING)
"""An imported line is signed in another epoch than the signed line before it."""

# The rounds of an implementation run.
CALL_FAILED = Rule("gate.call-failed", WARNING)
"""A gate call did not succeed."""
TIER_CHANGED = Rule("gate.tier-changed", VIOLATION)
"""A call's tier is not the run's."""
TIER_UNKNOWN = Rule("gate.tier-unknown", WARNING)
"""A call's tier is not one of the three."""
DECISION_MISMATCH = Rule("gate.decision-mismatch", VIOLATION)
"""A call's recorded cap or answer is wrong for its tier and round."""
PROMPT_PACK_MISSING = Rule("gate.prompt-pack-missing", WARNING)
"""A call found no prompt pack."""
REVIEW_MISSING = Rule("gate.review-missing", WARNING)
"""A call said to proceed, and no review of that persona and round follows it."""
REVIEW_MALFORMED = Rule("gate.review-malformed", VIOLATION)
"""A review's persona, round, score or severity is out of range. It is ignored."""
REVIEW_WITHOUT_GATE = Rule("gate.review-without-gate", VIOLATION)
"""A review has no gate."""
REVIEW_DESPITE_STOP = Rule("gate.review-despite-stop", VIOLATION)
"""A review's gate said to stop."""
ROUND_OVER_CAP = Rule("gate.round-over-cap", VIOLATION)
"""A review's round is above the run's cap."""
ROUND_SKIPPED = Rule("gate.round-skipped", VIOLATION)
"""A persona reviews a round without having reached the one before."""
REVIEW_REPEATED = Rule("gate.review-repeated", WARNING)
"""A persona reviews the same round again. The later review counts."""
SCORE_SEVERITY_MISMATCH = Rule("gate.score-severity-mismatch", WARNING)
"""The severity is not the score's: `PASS` at 1, `MINOR` from 0.85, `MAJOR` from 0.65, else
`BLOCKING`.
"""
REVIEW_AFTER_EXHAUSTED = Rule("gate.review-after-exhausted", VIOLATION)
"""A review follows `gate.exhausted`."""
EXHAUSTED_UNFOUNDED = Rule("gate.exhausted-unfounded", VIOLATION)
"""`gate.exhausted` is repeated, follows convergence, or its `final_round` is not both the last
round reviewed and a cap of at least 1.
"""
EXHAUSTED_MISSING = Rule("gate.exhausted-missing", VIOLATION)
"""Both personas reviewed the last allowed round, one failed, and `gate.exhausted` is absent."""
PERSONA_MISSING = Rule("gate.persona-missing", WARNING)
"""Only one persona reviewed some round."""
UNFINISHED = Rule("gate.unfinished", WARNING)
"""The run is still open, and the rule for a missing `gate.exhausted` does not apply."""


def judge_call(run: GateRun, call: GateCall, fields: GateFields) -> Iterator[Problem]:
    event = call.event
    cap = cap_of(call.tier)
    if run.cap is not None and call.tier != run.tier:
        yield TIER_CHANGED.at(event, f"the gate was given tier {call.tier}; expected {run.tier}")
    if call.tier not in CAP_OF_TIER:
        known = ", ".join(CAP_OF_TIER)
        yield TIER_UNKNOWN.at(event, f"tier {call.tier} allows no round; expected one of {known}")
    proceed = call.round is not None and call.round <= cap
    if as_number(fields.max_auto_rounds) != cap or call.proceed is not proceed:
        yield DECISION_MISMATCH.at(
            event,
            f"for tier {call.tier}, round {fields.round}, the gate recorded cap "
            f"{fields.max_auto_rounds} and proceed {call.proceed}; expected {cap} and {proceed}",
        )
    if fields.prompt_pack_found is False:
        yield PROMPT_PACK_MISSING.at(event, f"the gate found no prompt pack for {call.persona}")


def judge_review(run: GateRun, review: PersonaReview) -> Iterator[Problem]:
    event = review.event
    persona = review.persona
    number = review.round
    calls = run.calls.get((persona, number))
    if not calls:
        message = f"{persona} reviewed round {number}; expected a gate call for it first"
        yield REVIEW_WITHOUT_GATE.at(event, message)
    elif calls[-1].proceed is False:
        message = f"{persona} reviewed round {number}, though entry {calls[-1].event.seq} said stop"
        yield REVIEW_DESPITE_STOP.at(event, message)
    if run.cap is not None and number > run.cap:
        message = f"{persona} reviewed round {number}; tier {run.tier} allows {run.cap}"
        yield ROUND_OVER_CAP.at(event, message)
    if number > (due := run.highest_round.get(persona, 0) + 1):
        yield ROUND_SKIPPED.at(event, f"{persona} reviewed round {number}; expected round {due}")
    if earlier := run.reviews.get((persona, number)):
        message = f"{persona} reviewed round {number} again, replacing entry {earlier.event.seq}"
        yield REVIEW_REPEATED.at(event, message)
    if review.severity != (band := band_of(review.score)):
        message = f"{persona} marked the score {review.score} {review.severity}; expected {band}"
        yield SCORE_SEVERITY_MISMATCH.at(event, message)
    if run.exhausted:
        message = f"{persona} reviewed after entry {run.exhausted.seq} ended the run as exhausted"
        yield REVIEW_AFTER_EXHAUSTED.at(event, message)


def judge_exhausted(run: GateRun, event: Event, final_round: object) -> Iterator[Problem]:
    if run.exhausted:
        fault = f"entry {run.exhausted.seq} had already said so"
    elif run.converged:
        fault = f"both personas passed round {run.last_round}"
    elif not (run.cap and as_number(final_round) == run.last_round == run.cap):
        fault = (
            f"it names round {final_round}, the last round reviewed is {run.last_round}, and the "
            f"cap is {run.cap}; expected all three equal, and at least 1"
        )
    else:
        return
    yield EXHAUSTED_UNFOUNDED.at(event, f"the run is declared exhausted, but {fault}")


def judge_end(run: GateRun) -> Iterator[Problem]:
    for calls in run.calls.values():
        for call in calls:
            if call.proceed is True and not call.answered:
                message = f"the gate let {call.persona} start round {call.round}; no review follows"
                yield REVIEW_MISSING.at(call.event, message)
    lone = [
        f"round {number} only by {persona}"
        for persona, number in run.reviews
        if any((other, number) not in run.reviews for other in PERSONAS)
    ]
    if lone:
        yield PERSONA_MISSING.in_stream(run.stream, f"reviewed {', '.join(lone)}; expected both")
    if run.outcome != "open":
        return
    if run.cap and run.last_round >= run.cap and len(run.last_reviews) == len(PERSONAS):
        message = f"round {run.last_round} failed at the cap of {run.cap}; expected gate.exhausted"
        yield EXHAUSTED_MISSING.in_stream(run.stream, message)
    else:
        message = f"the run stops in round {run.last_round}; expected both personas to pass"
        yield UNFINISHED.in_stream(run.stream, message)


def judge_identities(run_id: str, steps: list[tuple[Event, GateFields]]) -> Iterator[Problem]:
    """Judge whether all events name the same run. Our own may leave any of the fields out."""
    expected: dict[str, Any] = {"run_id": run_id}
    for event, fields in steps:
        if type(fields.identity) is not dict:
            continue
        faults = [
            f"{name} is {value}; expected {expected[name]}"
            for name, value in fields.identity.items()
            if name in ("run_id", "okr_id", "intent_thread_uuid", "phase")
            and (value is not None or event.imported_from)
            and expected.setdefault(name, value) != value
        ]
        if faults:
            yield IDENTITY_MISMATCH.at(event, ", and ".join(faults))


def judge_keys(steps: list[tuple[Event, GateFields]]) -> Iterator[Problem]:
    epoch = None
    for event, fields in steps:
        if (line := fields.imported_from) is None or line.epoch is None:
            continue
        if line.embedded_key not in (None, line.epoch_key):
            message = f"the line embeds key {line.embedded_key}; its key file has {line.epoch_key}"
            yield KEY_MISMATCH.at(event, message)
        if epoch not in (None, line.epoch):
            message = f"the signing key changes from epoch {epoch} to epoch {line.epoch}"
            yield EPOCH_CHANGED.at(event, message)
        epoch = line.epoch
