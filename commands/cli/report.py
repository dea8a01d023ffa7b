"""`ledger report`."""

from typing import Annotated

import typer

from ledger.errors import InputError
from ledger.format.times import first_point, last_point
from loop_ledger.commands.cli import options, sql
from loop_ledger.commands.terminal import console
from loop_ledger.queries.sql.arguments import (
    DEFAULT_MEMORY,
    DEFAULT_SECONDS,
    Limits,
    Scope,
    parse_parameters,
)


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.QUERY)(report)


def report(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="The report. Default: list them.")
    ] = None,
    html: Annotated[
        str | None, typer.Option("--html", metavar="FILE", help="Write the audit page here.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="SEQ|TIME", help="From this entry or time on.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="SEQ|TIME", help="Up to this entry or time.")
    ] = None,
    stream: options.Stream = None,
    form: sql.Format = sql.Form.TABLE,
    as_json: sql.Json = False,
    parameters: sql.Parameters = None,
    export: options.Export = None,
    remote: options.Remote = None,
    team: options.TeamFile = None,
    root: options.Root = None,
    checkpoint: options.CheckpointFile = None,
    rules: options.RulesFile = None,
    fresh: sql.Fresh = False,
    timeout: sql.Timeout = DEFAULT_SECONDS,
    memory: sql.Memory = DEFAULT_MEMORY,
) -> int:
    """Answer a common question, or write the audit as one HTML page.

    For example: ledger report open-loops, or ledger report --html ~/audit.html
    """
    form = sql.chosen(form, as_json=as_json)
    scope = Scope(stream, first_point(since), last_point(until))
    if html is not None:
        from loop_ledger.commands.cli.page import write_page
        from loop_ledger.queries.audit.integrity import Checks
        from loop_ledger.queries.team.files import trial_of

        if name is not None or parameters or form is not sql.Form.TABLE:
            raise InputError(
                "--html writes the whole audit, which only --stream, --since and --until narrow. "
                "Leave out NAME, --format, --json and --param."
            )
        checks = Checks(file=export, root=root, checkpoint=checkpoint)
        return write_page(html, checks, scope, trial_of(rules), remote, team)
    if rules is not None:
        raise InputError("--rules goes with --html. Or run `ledger replay --rules FILE`.")
    if root is not None or checkpoint is not None:
        raise InputError("--root and --checkpoint go with --html. Or run `ledger verify` first.")
    from loop_ledger.commands.cli.views.tables import show
    from loop_ledger.queries import answers
    from loop_ledger.queries.sql import catalog

    if name is None:
        if scope != Scope() or parameters or export is not None or fresh:
            raise InputError("these options need a report's name. `ledger report` lists them.")
        show(catalog.listing(catalog.all_reports(console.warn)), form)
        return 0
    query = catalog.query_of(name, catalog.all_reports(console.warn))
    scope.require_used_by(query)
    values = parse_parameters(parameters or [])
    question = answers.Question(query, values, Limits(timeout, memory), scope, export, fresh=fresh)
    sql.ask_and_show(question, form, remote, team, is_report=True)
    return 0
