"""What the page tells of the checkout that it is made in: its commits."""

from typing import Final

from ledger.errors import InputError
from loop_ledger.queries.commits.listing import Listing, list_commits
from loop_ledger.queries.page.audits import Audit

_MOST_COMMITS: Final = 10_000


def commits_of(audits: list[Audit]) -> Listing:
    """Lists the period's commits: none outside a checkout, for one stream, or for other work."""
    nothing = Listing([], lacks_commits=False, gaps=[])
    first = audits[0]
    if any(audit.stream or audit.verified.error for audit in audits):
        return nothing
    judgements = {audit.name or "": audit.history.judgement for audit in audits}
    since = first.time_of(first.history.period.since)
    until = first.time_of(first.history.period.until)
    try:
        listing = list_commits(judgements, since=since, until=until, most=_MOST_COMMITS)
    except InputError:
        return nothing
    if len(listing.rows) == _MOST_COMMITS:
        listing.gaps.append("Older commits are not counted. `ledger commits` lists them all.")
    return nothing if first.is_copy and not any(row.has_record for row in listing.rows) else listing
