"""The rows of `ledger commits` as text, CSV and Markdown."""

import csv
import io
from collections.abc import Iterable

from ledger.text import counted, shorten
from loop_ledger.commands.terminal.escaping import csv_text, markdown_text
from loop_ledger.queries.commits.listing import Listing, Row

_LACKS = {"review": "no approval", "tests": "no passing tests on record"}
_MOST_NAMED = 5
_COLUMNS = (
    *("sha", "committed_at", "subject", "author", "person", "host", "model", "checks"),
    *("approver", "sessions", "matched_by"),
)


def commit_lines(rows: list[Row]) -> list[str]:
    lines = []
    for row in rows:
        lines += [f"{row.sha[:12]}  {shorten(row.subject, 72)}", f"  {_record(row)}"]
    counts = {
        "from a session": sum(bool(row.sessions) for row in rows),
        "approved": sum(row.meets("review") for row in rows),
        "tested": sum(row.meets("tests") for row in rows),
        "with no record": sum(not row.has_record for row in rows),
    }
    total = ", ".join(f"{count:,} {what}" for what, count in counts.items())
    return [*lines, "", f"{counted(len(rows), 'commit')}: {total}."] if rows else ["No commits."]


def lacking_lines(rows: list[Row], requirements: list[str]) -> list[str]:
    lines = []
    for requirement in dict.fromkeys(requirements):
        if shas := [row.sha[:12] for row in rows if not row.meets(requirement)]:
            named = ", ".join(shas if len(shas) <= _MOST_NAMED else [*shas[:_MOST_NAMED], "..."])
            lines.append(
                f"FAIL: {counted(len(shas), 'commit')} with {_LACKS[requirement]}: {named}"
            )
    return lines


def gap_lines(listing: Listing) -> list[str]:
    return [f"This list is not complete. {gap}" for gap in listing.gaps]


def as_csv(listing: Listing) -> str:
    """A CSV file has no place for a note, so each row says whether the list is complete."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*_COLUMNS, "list_complete"])
    for row in listing.rows:
        writer.writerow([*map(csv_text, _cells(row)), "no" if listing.gaps else "yes"])
    return text.getvalue()


def as_markdown(listing: Listing, revisions: str, since: str | None, until: str | None) -> str:
    scope = f"{counted(len(listing.rows), 'first-parent commit')} of {markdown_text(revisions)}"
    if since:
        scope += f", from {_to_the_second(since)}"
    if until:
        scope += f", until {_to_the_second(until)}"
    completeness = " ".join(map(markdown_text, gap_lines(listing))) or "This list is complete."
    lines = [f"{scope}. {completeness}", "", _table_row(_COLUMNS)]
    lines.append(_table_row("---" for _ in _COLUMNS))
    lines += (_table_row(map(markdown_text, _cells(row))) for row in listing.rows)
    return "\n".join(lines) + "\n"


def _table_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _to_the_second(time: str) -> str:
    return time[:19] + "Z"


def _cells(row: Row) -> list[str]:
    return [
        row.sha,
        _to_the_second(row.committed_at),
        row.subject,
        row.author,
        "; ".join(row.people),
        "; ".join(row.hosts),
        "; ".join(row.models),
        "; ".join(f"{name} {result}" for name, result in row.checks.items()),
        row.approved_by or "",
        "; ".join(row.sessions),
        row.matched_by or "",
    ]


def _record(row: Row) -> str:
    if not row.has_record:
        return "no record"
    made = f"made in {', '.join(row.sessions)}" if row.sessions else "no session"
    approved = f"approved by {row.approved_by} in {row.loop}" if row.loop else "not approved"
    link = f" (matched by {row.matched_by})" if row.matched_by else ""
    return f"{made}; {approved}; tests {row.tests}{link}"
