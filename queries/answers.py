"""Read-only SQL over the ledger or an export, as plain functions."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, islice
from textwrap import wrap
from typing import Any

import msgspec

from ledger.chain import Chain
from ledger.errors import InputError
from ledger.format import jsondata
from ledger.text import storable
from loop_ledger.queries.audit.integrity import Checks, partial_export_note, require_remembered_head
from loop_ledger.queries.progress import Progress, silent
from loop_ledger.queries.sql import schema
from loop_ledger.queries.sql.arguments import Limits, Scope
from loop_ledger.queries.sql.cache import open_if_current
from loop_ledger.queries.sql.confinement import (
    Answer,
    Column,
    DamagedCacheError,
    OpenTables,
    closing_if_idle,
    noticing_damage,
    run_query,
)
from loop_ledger.queries.sql.database import Database
from loop_ledger.queries.sql.table import columns_of
from loop_ledger.queries.sql.values import json_objects


class Question(msgspec.Struct, frozen=True):
    sql: str
    parameters: Mapping[str, object] = {}
    limits: Limits = Limits()
    scope: Scope = Scope()
    export: str | None = None  # A file to ask instead of the local ledger.
    tables: OpenTables | None = None  # Or any other tables.
    until: int | str | None = None  # Answer as of this seq or time, as `replay --until` does.
    fresh: bool = False
    progress: Progress = silent
    warn: Callable[[str], None] = lambda _message: None


_THE_LEDGER = Question("")


@contextmanager
def answer(question: Question) -> Iterator[Answer]:
    """Runs the query. Raises InputError for a mistake or a limit, or else BrokenChainError."""
    parameters = question.parameters
    texts = [question.sql, question.scope.stream, *parameters, *parameters.values()]
    if any(isinstance(text, str) and storable(text) != text for text in texts):
        raise InputError("the query or one of its values is not valid UTF-8. Retype it.")
    with ExitStack() as stack:
        try:
            result = _ask(stack, question, fresh=question.fresh)
        except DamagedCacheError:
            stack.close()
            if question.fresh or question.export is not None:
                raise
            result = _ask(stack, question, fresh=True)
        yield result


def query_rows(
    question: Question, most_rows: int = sys.maxsize - 1
) -> tuple[list[dict[str, Any]], bool]:
    """Returns up to `most_rows` rows, as `--format json` gives them, and whether more follow."""
    with answer(question) as result:
        rows = list(islice(chain.from_iterable(result.batches), most_rows + 1))
    objects = json_objects(result.columns, rows[:most_rows])
    return [jsondata.decode(text) for text in objects], len(rows) > most_rows


def schema_answer() -> Answer:
    """Lists the tables and their columns. It needs no ledger."""
    rows = [
        (table.TABLE, name, kind)
        for table in schema.TABLES
        for name, kind in columns_of(table).items()
    ]
    return Answer([Column(name, "VARCHAR") for name in ("table", "column", "type")], iter([rows]))


def schema_lines() -> list[str]:
    lines = []
    for table in schema.TABLES:
        # The zero byte keeps a column and its type on one line.
        columns = ", ".join(map("\0".join, columns_of(table).items()))
        wrapped = wrap(columns, 96, initial_indent="  ", subsequent_indent="  ")
        lines += ["", f"{table.TABLE}: {table.__doc__}", *(x.replace("\0", " ") for x in wrapped)]
    return lines[1:]


def open_tables(question: Question = _THE_LEDGER, *, fresh: bool = False) -> Database:
    """Opens the tables that a question is about, for one use."""
    if question.tables is not None:
        return question.tables(rebuild=fresh)
    if question.export is not None or question.until is not None:
        return _passing_tables(question)
    with Chain() as ledger:
        require_remembered_head(ledger)
        if not fresh and (database := open_if_current(ledger.folder, ledger.reader.stored)):
            return database
        from loop_ledger.queries.audit.history import History, discard_saved, resume

        if fresh:
            discard_saved(ledger.folder)
        return resume(ledger, History.tables, Checks(progress=question.progress))


def _passing_tables(question: Question) -> Database:
    """Leaves nothing on disk: the file goes with the history, and an open one outlives its name."""
    from loop_ledger.projections.audit.period import Period
    from loop_ledger.queries.audit.history import History
    from loop_ledger.queries.audit.sources import source_of

    with closing(source_of(Checks(file=question.export, progress=question.progress))) as source:
        history = History(source, period=Period(until=question.until)).require_intact()
        if stream := history.verified.only_stream:
            question.warn(partial_export_note(stream))
        return history.tables()


def _ask(stack: ExitStack, question: Question, *, fresh: bool) -> Answer:
    database = stack.enter_context(closing_if_idle(open_tables(question, fresh=fresh)))
    if (stream := question.scope.stream) is not None:
        with noticing_damage():
            found = database.connection.execute("FROM streams WHERE stream = ?", [stream])
            if not found.fetchall():
                raise InputError(f"there is no stream {stream!r}. The table `streams` lists them.")
    database.connection.execute(question.scope.macro())
    return run_query(database, question.sql, question.parameters, question.limits)
