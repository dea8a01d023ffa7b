"""What `ledger search` prints: for each hit, where it is and a line of its text."""

import re

from ledger.text import counted, printable
from loop_ledger.commands.cli.views.columns import fitted
from loop_ledger.queries.search.hits import Found, Hit

_INDENT = "    "


def found_lines(found: Found, width: int, *, is_local: bool) -> list[str]:
    if not found.hits:
        return ["Nothing was found."]
    lines = []
    for hit in found.hits:
        lines += [_heading(hit), _INDENT + _excerpt(hit, max(width - len(_INDENT), 40))]
    total = f"{counted(len(found.hits), 'hit')}, newest first."
    if found.more:
        total += f" There are more than the limit of {found.limit:,}; --limit N raises it."
    lines += ["", total]
    if is_local:
        newest = found.hits[0]
        option = " --attachment NAME" if newest.kind == "attachment" else ""
        lines.append(f"To read one in full: ledger show {newest.seq}{option}")
    return lines


def _heading(hit: Hit) -> str:
    when = f"{hit.occurred_at[:10]} {hit.occurred_at[11:16]}"
    what = {"attachment": f"attachment {hit.field}", "other": hit.type}.get(hit.kind, hit.kind)
    where = hit.stream if hit.ledger is None else f"{hit.ledger}: {hit.stream}"
    return f"#{hit.seq}  {when}  {what}  {where}"


def _excerpt(hit: Hit, room: int) -> str:
    """The match starts in the first third of the line, unless all of its context fits."""
    before = _flat(hit.before).lstrip()
    rest = _flat(hit.match + hit.after).rstrip()
    kept = max(room // 3, room - len(rest))
    if len(before) > kept:
        before = "..." + before[3 - kept :]
    return fitted(before + rest, room)


def _flat(text: str) -> str:
    return printable(re.sub(r"\s+", " ", text))
