"""Scores each reviewer of a run, for the table `reviewer_scores`. No rule reads this."""

import math

import msgspec

from ledger.vocabulary.cycle import AgentCompleted
from loop_ledger.projections.cycle.policy import INFO, role_order
from loop_ledger.projections.cycle.state import Run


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


def effectiveness(run: Run) -> dict[str, Effectiveness]:
    """Score each role that gave a verdict, once the run has completed."""
    roles = {verdict.role for _, verdict in run.verdicts} if run.completed else set()
    return {role: _of_role(run, role) for role in sorted(roles, key=role_order)}


def _of_role(run: Run, role: str) -> Effectiveness:
    verdicts = [verdict for _, verdict in run.verdicts]
    findings = [f for verdict in verdicts if verdict.role == role for f in verdict.findings]
    total = len(findings)
    useful = sum(f.severity != INFO and f.fix_required is not False for f in findings)
    fixes = sum(fix.fields.source == role for fix in run.fixes)
    turns = [c.usd for c in run.costs if c.role == role and c.event.type == AgentCompleted.TYPE]
    clean = sum(v.role != role and v.approves and not v.findings for v in verdicts)
    signal = useful / total if total else 0.0
    fix_rate = fixes / total if total else 0.0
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
    return Effectiveness(
        signal_to_noise=_rounded(signal),
        fix_rate=_rounded(fix_rate),
        cost_efficiency=_rounded(efficiency, 10),
        accuracy=_rounded(accuracy),
        cycle_impact=impact,
        composite_score=_rounded(composite),
        findings_total=total,
        findings_useful=useful,
        fixes_applied=fixes,
    )


def _rounded(value: float, steps: int = 100) -> float:
    """Round half up, as ArcheFlow does. The bound keeps a cost near zero from overflowing."""
    return math.floor(min(value, 1e300) * steps + 0.5) / steps
