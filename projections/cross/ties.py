"""Finds the observed call that wrote an entry. The environment has no say in it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ledger.vocabulary.session import STREAM_PREFIX
from loop_ledger.projections.loop.facts import AppliedStep, LoopRecord
from loop_ledger.projections.loop.policy import same_repo, shorter_names
from loop_ledger.projections.model.moments import Moment
from loop_ledger.projections.model.problems import Problem, Rule
from loop_ledger.projections.session.facts import SessionFact, StepCall

_NAMELESS = STREAM_PREFIX + "unknown"  # Payloads with no session id, which may be anybody's.


class Tie(NamedTuple):
    session: SessionFact
    call: StepCall

    @property
    def agent(self) -> tuple[str, str | None] | None:
        stream = self.session.stream
        return None if stream == _NAMELESS else (stream, self.call.agent_id)

    @property
    def seq(self) -> int:
        return self.call.span.start.seq or self.call.span.seq


def call_behind(
    entry: Moment,
    event_type: str,
    signer: str,
    targets: Collection[str],
    sessions: Sequence[SessionFact],
) -> Tie | None:
    """The one call that was running then, and whose command writes such an entry."""
    if entry.late:
        return None
    fitting = {
        (session.stream, call.span): Tie(session, call)
        for session in sessions
        for call in session.steps
        if event_type.startswith(call.writes)
        and (call.target is None or call.target in targets)
        and call.signer in (None, signer)
        and call.span.holds(entry)
    }
    return fitting.popitem()[1] if len(fitting) == 1 else None


def tie_of(step: AppliedStep, loop: LoopRecord, sessions: Sequence[SessionFact]) -> Tie | None:
    return call_behind(step.moment, step.type, step.sender, loop.targets, sessions)


def is_in_repo(named: str | None, observed: str | None) -> bool:
    """Whether a loop's repository is the one that a hook names. Old loops have shorter names."""
    return observed is None or any(
        same_repo(named, n) for n in (observed, *shorter_names(observed))
    )


def raised(rule: Rule, stream: str, entry: Moment, message: str, *evidence: int) -> Problem:
    seqs = tuple(sorted(set(evidence) - {entry.seq}))
    return Problem(rule.id, rule.severity, stream, entry.seq, message, evidence=seqs, at=entry.at)
