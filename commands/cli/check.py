"""`ledger check`."""

from typing import Annotated

import typer

from loop_ledger.commands.cli import options


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.RECORD)(check)


def check(
    wanted: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME|KIND]...", help="Which checks to run. Default: all."),
    ] = None,
    as_json: options.Json = False,
) -> int:
    """Run the checks that ledger.toml declares, and record how each ended. Exit 1 if one fails.

    Example: ledger check tests
    """
    from loop_ledger.commands.record.check_command import check_and_print

    return check_and_print(wanted or (), as_json=as_json)
