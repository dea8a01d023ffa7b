"""The commits of the page's period, from the checkout in which it is made."""

from typing import Final

import msgspec

from ledger.errors import InputError
from loop_ledger.queries.audit.history import History
from loop_ledger.queries.commits.listing import Row, list_commits
from loop_ledger.queries.sql.scope import Scope

MOST_COUNTED: Final = 10_000
_MOST_LISTED: Final = 200


class Commits(msgspec.Struct):
    rows: list[Row]

    @property
    def unrecorded(self) -> int:
        return sum(not row.has_record for row in self.rows)

    @property
    def listed(self) -> list[Row]:
        return self.rows[:_MOST_LISTED]

    @property
    def is_cut(self) -> bool:
        return len(self.rows) == MOST_COUNTED


def commits_of(history: History, scope: Scope) -> Commits | None:
    """None outside a checkout, for one stream, or for an export that may be of other work."""
    if scope.stream or history.verified.only_stream or history.verified.error:
        return None
    since, until = (_time_of(history, bound) for bound in (scope.since, scope.until))
    try:
        rows = list_commits(history.replay.judgement, since=since, until=until, most=MOST_COUNTED)
    except InputError:
        return None
    is_foreign = history.integrity.checks.file and not any(row.has_record for row in rows)
    return Commits(rows) if rows and not is_foreign else None


def _time_of(history: History, bound: int | str | None) -> str | None:
    if not isinstance(bound, int):
        return bound
    entries = history.evidence({max(1, min(bound, history.verified.size))})
    return next((entry.header.recorded_at for entry in entries.values()), None)
