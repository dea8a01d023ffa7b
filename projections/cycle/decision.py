"""Derives a cycle's outcome: convergence, the break triggers and the decision."""

from collections.abc import Iterator

from ledger.text import counted, shorten
from loop_ledger.projections.cycle.policy import CRITICAL, GUARDIAN
from loop_ledger.projections.cycle.state import (
    BACK_AGAIN,
    PERSISTING,
    Convergence,
    Cycle,
    CycleOutcome,
    CycleRecord,
    Run,
    TrackedFinding,
    Trigger,
)

ACTION_OF_STATUS = {
    "converging": "continue",
    "stalling": "continue_with_caution",
    "diverging": "stop_if_2_consecutive",
    "stuck": "stop_immediately",
}
_HARD_ORDER = (
    "shadow-repeat",
    "agent-failures",
    "merge-reverted",
    "oscillation",
    "post-merge-marker",
)
_ESCALATION_ROW = 3


def derive(run: Run, record: CycleRecord, findings: list[TrackedFinding]) -> CycleOutcome:
    """The outcome of the cycle that follows `run.cycles`. Sets the life of each finding."""
    before = run.cycles[-1].derived.findings if run.cycles else []
    gone = {finding.id: finding for finding in before}
    oscillating, repeated = [], []
    for finding in findings:
        if earlier := gone.pop(finding.id, None):
            finding.life, finding.cycles_open = PERSISTING, earlier.cycles_open + 1
            if finding.severity == earlier.severity == CRITICAL:
                repeated.append(finding.id)
        elif finding.id in run.seen.get((finding.file, finding.category), ()):
            finding.life = BACK_AGAIN
    if len(run.cycles) > 1:
        skipped = {f.id for f in run.cycles[-2].derived.findings} - {f.id for f in before}
        oscillating = sorted(finding.id for finding in findings if finding.id in skipped)
    persistent = len(before) - len(gone)
    score = converge(len(gone), len(findings) - persistent, persistent) if run.cycles else None
    verdicts = record.verdicts
    approvable = (
        GUARDIAN in verdicts
        and all(verdict.approves for verdict in verdicts.values())
        and not (findings and findings[0].severity == CRITICAL)
    )
    outcome = CycleOutcome(
        findings, list(gone.values()), score, oscillating, [], run.max_cycles, approvable
    )
    outcome.triggers = _hard(run, record, oscillating) or list(_soft(run, record, outcome))
    decided = _decide(run, record, outcome, repeated)
    outcome.row, outcome.exit_condition, outcome.decision, outcome.reason = decided
    return outcome


def advance(run: Run, cycle: Cycle) -> None:
    run.cycles.append(cycle)
    for finding in cycle.derived.findings:
        kind = run.seen.setdefault((finding.file, finding.category), {})
        kind[finding.id] = finding, cycle.number
    if not run.unchanged_at and (score := cycle.derived.convergence) and _is_unchanged(score):
        run.unchanged_at = cycle.number
    if cycle.derived.row == _ESCALATION_ROW:
        run.escalated, run.max_cycles = True, max(run.max_cycles, cycle.number + 1)


def converge(resolved: int, new: int, persistent: int) -> Convergence:
    moved = resolved + new
    score = float(format(resolved / moved, ".2f")) if moved else float(not persistent)
    if score >= 0.5:
        status = "converging" if score > 0.8 else "stalling"
    else:
        status = "diverging" if score else "stuck"
    return Convergence(score, status, ACTION_OF_STATUS[status], resolved, new, persistent)


def listing(names: list[str], most: int = 3) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(shorten(name, 120) for name in names[:most]) + rest


def _hard(run: Run, record: CycleRecord, oscillating: list[str]) -> list[Trigger]:
    reasons = record.alarms
    if len(oscillating) > 1:
        reason = f"{listing(oscillating)} left in cycle {len(run.cycles)} and came back"
        reasons = reasons | {"oscillation": reason}
    return [Trigger("hard", code, reasons[code]) for code in _HARD_ORDER if code in reasons]


def _soft(run: Run, record: CycleRecord, outcome: CycleOutcome) -> Iterator[Trigger]:
    if now := outcome.convergence:
        last = run.cycles[-1].derived.convergence
        if last and max(last.convergence_score, now.convergence_score) < 0.5:
            scores = f"{last.convergence_score:.2f}, then {now.convergence_score:.2f}"
            yield Trigger("soft", "low-convergence", f"convergence stayed below 0.5 ({scores})")
        number = len(run.cycles) + 1
        if stalled := run.unchanged_at or (_is_unchanged(now) and number):
            reason = f"cycles {stalled - 1} and {stalled} have the same findings"
            yield Trigger("soft", "unchanged", reason)
    spent, budget = record.spent_usd, record.budget_usd
    if budget and float(share := format(spent / budget * 100, ".0f")) >= 95:
        yield Trigger("soft", "budget", f"${spent:.2f} is {share}% of the budget of ${budget:.2f}")


def _is_unchanged(convergence: Convergence) -> bool:
    return convergence.persistent > 0 and convergence.new == convergence.resolved == 0


def _decide(
    run: Run, record: CycleRecord, outcome: CycleOutcome, repeated: list[str]
) -> tuple[int, str, str, str]:
    number = len(run.cycles) + 1
    critical = [finding for finding in outcome.findings if finding.severity == CRITICAL]
    if outcome.triggers:
        reasons = "; ".join(trigger.reason for trigger in outcome.triggers)
        return 1, "wiggum_break", "stop", f"{outcome.break_type} break: {reasons}"
    if repeated:
        reason = f"still CRITICAL after cycle {number - 1}: {listing(repeated)}"
        return 2, "escalated", "escalate", reason
    is_fast = run.workflow == "fast" and not run.escalated
    if is_fast and (count := sum(GUARDIAN in finding.source for finding in critical)) > 1:
        reason = f"guardian found {count} CRITICAL findings, so the run goes on as standard"
        return _ESCALATION_ROW, "escalated", "cycle_back", reason
    if outcome.approvable:
        return 4, "approved", "merge", "no CRITICAL is open, and every review approves"
    obstacles = [f"{counted(len(critical), 'CRITICAL is', 'CRITICALs are')} open"] * bool(critical)
    reason = ", and ".join(obstacles + lack_of_approval(record))
    if number < run.max_cycles:
        return 5, "findings_open", "cycle_back", reason
    return 6, "max_cycles", "stop", f"{reason}, at the limit of {counted(run.max_cycles, 'cycle')}"


def lack_of_approval(record: CycleRecord) -> list[str]:
    against = [role for role, verdict in record.verdicts.items() if not verdict.approves]
    faults = [f"{listing(against)} did not approve"] if against else []
    return faults if GUARDIAN in record.verdicts else [*faults, "guardian gave no verdict"]
