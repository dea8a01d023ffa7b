"""Read-only SQL over the ledger or an export, as plain functions."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, islice
from typing import Any

import msgspec

from ledger.chain import Chain
from ledger.errors import InputError
from ledger.format import jsondata
from ledger.text import storable
from ledger.verify.whole import Collect, Verified
from loop_ledger.commands.reporting.formats import json_objects, render
from loop_ledger.commands.terminal import console
from loop_ledger.commands.terminal.progress import progress
from loop_ledger.queries.sql import cache, schema
from loop_ledger.queries.sql.confinement import (
    Answer,
    Column,
    DamagedCacheError,
    StillRunningError,
    noticing_damage,
    run_query,
)
from loop_ledger.queries.sql.database import Database
from loop_ledger.queries.sql.limits import Limits
from loop_ledger.queries.sql.scope import Scope


class Question(msgspec.Struct, frozen=True):
    sql: str
    parameters: Mapping[str, object] = {}
    limits: Limits = Limits()
    scope: Scope = Scope()
    export: str | None = None  # A file to ask instead of the local ledger.
    fresh: bool = False


@contextmanager
def answer(question: Question) -> Iterator[Answer]:
    """Raises InputError for a mistake or a limit, and BrokenChainError for a broken chain."""
    texts = [
        question.sql,
        question.scope.stream,
        *question.parameters,
        *question.parameters.values(),
    ]
    if any(isinstance(text, str) and storable(text) != text for text in texts):
        raise InputError("the query or one of its values is not valid UTF-8. Retype it.")
    with ExitStack() as stack:
        try:
            try:
                result = _ask(stack, question, fresh=question.fresh)
            except DamagedCacheError:
                stack.close()
                if question.fresh or question.export is not None:
                    raise
                result = _ask(stack, question, fresh=True)
            yield result
        except StillRunningError:
            _abandoned.append(stack.pop_all())
            raise


_abandoned: list[ExitStack] = []  # Databases that cannot be closed without waiting.


def show(result: Answer, form: str) -> None:
    for piece in render(result, form):
        console.write(piece)


def ask_and_show(question: Question, form: str) -> None:
    with answer(question) as result:
        show(result, form)


def query_rows(question: Question, most_rows: int) -> tuple[list[dict[str, Any]], bool]:
    """Up to `most_rows` rows, as `--format json` gives them, and whether there were more."""
    with answer(question) as result:
        rows = list(islice(chain.from_iterable(result.batches), most_rows + 1))
    objects = json_objects(result.columns, rows[:most_rows])
    return [jsondata.decode(text) for text in objects], len(rows) > most_rows


def schema_answer() -> Answer:
    """The tables and their columns. It needs no ledger."""
    rows = [
        (table.TABLE, name, kind)
        for table in schema.TABLES
        for name, kind in schema.public_columns(table).items()
    ]
    return Answer([Column(name, "VARCHAR") for name in ("table", "column", "type")], iter([rows]))


def schema_lines() -> list[str]:
    from textwrap import wrap

    lines = []
    for table in schema.TABLES:
        columns = ", ".join(map("\0".join, schema.public_columns(table).items()))
        wrapped = wrap(columns, 96, initial_indent="  ", subsequent_indent="  ")
        lines += ["", f"{table.TABLE}: {table.__doc__}", *(x.replace("\0", " ") for x in wrapped)]
    return lines[1:]


@contextmanager
def open_tables(export: str | None = None, *, fresh: bool = False) -> Iterator[Database]:
    if export is None:
        with Chain() as ledger, progress("Caching", ledger.reader.stored.size()) as advance:
            database = cache.open_cached(ledger, fresh=fresh, progress=advance)
        with database:
            yield database
        return
    with cache.open_temporary(partial(_verify_export, export)) as database:
        yield database


def _verify_export(path: str, collect: Collect) -> Verified:
    from loop_ledger.commands.verification import Checks, verify

    verified = verify(Checks(file=path), collect).verified
    if verified.only_stream is not None and verified.error is None:
        console.warn(
            f"this export holds only the stream {verified.only_stream}, and may lack its newest "
            "entries. For the whole history, ask for a whole export."
        )
    return verified


def _ask(stack: ExitStack, question: Question, *, fresh: bool) -> Answer:
    database = stack.enter_context(open_tables(question.export, fresh=fresh))
    if (stream := question.scope.stream) is not None:
        with noticing_damage():
            found = database.connection.execute(
                "FROM streams WHERE stream = ?", [stream]
            ).fetchall()
        if not found:
            raise InputError(f"there is no stream {stream!r}. The table `streams` lists them.")
    database.connection.execute(question.scope.macro())
    return run_query(database, question.sql, question.parameters, question.limits)
