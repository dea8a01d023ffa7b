"""`ledger session`."""

from typing import Annotated

import typer

from ledger.errors import InputError
from loop_ledger.commands.cli import options
from loop_ledger.commands.terminal import console
from loop_ledger.commands.terminal.progress import progress


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.QUERY)(session)


def session(
    id: Annotated[
        str | None,
        typer.Argument(metavar="[ID]", help="A session's id, or its start. Default: list them."),
    ] = None,
    file: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="List the sessions that changed this file or folder."),
    ] = None,
    export: options.Export = None,
    remote: options.Remote = None,
    team: options.TeamFile = None,
    as_json: options.Json = False,
) -> None:
    """List agents' sessions, or tell what one did and what it claimed."""
    from loop_ledger.commands.cli.views.columns import terminal_width
    from loop_ledger.commands.cli.views.sessions import changer_lines, list_lines, story_lines
    from loop_ledger.queries import file_changes, sessions
    from loop_ledger.queries.origins import Origin

    width = terminal_width()
    origin = Origin(export, remote, team, progress, console.warn)
    if file is not None:
        if id is not None:
            raise InputError("--file looks through all sessions. Leave out either it or the id.")
        changers = origin.ask(lambda histories: file_changes.sessions_that_changed(histories, file))
        if as_json:
            console.say_json([file_changes.summarize_changer(each) for each in changers])
        else:
            console.say(*changer_lines(changers, file, width))
        return
    if id is None:
        listed = origin.ask(sessions.list_sessions)
        if as_json:
            console.say_json([sessions.summarize_listed(each) for each in listed])
        else:
            console.say(*list_lines(listed, width))
        return
    told = origin.ask(lambda histories: sessions.tell_session(histories, id))
    if as_json:
        console.say_json(sessions.summarize_told(told))
    else:
        console.say(*story_lines(told, width))
