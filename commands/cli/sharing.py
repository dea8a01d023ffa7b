"""`ledger push`."""

from typing import Annotated

import typer

from loop_ledger.commands.cli import options
from loop_ledger.commands.terminal import console


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.EVIDENCE)(push)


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
