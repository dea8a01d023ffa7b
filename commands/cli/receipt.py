"""`ledger receipt`."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from ledger.errors import InputError
from loop_ledger.commands.cli import options
from loop_ledger.commands.terminal import console
from loop_ledger.commands.terminal.progress import progress


class Form(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.AUDIT)(receipt)


def receipt(
    revisions: Annotated[
        str | None,
        typer.Argument(
            metavar="[RANGE]", help="As in main..HEAD. Default: since HEAD left the default branch."
        ),
    ] = None,
    pr: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="Also include this pull request's reviews."),
    ] = None,
    require: options.Require = None,
    rules: options.AddedRules = None,
    form: Annotated[
        Form, typer.Option("--format", case_sensitive=False, help="Markdown is for publishing.")
    ] = Form.TEXT,
    as_json: Annotated[bool, typer.Option("--json", help="Short for --format json.")] = False,
    with_prompts: Annotated[
        bool,
        typer.Option("--with-prompts", help="Quote prompts and commands in Markdown and JSON too."),
    ] = False,
    annotate: Annotated[
        bool,
        typer.Option("--annotate", help="Mark the files to look at, in a GitHub Actions job."),
    ] = False,
    repo: options.Repo = None,
    root: options.Root = None,
    checkpoint: options.CheckpointFile = None,
    policy: options.PolicyFile = None,
    max_age: options.MaxAge = None,
    export: options.Export = None,
    remote: options.Remote = None,
    team: options.TeamFile = None,
) -> int:
    """Show what is known of a change: who made it, what ran on it, and what the review found.

    It exits 1 if the change should not merge. For example: ledger receipt main..HEAD
    """
    from loop_ledger.commands.cli.views import receipt as views
    from loop_ledger.queries.audit.integrity import Checks
    from loop_ledger.queries.receipt.gate import Demands
    from loop_ledger.queries.receipt.model import HELD
    from loop_ledger.queries.receipt.reading import read_receipt
    from loop_ledger.queries.team.files import trial_of

    if as_json and form is Form.MARKDOWN:
        raise InputError("--json and --format markdown disagree. Give only one.")
    if as_json:
        form = Form.JSON
    demands = Demands(pr, repo, require or (), with_prompts=with_prompts or form is Form.TEXT)
    checks = Checks(export, root, checkpoint, policy=policy, max_age=max_age, progress=progress)
    result = read_receipt(revisions, demands, checks, trial_of(rules, adds=True), remote, team)
    if form is Form.JSON:
        console.say_json(result)
    elif form is Form.MARKDOWN:
        console.say(*views.markdown_lines(result))
    else:
        console.say(*views.text_lines(result))
    for command in views.annotations(result) if annotate else ():
        print(command, file=sys.stderr)  # Standard output may be going to the job's summary.
    return 1 if result.verdict == HELD else 0
