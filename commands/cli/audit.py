"""`ledger verify` and `ledger replay`."""

from typing import Annotated

import typer

from loop_ledger.commands.cli import options

EverySignature = Annotated[
    bool,
    typer.Option("--every-signature", help="Also check the signatures that later ones vouch for."),
]


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.AUDIT)(replay)
    app.command(rich_help_panel=options.AUDIT)(verify)


def verify(
    file: options.ExportArgument = None,
    as_json: options.Json = False,
    every_signature: EverySignature = False,
    root: options.Root = None,
    checkpoint: options.CheckpointFile = None,
    stream: Annotated[
        str | None,
        typer.Option(metavar="S", help="With --checkpoint: accept an export of this stream alone."),
    ] = None,
    accept_restore: Annotated[
        bool,
        typer.Option("--accept-restore", help="Forget the head remembered for this ledger."),
    ] = False,
) -> int:
    """Check that the record is intact."""
    from loop_ledger.commands.cli import auditing
    from loop_ledger.commands.verification import Checks

    checks = Checks(file, root, checkpoint, stream, every_signature, accept_restore)
    return auditing.verify(checks, as_json=as_json)


def replay(
    file: options.ExportArgument = None,
    as_json: options.Json = False,
    every_signature: EverySignature = False,
    root: options.Root = None,
    checkpoint: options.CheckpointFile = None,
    stream: options.Stream = None,
    until: Annotated[
        str | None, typer.Option(metavar="SEQ|TIME", help="Show things as they stood then.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
) -> int:
    """Verify the record, rebuild every run and loop, and name each broken rule."""
    from loop_ledger.commands.cli import auditing
    from loop_ledger.commands.verification import Checks

    checks = Checks(file, root, checkpoint, stream, every_signature)
    return auditing.replay(checks, as_json=as_json, until=until, strict=strict)
