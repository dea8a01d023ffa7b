"""Reads streams back from `events`, one at a time, and stores what replay's folds make of them."""

from collections.abc import Iterable, Iterator
from itertools import groupby, starmap
from operator import attrgetter

import msgspec

from ledger.format.trust import TRUST_STREAM, Trust
from loop_ledger.projections.audit.admission import trust_facts
from loop_ledger.projections.audit.streams import audit_stream
from loop_ledger.projections.audit.waivers import TRUST_WAIVERS
from loop_ledger.projections.model.event import Event
from loop_ledger.queries.sql import schema
from loop_ledger.queries.sql.database import Database
from loop_ledger.queries.sql.loading import Loader
from loop_ledger.queries.sql.rows import rows_of
from loop_ledger.queries.sql.table import literal

# Subqueries that take one parameter, made by `as_array`.
NAMES = "(SELECT unnest(from_json(?, '[\"VARCHAR\"]')))"
SEQS = "(SELECT unnest(from_json(?, '[\"BIGINT\"]')))"

_AUDITED_TOGETHER = {TRUST_STREAM, TRUST_WAIVERS}
_EVENT = (
    "seq, stream, version, type, actor, role, key, "
    "strftime(make_timestamp(epoch_us(occurred_at)), '%Y-%m-%dT%H:%M:%S.%fZ'), encode(data)"
)
_FETCH_ROWS = 256


def as_array(values: Iterable[object]) -> str:
    return msgspec.json.encode(list(values)).decode()


def with_companions(streams: set[str]) -> set[str]:
    return streams | _AUDITED_TOGETHER if streams & _AUDITED_TOGETHER else streams


def refold(database: Database, trust: Trust, streams: set[str] | None) -> None:
    """Replace the rows derived from `streams`. None means all of them, in empty tables."""
    facts = trust_facts(trust)
    selection = "true" if streams is None else _selection(database, streams)
    if streams and not database.read_only:
        for table in schema.DERIVED:
            statement = f"DELETE FROM stored.{table.TABLE} WHERE stream IN {NAMES}"
            database.connection.execute(statement, [as_array(streams)])
    with Loader(database) as loader:
        for name, events in _streams(database, selection):
            loader.add_rows(rows_of(audit_stream(name, events, facts), events, trust))


def _selection(database: Database, streams: set[str]) -> str:
    """A condition with constants only, so that DuckDB can skip most of a large table."""
    select = (
        f"SELECT min(seq) FROM (SELECT seq, stream FROM stored.streams) WHERE stream IN {NAMES}"
    )
    [(first,)] = database.connection.execute(select, [as_array(streams)]).fetchall()
    [(last,)] = database.connection.execute("SELECT max(last_seq) FROM stored.streams").fetchall()
    return f"seq >= {first or last} AND stream IN ({', '.join(map(literal, streams))})"


def _streams(database: Database, selection: str) -> Iterator[tuple[str, list[Event]]]:
    together: list[Event] = []
    for name, events in groupby(_events(database, selection), attrgetter("stream")):
        if name in _AUDITED_TOGETHER:
            together += events
        else:
            yield name, list(events)
    if together:
        yield TRUST_STREAM, sorted(together, key=attrgetter("seq"))


def _events(database: Database, selection: str) -> Iterator[Event]:
    events = database.content(schema.Event)
    result = database.connection.execute(
        f"SELECT {_EVENT} FROM {events} WHERE {selection} ORDER BY stream, seq"
    )
    while rows := result.fetchmany(_FETCH_ROWS):
        yield from starmap(Event, rows)
