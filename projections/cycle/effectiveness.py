"""How much each reviewer was worth. No rule reads this, so a replay does not compute it."""

import math
from collections.abc import Sequence

import msgspec

from ledger.vocabulary.cycle import AgentCompleted
from loop_ledger.projections.cycle.policy import INFO, role_order
from loop_ledger.projections.cycle.state import Run

_RUNS_AVERAGED = 10


class Effectiveness(msgspec.Struct):
    signal_to_noise: float
    fix_rate: float
    cost_efficiency: float
    accuracy: float
    cycle_impact: bool
    composite_score: float
    findings_total: int
    findings_useful: int
    fixes_applied: int


class Standing(msgspec.Struct):
    """One role across runs."""

    average: float
    recommendation: str
    trend: str


def effectiveness(run: Run) -> dict[str, Effectiveness]:
    """By role, for a run that has completed."""
    roles = {verdict.role for _, verdict in run.verdicts} if run.completed else set()
    return {role: _of_role(run, role) for role in sorted(roles, key=role_order)}


def standing(composites: Sequence[float]) -> Standing:
    """`composites` are one role's scores, oldest run first. There is at least one."""
    newest = composites[-_RUNS_AVERAGED:]
    average = _rounded(sum(newest) / len(newest))
    advice = "keep" if average >= 0.7 else "optimize" if average >= 0.4 else "consider_removing"
    if len(newest) < _RUNS_AVERAGED:
        return Standing(average, advice, "n/a")
    change = round((sum(newest[5:]) - sum(newest[:5])) / 5, 9)
    trend = "improving" if change > 0.05 else "declining" if change < -0.05 else "stable"
    return Standing(average, advice, trend)


def _of_role(run: Run, role: str) -> Effectiveness:
    verdicts = [verdict for _, verdict in run.verdicts]
    findings = [f for verdict in verdicts if verdict.role == role for f in verdict.findings]
    total = len(findings)
    useful = sum(f.severity != INFO and f.fix_required is not False for f in findings)
    fixes = sum(fix.fields.source == role for fix in run.fixes)
    turns = [c.usd for c in run.costs if c.role == role and c.event.type == AgentCompleted.TYPE]
    clean = sum(v.role != role and v.approves and not v.findings for v in verdicts)
    signal, fix_rate = (useful / total, fixes / total) if total else (0.0, 0.0)
    efficiency = useful / turns[-1] if turns and turns[-1] else 0.0
    accuracy = 1 - clean / len(verdicts) * 0.5 if total else 1.0
    impact = bool(fixes and run.cycles and run.cycles[-1].recorded_decision == "merge")
    composite = (
        0.30 * signal
        + 0.25 * fix_rate
        + 0.20 * min(1, efficiency / 100)
        + 0.15 * accuracy
        + 0.10 * impact
    )
    rates = (_rounded(signal), _rounded(fix_rate), _rounded(efficiency, 10), _rounded(accuracy))
    return Effectiveness(*rates, impact, _rounded(composite), total, useful, fixes)


def _rounded(value: float, steps: int = 100) -> float:
    """Half rounds up, as in ArcheFlow. A cost near zero must not overflow."""
    return math.floor(min(value, 1e300) * steps + 0.5) / steps
