"""Whether those who signed were who their keys say: another agent, or a human."""

from collections.abc import Iterator, Sequence

import msgspec

from ledger.vocabulary import review
from ledger.vocabulary.base import HUMANS
from loop_ledger.projections.cross.ties import Tie, call_behind, raised, tie_of
from loop_ledger.projections.loop.facts import AppliedStep, LoopRecord
from loop_ledger.projections.loop.policy import identity_in
from loop_ledger.projections.model import subjects
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.facts import Fact
from loop_ledger.projections.model.moments import Moment, moment_of
from loop_ledger.projections.model.problems import VIOLATION, WARNING, Problem, Rule, Unjudged
from loop_ledger.projections.session.facts import SessionFact

SELF_APPROVED = Rule("loop.self-approved", VIOLATION)
HUMAN_KEY_IN_SESSION = Rule("trust.human-key-in-session", WARNING)

UNTIED_APPROVALS = (
    "Approvals that may be the author's own, as who asked or approved was not observed"
)


class Signature(msgspec.Struct, array_like=True, gc=False):
    moment: Moment
    type: str
    signer: str


class SignedByHumans(Fact, kw_only=True):
    IS_JUDGED = True

    entries: list[Signature]

    def asks(self) -> set[str]:
        return {subjects.of_hour_steps(entry.moment.at) for entry in self.entries}


def signed_by_humans(stream: str, events: list[Event]) -> list[Fact]:
    entries = [Signature(moment_of(e), e.type, e.actor) for e in events if e.role in HUMANS]
    return [SignedByHumans(stream=stream, entries=entries)] if entries else []


def judge_keys(signed: SignedByHumans, sessions: Sequence[SessionFact]) -> Iterator[Problem]:
    stream = signed.stream
    targets = (subjects.of_stream_steps(stream), subjects.of_pull_steps(identity_in(stream)[2]))
    for entry in signed.entries if sessions else ():
        if tie := call_behind(entry.moment, entry.type, entry.signer, targets, sessions):
            message = (
                f"this {entry.type} bears the key of {entry.signer}, a human, and an agent's tool "
                f"call wrote it (entry {tie.seq} of {tie.session.stream})"
            )
            yield raised(HUMAN_KEY_IN_SESSION, stream, entry.moment, message, tie.seq)


def judge_approvals(
    loop: LoopRecord, sessions: Sequence[SessionFact]
) -> Iterator[Problem | Unjudged]:
    askers: dict[object, tuple[AppliedStep, Tie]] = {}
    is_answered = False  # A correction is no second approval.
    for step in loop.steps:
        if step.type not in (review.Requested.TYPE, review.Lgtm.TYPE):
            continue
        tie = tie_of(step, loop, sessions)
        if step.type == review.Requested.TYPE:
            is_answered = False
            if tie and tie.agent:
                askers[tie.agent] = step, tie
        elif not is_answered:
            is_answered = True
            if tie and tie.agent in askers:
                yield _self_approved(loop, *askers[tie.agent], step, tie)
            elif not (askers and tie and tie.agent):
                yield Unjudged(loop.stream, UNTIED_APPROVALS)


def _self_approved(
    loop: LoopRecord, request: AppliedStep, asking: Tie, lgtm: AppliedStep, tie: Tie
) -> Problem:
    message = (
        f"the approval is signed by {lgtm.sender}, and the agent of {tie.session.stream} that gave "
        f"it (entry {tie.seq}) had asked for the review as {request.sender} (entry {asking.seq})"
    )
    evidence = (request.moment.seq, asking.seq, tie.seq)
    return raised(SELF_APPROVED, loop.stream, lgtm.moment, message, *evidence)
