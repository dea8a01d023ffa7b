"""Runs a team's SQL rules. Each row that one gives is a problem."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, Final

from ledger.chain import Chain
from ledger.errors import InputError
from ledger.text import shorten
from ledger.vocabulary.rules import RULES_STREAM
from loop_ledger.projections.audit.streams import audited_with
from loop_ledger.projections.audit.waivers import apply_waivers
from loop_ledger.projections.model.problems import Problem, Unjudged
from loop_ledger.projections.team.adoptions import NOT_RUN, QUERY_FAILED
from loop_ledger.projections.team.facts import Adopted, Query
from loop_ledger.projections.team.rules import BadRulesError, fault_in
from loop_ledger.queries.sql import schema
from loop_ledger.queries.sql.cache import open_cached
from loop_ledger.queries.sql.confinement import (
    DamagedCacheError,
    StillRunningError,
    check_query,
    noticing_damage,
    trying_query,
)
from loop_ledger.queries.sql.database import Database
from loop_ledger.queries.sql.limits import Limits
from loop_ledger.queries.sql.loading import as_select
from loop_ledger.queries.sql.refolding import NAMES, SEQS, as_array, briefs_of
from loop_ledger.queries.sql.rows.common import problem_rows
from loop_ledger.queries.sql.steadiness import unsteady_part
from loop_ledger.queries.sql.table import stored_form

LIMITS: Final = Limits(seconds=10)
_MOST_ROWS = 100_000

_abandoned: list[Database] = []


@contextmanager
def closing_if_idle(database: Database) -> Iterator[Database]:
    """To close it under a query that ignores interruption would be to wait for that query."""
    try:
        yield database
    except StillRunningError:
        _abandoned.append(database)
        raise
    finally:
        if database not in _abandoned:
            database.close()


def check_queries(queries: Sequence[Query]) -> None:
    """Run each on empty tables. Raises BadRulesError."""
    with closing_if_idle(Database()) as database:
        database.create_tables()
        database.create_views()
        for query in queries:
            _rows(database, query)


def run_on_cache(chain: Chain, queries: Sequence[Query]) -> list[Problem | Unjudged]:
    try:
        with closing_if_idle(open_cached(chain)) as database, noticing_damage():
            return run_queries(database, queries)
    except DamagedCacheError:
        with closing_if_idle(open_cached(chain, fresh=True)) as database:
            return run_queries(database, queries)


def run_queries(database: Database, queries: Sequence[Query]) -> list[Problem | Unjudged]:
    """A query that fails is a problem itself. If it is only being tried, this raises instead."""
    found: dict[tuple[str, str, int | None], Problem] = {}
    failed: list[Problem | Unjudged] = []
    for query in queries:
        try:
            for problem in _problems(database, query):
                same = found.setdefault((problem.rule, problem.stream, problem.seq), problem)
                if problem.fails:
                    same.severity = problem.severity
        except BadRulesError as error:
            if not query.adopted_at:
                raise
            place = (RULES_STREAM, query.adopted_at)
            at = _times(database, [query.adopted_at])[place]
            failed.append(Problem(QUERY_FAILED.id, query.severity, *place, error.message, at=at))
            failed.append(Unjudged(RULES_STREAM, NOT_RUN))
    return [*found.values(), *failed]


def add_to_problems(database: Database) -> None:
    """Have the table `problems` show those of the adopted SQL rules too."""
    facts = (fact for brief in briefs_of(database, {RULES_STREAM}) for fact in brief.facts)
    if not (queries := [q for fact in facts if type(fact) is Adopted for q in fact.queries]):
        return
    by_stream: dict[str, list[Problem]] = {}
    for problem in run_queries(database, queries):
        if type(problem) is Problem:
            by_stream.setdefault(audited_with(problem.stream), []).append(problem)
    for brief in briefs_of(database, set(by_stream)):
        apply_waivers(by_stream[brief.stream], brief.waivers)
    if rows := list(problem_rows([*chain.from_iterable(by_stream.values())])):
        database.show_more_problems(*as_select(rows))


def _problems(database: Database, query: Query) -> list[Problem]:
    rows = _rows(database, query)
    times = _times(database, [seq for _, seq in rows if seq is not None])
    select = f"SELECT stream, seq, {stored_form('started_at')} FROM streams WHERE stream IN {NAMES}"
    whole = as_array(stream for stream, seq in rows if seq is None)
    starts = {name: rest for name, *rest in database.connection.execute(select, [whole]).fetchall()}
    problems = []
    for stream, seq in rows:
        first, at = (
            starts.get(stream, (0, None)) if seq is None else (seq, times.get((stream, seq)))
        )
        if at is None:
            cause = f"its query gives stream {shorten(stream)!r} and seq {seq}, which is no entry."
            raise fault_in(query.rule, f"{cause} Take both from one row.")
        if query.judges(first):
            problems.append(Problem(query.rule, query.severity, stream, seq, query.message, at=at))
    return problems


def _times(database: Database, seqs: list[int]) -> dict[tuple[str, int], str]:
    time, events = stored_form("occurred_at"), schema.Event.TABLE
    select = f"SELECT stream, seq, {time} FROM {events} WHERE seq IN {SEQS}"
    rows = database.connection.execute(select, [as_array(seqs)]).fetchall()
    return {(stream, seq): at for stream, seq, at in rows}


def _rows(database: Database, query: Query) -> list[tuple[str, int | None]]:
    try:
        rows = _answered(database, query.sql)
    except DamagedCacheError:
        raise
    except InputError as error:
        cause = error.message
        if error.code == StillRunningError.code:
            cause = f"its query was stopped at {LIMITS.seconds:g} seconds or {LIMITS.memory}. "
            cause += "Narrow it."
        fault = fault_in(query.rule, cause)
        raise (
            StillRunningError(fault.message) if type(error) is StillRunningError else fault
        ) from None
    return sorted(set(rows), key=lambda row: (row[0], row[1] or 0))


def _answered(database: Database, sql: str) -> list[tuple[Any, Any]]:
    check_query(database, sql, {})
    if part := unsteady_part(database, sql):
        raise InputError(
            f"its query uses {part}. A rule may read only the ledger: no clock, no chance."
        )
    with trying_query(database, sql, LIMITS) as answer:
        names = [column.name.lower() for column in answer.columns]
        if "stream" not in names or "seq" not in names:
            raise InputError("its query must give the columns `stream` and `seq`.")
        stream, seq = names.index("stream"), names.index("seq")
        found = islice(chain.from_iterable(answer.batches), _MOST_ROWS + 1)
        rows = [(row[stream], row[seq]) for row in found]
    if len(rows) > _MOST_ROWS:
        raise InputError(f"its query gives over {_MOST_ROWS:,} rows. Narrow it.")
    if not all(type(name) is str and type(seq) in (int, type(None)) for name, seq in rows):
        raise InputError("in each row of its query, `stream` must be text and `seq` a number.")
    return rows
