"""What a run tells the receipt, and the rule that looks for edits after an approval."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from loop_ledger.projections.cycle.findings import endings
from loop_ledger.projections.cycle.state import Cycle, RoleVerdict, Run
from loop_ledger.projections.model import decided, subjects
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
    if run.cycles and (judged := run.cycles[-1].recorded.judged):
        last = run.cycles[-1]
        state = state_of(run)
        standing = decided.RunFact(
            stream=run.stream,
            kind=decided.CYCLE,
            state=state,
            seq=last.event.seq,
            round=last.number,
            judged=[judged],
            approved_by=approvers(last) if state == decided.PASSED else [],
            findings=dict(Counter(disposition for disposition, _ in endings(run).values())),
        )
        facts.append(standing)
    return facts


def state_of(run: Run) -> str:
    """Say how a run stands. A merge passes only if the rules give it, and nobody objects."""
    if not run.cycles:
        return decided.OPEN
    last = run.cycles[-1]
    if last.derived.exit_condition == "max_cycles":
        return decided.EXHAUSTED
    decisions = {last.recorded_decision or last.derived.decision, last.derived.decision}
    if (
        run.has_erased_boundary  # It may have been a stop.
        or run.status in ("stopped", "wiggum_break", "failed")
        or "stop" in (last.derived.decision, *(cycle.recorded_decision for cycle in run.cycles))
        or ("escalate" in decisions and not run.has_continued(last.number))
    ):
        return decided.STOPPED
    if decisions != {"merge"}:
        return decided.OPEN
    verdicts = [*last.record.verdicts.values(), *run.open.verdicts.values()]
    return decided.STOPPED if any(verdict.objects for verdict in verdicts) else decided.PASSED


def approvers(cycle: Cycle) -> list[str]:
    """Name who signed each approval or, for a review file, the role that it names."""
    verdicts = cycle.record.verdicts.values()
    names = (v.role if v.event.imported_from else v.event.actor for v in verdicts if v.approves)
    return list(dict.fromkeys(names))


def _given_at(verdict: RoleVerdict, cycle: Cycle) -> Moment:
    """Date a verdict. `ledger act` goes by the review's file, and a log has only whole seconds."""
    event = verdict.event
    if not event.imported_from:
        return moment_of(event)
    if verdict.role in cycle.record.reviews and not cycle.event.imported_from:
        return moment_of(cycle.record.reviews[verdict.role][0])
    return Moment(event.seq, shifted(event.occurred_at, 1), late=True)
