"""`ledger commits`."""

from enum import StrEnum
from typing import Annotated

import typer

from ledger.errors import InputError
from loop_ledger.commands.cli import options
from loop_ledger.commands.terminal import console
from loop_ledger.commands.terminal.progress import progress

_REQUIREMENTS = ("review", "tests")


class Format(StrEnum):
    TEXT = "text"
    CSV = "csv"
    MARKDOWN = "markdown"
    JSON = "json"


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.AUDIT)(commits)


def commits(
    revisions: Annotated[
        str, typer.Argument(metavar="[RANGE]", help="As git takes it, such as v1.0..main.")
    ] = "HEAD",
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only those committed from then on.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only those committed up to then.")
    ] = None,
    require: Annotated[
        list[str] | None,
        typer.Option(metavar="review|tests", help="Exit 1 if a commit lacks this. Repeatable."),
    ] = None,
    remote: options.Remote = None,
    team: options.TeamFile = None,
    form: Annotated[
        Format, typer.Option("--format", help="csv and markdown are lists for an auditor.")
    ] = Format.TEXT,
    as_json: options.Json = False,
) -> int:
    """List git's first-parent commits: who made and approved each, and whether it was tested."""
    import msgspec

    from ledger.format.times import first_point, last_point
    from loop_ledger.commands.cli.views import commits as view
    from loop_ledger.queries.commits.listing import list_commits
    from loop_ledger.queries.origins import Origin

    if unknown := [each for each in require or () if each not in _REQUIREMENTS]:
        raise InputError(f"{unknown[0]!r} cannot be required. Use `review` or `tests`.")
    if as_json and form not in (Format.TEXT, Format.JSON):
        raise InputError(f"--json and --format {form} ask for two formats. Drop one.")
    start = first_point(since)
    end = last_point(until)
    if isinstance(start, int) or isinstance(end, int):
        raise InputError("--since and --until take a date or a time here, like 2026-01-15.")
    judgements = Origin(None, remote, team, progress, console.warn).ask(
        lambda histories: {name or "": each.judgement for name, each in histories.items()}
    )
    listing = list_commits(judgements, revisions, since=start, until=end)
    lacking = view.lacking_lines(listing.rows, require or [])
    notes = [*view.gap_lines(listing), *lacking]
    if form is Format.TEXT and not as_json:
        console.say(*view.commit_lines(listing.rows), *notes)
    else:
        if form is Format.CSV:
            console.write(view.as_csv(listing).encode())
        elif form is Format.MARKDOWN:
            console.write(view.as_markdown(listing, revisions, start, end).encode())
        else:
            console.say_json(msgspec.to_builtins(listing.rows))
        for line in notes:
            console.warn(line)
    if (require and listing.lacks_commits) or (lacking and listing.gaps):
        raise InputError(
            "--require cannot be judged on a list that is not complete. Run it in a full clone.",
            code="incomplete-history",
        )
    return 1 if lacking else 0
