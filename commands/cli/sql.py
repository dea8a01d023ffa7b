"""`ledger sql`, and the options that `ledger report` shares with it."""

import os
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from ledger.errors import InputError
from loop_ledger.commands.cli import options
from loop_ledger.commands.terminal import console
from loop_ledger.commands.terminal.progress import progress
from loop_ledger.queries.sql.arguments import (
    DEFAULT_MEMORY,
    DEFAULT_SECONDS,
    Limits,
    parse_parameters,
    read_sql,
)

if TYPE_CHECKING:
    from loop_ledger.queries.answers import Question


class Form(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"


Format = Annotated[Form, typer.Option("--format", case_sensitive=False, help="How to print rows.")]
Json = Annotated[bool, typer.Option("--json", help="Short for --format json.")]
Parameters = Annotated[
    list[str] | None,
    typer.Option("--param", metavar="NAME=VALUE", help="The value of $NAME. May be repeated."),
]
Fresh = Annotated[bool, typer.Option("--fresh", help="Verify everything, and rebuild the cache.")]
Timeout = Annotated[float, typer.Option("--timeout", metavar="SECONDS", help="The time limit.")]
Memory = Annotated[str, typer.Option("--memory", metavar="SIZE", help="The memory limit.")]


def chosen(form: Form, *, as_json: bool) -> Form:
    if as_json and form not in (Form.TABLE, Form.JSON):
        raise InputError(f"--json and --format {form} disagree. Give only one.")
    return Form.JSON if as_json else form


def ask_and_show(
    question: "Question",
    form: Form,
    remote: str | None,
    team: str | None,
    *,
    is_report: bool = False,
) -> None:
    from msgspec.structs import replace

    from loop_ledger.commands.cli.views.tables import show
    from loop_ledger.queries.answers import answer

    if remote is not None or team is not None:
        from loop_ledger.queries.audit.integrity import Checks
        from loop_ledger.queries.remote.tables import put_to_team
        from loop_ledger.queries.remote.team import read_team

        ledgers = read_team(remote, team, Checks(file=question.export)).require_intact()
        question = put_to_team(question, ledgers, console.warn, is_report=is_report)
    with answer(replace(question, progress=progress, warn=console.warn)) as result:
        show(result, form)


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.QUERY)(sql)


def sql(
    query: Annotated[
        str | None, typer.Argument(metavar="[SQL]", help="One query. Default: standard input.")
    ] = None,
    file: Annotated[
        str | None, typer.Option("--file", "-f", metavar="FILE", help="Read the query from here.")
    ] = None,
    schema: Annotated[bool, typer.Option("--schema", help="List the tables and columns.")] = False,
    form: Format = Form.TABLE,
    as_json: Json = False,
    parameters: Parameters = None,
    until: Annotated[
        str | None, typer.Option(metavar="SEQ|TIME", help="Answer as things stood then.")
    ] = None,
    export: options.Export = None,
    remote: options.Remote = None,
    team: options.TeamFile = None,
    fresh: Fresh = False,
    timeout: Timeout = DEFAULT_SECONDS,
    memory: Memory = DEFAULT_MEMORY,
) -> None:
    """Run one read-only query over the verified history.

    For example: ledger sql "SELECT type, count(*) FROM events GROUP BY type"
    """
    from ledger.format.times import last_point
    from loop_ledger.commands.cli.views.tables import show
    from loop_ledger.queries import answers

    form = chosen(form, as_json=as_json)
    if (query is not None) + (file is not None) + schema > 1:
        raise InputError("give only one of a query, --file and --schema.")
    if schema and form is Form.TABLE:
        return console.say(*answers.schema_lines())
    if schema:
        return show(answers.schema_answer(), form)
    if query is None or query == "-":
        if (file or "-") == "-" == export:
            raise InputError("standard input can hold the query or the export. Put one in a file.")
        if query is None and file is None and os.isatty(0):
            raise InputError('give a query, as in `ledger sql "FROM events"`, or see --schema.')
        query = read_sql(file or "-")
    values = parse_parameters(parameters or [])
    if until is not None and (remote is not None or team is not None):
        raise InputError("withheld data cannot be replayed in part. Leave out --until.")
    limits = Limits(timeout, memory)
    end = last_point(until)
    question = answers.Question(query, values, limits, export=export, until=end, fresh=fresh)
    return ask_and_show(question, form, remote, team)
