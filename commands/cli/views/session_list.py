"""The list of sessions."""

from ledger.text import counted
from loop_ledger.commands.cli.views.columns import lined_up
from loop_ledger.projections.session.story import one_line
from loop_ledger.queries.sessions import Listed

_MOST = 40
_HEADINGS = ("ID", "LAST (UTC)", "HOST", "CALLS", "FILES", "PROBLEMS", "FIRST PROMPT")


def lines(listed: list[Listed], width: int) -> list[str]:
    if not listed:
        return [
            "No session is recorded yet.",
            "`ledger import --sessions` brings in this project's past ones, and",
            "`ledger hook install HOST` records new ones.",
        ]
    shown = listed[-_MOST:]
    table = lined_up([_HEADINGS, *map(_row, shown)], width, right=(3, 4, 5))
    calls = sum(each.overview.tool_calls for each in listed)
    total = f"{counted(len(listed), 'session')}, {counted(calls, 'call')}"
    if troubled := [each for each in listed if _standing(each)]:
        total += f", {counted(sum(map(_standing, troubled)), 'problem')}"
    if len(shown) < len(listed):
        total += f". These are the newest {_MOST}; --json lists all"
    busy = [each for each in listed if each.overview.tool_calls]
    example = (troubled or busy or listed)[-1].short_id
    return [*table, "", f"{total}.", f"To read one: ledger session {example}"]


def _standing(listed: Listed) -> int:
    return sum(problem.waived_by is None for problem in listed.problems)


def _row(listed: Listed) -> tuple[str, ...]:
    overview = listed.overview
    prompt = "(withheld)" if listed.account.is_withheld else one_line(overview.first_prompt or "")
    return (
        listed.short_id,
        f"{overview.last_at[:10]} {overview.last_at[11:16]}",
        overview.host or "",
        f"{overview.tool_calls:,}",
        "?" if overview.files is None else f"{overview.files:,}",
        f"{_standing(listed):,}" if _standing(listed) else "-",
        prompt if listed.ledger is None else f"{listed.ledger}: {prompt}",
    )
