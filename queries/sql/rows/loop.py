"""Rows of the review loop."""

from collections.abc import Callable, Iterator

import msgspec

from ledger.vocabulary import review
from loop_ledger.projections.loop.guidance import next_of
from loop_ledger.projections.loop.inputs import SHAPES
from loop_ledger.projections.loop.state import Loop, Request, Verdict
from loop_ledger.projections.model.event import Event
from loop_ledger.queries.sql import schema
from loop_ledger.queries.sql.rows.common import opening, span
from loop_ledger.queries.sql.table import Row, Time


class _Envelope(msgspec.Struct, gc=False):
    to: str | list[str] | None = None
    subject: str | None = None
    telemetry: review.Telemetry | None = None


def rows(loop: Loop, events: list[Event]) -> Iterator[Row]:
    upcoming = next_of(loop)
    yield schema.Loop(
        *span(events),
        loop.project,
        loop.repo,
        loop.pr,
        loop.author,
        loop.reviewer,
        loop.state,
        Time(loop.since) if loop.since else None,
        loop.rounds_used,
        loop.cap,
        loop.head,
        upcoming.owed_by,
        upcoming.action,
    )
    senders = {step.seq: step.sender for step in loop.timeline}
    for request in loop.rounds:
        yield _round(loop, request)
        # One verdict can answer several requests of a round.
        if (given := request.verdict) and (sender := senders.pop(given.seq, None)):
            start = given.seq, loop.stream, Time(given.at), f"review.{given.kind}"
            yield schema.Verdict(*start, sender, _word(given), given.head, None)
    for nit in loop.nits.values():
        yield schema.Nit(
            nit.seq,
            loop.stream,
            Time(nit.at),
            nit.nit_id,
            nit.tier,
            nit.summary,
            nit.owner,
            nit.status,
            nit.is_open,
            nit.tracking_ref,
            nit.updated_seq,
        )


def _word(verdict: Verdict) -> str:
    return "approved" if verdict.approves else "changes_requested"


def _round(loop: Loop, request: Request) -> schema.Round:
    verdict = request.verdict
    return schema.Round(
        request.seq,
        loop.stream,
        Time(request.at),
        request.round,
        request.head,
        request.status,
        bool(request.direction),
        verdict.seq if verdict else None,
        Time(verdict.at) if verdict else None,
        _word(verdict) if verdict else None,
        verdict.blocking_count if verdict else None,
        verdict.escalation if verdict else None,
    )


def _message(event: Event) -> Iterator[Row]:
    if (sent := event.read(_Envelope)) is None:
        return
    start, sender = (*opening(event), event.type), event.sender
    to = [sent.to] if isinstance(sent.to, str) else sent.to or []
    yield schema.Message(*start, sender, to, event.type.removeprefix("review."), sent.subject)
    if sent.telemetry and (cost := sent.telemetry.est_cost_usd) is not None:
        yield schema.Cost(*start, sender, sent.telemetry.model, cost)


OF_EVENT: dict[str, Callable[[Event], Iterator[Row]]] = {
    name: _message for name, shape in SHAPES.items() if issubclass(shape, review.Message)
}
