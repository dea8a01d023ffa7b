"""When a merged cycle's approvals were given, for the rule that looks for edits after them."""

from collections.abc import Iterator

import msgspec

from loop_ledger.projections.cycle.state import Cycle, RoleVerdict, Run
from loop_ledger.projections.model import subjects
from loop_ledger.projections.model.facts import Fact
from loop_ledger.projections.model.moments import Moment, moment_of, shifted

_DAY = 86_400
_MAX_DAYS = 31


class RoleApproval(msgspec.Struct, array_like=True, gc=False):
    role: str
    given: Moment
    signer: str


class MergedCycle(Fact, kw_only=True):
    IS_JUDGED = True

    boundary: Moment
    signer: str
    approvals: list[RoleApproval]

    def asks(self) -> Iterator[str]:
        yield subjects.of_stream_steps(self.stream)
        yield subjects.of_hour_steps(self.boundary.at)  # Its command may not spell out the run.
        first = min(approval.given.at for approval in self.approvals)
        for days in range(_MAX_DAYS):
            day = shifted(self.boundary.at, -days * _DAY)
            yield subjects.of_day_edits(day)
            if day[:10] <= first[:10]:
                break


def facts_of(run: Run) -> list[Fact]:
    facts: list[Fact] = []
    for cycle in run.cycles:
        approvals = [
            RoleApproval(verdict.role, _given_at(verdict, cycle), verdict.event.actor)
            for verdict in cycle.record.verdicts.values()
            if verdict.approves
        ]
        if cycle.recorded_decision == "merge" and approvals:
            fact = MergedCycle(
                stream=run.stream,
                boundary=moment_of(cycle.event),
                signer=cycle.event.actor,
                approvals=approvals,
            )
            facts.append(fact)
    return facts


def _given_at(verdict: RoleVerdict, cycle: Cycle) -> Moment:
    """Date a verdict. `ledger act` goes by the review's file, and a log has only whole seconds."""
    event = verdict.event
    if not event.imported_from:
        return moment_of(event)
    if verdict.role in cycle.record.reviews and not cycle.event.imported_from:
        return moment_of(cycle.record.reviews[verdict.role][0])
    return Moment(event.seq, shifted(event.occurred_at, 1), late=True)
