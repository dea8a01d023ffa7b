"""What the observed runs say of one commit."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from loop_ledger.projections.session.facts import Run, SessionFact, Wanted


class Seen(NamedTuple):
    run: Run
    stream: str
    covers: bool  # False: it may have. Runs that were on other content are never listed.


def runs_on(
    content: str | None, sessions: Iterable[SessionFact], picks: Callable[[Run], bool]
) -> list[Seen]:
    """Oldest first."""
    found = [
        Seen(run, session.stream, bool(covers))
        for session in sessions
        for run in session.runs
        if picks(run) and (covers := session.covers(run, content)) is not False
    ]
    if any(seen.run.span.start.late for seen in found):
        return sorted(found, key=lambda seen: (seen.run.span.start.at, seen.run.span.start.seq))
    return sorted(found, key=lambda seen: seen.run.span.start.seq)


def is_run_of(wanted: Wanted, run: Run) -> bool:
    return run.key == wanted.key and wanted.folder in ("", run.folder)


def newest_of_each(runs: Iterable[Seen]) -> list[Seen]:
    """In another folder, or with other variables, the same words are another check."""
    newest: dict[tuple[str | None, str, str], Seen] = {}
    for seen in runs:
        way = (seen.run.key, seen.run.folder, seen.run.setting)
        newest.pop(way, None)
        newest[way] = seen
    return list(newest.values())


def decisive_of_kind(kind: str, content: str | None, sessions: Iterable[SessionFact]) -> Run | None:
    """A failure stands until the same command, or a whole run in that folder, passes."""
    runs = runs_on(content, sessions, lambda run: run.kinds.get(kind, "unknown") != "unknown")
    told = [s for s in runs if s.covers and (s.run.attested or s.run.kinds[kind] == "failed")]
    newest = [seen.run for seen in newest_of_each(told)]
    cleared: set[str] = set()
    for run in reversed(newest):
        if run.kinds[kind] == "failed" and run.folder not in cleared:
            return run
        if not run.part:
            cleared.add(run.folder)
    passed = [run for run in newest if run.kinds[kind] == "passed"]
    return min(reversed(passed), key=lambda run: run.part, default=None)


def content_of(sha: str | None, sessions: Sequence[SessionFact]) -> str | None:
    made = (made.commit for session in sessions for made in session.commits)
    return next((commit.content for commit in made if commit.sha == sha and commit.content), None)
