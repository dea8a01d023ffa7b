"""Runs a team's SQL rules. Each row that one gives is a problem.

A rule must give the same rows for the same chain, on any machine and any day.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any, Final

import msgspec

from ledger.errors import InputError
from ledger.text import shorten
from ledger.vocabulary.common import RULES_STREAM
from loop_ledger.projections.model.problems import Problem, Unjudged, gravest
from loop_ledger.projections.team.adoptions import NOT_RUN, QUERY_FAILED
from loop_ledger.projections.team.facts import Query
from loop_ledger.projections.team.rules import BadRulesError, fault_in
from loop_ledger.queries.sql import schema
from loop_ledger.queries.sql.arguments import Limits
from loop_ledger.queries.sql.confinement import (
    DamagedCacheError,
    OpenTables,
    StillRunningError,
    check_query,
    closing_if_idle,
    noticing_damage,
    trying_query,
)
from loop_ledger.queries.sql.database import Database
from loop_ledger.queries.sql.table import NAMES, SEQS, as_array, stored_form

LIMITS: Final = Limits(seconds=10)
_MOST_ROWS = 100_000
_CLOCK_WORDS = re.compile(r"current_(date|time|timestamp)|localtime(stamp)?")
_UNSTEADY = re.compile(
    r"now|today|ago|transaction_timestamp|localtime(stamp)?|(get_)?current_\w+|txid_current|pg_\w+"
    r"|random|setseed|uuid(v[47])?|gen_random_uuid|reservoir_\w+|approx_\w+|nextval|currval|setval"
    r"|version|getvariable|getenv|stats|vector_type|sleep_ms|write_log"
)
_TABLE_FUNCTIONS = ("range", "generate_series", "unnest", "json_each", "json_tree")


def check_queries(queries: Sequence[Query]) -> None:
    """Runs each rule on empty tables. Raises BadRulesError."""
    with closing_if_idle(Database()) as database:
        database.create_tables()
        database.create_views()
        for query in queries:
            _rows(database, query)


def run_queries(open_tables: OpenTables, queries: Sequence[Query]) -> list[Problem | Unjudged]:
    """Runs each rule. One that fails is a problem itself, or raises if it is only tried."""
    try:
        with closing_if_idle(open_tables(rebuild=False)) as database, noticing_damage():
            return _run_all(database, queries)
    except DamagedCacheError:
        with closing_if_idle(open_tables(rebuild=True)) as database:
            return _run_all(database, queries)


def _run_all(database: Database, queries: Sequence[Query]) -> list[Problem | Unjudged]:
    found: dict[tuple[str, str, int | None], Problem] = {}
    failed: list[Problem | Unjudged] = []
    for query in queries:
        try:
            for problem in _problems(database, query):
                same = found.setdefault((problem.rule, problem.stream, problem.seq), problem)
                same.severity = gravest(same.severity, problem.severity)
        except BadRulesError as error:
            if not query.adopted_at:
                raise
            place = (RULES_STREAM, query.adopted_at)
            at = _times(database, [query.adopted_at])[place]
            failed.append(Problem(QUERY_FAILED.id, query.severity, *place, error.message, at=at))
            failed.append(Unjudged.at(RULES_STREAM, NOT_RUN, [query.adopted_at]))
    return [*found.values(), *failed]


def _problems(database: Database, query: Query) -> list[Problem]:
    rows = _rows(database, query)
    times = _times(database, [seq for _, seq in rows if seq is not None])
    select = f"SELECT stream, seq, {stored_form('started_at')} FROM streams WHERE stream IN {NAMES}"
    whole = as_array(stream for stream, seq in rows if seq is None)
    starts = {name: rest for name, *rest in database.connection.execute(select, [whole]).fetchall()}
    problems = []
    for stream, seq in rows:
        if seq is None:
            first, at = starts.get(stream, (0, None))
        else:
            first = seq
            at = times.get((stream, seq))
        if at is None:
            cause = f"its query gives stream {shorten(stream)!r} and seq {seq}, which is no entry."
            raise fault_in(query.rule, f"{cause} Take both from one row.")
        if query.judges(first):
            problems.append(Problem(query.rule, query.severity, stream, seq, query.message, at=at))
    return problems


def _times(database: Database, seqs: list[int]) -> dict[tuple[str, int], str]:
    select = f"SELECT stream, seq, {stored_form('occurred_at')} FROM events WHERE seq IN {SEQS}"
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
        if type(error) is StillRunningError:
            raise StillRunningError(fault.message) from None
        raise fault from None
    return sorted(set(rows), key=lambda row: (row[0], row[1] or 0))


def _answered(database: Database, sql: str) -> list[tuple[Any, Any]]:
    check_query(database, sql, {})
    if part := _unsteady_part(database, sql):
        raise InputError(
            f"its query uses {part}. A rule may read only the ledger: no clock, no chance."
        )
    with trying_query(database, sql, LIMITS) as answer:
        names = [column.name.lower() for column in answer.columns]
        if "stream" not in names or "seq" not in names:
            raise InputError("its query must give the columns `stream` and `seq`.")
        stream = names.index("stream")
        seq = names.index("seq")
        found = islice(chain.from_iterable(answer.batches), _MOST_ROWS + 1)
        rows = [(row[stream], row[seq]) for row in found]
    if len(rows) > _MOST_ROWS:
        raise InputError(f"its query gives over {_MOST_ROWS:,} rows. Narrow it.")
    if not all(type(name) is str and type(seq) in (int, type(None)) for name, seq in rows):
        raise InputError("in each row of its query, `stream` must be text and `seq` a number.")
    return rows


def _unsteady_part(database: Database, sql: str) -> str | None:
    """Names what in a query could make its answer vary, by DuckDB's own parse of it."""
    statement = "SELECT json_serialize_sql(?::VARCHAR, skip_null := true, skip_empty := true)"
    [(text,)] = database.connection.execute(statement, [sql]).fetchall()
    tree = msgspec.json.decode(text)
    if tree["error"]:
        return "a statement that is no plain SELECT"
    return next(_unsteady_in(tree, {table.TABLE for table in schema.TABLES}), None)


def _unsteady_in(node: Any, tables: set[str]) -> Iterator[str]:
    if isinstance(node, dict):
        named = node.get("cte_map", {}).get("map", ())
        tables = tables | {item["key"].lower() for item in named}
        yield from _unsteady_itself(node, tables)
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from _unsteady_in(child, tables)


def _unsteady_itself(node: dict[str, Any], tables: set[str]) -> Iterator[str]:
    function = node.get("function_name", "").lower()
    kind = node.get("type")
    is_age_now = function == "age" and len(node.get("arguments", ())) < 2
    if _UNSTEADY.fullmatch(function) or is_age_now:
        yield f"{function}()"
    elif kind == "COLUMN_REF" and _CLOCK_WORDS.fullmatch(word := node["column_names"][-1].lower()):
        yield word
    elif "sample" in node:
        yield "a sample"
    elif kind == "SHOW_REF":
        yield "DESCRIBE, SHOW or SUMMARIZE"
    elif kind == "TABLE_FUNCTION":
        if (name := node["function"].get("function_name", "").lower()) not in _TABLE_FUNCTIONS:
            yield f"{name}()"
    elif kind == "BASE_TABLE":
        name = ".".join(node["qualified_name"]["path"]).lower()
        if name not in tables:
            yield f"{name}, which is not a table that `ledger sql --schema` lists"
