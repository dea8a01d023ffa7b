"""Runs a user's SQL: one read-only query, with no files or network, within limits."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

import duckdb
import msgspec

from ledger.errors import InputError
from ledger.text import shorten
from loop_ledger.queries.sql.arguments import Limits
from loop_ledger.queries.sql.database import Database

_LOCKING = "SET lock_configuration = true"
_BATCH_ROWS = 10_000
_POLL_SECONDS = 0.05
_GRACE_SECONDS = 1.0
_LONGEST_MESSAGE = 1000
_UNREADABLE = r"(IO Error: )?(Corrupt database file|Could not read .* from file)"
_DAMAGE = (duckdb.SerializationException, duckdb.InternalException, duckdb.FatalException)
_Result = TypeVar("_Result")
_Opened = TypeVar("_Opened", Database, duckdb.DuckDBPyConnection)
_abandoned: list[object] = []  # Kept, since freeing one would close it.

Batch = list[tuple[Any, ...]]


class Column(msgspec.Struct):
    name: str
    type: str


class Answer(msgspec.Struct):
    """`batches` can be read once, while the database is open. It has at least one item."""

    columns: list[Column]
    batches: Iterator[Batch]


class OpenTables(Protocol):
    """Opens tables for one use. With `rebuild`, it believes no file that it made before."""

    def __call__(self, *, rebuild: bool) -> Database: ...


class DamagedCacheError(InputError):
    """DuckDB could not read the cache file. A rebuild will mend it."""

    code = "cache-damaged"


class StillRunningError(InputError):
    """The query ignores interruption, so closing its database would wait for it."""

    code = "query-limit"


def check_query(database: Database, sql: str, parameters: Mapping[str, object]) -> None:
    if "\0" in sql:
        raise InputError("the SQL holds a zero byte. Save it as UTF-8 text.")
    try:
        statements = database.connection.extract_statements(sql)
    except duckdb.Error as error:
        raise _mistake(error) from None
    if not statements:
        raise InputError('the query is empty. Give one, as in `ledger sql "FROM events"`.')
    if len(statements) > 1:
        raise InputError(f"this is {len(statements)} statements. Give exactly one query.")
    if statements[0].type != duckdb.StatementType.SELECT:
        message = "only a query can be run, since the tables are read-only. "
        message += "Start with SELECT, WITH, FROM or DESCRIBE."
        if "pivot" in sql.lower():
            message += " A PIVOT must list its values, as in ON type IN ('a', 'b')."
        raise InputError(message, code="not-a-query")
    wanted = {name.lower() for name in statements[0].named_parameters}
    given = {name.lower() for name in parameters}
    if missing := sorted(wanted - given):
        raise InputError(f"the query needs ${missing[0]}. Pass --param {missing[0]}=VALUE.")
    if unused := sorted(given - wanted):
        raise InputError(f"the query has no ${unused[0]}. Leave that parameter out, or use it.")


def run_query(
    database: Database, sql: str, parameters: Mapping[str, object], limits: Limits
) -> Answer:
    """Runs a query. That locks the database down for good, so it serves no other."""
    check_query(database, sql, parameters)
    return _confined(database.connection, sql, parameters, limits, _LOCKING)


@contextmanager
def trying_query(database: Database, sql: str, limits: Limits) -> Iterator[Answer]:
    """Runs a query that `check_query` has passed. Others may follow, without files or network."""
    with closing_if_idle(database.connection.cursor()) as connection:
        yield _confined(connection, sql, {}, limits, "")


@contextmanager
def closing_if_idle(opened: _Opened) -> Iterator[_Opened]:
    """Closes it at the end, unless that means waiting for a query that ignores interruption."""
    try:
        yield opened
    except StillRunningError:
        _abandoned.append(opened)
        raise
    finally:
        if opened not in _abandoned:
            opened.close()


def locked_down(database: Database) -> duckdb.DuckDBPyConnection:
    """Hands the connection to a program. It can change only what it makes in memory itself."""
    _confine(database.connection, Limits())
    return database.connection.execute(_LOCKING)


def _confine(connection: duckdb.DuckDBPyConnection, limits: Limits) -> None:
    [(held,)] = connection.execute("SELECT sum(memory_usage_bytes) FROM duckdb_memory()").fetchall()
    connection.execute(
        f"SET memory_limit = '{held + limits.bytes}B'; SET enable_external_access = false"
    )


def _confined(
    connection: duckdb.DuckDBPyConnection,
    sql: str,
    parameters: Mapping[str, object],
    limits: Limits,
    locking: str,
) -> Answer:
    _confine(connection, limits)
    # DuckDB counts a WITH that holds an INSERT as a SELECT, hence the transaction.
    connection.execute(f"{locking}; BEGIN TRANSACTION READ ONLY")
    watch = _Watch(connection, limits)
    first = watch.run(lambda: connection.execute(sql, dict(parameters)).fetchmany(_BATCH_ROWS))

    def batches(batch: Batch) -> Iterator[Batch]:
        yield batch
        while len(batch) == _BATCH_ROWS:
            batch = watch.run(lambda: connection.fetchmany(_BATCH_ROWS))
            yield batch

    columns = [Column(name, str(kind)) for name, kind, *_ in connection.description]
    return Answer(columns, batches(first))


class _Watch:
    """Works on another thread and watches it: DuckDB's own limits miss some of its functions."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, limits: Limits) -> None:
        self._connection = connection
        self._limits = limits
        self._deadline = time.monotonic() + limits.seconds
        # DuckDB keeps to the limit where it can; the margin is for the rows as Python holds them.
        self._most_resident = _resident_bytes() + limits.bytes * 3 // 2 + (64 << 20)

    def run(self, work: Callable[[], _Result]) -> _Result:
        results: list[_Result] = []
        errors: list[Exception] = []

        def attempt() -> None:
            try:
                results.append(work())
            except Exception as error:
                errors.append(error)

        worker = threading.Thread(target=attempt, daemon=True)
        worker.start()
        try:
            while (excess := self._excess()) is None and worker.is_alive():
                worker.join(_POLL_SECONDS)
        finally:
            if worker.is_alive():
                self._connection.interrupt()
                worker.join(_GRACE_SECONDS)
        if worker.is_alive():
            raise StillRunningError(excess or "the query was interrupted.")
        if excess:
            raise InputError(excess, code="query-limit")
        if errors:
            raise self._explained(errors[0]) from None
        return results[0]

    def _excess(self) -> str | None:
        if time.monotonic() > self._deadline:
            return self._limits.too_slow()
        return self._limits.too_large() if _resident_bytes() > self._most_resident else None

    def _explained(self, error: Exception) -> InputError:
        if isinstance(error, duckdb.OutOfMemoryException | MemoryError):
            return InputError(self._limits.too_large(), code="query-limit")
        return _damage(error) or _mistake(error)


