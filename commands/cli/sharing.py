"""`ledger push` and `allow`."""

from typing import Annotated

import typer

from loop_ledger.commands.cli import options
from loop_ledger.commands.terminal import console


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.EVIDENCE)(push)
    app.command(rich_help_panel=options.EVIDENCE)(allow)


def push(
    remote: Annotated[
        str | None,
        typer.Argument(
            metavar="[REMOTE]", help="A name or URL. Default: git's ledger.remote, else origin."
        ),
    ] = None,
    with_sessions: Annotated[
        bool,
        typer.Option("--with-sessions", help="Send all data: prompts, output, attachments too."),
    ] = False,
    policy: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Have the witnesses of this policy cosign it."),
    ] = None,
) -> None:
    """Share this ledger through a git remote, without its prompts, replies, files and output."""
    from ledger.evidence.policy import read_policy
    from loop_ledger.commands.admin.push import push as push_view
    from loop_ledger.commands.cli.views.team import pushed_lines

    witnesses = None if policy is None else read_policy(policy)
    pushed = push_view(remote, with_sessions=with_sessions, policy=witnesses)
    console.say(*pushed_lines(pushed))
    for warning in pushed.warnings:
        console.warn(warning)


def allow(
    seqs: Annotated[
        list[int], typer.Argument(metavar="SEQ...", help="The entries that `ledger push` named.")
    ],
    reason: options.Reason,
    actor: options.As = None,
) -> None:
    """As a human, let `ledger push` send entries that seem to hold a secret."""
    from ledger.chain import acting_name
    from loop_ledger.commands.admin import secrets

    receipt = secrets.allow(seqs, reason=reason, actor=acting_name(actor))
    console.say(f"Allowed; entry {receipt.seq} records that. Run `ledger push` again.")
