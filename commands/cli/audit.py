"""`ledger verify` and `ledger replay`."""

from typing import Annotated

import typer

from ledger.errors import BrokenChainError, InputError
from loop_ledger.commands.cli import options
from loop_ledger.commands.terminal import console
from loop_ledger.commands.terminal.progress import progress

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
    policy: options.PolicyFile = None,
    max_age: options.MaxAge = None,
    stream: Annotated[
        str | None,
        typer.Option(metavar="S", help="With --checkpoint: accept an export of this stream alone."),
    ] = None,
    accept_restore: Annotated[
        bool,
        typer.Option("--accept-restore", help="Accept an older ledger after a deliberate restore."),
    ] = False,
) -> int:
    """Check that the record is intact."""
    from loop_ledger.commands.cli.views.integrity import integrity_lines, not_checked_lines
    from loop_ledger.queries.audit.integrity import Checks
    from loop_ledger.queries.audit.integrity import verify as verify_against

    if accept_restore and file:
        raise InputError("heads are remembered only for a ledger. Leave out --accept-restore.")
    checks = Checks(
        file,
        root,
        checkpoint,
        stream,
        every_signature,
        accept_restore,
        policy=policy,
        max_age=max_age,
        progress=progress,
    )
    integrity = verify_against(checks)
    bad_vouches = integrity.verified.bad_vouches
    code = integrity.exit_code or (1 if bad_vouches else 0)
    if as_json:
        summary = {"ok": not code, "integrity": integrity.summary(), "bad_vouches": bad_vouches}
        console.say_json(summary)
        return code
    console.say(*integrity_lines(integrity))
    for seq in bad_vouches:
        console.say(f"  violation trust.bad-vouch: entry {seq} has a bad signature, vouched for")
    if code != BrokenChainError.exit_code:
        console.say(*not_checked_lines(integrity.not_checked()))
    return code


def replay(
    file: options.ExportArgument = None,
    as_json: options.Json = False,
    every_signature: EverySignature = False,
    root: options.Root = None,
    checkpoint: options.CheckpointFile = None,
    policy: options.PolicyFile = None,
    max_age: options.MaxAge = None,
    stream: options.Stream = None,
    until: Annotated[
        str | None, typer.Option(metavar="SEQ|TIME", help="Replay only up to this entry or time.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    rules: options.RulesFile = None,
    remote: options.Remote = None,
    team: options.TeamFile = None,
) -> int:
    """Verify the record, audit every session and workflow, and name each broken rule."""
    from ledger.format.times import last_point
    from loop_ledger.commands.cli.views.replay import replay_lines
    from loop_ledger.queries.audit.history import read_history
    from loop_ledger.queries.audit.integrity import Checks
    from loop_ledger.queries.team.files import trial_of

    limit = last_point(until)
    trial = trial_of(rules)
    checks = Checks(
        file,
        root,
        checkpoint,
        stream,
        every_signature,
        policy=policy,
        max_age=max_age,
        progress=progress,
    )
    if remote is not None or team is not None:
        from loop_ledger.commands.cli.views import team as team_view
        from loop_ledger.queries.remote.team import read_team

        if until is not None:
            raise InputError("withheld data cannot be replayed in part. Leave out --until.")
        ledgers = read_team(remote, team, checks, trial)
        ledgers.require_tried()
        if as_json:
            console.say_json(ledgers.summary(strict=strict))
        else:
            console.say(*team_view.replay_lines(ledgers, strict=strict))
        return ledgers.exit_code or (0 if ledgers.passes(strict=strict) else 1)
    history = read_history(checks, until=limit, trial=trial)
    if as_json:
        console.say_json(history.summary(strict=strict, encoded=True))
    else:
        console.say(*replay_lines(history, strict=strict))
    return history.integrity.exit_code or (0 if history.replay.passes(strict=strict) else 1)
