"""`ledger check`."""

from typing import Annotated

import typer

from loop_ledger.commands.cli import options
from loop_ledger.commands.terminal import console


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
    from loop_ledger.commands.cli.views.checks import check_lines
    from loop_ledger.commands.record.check import CheckResult, run_checks
    from loop_ledger.projections.session.declared import DeclaredCheck

    def announce(check: DeclaredCheck) -> None:
        if not as_json:
            console.say(f"RUN   {check.name}: {' '.join(check.run.split())}")

    def tell(run: CheckResult) -> None:
        if not as_json:
            console.say(*check_lines(run))
        for note in run.notes:
            console.warn(f"{run.name}: {note}")

    results = run_checks(
        wanted or (),
        output=2 if as_json else None,  # Standard output then holds only the JSON.
        on_start=announce,
        on_end=tell,
    )
    if as_json:
        console.say_json(results)
    if stopped_by := results.checks[-1].signal:
        return 128 + stopped_by
    return 0 if results.ok else 1
