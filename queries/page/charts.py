"""The geometry of the charts, and the arrangement of the grids."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, timedelta
from itertools import pairwise
from typing import Final

import msgspec

from loop_ledger.projections.cycle.policy import RANK
from loop_ledger.projections.cycle.state import RESOLVED, Cycle
from loop_ledger.projections.loop.state import Loop, Step

# The charts' own units.
WIDTH: Final = 320
FOOT: Final = 90
_HEIGHT: Final = 72
_WIDEST_BAR: Final = 34
_MOST_BARS: Final = 12
_WAITING_FOR: Final = {
    "awaiting_review": "review",
    "approved": "merge",
    "escalated": "human",
    "timed_out": "human",
}


class Stack(msgspec.Struct):
    """What one bar stands for: a round, a cycle or a week."""

    label: str
    counts: Mapping[str, int]  # By kind, from the bottom.
    score: float | None = None  # Of convergence.

    @property
    def total(self) -> int:
        return sum(self.counts.values())


class Box(msgspec.Struct):
    kind: str
    start: float
    length: float
    label: str


class Bar(msgspec.Struct):
    stack: Stack
    x: float  # Of its middle.
    width: float
    top: float
    boxes: list[Box]


class GridRow(msgspec.Struct):
    id: str
    description: str
    cells: list[tuple[str, str] | None]  # A severity, and the finding's life in that cycle.


def bars(stacks: Sequence[Stack]) -> list[Bar]:
    unit = _HEIGHT / max(1, *(stack.total for stack in stacks))
    step = WIDTH / len(stacks)
    placed = []
    for index, stack in enumerate(stacks):
        top = float(FOOT)
        boxes = []
        for kind, number in stack.counts.items():
            if number:
                top -= number * unit
                boxes.append(Box(kind, top, number * unit, f"{number:,} {kind}"))
        width = min(_WIDEST_BAR, step * 0.6)
        placed.append(Bar(stack, step * (index + 0.5), width, top, boxes))
    return placed


def cycle_rounds(cycles: list[Cycle]) -> list[Stack]:
    rounds = []
    for cycle in cycles:
        convergence = cycle.derived.convergence
        score = convergence.convergence_score if convergence else None
        rounds.append(Stack(str(cycle.number), cycle.derived.counts, score))
    return rounds


def loop_rounds(loop: Loop) -> list[Stack]:
    """Counts the findings that each verdict left open. Gives nothing if there never were any."""
    rounds = []
    for request in loop.rounds[-_MOST_BARS:]:
        if (verdict := request.verdict) is None:
            continue
        stack = Stack(str(request.round), {"critical": verdict.blocking_count or 0})
        if left := verdict.progress:
            stack.counts = {"critical": left.critical, "warning": left.warning, "info": left.info}
            stack.score = left.score if request.round > 1 else None
        rounds.append(stack)
    return rounds if any(stack.total for stack in rounds) else []


def week_stacks(findings: Iterable[tuple[str, str]]) -> list[Stack]:
    """Counts findings, each a time and a disposition, by week. A week is named by its Monday."""
    counts = Counter((_monday_of(time), disposition) for time, disposition in findings)
    if not counts:
        return []
    first = min(counts)[0]
    last = max(counts)[0]
    weeks = min((last - first).days // 7 + 1, _MOST_BARS)
    mondays = [last - timedelta(weeks=back) for back in reversed(range(weeks))]
    kinds = ("open", "disputed", "withdrawn", "nit", "fixed")
    return [Stack(str(day), {kind: counts[day, kind] for kind in kinds}) for day in mondays]


def _monday_of(time: str) -> date:
    day = date.fromisoformat(time[:10])
    return day - timedelta(days=day.weekday())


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


def seconds_between(earlier: str, later: str) -> float:
    return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()


def duration(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"
