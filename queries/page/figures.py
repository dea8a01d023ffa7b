"""The geometry of the charts, and the arrangement of the grids."""

from datetime import datetime
from itertools import pairwise
from typing import Final

import msgspec

from loop_ledger.projections.cycle.policy import RANK
from loop_ledger.projections.cycle.state import RESOLVED, Cycle
from loop_ledger.projections.loop.state import Step
from loop_ledger.projections.session.checks import Check
from loop_ledger.projections.session.state import Call, Session, Utterance
from loop_ledger.projections.session.story import checks_of, turns_of

# The chart's own units. Scores lie in the upper band, and bars stand in the lower one.
_LEFT = 30
_WIDTH = 284
_SCORE_TOP = 34
_SCORE_HEIGHT = 60
BAR_FOOT = 224
_BAR_HEIGHT = 80
_WAITING_FOR: Final = {
    "awaiting_review": "review",
    "approved": "merge",
    "escalated": "human",
    "timed_out": "human",
}


class Box(msgspec.Struct):
    kind: str
    start: float
    length: float
    label: str


class ChartColumn(msgspec.Struct):
    cycle: Cycle
    x: float
    width: float
    boxes: list[Box]
    top: float
    score_y: float | None


class GridRow(msgspec.Struct):
    id: str
    description: str
    cells: list[tuple[str, str] | None]  # A severity, and the finding's life in that cycle.


def score_y(score: float) -> float:
    return round(_SCORE_TOP + (1 - score) * _SCORE_HEIGHT, 1)


def chart_columns(cycles: list[Cycle]) -> list[ChartColumn]:
    step = _WIDTH / len(cycles)
    unit = _BAR_HEIGHT / max(1, *(len(cycle.derived.findings) for cycle in cycles))
    columns = []
    for index, cycle in enumerate(cycles):
        top = float(BAR_FOOT)
        boxes = []
        for severity, number in cycle.derived.counts.items():
            if number:
                top -= number * unit
                boxes.append(Box(severity, top, number * unit, f"{number} {severity}"))
        score = cycle.derived.convergence
        y = score_y(score.convergence_score) if score else None
        x = _LEFT + step * (index + 0.5)
        columns.append(ChartColumn(cycle, x, min(34, step * 0.6), boxes, top, y))
    return columns


def grid_rows(cycles: list[Cycle]) -> list[GridRow]:
    """A row for each finding: those still open first, then by severity."""
    rows: dict[str, GridRow] = {}
    for index, cycle in enumerate(cycles):
        lives = [(finding, finding.life) for finding in cycle.derived.findings]
        for finding, life in lives + [(finding, RESOLVED) for finding in cycle.derived.resolved]:
            row = rows.setdefault(finding.id, GridRow(finding.id, "", [None] * len(cycles)))
            row.description = finding.description
            row.cells[index] = (finding.severity, life)

    def urgency(row: GridRow) -> tuple[bool, int, str]:
        is_gone = row.cells[-1] is None or row.cells[-1][1] == RESOLVED
        return is_gone, min(RANK[cell[0]] for cell in row.cells if cell), row.id

    return sorted(rows.values(), key=urgency)


def waits(steps: list[Step]) -> list[Box]:
    """What a loop waited for between its steps, in hundredths of the whole time."""
    spans = [
        (_WAITING_FOR.get(a.state, "author"), seconds)
        for a, b in pairwise(steps)
        if (seconds := seconds_between(a.at, b.at)) > 0 and a.state not in ("merged", "closed")
    ]
    total = sum(seconds for _, seconds in spans)
    start = 0.0
    boxes = []
    for kind, seconds in spans:
        length = 100 * seconds / total
        boxes.append(Box(kind, start, length, duration(seconds)))
        start += length
    return boxes


def session_steps(session: Session) -> list[tuple[str, Call | Utterance]]:
    """Each `prompt`, `call` and final `reply`, in order."""
    told: list[tuple[str, Call | Utterance]] = []
    for prompt, steps in turns_of(session):
        if prompt:
            told.append(("prompt", prompt))
        for step in steps:
            if isinstance(step, Call):
                told.append(("call", step))
            elif not step.interim:
                told.append(("reply", step))
    return told


def newest_checks(session: Session) -> list[tuple[Call, Check]]:
    """The newest run of each command, oldest first."""
    runs = reversed(list(checks_of(session)))
    newest: dict[tuple[str, str], tuple[Call, Check]] = {}
    for call, check in runs:
        newest.setdefault((check.kind, check.command), (call, check))
    return list(reversed(newest.values()))


def seconds_between(earlier: str, later: str) -> float:
    return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()


def duration(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"
