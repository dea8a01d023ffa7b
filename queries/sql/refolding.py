"""Reads streams back from `events`, one at a time, and stores what replay's folds make of them."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby, starmap
from operator import attrgetter

import msgspec

from ledger.format.trust import TRUST_STREAM, Trust
from loop_ledger.projections.audit.admission import TrustFacts, trust_facts
from loop_ledger.projections.audit.briefs import brief_of, decode_brief
from loop_ledger.projections.audit.judgement import Judgement, affected_by, with_neighbours
from loop_ledger.projections.audit.streams import StreamAudit, audit_stream
from loop_ledger.projections.audit.waivers import TRUST_WAIVERS
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.team.adoptions import Trial
from loop_ledger.queries.sql import schema
from loop_ledger.queries.sql.database import Database
from loop_ledger.queries.sql.loading import Loader
from loop_ledger.queries.sql.rows import rows_of
from loop_ledger.queries.sql.rows.common import problem_rows
from loop_ledger.queries.sql.table import literal, stored_form

# Subqueries that take one parameter, made by `as_array`.
NAMES = "(SELECT unnest(from_json(?, '[\"VARCHAR\"]')))"
SEQS = "(SELECT unnest(from_json(?, '[\"BIGINT\"]')))"

_AUDITED_TOGETHER = {TRUST_STREAM, TRUST_WAIVERS}
_EVENT = (
    "seq, stream, version, type, actor, role, key, "
    f"{stored_form('occurred_at')}, encode(data), {stored_form('recorded_at')}"
)
_END_OF_TIME = "9"  # The view `problems` drops the deadlines that have not passed.
_FETCH_ROWS = 256


def as_array(values: Iterable[object]) -> str:
    return msgspec.json.encode(list(values)).decode()


def with_companions(streams: set[str]) -> set[str]:
    return streams | _AUDITED_TOGETHER if streams & _AUDITED_TOGETHER else streams


def refold(
    database: Database, trust: Trust, streams: set[str] | None, trial: Trial | None = None
) -> None:
    """Replace the rows that `streams` bear on. None means all of them, in empty tables."""
    facts = trust_facts(trust, lambda name: list(_events(database, f"stream = {literal(name)}")))
    facts.adoptions = facts.adoptions.trying(trial)
    if streams is None:
        briefs = neighbours = _fold(database, trust, facts, None)
    else:
        about = partial(_briefs, database, "SELECT unnest(subjects) AS name, stream FROM {}")
        earlier = briefs_of(database, streams)
        briefs = _fold(database, trust, facts, streams)
        if others := affected_by(earlier + briefs, about) - streams:
            briefs += _fold(database, trust, facts, others)
        neighbours = with_neighbours(briefs, about)
    judgement = Judgement(neighbours, _END_OF_TIME, facts.adoptions)
    with Loader(database) as loader:
        for brief in briefs:
            loader.add_rows(problem_rows(judgement.problems_of(brief.stream)))


def _fold(
    database: Database, trust: Trust, facts: TrustFacts, streams: set[str] | None
) -> list[StreamAudit]:
    """Store all rows but the problems, and return the briefs that those come from."""
    selection = "true" if streams is None else _selection(database, streams)
    if streams and not database.read_only:
        for table in schema.DERIVED:
            statement = f"DELETE FROM stored.{table.TABLE} WHERE stream IN {NAMES}"
            database.connection.execute(statement, [as_array(streams)])
    briefs = []
    with Loader(database) as loader:
        for name, events in streams_in(database, selection):
            audit = audit_stream(name, events, facts)
            loader.add_rows(rows_of(audit, events, trust))
            if audit.facts or audit.problems:
                briefs.append(brief_of(audit))
    return briefs


def briefs_of(database: Database, streams: set[str]) -> list[StreamAudit]:
    return _briefs(database, "SELECT stream AS name, stream FROM {}", streams)


def _briefs(database: Database, naming: str, names: set[str]) -> list[StreamAudit]:
    """`naming` selects a `name` and a `stream` from the table that takes the place of `{}`."""
    if not names:
        return []
    table = database.content(schema.Brief)
    streams = f"SELECT stream FROM ({naming.format(table)}) WHERE name IN {NAMES}"
    select = f"SELECT content FROM {table} WHERE stream IN ({streams})"
    rows = database.connection.execute(select, [as_array(names)]).fetchall()
    return [decode_brief(content) for (content,) in rows]


def _selection(database: Database, streams: set[str]) -> str:
    """A condition with constants only, so that DuckDB can skip most of a large table."""
    select = (
        f"SELECT min(seq) FROM (SELECT seq, stream FROM stored.streams) WHERE stream IN {NAMES}"
    )
    [(first,)] = database.connection.execute(select, [as_array(streams)]).fetchall()
    [(last,)] = database.connection.execute("SELECT max(last_seq) FROM stored.streams").fetchall()
    return f"seq >= {first or last} AND stream IN ({', '.join(map(literal, streams))})"


def streams_in(database: Database, selection: str = "true") -> Iterator[tuple[str, list[Event]]]:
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
