"""The tables of a team's ledgers, each with the further column `ledger`. Nothing stays on disk."""

import os
import tempfile
from collections.abc import Callable

import msgspec

from loop_ledger.projections.audit.streams import StreamAudit
from loop_ledger.queries.answers import Question
from loop_ledger.queries.remote.member import MemberHistory
from loop_ledger.queries.remote.team import Team
from loop_ledger.queries.remote.trials import partial_tables_in
from loop_ledger.queries.sql import schema, session_schema
from loop_ledger.queries.sql.catch_up import load_entries
from loop_ledger.queries.sql.database import Database
from loop_ledger.queries.sql.loading import Loader
from loop_ledger.queries.sql.refolding import streams_in
from loop_ledger.queries.sql.rows import rows_of
from loop_ledger.queries.sql.rows.common import problem_rows
from loop_ledger.queries.sql.table import literal

_OF_SESSIONS = {schema.SkillCall.TABLE, *(table.TABLE for table in session_schema.TABLES)}


def put_to_team(
    question: Question, team: Team, warn: Callable[[str], None], *, is_report: bool
) -> Question:
    """The question, with its tables. It can be answered once."""
    team.require_intact()
    partial = partial_tables_in(question.sql)
    if partial and set(partial) <= _OF_SESSIONS:
        team.require_sessions("this report" if is_report else "this query")
    for note in team.withheld_notes() if partial else ():
        warn(f"{note} No row comes from that data, but in `problems`.")
    sql = _for_each_ledger(question.sql, team) if is_report else question.sql
    database = _open_tables(team)
    return msgspec.structs.replace(question, sql=sql, tables=lambda: database)


def _open_tables(team: Team) -> Database:
    database = Database()
    try:
        with tempfile.TemporaryDirectory(prefix="ledger-") as folder:
            for number, each in enumerate(team.members):
                _build(each, path := os.path.join(folder, f"{number}.duckdb"))
                database.attach(path, f"ledger_{number}", read_only=True)
        for table in schema.TABLES:
            columns = ", ".join(f'"{name}"' for name in schema.public_columns(table))
            parts = (
                f"SELECT {columns}, {literal(each.member.name)} AS ledger "
                f"FROM ledger_{number}.{table.TABLE}"
                for number, each in enumerate(team.members)
            )
            database.connection.execute(f"CREATE VIEW {table.TABLE} AS {' UNION ALL '.join(parts)}")
    except BaseException:
        database.close()
        raise
    return database


def _for_each_ledger(query: str, team: Team) -> str:
    """A report joins by stream and seq, which repeat between ledgers. So it runs on each alone."""
    body, parts = query.strip().removesuffix(";"), []
    for each in team.members:
        name = literal(each.member.name)
        tables = ", ".join(
            f"{table.TABLE} AS NOT MATERIALIZED "
            f"(SELECT * EXCLUDE (ledger) FROM memory.main.{table.TABLE} WHERE ledger = {name})"
            for table in schema.TABLES
        )
        parts.append(f"(WITH {tables} SELECT {name} AS ledger, * FROM (\n{body}\n))")
    return " UNION ALL ".join(parts)


def _build(history: MemberHistory, path: str) -> None:
    audits: dict[str, StreamAudit] = {audit.stream: audit for audit in history.replay.audits}
    with Database(path) as database:
        database.spill_into(os.path.dirname(path), None)
        database.create_tables()
        trust = load_entries(database, history.read_again)
        with Loader(database) as loader:
            for name, events in streams_in(database):
                audit = msgspec.structs.replace(audits[name], facts=[])  # No brief is stored.
                loader.add_rows(rows_of(audit, events, trust))
            loader.add_rows(problem_rows(history.replay.problems))
        database.checkpoint()
