"""`ledger skill`."""

import os
import sys
from typing import Annotated

import typer

from loop_ledger.commands import console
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
    from loop_ledger.commands.gate.skill import MAX_REQUEST, call_gate

    is_piped = sys.stdin is not None and not sys.stdin.isatty()
    answer = call_gate(
        name, sys.stdin.buffer.read(MAX_REQUEST + 1) if is_piped else b"", os.environ
    )
    if answer.warning:
        print(answer.warning, file=sys.stderr)
    console.write(answer.line)
    return 0 if answer.output["ok"] else 1
