"""Derives a cycle's outcome: convergence, the break triggers and the decision."""

from ledger.text import counted, first_few, shorten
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
from loop_ledger.projections.model.findings import convergence_score, convergence_status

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
# Each row's exit condition and decision. The numbers are ArcheFlow's.
_DECISION_TABLE = {
    1: ("wiggum_break", "stop"),
    2: ("escalated", "escalate"),
    3: ("escalated", "cycle_back"),
    4: ("approved", "merge"),
    5: ("findings_open", "cycle_back"),
    6: ("max_cycles", "stop"),
}
_FAST_BECOMES_STANDARD = 3


def derive(run: Run, record: CycleRecord, findings: list[TrackedFinding]) -> CycleOutcome:
    """Derive the outcome of the cycle that follows `run.cycles`, and set each finding's life."""
    before = run.cycles[-1].derived.findings if run.cycles else []
    gone = {finding.id: finding for finding in before}
    still_critical = []
    for finding in findings:
        if earlier := gone.pop(finding.id, None):
            finding.life = PERSISTING
            finding.cycles_open = earlier.cycles_open + 1
            if finding.severity == earlier.severity == CRITICAL:
                still_critical.append(finding.id)
        elif finding.id in run.seen.get((finding.file, finding.category), ()):
            finding.life = BACK_AGAIN
    oscillating = []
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
        findings=findings,
        resolved=list(gone.values()),
        convergence=score,
        oscillating=oscillating,
        triggers=_hard_triggers(run, record, oscillating) or _soft_triggers(run, record, score),
        max_cycles=run.max_cycles,
        approvable=approvable,
    )
    outcome.row, outcome.reason = _first_row_that_holds(run, record, outcome, still_critical)
    outcome.exit_condition, outcome.decision = _DECISION_TABLE[outcome.row]
    return outcome


def advance(run: Run, cycle: Cycle) -> None:
    """Add a cycle that has ended to its run."""
    run.cycles.append(cycle)
    for finding in cycle.derived.findings:
        seen = run.seen.setdefault((finding.file, finding.category), {})
        seen[finding.id] = finding, cycle.number
    score = cycle.derived.convergence
    if not run.unchanged_at and score and _is_unchanged(score):
        run.unchanged_at = cycle.number
    if cycle.derived.row == _FAST_BECOMES_STANDARD:
        run.escalated = True
        run.max_cycles = max(run.max_cycles, cycle.number + 1)


def converge(resolved: int, new: int, persistent: int) -> Convergence:
    score = convergence_score(resolved, new, persistent)
    status = convergence_status(score)
    return Convergence(score, status, ACTION_OF_STATUS[status], resolved, new, persistent)


def listing(names: list[str]) -> str:
    return first_few([shorten(name, 120) for name in names], 3)


def _hard_triggers(run: Run, record: CycleRecord, oscillating: list[str]) -> list[Trigger]:
    reasons = record.alarms
    if len(oscillating) > 1:
        reason = f"{listing(oscillating)} left in cycle {len(run.cycles)} and came back"
        reasons = reasons | {"oscillation": reason}
    return [Trigger("hard", code, reasons[code]) for code in _HARD_ORDER if code in reasons]


def _soft_triggers(run: Run, record: CycleRecord, now: Convergence | None) -> list[Trigger]:
    reasons = {}
    if now:
        last = run.cycles[-1].derived.convergence
        if last and max(last.convergence_score, now.convergence_score) < 0.5:
            scores = f"{last.convergence_score:.2f}, then {now.convergence_score:.2f}"
            reasons["low-convergence"] = f"convergence stayed below 0.5 ({scores})"
        if run.unchanged_at or _is_unchanged(now):
            number = run.unchanged_at or len(run.cycles) + 1
            reasons["unchanged"] = f"cycles {number - 1} and {number} have the same findings"
    if budget := record.budget_usd:
        spent = record.spent_usd
        percent = round(spent / budget * 100, 0)
        if percent >= 95:
            reasons["budget"] = f"${spent:.2f} is {percent:.0f}% of the budget of ${budget:.2f}"
    return [Trigger("soft", code, reason) for code, reason in reasons.items()]


def _is_unchanged(convergence: Convergence) -> bool:
    return convergence.persistent > 0 and convergence.new == convergence.resolved == 0


def _first_row_that_holds(
    run: Run, record: CycleRecord, outcome: CycleOutcome, still_critical: list[str]
) -> tuple[int, str]:
    """Pick the row of the decision table, and give the reason for it."""
    number = len(run.cycles) + 1
    if outcome.triggers:
        reasons = "; ".join(trigger.reason for trigger in outcome.triggers)
        return 1, f"{outcome.break_type} break: {reasons}"
    if still_critical:
        return 2, f"still CRITICAL after cycle {number - 1}: {listing(still_critical)}"
    critical = [finding for finding in outcome.findings if finding.severity == CRITICAL]
    by_guardian = sum(GUARDIAN in finding.source for finding in critical)
    if run.workflow == "fast" and not run.escalated and by_guardian > 1:
        return 3, f"guardian found {by_guardian} CRITICAL findings, so the run goes on as standard"
    if outcome.approvable:
        return 4, "no CRITICAL is open, and every review approves"
    obstacles = lack_of_approval(record)
    if critical:
        obstacles.insert(0, f"{counted(len(critical), 'CRITICAL is', 'CRITICALs are')} open")
    reason = ", and ".join(obstacles)
    if number < run.max_cycles:
        return 5, reason
    return 6, f"{reason}, at the limit of {counted(run.max_cycles, 'cycle')}"


def lack_of_approval(record: CycleRecord) -> list[str]:
    """List the ways in which a cycle's verdicts fall short of an approval."""
    faults = []
    if against := [role for role, verdict in record.verdicts.items() if not verdict.approves]:
        faults.append(f"{listing(against)} did not approve")
    if GUARDIAN not in record.verdicts:
        faults.append("guardian gave no verdict")
    return faults
