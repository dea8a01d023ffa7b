"""Presents a run as JSON and as text: a grid of its findings by cycle, then each decision."""

import msgspec

from loop_ledger.projections.cycle.policy import RANK
from loop_ledger.projections.cycle.state import (
    BACK_AGAIN,
    RESOLVED,
    Cycle,
    RoleVerdict,
    Run,
    TrackedFinding,
)

_MOST_ROWS = 15
_MOST_CYCLES = 12
_LONGEST_ID = 56


def summarize(run: Run) -> dict[str, object]:
    return {
        "stream": run.stream,
        "run_id": run.run_id,
        "workflow": run.workflow,
        "status": run.status,
        "cycles": [summarize_cycle(cycle) for cycle in run.cycles],
    }


def summarize_cycle(cycle: Cycle) -> dict[str, object]:
    derived = cycle.derived
    lives = [(finding, finding.life) for finding in derived.findings]
    lives += [(finding, RESOLVED) for finding in derived.resolved]
    return {
        "cycle": cycle.number,
        "verdicts": {role: verdict_word(given) for role, given in cycle.record.verdicts.items()},
        "findings": [{"id": f.id, "severity": f.severity, "life": life} for f, life in lives],
        "convergence": derived.convergence and msgspec.structs.asdict(derived.convergence),
        "oscillation": _oscillation(derived.oscillating) if cycle.number > 2 else None,
        "break_triggers": [trigger.code for trigger in derived.triggers],
        "exit_condition": derived.exit_condition,
        "decision": derived.decision,
        "reason": derived.reason,
        "recorded_decision": cycle.recorded_decision,
    }


def _oscillation(ids: list[str]) -> dict[str, object]:
    """Report the ids that came back in ArcheFlow's form, which does not count a single one."""
    if len(ids) < 2:
        return {"oscillation_detected": False, "count": 0}
    return {
        "oscillation_detected": True,
        "count": len(ids),
        "finding_ids": ids,
        "action": "hard_wiggum_break",
        "reason": f"{len(ids)} findings were absent in the last cycle, and are back",
    }


def verdict_word(verdict: RoleVerdict) -> str:
    return "APPROVED" if verdict.approves else "REJECTED"


def describe(run: Run) -> list[str]:
    workflow = "fast, then standard" if run.escalated else run.workflow or "no workflow named"
    lines = [f"{run.stream}: {run.status or 'open'} ({workflow}; limit {run.max_cycles})"]
    lines += ["  " + line for line in grid(run)]
    lines += [f"  {_cycle_line(cycle)}" for cycle in run.cycles[-_MOST_CYCLES:]]
    if waiting := run.open.verdicts.values():
        given = ", ".join(f"{_reviewer(v)} {verdict_word(v)}" for v in waiting)
        lines.append(f"  cycle {len(run.cycles) + 1}: not decided yet; {given}")
    return lines


def grid(run: Run) -> list[str]:
    """Draw a row for each finding, with its severity's initial in each cycle that has it."""
    cycles = run.cycles[-_MOST_CYCLES:]
    rows: dict[str, dict[int, TrackedFinding]] = {}
    for cycle in cycles:
        for finding in cycle.derived.findings:
            rows.setdefault(finding.id, {})[cycle.number] = finding
    if not rows:
        return []
    last = cycles[-1].number

    def urgency(id: str) -> tuple[bool, int, int, str]:
        row = rows[id]
        return last not in row, min(RANK[f.severity] for f in row.values()), -len(row), id

    shown = {id: _fitted(id) for id in sorted(rows, key=urgency)[:_MOST_ROWS]}
    width = max(len("finding"), *map(len, shown.values()))
    step = len(str(last)) + 2
    lines = ["finding".ljust(width) + "".join(f"{cycle.number:>{step}}" for cycle in cycles)]
    for id, name in shown.items():
        row = rows[id]
        marks = (row[c.number].severity[0] if c.number in row else "." for c in cycles)
        cells = "".join(mark.rjust(step) for mark in marks)
        lines.append(f"{name.ljust(width)}{cells}  {_fate(row.get(last))}")
    if hidden := len(rows) - len(shown):
        lines.append(f"... and {hidden:,} more: use --json")
    return lines


def _fitted(id: str) -> str:
    return id if len(id) <= _LONGEST_ID else "..." + id[3 - _LONGEST_ID :]


def _fate(finding: TrackedFinding | None) -> str:
    if finding is None:
        return RESOLVED
    if finding.life == BACK_AGAIN:
        return "BACK AGAIN"
    return "new" if finding.cycles_open == 1 else f"open for {finding.cycles_open} cycles"


def _cycle_line(cycle: Cycle) -> str:
    derived = cycle.derived
    line = f"cycle {cycle.number}: {derived.decision} ({derived.exit_condition})"
    if cycle.recorded_decision not in (None, derived.decision):
        line += f", BUT RECORDED {cycle.recorded_decision}"
    if score := derived.convergence:
        line += f"; {score.status} {score.convergence_score:.2f}"
    if derived.triggers:
        line += f"; {derived.break_type} break: {', '.join(t.code for t in derived.triggers)}"
    if stand_ins := [_reviewer(v) for v in cycle.record.verdicts.values() if _is_stand_in(v)]:
        line += f"; {', '.join(stand_ins)}"
    return line


def _is_stand_in(verdict: RoleVerdict) -> bool:
    return not verdict.event.imported_from and verdict.event.actor.lower() != verdict.role


def _reviewer(verdict: RoleVerdict) -> str:
    return f"{verdict.event.actor} as {verdict.role}" if _is_stand_in(verdict) else verdict.role
