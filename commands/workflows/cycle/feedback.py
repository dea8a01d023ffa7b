"""Writes the text of `act-feedback.md`, trimmed step by step to fit an agent's prompt."""

import msgspec

from ledger.text import shorten
from loop_ledger.projections.cycle.policy import CREATOR, INFO, MAKER, WARNING, role_order
from loop_ledger.projections.cycle.state import Cycle, TrackedFinding

MOST_CHARACTERS = 2000
_ROUTED_HEADS = ("#", "Source", "Severity", "Category", "Location", "Issue", "Cycles open")
_RESOLVED_HEADS = ("#", "Source", "Issue", "How resolved")


class ActFeedback(msgspec.Struct):
    text: str
    trim_steps: int
    next_phase: str


def feedback_for(cycle: Cycle) -> ActFeedback:
    findings, resolved = cycle.derived.findings, cycle.derived.resolved
    tables = [
        [finding for finding in findings if finding.routes_to != MAKER],
        [finding for finding in findings if finding.routes_to == MAKER],
        resolved,
    ]
    steps = 0
    for trim in (_without_info, _with_warnings_folded, _without_resolved, _with_issues_cut):
        if len(_render(cycle.number, tables)) <= MOST_CHARACTERS:
            break
        tables = trim(tables)
        steps += 1
    return ActFeedback(_render(cycle.number, tables), steps, "plan" if tables[0] else "do")


_Tables = list[list[TrackedFinding]]  # The Creator's, the Maker's, and the resolved.


def _without_info(tables: _Tables) -> _Tables:
    return [[finding for finding in table if finding.severity != INFO] for table in tables]


def _with_warnings_folded(tables: _Tables) -> _Tables:
    return [_folded(tables[0]), _folded(tables[1]), tables[2]]


def _without_resolved(tables: _Tables) -> _Tables:
    return [*tables[:2], []]


def _with_issues_cut(tables: _Tables) -> _Tables:
    return [
        [msgspec.structs.replace(f, description=shorten(f.description, 80)) for f in table]
        for table in tables
    ]


def _folded(table: list[TrackedFinding]) -> list[TrackedFinding]:
    groups: dict[tuple[str, str], list[TrackedFinding]] = {}
    for finding in table:
        key = finding.category if finding.severity == WARNING else finding.id
        groups.setdefault((finding.severity, key), []).append(finding)
    return [group[0] if len(group) == 1 else _as_one(group) for group in groups.values()]


def _as_one(warnings: list[TrackedFinding]) -> TrackedFinding:
    return msgspec.structs.replace(
        warnings[0],
        source=sorted({role for warning in warnings for role in warning.source}, key=role_order),
        file=", ".join(sorted({warning.file for warning in warnings})),
        line=None,
        description=f"{len(warnings)} warnings",
        cycles_open=max(warning.cycles_open for warning in warnings),
    )


def _render(number: int, tables: _Tables) -> str:
    blocks = [f"## Cycle {number} -> Cycle {number + 1}\n"]
    for target, table in zip((CREATOR, MAKER), tables, strict=False):
        rows = [
            [" + ".join(f.source), f.severity, f.category, _place(f), f.description, f.cycles_open]
            for f in table
        ]
        blocks.append(_table(f"{target.title()}-Routed Issues", _ROUTED_HEADS, rows))
    how = f"not reported in cycle {number}"
    rows = [[" + ".join(finding.source), finding.description, how] for finding in tables[2]]
    return "\n".join([*blocks, _table("Resolved This Cycle", _RESOLVED_HEADS, rows)])


def _place(finding: TrackedFinding) -> str:
    return finding.file if finding.line is None else f"{finding.file}:{finding.line}"


def _table(title: str, heads: tuple[str, ...], rows: list[list[object]]) -> str:
    rule = "|".join("-" * (len(head) + 2) for head in heads)
    lines = [f"## {title}", f"| {' | '.join(heads)} |", f"|{rule}|"]
    for number, row in enumerate(rows, 1):
        cells = (" ".join(str(cell).splitlines()).replace("|", "\\|") for cell in [number, *row])
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"
