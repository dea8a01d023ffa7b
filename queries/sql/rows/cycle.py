"""Rows of the findings cycle."""

from collections.abc import Iterator

from msgspec.structs import asdict

from loop_ledger.projections.cycle.effectiveness import effectiveness
from loop_ledger.projections.cycle.state import RESOLVED, Cycle, Run
from loop_ledger.projections.cycle.summary import verdict_word
from loop_ledger.projections.model.event import Event
from loop_ledger.queries.sql import schema
from loop_ledger.queries.sql.rows.common import opening, span
from loop_ledger.queries.sql.table import Row


def rows(run: Run, events: list[Event]) -> Iterator[Row]:
    yield schema.Run(
        *span(events),
        run.run_id,
        run.task,
        run.workflow,
        run.status,
        len(run.cycles),
        run.max_cycles,
        run.cost_usd,
        run.budget_usd,
    )
    for cycle in run.cycles:
        yield _cycle(run, cycle)
        yield from _findings(run, cycle)
    for _, verdict in run.verdicts:
        event, word = verdict.event, verdict_word(verdict)
        yield schema.Verdict(*opening(event), event.type, event.sender, word, verdict.role, None)
    for cost in run.costs:
        if cost.usd is not None:
            spender = cost.role or cost.event.sender
            yield schema.Cost(*opening(cost.event), cost.event.type, spender, cost.model, cost.usd)
    for role, score in effectiveness(run).items():
        spent = sum(cost.usd or 0.0 for cost in run.costs if cost.role == role)
        start = opening(run.completed or run.last)
        yield schema.ReviewerScore(*start, run.run_id, role, spent, **asdict(score))


def _cycle(run: Run, cycle: Cycle) -> schema.Cycle:
    derived = cycle.derived
    counts, score = derived.counts, derived.convergence
    return schema.Cycle(
        *opening(cycle.event),
        run.run_id,
        cycle.number,
        counts["critical"],
        counts["warning"],
        counts["info"],
        score.convergence_score if score else None,
        score.status if score else None,
        score.resolved if score else None,
        score.new if score else None,
        score.persistent if score else None,
        [trigger.code for trigger in derived.triggers],
        derived.exit_condition,
        derived.decision,
        cycle.recorded_decision,
    )


def _findings(run: Run, cycle: Cycle) -> Iterator[Row]:
    start = opening(cycle.event)
    for findings, is_gone in ((cycle.derived.findings, False), (cycle.derived.resolved, True)):
        for finding in findings:
            yield schema.Finding(
                *start,
                run.run_id,
                cycle.number,
                finding.id,
                RESOLVED if is_gone else finding.life,
                not is_gone and cycle is run.cycles[-1],
                finding.cycles_open,
                finding.severity,
                finding.file,
                finding.line,
                finding.category,
                finding.source,
                finding.routes_to,
                finding.description,
            )
