"""`ledger log` and `ledger show`."""

from typing import Annotated

import typer

from ledger.chain import Chain
from ledger.format.times import first_point, last_point
from loop_ledger.commands.cli import options
from loop_ledger.commands.terminal import console
from loop_ledger.commands.terminal.progress import progress


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.QUERY)(log)
    app.command(rich_help_panel=options.QUERY)(show)


def log(
    stream: options.Stream = None,
    event_type: Annotated[
        str | None, typer.Option("--type", metavar="TYPE", help="Only this type; 'gate.*' works.")
    ] = None,
    actor: Annotated[str | None, typer.Option(metavar="NAME", help="Only this signer.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="SEQ|TIME", help="From this entry or time on.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="SEQ|TIME", help="Up to this entry or time.")
    ] = None,
    last: Annotated[
        int | None,
        typer.Option("--last", "-n", min=0, max=10**9, metavar="N", help="Only the newest N."),
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for new entries.")] = False,
    as_json: options.Json = False,
) -> None:
    """List entries, oldest first. With --json, one object a line."""
    from loop_ledger.commands.cli.views import entries as view
    from loop_ledger.queries.audit import log as browsing

    start = first_point(since)
    end = last_point(until)
    wanted = browsing.Filter(stream, event_type, actor, start, end)
    with Chain() as chain:
        for entries in browsing.read_log(
            chain, wanted, last=last, follow=follow, progress=progress
        ):
            if as_json:
                console.write(b"".join(view.as_json(entry) + b"\n" for entry in entries))
            else:
                console.say(*map(view.as_line, entries))


def show(
    seq: Annotated[int, typer.Argument(metavar="SEQ", help="The entry's position.")],
    attachment: Annotated[
        str | None, typer.Option(metavar="NAME", help="Print this attachment (a name or a hash).")
    ] = None,
    output: options.Output = None,
    as_json: options.Json = False,
) -> None:
    """Print one entry in full, or get one of its attachments back."""
    from loop_ledger.commands.cli.views import entries as view
    from loop_ledger.commands.terminal.outputs import write_output
    from loop_ledger.queries.audit import log as browsing

    with Chain() as chain:
        entry = browsing.read_entry(chain, seq)
        if attachment is not None or output is not None:
            content = browsing.read_attachment(entry, attachment, chain.reader.attachment)
            write_output(output, [content])
        elif as_json:
            console.write(view.as_json(entry) + b"\n")
        else:
            console.say(*view.as_page(entry, chain.reader.known_trust))
