"""`ledger verify` and `ledger replay`."""

from typing import Annotated

import typer

from ledger.errors import InputError
from ledger.times import parse_time
from loop_ledger.commands import console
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
    from loop_ledger.commands import account, verification

    if accept_restore and file:
        raise InputError("heads are remembered only for a ledger. Leave out --accept-restore.")
    integrity = verification.verify(
        verification.Checks(
            file=file,
            root=root,
            checkpoint=checkpoint,
            every_signature=every_signature,
            stream=stream,
            accept_restore=accept_restore,
        )
    )
    bad_vouches = integrity.verified.bad_vouches
    code = integrity.exit_code or (1 if bad_vouches else 0)
    if as_json:
        console.say_json(
            {"ok": not code, "integrity": integrity.summary(), "bad_vouches": bad_vouches}
        )
        return code
    console.say(*account.integrity_lines(integrity))
    for seq in bad_vouches:
        console.say(f"  violation trust.bad-vouch: entry {seq} has a bad signature, vouched for")
    if not integrity.exit_code:
        console.say(*account.not_checked_lines(integrity))
    return code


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
    from loop_ledger.commands import account, verification
    from loop_ledger.projections.replay import summarize

    limit = None if until is None else seq_or_time(until)
    checks = verification.Checks(
        file=file, root=root, checkpoint=checkpoint, every_signature=every_signature
    )
    integrity, result = verification.verify_and_replay(checks, stream=stream, until=limit)
    passes = result.passes(strict=strict)
    if as_json:
        console.say_json({"ok": passes, "integrity": integrity.summary(), **summarize(result)})
    else:
        scope = [f"the stream {stream}"] * bool(stream) + [f"until {limit}"] * bool(until)
        console.say(*account.replay_lines(integrity, result, strict=strict, scope=", ".join(scope)))
    return integrity.exit_code or (0 if passes else 1)


def seq_or_time(text: str) -> int | str:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else parse_time(text)
