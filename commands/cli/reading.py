"""`ledger log` and `ledger show`."""

from typing import Annotated

import typer

from ledger.chain import Chain
from ledger.format.times import first_point, last_point
from loop_ledger.commands.cli import options
from loop_ledger.commands.terminal import console


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.QUERY)(log)
    app.command(rich_help_panel=options.QUERY)(show)


def log(
    stream: options.Stream = None,
    event_type: Annotated[
        str | None, typer.Option("--type", metavar="TYPE", help="Only this type; 'gate.*' works.")
    ] = None,
    actor: Annotated[str | None, typer.Option(metavar="NAME", help="Only this signer.")] = None,
    since: Annotated[str | None, typer.Option(metavar="SEQ|TIME", help="From here on.")] = None,
    until: Annotated[str | None, typer.Option(metavar="SEQ|TIME", help="Up to here.")] = None,
    last: Annotated[
        int | None,
        typer.Option("--last", "-n", min=0, max=10**9, metavar="N", help="Only the newest N."),
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for new entries.")] = False,
    as_json: options.Json = False,
) -> None:
    """List entries, oldest first. With --json, one object a line."""
    from loop_ledger.commands.cli import browsing

    start, end = first_point(since), last_point(until)
    wanted = browsing.Filter(stream, event_type, actor, start, end)
    with Chain() as chain:
        for entries in browsing.read_log(chain, wanted, last=last, follow=follow):
            if as_json:
                console.write(b"".join(browsing.as_json(entry) + b"\n" for entry in entries))
            else:
                console.say(*map(browsing.as_line, entries))


def show(
    seq: Annotated[int, typer.Argument(metavar="SEQ", help="The entry's position.")],
    attachment: Annotated[
        str | None, typer.Option(metavar="NAME", help="Print this attachment (a name or a hash).")
    ] = None,
    output: options.Output = None,
    as_json: options.Json = False,
) -> None:
    """Print one entry in full, or get one of its attachments back."""
    from loop_ledger.commands.cli import browsing
    from loop_ledger.commands.terminal.outputs import write_output

    with Chain() as chain:
        entry = browsing.read_entry(chain, seq)
        if attachment is not None or output is not None:
            write_output(output, [browsing.read_attachment(chain, entry, attachment)])
        elif as_json:
            console.write(browsing.as_json(entry) + b"\n")
        else:
            console.say(*browsing.as_page(entry, chain.reader.known_trust))
