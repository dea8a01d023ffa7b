"""Rows of the self-review gate."""

from collections.abc import Callable, Iterator

from ledger.vocabulary.gate import GateReview
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.self_review.state import GateRun
from loop_ledger.queries.sql import schema
from loop_ledger.queries.sql.rows.common import opening, span
from loop_ledger.queries.sql.table import Row


def rows(run: GateRun, events: list[Event]) -> Iterator[Row]:
    yield schema.Gate(*span(events), run.run_id, run.tier, run.cap, run.last_round, run.outcome)
    for review in run.reviews.values():
        yield schema.SelfReview(
            *opening(review.event),
            run.run_id,
            review.round,
            review.persona,
            review.event.sender,
            review.score,
            review.severity,
            review.passes,
        )


def _verdict(event: Event) -> Iterator[Row]:
    if review := event.read(GateReview):
        yield schema.Verdict(
            *opening(event), event.type, event.sender, review.severity, review.persona, review.score
        )


OF_EVENT: dict[str, Callable[[Event], Iterator[Row]]] = {GateReview.TYPE: _verdict}
