"""`ledger emit` and `ledger import`."""

from typing import Annotated

import typer

from ledger.errors import InputError
from loop_ledger.commands.cli import options
from loop_ledger.commands.terminal import console


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.RECORD)(emit)
    app.command("import", rich_help_panel=options.RECORD)(import_history)


def emit(
    event_type: Annotated[
        str | None, typer.Argument(metavar="TYPE", help="Such as skill.call or verdict.given.")
    ] = None,
    stream: Annotated[
        str | None, typer.Option(metavar="S", help="The loop, run or session that it belongs to.")
    ] = None,
    actor: options.As = None,
    data: Annotated[
        str | None, typer.Option(metavar="JSON", help="One object. Default: standard input.")
    ] = None,
    id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="Makes the call safe to repeat.")
    ] = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="When it happened: ISO 8601, with a zone.")
    ] = None,
    attach: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="Store a file with it. Repeatable.")
    ] = None,
    batch: Annotated[
        bool, typer.Option("--batch", help="Read JSON Lines of {type, stream, data, id?, at?}.")
    ] = False,
) -> int:
    """Record a signed event, and print its receipt once it is on disk.

    Example: ledger emit skill.call --stream run/7 --as alice --data '{"skill": "lint"}'
    """
    from loop_ledger.commands.record import emit as routing
    from loop_ledger.commands.record.emit import EmitArguments

    given = EmitArguments()
    given.type, given.stream, given.actor, given.data = event_type, stream, actor, data
    given.id, given.at, given.attach, given.batch = id, at, tuple(attach or ()), batch
    return routing.emit(given)


def import_history(
    path: Annotated[
        str | None, typer.Argument(metavar="PATH", help="It is only read, never changed.")
    ] = None,
    sessions: Annotated[
        bool,
        typer.Option("--sessions", help="Find this project's transcripts, from all agent hosts."),
    ] = False,
    trust_unsigned: Annotated[
        bool,
        typer.Option("--trust-unsigned", help="Replay unsigned OACP messages, as unauthenticated."),
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Import history that other tools wrote. The format is detected, and repeating is safe."""
    from loop_ledger.commands.sources.detection import import_path, import_sessions

    if sessions == (path is not None):
        raise InputError("give either a PATH, or --sessions for this project's agent transcripts.")
    report = import_sessions() if path is None else import_path(path, trust_unsigned=trust_unsigned)
    for source, message in report.notices:
        console.warn(f"{source}: {message}")
    if as_json:
        console.say_json(report.summary())
    else:
        console.say(*report.lines())
