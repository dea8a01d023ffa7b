"""The commands of the findings cycle and the self-review: `act` and `skill`."""

import os
from typing import Annotated

import typer

from loop_ledger.commands.cli import options
from loop_ledger.commands.terminal import console


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.WORKFLOWS)(act)
    app.command(rich_help_panel=options.WORKFLOWS)(skill)


def act(
    run: Annotated[str, typer.Argument(metavar="RUN", help="The run's id. Its stream is run/RUN.")],
    actor: Annotated[
        str | None,
        typer.Option("--as", metavar="NAME", help="Who signs. Default: LEDGER_AS, or the runtime."),
    ] = None,
    go_on: Annotated[
        bool,
        typer.Option("--continue", help="As a human, go on after an escalation."),
    ] = False,
    commit: Annotated[
        str | None,
        typer.Option(metavar="REV", help="What was reviewed. Default: this working tree."),
    ] = None,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Combine a findings cycle's reviews, and decide: merge, go round again, stop or escalate.

    The reviews are .archeflow/artifacts/RUN/check-ROLE.md, or cycle.verdict events in run/RUN.
    """
    from ledger.chain import Chain
    from loop_ledger.commands.workflows.cycle.act import decide_cycle

    with Chain() as chain:
        signer = actor or os.environ.get("LEDGER_AS") or chain.name_with_role("runtime")
        result = decide_cycle(chain, run, actor=signer, dry_run=dry_run, go_on=go_on, commit=commit)
    for notice in result.notices:
        console.warn(notice)
    if as_json:
        console.say_json(result.summary())
    else:
        console.say(*result.lines())


def skill(
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME", help="self-review-impl-architect or self-review-impl-security."
        ),
    ],
    asker: Annotated[
        str | None, typer.Option("--as", metavar="NAME", help="Who asks. Default: LEDGER_AS.")
    ] = None,
) -> int:
    """Ask the self-review gate whether a round may start, and record its answer.

    Standard input is {"okrId": ..., "runId": "IMPL-...", "tier": ..., "round": ...}.
    """
    from loop_ledger.commands.workflows.self_review import answer_on_standard_streams

    return answer_on_standard_streams(name, asker)
