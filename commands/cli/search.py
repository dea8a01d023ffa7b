"""`ledger search`."""

from typing import Annotated

import typer

from loop_ledger.commands.cli import options
from loop_ledger.commands.terminal import console
from loop_ledger.commands.terminal.progress import progress


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.QUERY)(search)


def search(
    text: Annotated[
        str,
        typer.Argument(
            metavar="TEXT", help="A word or phrase, in any case. Put -- before one like --force."
        ),
    ],
    kind: Annotated[
        str | None,
        typer.Option(
            "--in",
            metavar="KIND",
            help="Only in this kind of text: prompt, reply, command, input, output, finding, "
            "attachment or other.",
        ),
    ] = None,
    session: Annotated[
        str | None, typer.Option(metavar="ID", help="Only in this session. Its start will do.")
    ] = None,
    limit: Annotated[
        int, typer.Option("--limit", "-n", min=1, max=10**9, metavar="N", help="The most hits.")
    ] = 20,
    export: options.Export = None,
    remote: options.Remote = None,
    team: options.TeamFile = None,
    as_json: options.Json = False,
) -> None:
    """Find text in prompts, replies, commands, output and findings, newest first."""
    from loop_ledger.commands.cli.views.columns import terminal_width
    from loop_ledger.commands.cli.views.search import found_lines
    from loop_ledger.queries.origins import Origin
    from loop_ledger.queries.search import hits

    origin = Origin(export, remote, team, progress, console.warn)
    found = origin.ask(
        lambda histories: hits.search(histories, text, kind=kind, session=session, limit=limit)
    )
    if as_json:
        console.say_json(found)
    else:
        console.say(*found_lines(found, terminal_width(), is_local=origin.is_local))
