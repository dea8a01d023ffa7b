"""The tables of a team's ledgers, each with the further column `ledger`."""

from collections.abc import Callable
from functools import partial

import msgspec

from ledger.errors import StoreUnavailableError
from loop_ledger.queries.answers import Question
from loop_ledger.queries.remote.team import Team
from loop_ledger.queries.remote.view import partial_tables_in
from loop_ledger.queries.sql import schema
from loop_ledger.queries.sql.database import Database
from loop_ledger.queries.sql.table import Row, literal

_OF_SESSIONS = {table.TABLE for table in (schema.SkillCall, *schema.OF_SESSIONS)}


def put_to_team(
    question: Question, team: Team, warn: Callable[[str], None], *, is_report: bool = False
) -> Question:
    """Returns the question, with the tables of the team in place of the local ledger's."""
    incomplete = partial_tables_in(question.sql)
    if incomplete and set(incomplete) <= _OF_SESSIONS:
        team.require_sessions("this report" if is_report else "this query")
    for note in team.withheld_notes() if incomplete else ():
        warn(f"{note} Only `problems` and `remarks` have rows from that data.")
    sql = _for_each_ledger(question.sql, team) if is_report else question.sql
    return msgspec.structs.replace(question, sql=sql, tables=lambda rebuild: _joined_tables(team))


def _joined_tables(team: Team) -> Database:
    joined = Database()
    for number, each in enumerate(team.members):
        with each.history.built_in_tables() as own:
            if own.path == joined.path:
                raise StoreUnavailableError("cannot write the tables. Free space, or set TMPDIR.")
            joined.attach(own.path, f"ledger_{number}", read_only=True)
        joined.write_problems(each.history.raised, partial(_table_of, number))
    for table in schema.TABLES:
        parts = (
            f"SELECT *, {literal(each.name)} AS ledger FROM {_table_of(number, table)}"
            for number, each in enumerate(team.members)
        )
        joined.connection.execute(f"CREATE VIEW {table.TABLE} AS {' UNION ALL '.join(parts)}")
    return joined


def _table_of(member: int, table: type[Row]) -> str:
    """Names one ledger's table. Its own file lacks the problems of SQL rules."""
    if table in schema.JUDGED:
        return f"stored.{table.TABLE}_{member}"
    return f"ledger_{member}.{table.TABLE}"


def _for_each_ledger(query: str, team: Team) -> str:
    """Runs a report on each ledger alone, since it joins by stream and seq, which repeat."""
    body = query.strip().removesuffix(";")
    parts = []
    for each in team.members:
        name = literal(each.name)
        tables = ", ".join(
            f"{table.TABLE} AS NOT MATERIALIZED "
            f"(SELECT * EXCLUDE (ledger) FROM memory.main.{table.TABLE} WHERE ledger = {name})"
            for table in schema.TABLES
        )
        parts.append(f"(WITH {tables} SELECT {name} AS ledger, * FROM (\n{body}\n))")
    return " UNION ALL ".join(parts)
