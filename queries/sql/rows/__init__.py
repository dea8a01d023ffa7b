"""Turns the audit of one stream into rows. Nothing here judges: the folds have done that."""

from collections.abc import Callable, Iterator
from typing import Any

from ledger.format.trust import TRUST_STREAM, Trust
from loop_ledger.projections.audit.streams import StreamAudit
from loop_ledger.projections.model.event import Event
from loop_ledger.queries.sql.rows import common, cycle, loop, self_review, session
from loop_ledger.queries.sql.table import Row

_OF_STATE: dict[str, Callable[[Any, list[Event]], Iterator[Row]]] = {
    "gates": self_review.rows,
    "loops": loop.rows,
    "runs": cycle.rows,
    "sessions": session.rows,
}
OF_EVENT: dict[str, Callable[[Event], Iterator[Row]]] = (
    common.OF_EVENT | self_review.OF_EVENT | loop.OF_EVENT
)


def rows_of(audit: StreamAudit, events: list[Event], trust: Trust) -> Iterator[Row]:
    yield from common.stream_rows(audit, events)
    yield from common.brief_rows(audit)
    if audit.stream == TRUST_STREAM:
        yield from common.key_rows(trust, events)
    for event in events:
        if event.raw is not None and (rows := OF_EVENT.get(event.type)):
            yield from rows(event)
    for workflow, state in audit.states.items():
        if workflow in _OF_STATE:
            yield from _OF_STATE[workflow](state, events)
