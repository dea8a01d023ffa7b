"""Read-only SQL over the ledger or an export, as plain functions."""

import shutil
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import msgspec

from ledger.chain import Chain
from ledger.errors import InputError
from ledger.format import jsondata
from ledger.text import storable
from ledger.verify.whole import Collect, Verified
from loop_ledger.queries.audit.integrity import Checks, require_remembered_head, verify
from loop_ledger.queries.progress import Progress, silent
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
from loop_ledger.queries.sql.values import json_objects

if TYPE_CHECKING:
    from loop_ledger.queries.audit.history import History


class Question(msgspec.Struct, frozen=True):
    sql: str
    parameters: Mapping[str, object] = {}
    limits: Limits = Limits()
    scope: Scope = Scope()
    export: str | None = None  # A file to ask instead of the local ledger.
    built: str | None = None  # Or the folder that `cache.build_in` has filled.
    tables: Callable[[], Database] | None = None  # Or what opens others, with all their problems.
    fresh: bool = False
    progress: Progress = silent
    warn: Callable[[str], None] = lambda _message: None


_THE_LEDGER = Question("")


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


def query_rows(
    question: Question, most_rows: int = sys.maxsize - 1
) -> tuple[list[dict[str, Any]], bool]:
    """Up to `most_rows` rows, as `--format json` gives them, and whether there were more."""
    with answer(question) as result:
        rows = list(islice(chain.from_iterable(result.batches), most_rows + 1))
    objects = json_objects(result.columns, rows[:most_rows])
    return [jsondata.decode(text) for text in objects], len(rows) > most_rows


def build_tables(history: "History") -> str:
    """A folder with the tables of exactly this history. It goes when the history does."""
    folder = tempfile.mkdtemp(prefix="ledger-")
    weakref.finalize(history, shutil.rmtree, folder, ignore_errors=True)
    cache.build_in(folder, history.read_again)
    return folder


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
def open_tables(source: Question = _THE_LEDGER, *, fresh: bool = False) -> Iterator[Database]:
    if source.tables is not None:
        database = source.tables()
    elif source.built is not None:
        database = cache.open_built(source.built)
    elif source.export is not None:
        database = cache.open_temporary(partial(_verify_export, source))
    else:
        with Chain() as ledger, source.progress("Caching", ledger.reader.stored.size()) as advance:
            require_remembered_head(ledger)
            database = cache.open_cached(ledger, fresh=fresh, progress=advance)
    with database:
        yield database


def _verify_export(source: Question, collect: Collect) -> Verified:
    verified = verify(Checks(file=source.export, progress=source.progress), collect).verified
    if verified.only_stream is not None and verified.error is None:
        source.warn(
            f"this export holds only the stream {verified.only_stream}, and may lack its newest "
            "entries. For the whole history, ask for a whole export."
        )
    return verified


def _ask(stack: ExitStack, question: Question, *, fresh: bool) -> Answer:
    database = stack.enter_context(open_tables(question, fresh=fresh))
    if (stream := question.scope.stream) is not None:
        with noticing_damage():
            found = database.connection.execute(
                "FROM streams WHERE stream = ?", [stream]
            ).fetchall()
        if not found:
            raise InputError(f"there is no stream {stream!r}. The table `streams` lists them.")
    if question.tables is None and schema.Problem.TABLE in question.sql.lower():
        from loop_ledger.queries.sql.team_queries import add_to_problems

        with noticing_damage():
            add_to_problems(database)
    database.connection.execute(question.scope.macro())
    return run_query(database, question.sql, question.parameters, question.limits)
