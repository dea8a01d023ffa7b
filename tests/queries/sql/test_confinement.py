"""User SQL is one read-only query, with no files or network, and within limits."""

import os
import socket

import pytest

from ledger import InputError
from loop_ledger.queries.sql.arguments import Limits
from loop_ledger.queries.sql.confinement import run_query
from loop_ledger.queries.sql.database import Database
from tests.queries.support import column, rows


def ask(sql, parameters=None, limits=None):
    """Of tables in memory, which have no read-only file to protect them."""
    with Database() as database:
        database.create_tables()
        database.create_views()
        answer = run_query(database, sql, parameters or {}, limits or Limits())
        return [row for batch in answer.batches for row in batch]


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("", "the query is empty"),
        ("SELECT 1; SELECT 2", "2 statements"),
        ("DELETE FROM stored.events", "only a query"),
        ("CREATE TEMP VIEW problems AS SELECT 1", "only a query"),
        ("SET enable_external_access = true", "only a query"),
        ("ATTACH 'other.db'", "only a query"),
        ("COPY events TO 'out.csv'", "only a query"),
        ("PIVOT events ON type", "must list its values"),
        ("WITH x AS (DELETE FROM stored.events RETURNING *) FROM x", "read-only"),
        ("WITH x AS (COPY events TO 'out.csv') SELECT 1", "Permission Error"),
        ("FROM read_text('mine.csv')", "Permission Error"),
        ("FROM 'mine.csv'", "Permission Error"),
        ("FROM glob('*')", "Permission Error"),
        ("FROM enable_logging(storage = 'stdout')", "locked"),
        ("SELECT 1\0; SELECT 2", "zero byte"),
    ],
)
def test_anything_but_reading_the_tables_is_refused(empty, sql, reason):
    (empty.path / "mine.csv").write_text("a\n1\n")
    with pytest.raises(InputError, match=reason):
        ask(sql)
    assert os.listdir(empty.path) == ["mine.csv"]


def test_a_query_cannot_reach_a_server():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        with pytest.raises(InputError):
            ask(f"FROM read_csv('http://127.0.0.1:{server.getsockname()[1]}/a.csv')")
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_query_cannot_overwrite_the_cache(project):
    file = project.folder / "cache" / "tables.duckdb"
    with pytest.raises(InputError):
        rows(f"WITH x AS (COPY keys TO '{file}' (FORMAT csv, USE_TMP_FILE false)) SELECT 1")
    assert b"DUCK" in file.read_bytes()[:20]


@pytest.mark.parametrize(
    "sql", ["select 1; -- done", "DESCRIBE events", "WITH a AS (SELECT 1) FROM a"]
)
def test_every_form_of_query_runs(sql):
    assert ask(sql)


def test_all_batches_of_a_long_answer_arrive():
    assert ask("FROM range(20000)") == [(number,) for number in range(20000)]


def test_parameters_are_values_and_never_sql(project):
    assert column("SELECT $a", parameters={"a": "'; DROP --"}) == ["'; DROP --"]
    assert column("SELECT seq FROM events WHERE seq > $n LIMIT $n", parameters={"n": "2"}) == [3, 4]


@pytest.mark.parametrize(("given", "reason"), [({}, "needs .a"), ({"a": 1, "b": 2}, "has no .b")])
def test_parameters_must_match_the_query(given, reason):
    with pytest.raises(InputError, match=reason):
        ask("SELECT $a", given)


@pytest.mark.parametrize(
    "sql", ["SELECT sum(hash(range)) FROM range(1e15::BIGINT)", "FROM range(1e15::BIGINT)"]
)
def test_a_runaway_query_stops_at_the_time_limit(sql):
    with pytest.raises(InputError, match=r"time limit of 0\.2 seconds.*--timeout"):
        ask(sql, limits=Limits(seconds=0.2))


def test_the_memory_limit_can_be_raised():
    sql = "SELECT count(DISTINCT range) FROM range(1000000)"
    with pytest.raises(InputError, match=r"memory limit of 10MB.*--memory"):
        ask(sql, limits=Limits(memory="10MB"))
    assert ask(sql, limits=Limits(memory="0.5 GiB")) == [(1_000_000,)]


@pytest.mark.slow
def test_the_limits_hold_inside_one_long_function_call(project):
    slow = "SELECT levenshtein(repeat('a', 300000), repeat('b', 300000))"
    assert "time limit" in project.run("sql", slow, "--timeout", "0.1", code=2).err
    large = "SELECT len(range(100000000))"
    assert "memory limit" in project.run("sql", large, "--memory", "20MB", code=2).err


@pytest.mark.parametrize(
    "limit", [{"seconds": 0}, {"seconds": float("nan")}, {"memory": "1'GB"}, {"memory": "512"}]
)
def test_a_senseless_limit_is_refused(limit):
    with pytest.raises(InputError, match="limit"):
        Limits(**limit)
