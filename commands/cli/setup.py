"""`ledger init`."""

from typing import Annotated

import typer

from loop_ledger.commands.cli import options
from loop_ledger.commands.terminal import console


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.SET_UP)(init)


def init(
    db: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Create or join a shared ledger in PostgreSQL."),
    ] = None,
    join: Annotated[
        bool, typer.Option("--join", help="With --db: fail if it holds no ledger, as CI should.")
    ] = False,
    origin: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The log's name in checkpoints, as example.com/team."),
    ] = None,
    passphrase: options.Passphrase = False,
) -> None:
    """Create a ledger in .git/ledger (else .ledger), with keys for owner, runtime and importer."""
    from loop_ledger.commands.admin.initializing import initialize

    console.say(*initialize(origin=origin, lock_owner_key=passphrase, url=db, join_only=join))