@contextmanager
def noticing_damage() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise _damage(error) or error from None


def _damage(error: Exception) -> DamagedCacheError | None:
    # A failed checksum has no class of its own.
    if isinstance(error, _DAMAGE) or re.match(_UNREADABLE, str(error)):
        return DamagedCacheError(f"{_one_line(error)} Run it again with --fresh.")
    return None


def _resident_bytes() -> int:
    """Returns 0 where the system does not say, which leaves only DuckDB's own limit."""
    try:
        with open("/proc/self/statm", "rb") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        return 0


def _mistake(error: Exception) -> InputError:
    message = _one_line(error)
    if isinstance(error, duckdb.BinderException | duckdb.CatalogException):
        message += " `ledger sql --schema` lists the tables and columns."
    return InputError(message, code="bad-sql")


def _one_line(error: Exception) -> str:
    """Returns DuckDB's message, with the place that its caret points at in words."""
    message, *place = re.split(r"\n+(LINE \d+: .*)\n( *)\^", str(error))
    sentences = [line.strip() for line in message.splitlines() if line.strip()]
    text = " ".join(s if s.endswith((".", "?", "!", ":")) else s + "." for s in sentences)
    text = shorten(text, _LONGEST_MESSAGE)  # It may quote a whole value.
    if place:
        line, indent = place[:2]
        number = line.split()[1].rstrip(":")
        near = line[len(indent) :][:40]
        text += f" (Line {number}, at: {near.strip() or 'its end'})"
    return text
