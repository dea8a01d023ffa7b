"""The commands that record: `emit`, `import`, `serve` and `mcp`."""

from typing import Annotated

import typer

from ledger.errors import InputError
from loop_ledger.commands.cli import options
from loop_ledger.commands.terminal import console


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.RECORD)(emit)
    app.command("import", rich_help_panel=options.RECORD)(import_history)
    app.command(rich_help_panel=options.RECORD)(serve)
    app.command(rich_help_panel=options.RECORD)(mcp)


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
    """Record a signed event, and print its position and hash once it is on disk.

    Example: ledger emit skill.call --stream run/7 --as alice --data '{"skill": "lint"}'
    """
    from loop_ledger.commands.record.emit import EmitArguments
    from loop_ledger.commands.record.emit import emit as emit_and_print

    given = EmitArguments()
    given.type = event_type
    given.stream = stream
    given.actor = actor
    given.data = data
    given.id = id
    given.at = at
    given.attach = tuple(attach or ())
    given.batch = batch
    return emit_and_print(given)


def import_history(
    path: Annotated[
        str | None, typer.Argument(metavar="PATH", help="A file or folder. Its format is detected.")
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
    """Import agents' transcripts, or other tools' logs. Repeating is safe."""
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
    """Run a local server, so that emit, hook and run are quicker and need no keys."""
    from ledger.files.location import require_folder
    from loop_ledger.commands.record import launcher, server
    from loop_ledger.commands.record.handler import Access

    folder = require_folder()
    if stop:
        if allow or idle is not None:
            raise InputError("--stop takes no other option. Leave them out.")
        console.say("The server has stopped." if launcher.stop(folder) else "No server is running.")
        return
    access = Access(allow or ())
    lines = [f"  user {uid} signs as {', '.join(names)}" for uid, names in access.names.items()]
    server.serve(folder, access, idle=idle, ready=lambda: console.say(f"Serving {folder}", *lines))


def mcp(actor: options.As = None) -> None:
    """Serve emit, review, act, the gate, replay and SQL as MCP tools, on standard streams."""
    from importlib.util import find_spec

    from ledger.chain import acting_name

    name = acting_name(actor)
    if find_spec("mcp") is None:
        raise InputError(
            "MCP support is not installed. "
            "Install ledger again with its extra, as in `pip install '.[mcp]'`."
        )
    from loop_ledger.commands.mcp import serve

    serve(name)
