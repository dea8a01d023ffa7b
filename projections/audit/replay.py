"""The audit of a verified history, and its form as JSON."""

import msgspec

from ledger.verify.whole import Verified
from loop_ledger.projections.audit.admission import trust_facts
from loop_ledger.projections.audit.rulebook import WORKFLOWS
from loop_ledger.projections.audit.streams import (
    History,
    StreamAudit,
    audit_stream,
    audited_with,
    newest_clock,
    problems_as_of,
)
from loop_ledger.projections.model.problems import Problem


class Replay(msgspec.Struct):
    verified: Verified
    audits: list[StreamAudit]
    problems: list[Problem]

    def passes(self, *, strict: bool = False) -> bool:
        failing = (p.fails or (strict and p.waived_by is None) for p in self.problems)
        return self.verified.error is None and not any(failing)


def replay(
    history: History,
    verified: Verified,
    *,
    stream: str | None = None,
    until: int | str | None = None,
) -> Replay:
    """Audit the intact part of `history`, using it up. `until` is a seq or a stored-form time."""
    if verified.error is not None:
        history.keep(lambda event: event.seq <= verified.size)
    if isinstance(until, int):
        history.keep(lambda event: event.seq <= until)
    elif until is not None:
        history.keep(lambda event: event.occurred_at <= until)
    facts = trust_facts(verified.trust, frozenset(verified.bad_vouches))
    streams = history.streams
    names = list(streams if stream is None else streams.keys() & {audited_with(stream)})
    # Each stream's state takes the memory that its events leave.
    audits = [audit_stream(name, streams.pop(name), facts) for name in names]
    as_of = newest_clock(audits)
    if streams and any(problem.due for audit in audits for problem in audit.problems):
        # Time rules run on the clock of all streams, so that one stream reads as it does in full.
        others = (audit_stream(name, events, facts) for name, events in streams.items())
        as_of = max(as_of, newest_clock(others))
    return Replay(verified, audits, [p for audit in audits for p in problems_as_of(audit, as_of)])


def summarize(result: Replay) -> dict[str, object]:
    """The fields of `replay --json` that come from the folds."""
    summary: dict[str, object] = {
        workflow.name: [
            workflow.summarize(audit.states[workflow.name])
            for audit in result.audits
            if workflow.name in audit.states
        ]
        for workflow in WORKFLOWS
    }
    return summary | {"problems": [summarize_problem(problem) for problem in result.problems]}


def summarize_problem(problem: Problem) -> dict[str, object]:
    return {
        "rule": problem.rule,
        "severity": problem.severity,
        "stream": problem.stream,
        "seq": problem.seq,
        "message": problem.message,
        "waived": problem.waived_by is not None,
    }
