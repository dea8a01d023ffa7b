"""The rows of `ledger commits` as text."""

from ledger.text import counted, shorten
from loop_ledger.queries.commits.listing import Row

_LACKS = {"review": "no approval", "tests": "no passing tests on record"}
_MOST_NAMED = 5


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


def _record(row: Row) -> str:
    if not row.has_record:
        return "no record"
    made = f"made in {', '.join(row.sessions)}" if row.sessions else "no session"
    approved = f"approved by {row.approved_by} in {row.loop}" if row.loop else "not approved"
    link = f" (matched by {row.matched_by})" if row.matched_by else ""
    return f"{made}; {approved}; tests {row.tests}{link}"
