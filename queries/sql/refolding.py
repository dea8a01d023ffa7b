"""Stores what replay's folds make of streams: those just verified, or read back from `events`."""

from collections.abc import Collection, Iterable, Iterator
from functools import partial
from operator import attrgetter

import msgspec

from ledger.format.entry import Entry, Header
from ledger.format.trust import TRUST_STREAM, Trust
from loop_ledger.projections.audit.admission import TrustFacts, trust_facts
from loop_ledger.projections.audit.briefs import brief_of, decode_brief
from loop_ledger.projections.audit.judgement import Judgement, affected_by, with_neighbours
from loop_ledger.projections.audit.streams import EventsByStream, StreamAudit, audit_stream
from loop_ledger.projections.audit.waivers import TRUST_WAIVERS
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.team.adoptions import Trial
from loop_ledger.queries.sql import schema
from loop_ledger.queries.sql.database import Database
from loop_ledger.queries.sql.loading import Loader
from loop_ledger.queries.sql.rows import OF_EVENT, rows_of
from loop_ledger.queries.sql.rows.common import problem_rows
from loop_ledger.queries.sql.table import literal, stored_form

# Subqueries that take one parameter, made by `as_array`.
NAMES = "(SELECT unnest(from_json(?, '[\"VARCHAR\"]')))"
SEQS = "(SELECT unnest(from_json(?, '[\"BIGINT\"]')))"

_AUDITED_TOGETHER = {TRUST_STREAM, TRUST_WAIVERS}
# The role, the data, and those fields of a header that a fold sees.
_ENTRY = (
    f"role, encode(data), actor, '', '', key, {stored_form('occurred_at')}, NULL, NULL, "
    f"{stored_form('recorded_at')}, seq, stream, type, 0, version"
)
_NO_RECORD = (b"", b"", b"")
_END_OF_TIME = "9"  # The view `problems` drops the deadlines that have not passed.
_FETCH_ROWS = 256
_FLUSH_EVENTS = 40_000  # A session's brief is one row, so a count of rows bounds no memory.


def as_array(values: Iterable[object]) -> str:
    return msgspec.json.encode(list(values)).decode()


def with_companions(streams: set[str]) -> set[str]:
    return streams | _AUDITED_TOGETHER if streams & _AUDITED_TOGETHER else streams


def new_gatherer() -> EventsByStream:
    return EventsByStream(keep=OF_EVENT)


def fold_all(
    database: Database, trust: Trust, gathered: EventsByStream, trial: Trial | None = None
) -> None:
    """Fill the empty derived tables from a whole history, using it up."""
    facts = trust_facts(trust, gathered.events_in)
    facts.adoptions = facts.adoptions.trying(trial)
    briefs = _fold(database, trust, facts, gathered)
    _store_problems(database, briefs, Judgement(briefs, _END_OF_TIME, facts.adoptions))


def refold(database: Database, trust: Trust, streams: set[str]) -> None:
    """Replace the rows that `streams` bear on."""
    facts = trust_facts(
        trust, lambda name: _read_back(database, f"stream = {literal(name)}").events_in(name)
    )

    def fold(names: set[str]) -> list[StreamAudit]:
        gathered = _read_back(database, _selection(database, names))
        if not database.read_only:
            for table in schema.DERIVED:
                statement = f"DELETE FROM stored.{table.TABLE} WHERE stream IN {NAMES}"
                database.connection.execute(statement, [as_array(names)])
        return _fold(database, trust, facts, gathered)

    about = partial(_briefs, database, "SELECT unnest(subjects) AS name, stream FROM {}")
    earlier = briefs_of(database, streams)
    briefs = fold(streams)
    if others := affected_by(earlier + briefs, about) - streams:
        briefs += fold(others)
    judgement = Judgement(with_neighbours(briefs, about), _END_OF_TIME, facts.adoptions)
    _store_problems(database, briefs, judgement)


def _fold(
    database: Database, trust: Trust, facts: TrustFacts, gathered: EventsByStream
) -> list[StreamAudit]:
    """Store all rows but the problems, and return the briefs that those come from."""
    briefs, unsent = [], 0
    with Loader(database) as loader:
        for name, events in _drained(gathered, trust.redactions):
            audit = audit_stream(name, events, facts)
            loader.add_rows(rows_of(audit, events, trust))
            if audit.facts or audit.problems:
                briefs.append(brief_of(audit))
            if (unsent := unsent + len(events)) > _FLUSH_EVENTS:
                loader.flush()
                unsent = 0
    return briefs


def _drained(
    gathered: EventsByStream, redacted: Collection[int] = ()
) -> Iterator[tuple[str, list[Event]]]:
    for name in sorted(gathered.streams):
        events = gathered.streams.pop(name)
        for event in events if redacted else ():
            if event.seq in redacted:  # A copy may still hold its data.
                event.raw = event.note = None
        yield name, events


def _store_problems(database: Database, briefs: list[StreamAudit], judgement: Judgement) -> None:
    with Loader(database) as loader:
        for brief in briefs:
            loader.add_rows(problem_rows(judgement.problems_of(brief.stream)))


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


def streams_in(database: Database) -> Iterator[tuple[str, list[Event]]]:
    return _drained(_read_back(database, "true"))


def _read_back(database: Database, selection: str) -> EventsByStream:
    """Sorted here, once condensed: to sort them, DuckDB would have to hold all their data."""
    events, gathered = database.content(schema.Event), new_gatherer()
    result = database.connection.execute(f"SELECT {_ENTRY} FROM {events} WHERE {selection}")
    while rows := result.fetchmany(_FETCH_ROWS):
        gathered.take(
            Entry(Header(*header), "", role, data, _NO_RECORD) for role, data, *header in rows
        )
    for stream in gathered.streams.values():
        stream.sort(key=attrgetter("seq"))
    return gathered
