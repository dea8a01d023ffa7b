"""`ledger serve`."""

from typing import Annotated

import typer

from ledger.errors import InputError
from loop_ledger.commands.cli import options
from loop_ledger.commands.terminal import console


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.RECORD)(serve)


def serve(
    idle: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", min=0, help="Exit after this long without a request."),
    ] = None,
    allow: Annotated[
        list[str] | None,
        typer.Option(
            metavar="USER=NAME,...", help="Sign for another user, under these names. Repeatable."
        ),
    ] = None,
    stop: Annotated[bool, typer.Option("--stop", help="Stop the running server.")] = False,
) -> None:
    """Keep the ledger open, so that emit, hook and run are quick and need no keys."""
    from ledger.files.location import require_folder
    from loop_ledger.commands.record import launcher, server
    from loop_ledger.commands.record.handler import Access

    folder = require_folder()
    if not stop:
        access = Access(allow or ())
        lines = [f"  user {uid} signs as {', '.join(names)}" for uid, names in access.names.items()]
        server.serve(
            folder, access, idle=idle, ready=lambda: console.say(f"Serving {folder}", *lines)
        )
    elif allow or idle is not None:
        raise InputError("--stop takes no other option. Leave them out.")
    else:
        console.say("The server has stopped." if launcher.stop(folder) else "No server is running.")
