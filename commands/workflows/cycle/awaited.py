"""Says whom `ledger act` must still hear before it decides a cycle."""

from collections.abc import Iterator

from ledger.errors import RefusedError
from loop_ledger.projections.cycle.state import Cycle, Run


def require_all_heard(run: Run, cycle: Cycle) -> None:
    """Refuse `cycle`, the last of `run`, if a verdict that it needs is missing.

    A run that must stop whatever the reviewers say need not wait for them.
    """
    triggers = cycle.derived.triggers
    if any(t.code not in ("oscillation", "low-convergence", "unchanged") for t in triggers):
        return
    if reasons := [*_unsigned(run, cycle), *_unheard(run, cycle), *_outdated(cycle)]:
        raise RefusedError(
            f"cycle {cycle.number} cannot be decided yet: {'; '.join(reasons)}. Have that reviewer "
            f"run `ledger verdict FILE --run {run.run_id} --as NAME`, or a human give the role's "
            "verdict.",
            code="awaiting-verdict",
        )


def _unsigned(run: Run, cycle: Cycle) -> Iterator[str]:
    for role, verdict in cycle.record.verdicts.items():
        if role in run.reviewers and verdict.event.imported_from:
            yield f"{run.reviewers[role]} is the {role}, and has not signed that review"


def _unheard(run: Run, cycle: Cycle) -> Iterator[str]:
    for before in run.cycles[-2:-1]:
        for role, verdict in before.record.verdicts.items():
            if verdict.objects and role not in cycle.record.verdicts:
                yield f"{role} objected in cycle {before.number}, and has not reviewed since"


def _outdated(cycle: Cycle) -> Iterator[str]:
    judged = cycle.recorded.judged
    if judged and cycle.recorded_decision == "merge":
        for role, verdict in cycle.record.verdicts.items():
            if verdict.judged and verdict.judged.differs_from(judged):
                head = verdict.judged.head
                yield f"{role} approved other files, at {head} (--commit decides on a commit)"
