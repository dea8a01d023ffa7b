"""`ledger skill`."""

from typing import Annotated

import typer

from loop_ledger.commands.cli import options


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.WORKFLOWS)(skill)


def skill(
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME", help="self-review-impl-architect or self-review-impl-security."
        ),
    ],
) -> int:
    """Ask the self-review gate whether a round may start, and record its answer.

    Standard input is {"okrId": ..., "runId": "IMPL-...", "tier": ..., "round": ...}.
    """
    from loop_ledger.commands.workflows.self_review import answer_on_standard_streams

    return answer_on_standard_streams(name)
