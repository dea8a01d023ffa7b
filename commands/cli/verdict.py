"""`ledger verdict`, and `ledger schema`, which tells a reviewer's model how to give one."""

from typing import TYPE_CHECKING, Annotated

import typer

from loop_ledger.commands.cli import options
from loop_ledger.commands.terminal import console

if TYPE_CHECKING:
    from loop_ledger.commands.workflows.verdict import VerdictResult


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.WORKFLOWS)(verdict)
    app.command(rich_help_panel=options.WORKFLOWS)(schema)


def verdict(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="The review, or - for standard input.")
    ],
    pr: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, max=10**9, help="Give feedback or an LGTM in this loop."),
    ] = None,
    run: Annotated[
        str | None, typer.Option("--run", metavar="RUN", help="Give a verdict in this run's cycle.")
    ] = None,
    actor: options.As = None,
    role: Annotated[
        str | None,
        typer.Option("--role", metavar="ROLE", help="With --run. Default: the signer's."),
    ] = None,
    commit: Annotated[
        str | None, typer.Option(metavar="REV", help="With --pr: what was reviewed. Default: HEAD.")
    ] = None,
    repo: Annotated[
        str | None, typer.Option(metavar="OWNER/NAME", help="With --pr. Default: from the remote.")
    ] = None,
    project: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --pr: the loop's project.")
    ] = None,
    github: Annotated[
        bool, typer.Option("--github", help="With --pr: also post it, through `gh`.")
    ] = False,
    dry_run: options.DryRun = False,
    as_json: options.Json = False,
) -> int:
    """Record a model's review, in a review loop or a findings cycle.

    FILE is JSON that fits `ledger schema verdict`, the JSON of Codex's review or its plugin, or
    Markdown. It is attached, with secrets masked.
    """
    from ledger.chain import acting_name
    from loop_ledger.commands.workflows.review.findings_file import text_of_file
    from loop_ledger.commands.workflows.verdict import GiveVerdict, give_verdict

    signer = acting_name(actor)
    given = GiveVerdict(
        review=text_of_file(file),
        pr=pr,
        run=run,
        role=role,
        commit=commit,
        repo=repo,
        project=project,
        github=github,
        dry_run=dry_run,
    )
    result = give_verdict(given, signer, "the review" if file == "-" else file)
    if as_json:
        console.say_json(result.summary())
    else:
        console.say(*_lines(result))
    return 0 if result.ok else 1


def _lines(result: "VerdictResult") -> list[str]:
    from ledger.text import counted
    from loop_ledger.commands.cli.views.review import step_lines

    if result.step:
        return step_lines(result.step)
    what = f"{result.verdict} with {counted(result.findings, 'finding')} in {result.stream}"
    notes = [f"  note: {note}" for note in result.notes]
    if result.duplicate:
        said = f"Done before (entry {result.seq}); nothing new is recorded."
    elif result.dry_run:
        return [f"Would record {what}. Nothing was changed.", *notes]
    else:
        said = f"Recorded {what} (entry {result.seq})."
    run = result.stream.partition("/")[2]
    return [said, *notes, f"Once every reviewer has given a verdict, run `ledger act {run}`."]


def schema(
    name: Annotated[
        str | None,
        typer.Argument(metavar="NAME", help="`verdict`, or an event type. Without it, list them."),
    ] = None,
) -> None:
    """Print a JSON Schema for `claude --json-schema` or `codex exec --output-schema`."""
    import json

    from loop_ledger.commands.workflows.schemas import schema_names, schema_of

    lines = schema_names() if name is None else json.dumps(schema_of(name), indent=2).splitlines()
    console.say(*lines)
