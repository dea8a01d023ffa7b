"""`ledger commits`."""

from typing import Annotated

import typer

from ledger.errors import InputError
from loop_ledger.commands.cli import options
from loop_ledger.commands.terminal import console
from loop_ledger.commands.terminal.progress import progress

_REQUIREMENTS = ("review", "tests")


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.AUDIT)(commits)


def commits(
    revisions: Annotated[
        str, typer.Argument(metavar="[RANGE]", help="As git takes it, such as v1.0..main.")
    ] = "HEAD",
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only those committed from then on.")
    ] = None,
    require: Annotated[
        list[str] | None,
        typer.Option(metavar="review|tests", help="Exit 1 if a commit lacks this. Repeatable."),
    ] = None,
    remote: options.Remote = None,
    team: options.TeamFile = None,
    as_json: options.Json = False,
) -> int:
    """List git's first-parent commits: who made and approved each, and whether it was tested."""
    import msgspec

    from ledger.format.times import first_point
    from loop_ledger.commands.cli.views.commits import commit_lines, lacking_lines
    from loop_ledger.queries.commits.listing import list_commits
    from loop_ledger.queries.origins import Origin

    if unknown := [each for each in require or () if each not in _REQUIREMENTS]:
        raise InputError(f"{unknown[0]!r} cannot be required. Use `review` or `tests`.")
    start = first_point(since)
    if isinstance(start, int):
        raise InputError("--since takes a date or a time here. Write it like 2026-01-15.")
    origin = Origin(None, remote, team, progress, console.warn)
    if origin.is_team:
        from loop_ledger.queries.remote.commits import list_team_commits

        rows = origin.ask(lambda histories: list_team_commits(histories, revisions, start))
    else:
        judgement = origin.ask(lambda histories: histories[None].judgement)
        rows = list_commits(judgement, revisions, since=start)
    lacking = lacking_lines(rows, require or [])
    if as_json:
        console.say_json(msgspec.to_builtins(rows))
        for line in lacking:
            console.warn(line)
    else:
        console.say(*commit_lines(rows), *lacking)
    return 1 if lacking else 0
