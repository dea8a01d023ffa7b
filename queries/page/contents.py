"""What the page is given, and which of it comes first when not all will fit."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Final

import msgspec

from ledger.errors import BrokenChainError, InputError
from ledger.format.entry import Entry
from loop_ledger.projections.audit.replay import Account
from loop_ledger.projections.audit.rulebook import name_of
from loop_ledger.projections.model.problems import Problem
from loop_ledger.queries.audit.history import History
from loop_ledger.queries.commits.listing import Row, list_commits

MOST_PROBLEMS: Final = 500
PROBLEM_BYTES: Final = 1_600_000
MOST_CARDS: Final = 200
_MOST_COMMITS: Final = 10_000
_MOST_COMMITS_LISTED: Final = 200


class Section(msgspec.Struct, frozen=True):
    workflow: str
    title: str
    noun: str
    most_bytes: int
    is_open: Callable[[dict[str, Any]], bool] | None  # Of a summary. None if there is no telling.

    def has_open(self, account: Account) -> bool:
        return self.is_open is not None and self.is_open(account.fields())


# With the share of the problems, these keep the page well under 5 MB.
SECTIONS: Final = (
    Section("loops", "Review loops", "loop", 700_000, lambda loop: bool(loop.get("owed_by"))),
    Section("runs", "Findings cycles", "run", 800_000, lambda run: run.get("status") is None),
    Section("gates", "Self-review gates", "gate", 450_000, lambda g: g.get("outcome") == "open"),
    Section("sessions", "Sessions", "session", 1_200_000, None),
)


class Commits(msgspec.Struct):
    rows: list[Row]

    @property
    def unrecorded(self) -> int:
        return sum(not row.has_record for row in self.rows)

    @property
    def listed(self) -> list[Row]:
        return self.rows[:_MOST_COMMITS_LISTED]

    @property
    def is_cut(self) -> bool:
        return len(self.rows) == _MOST_COMMITS


class Audit:
    """One ledger's part of the page. In a team, it has a `name`, and its own list of `limits`."""

    def __init__(
        self, history: History, name: str | None = None, limits: list[str] | None = None
    ) -> None:
        self.history = history
        self.name = name
        self.result = history.replay
        self.integrity = history.integrity
        self.rulebook = name_of(self.result.adoptions)
        if limits is None:
            limits = history.integrity.not_checked()
        self.not_checked = limits + self.result.not_checked
        self._stream = history.source.checks.stream or history.verified.only_stream
        self.commits = self._read_commits()

    @property
    def scope(self) -> str:
        """The stream and the period in words, or nothing for the whole history."""
        period = self.history.period
        bounds = [
            f"{word} entry {bound}" if isinstance(bound, int) else f"{word} {bound[:19]}Z"
            for word, bound in (("from", period.since), ("up to", period.until))
            if bound is not None
        ]
        if not self._stream and not bounds:
            return ""
        return " ".join([f"the stream {self._stream}" if self._stream else "the history", *bounds])

    def read_entries(self, seqs: set[int]) -> dict[int, Entry]:
        """Returns those of these entries that can still be read as they were verified."""
        found = {}
        with suppress(BrokenChainError):
            for entry in self.history.entries(sorted(filter(self.history.holds, seqs))):
                found[entry.header.seq] = entry
        return found

    def _read_commits(self) -> Commits | None:
        """Gives none outside a checkout, for one stream, or for a copy of other work."""
        history = self.history
        if self._stream or history.verified.error:
            return None
        since = self._time_of(history.period.since)
        until = self._time_of(history.period.until)
        try:
            judgements = {"": history.judgement}
            rows = list_commits(judgements, since=since, until=until, most=_MOST_COMMITS).rows
        except InputError:
            return None
        is_copy = self.name or history.source.checks.file
        if not rows or (is_copy and not any(row.has_record for row in rows)):
            return None
        return Commits(rows)

    def _time_of(self, bound: int | str | None) -> str | None:
        if not isinstance(bound, int):
            return bound
        entries = self.read_entries({max(1, min(bound, self.history.verified.size))})
        return next((entry.header.recorded_at for entry in entries.values()), None)


def standing_of(problem: Problem) -> str:
    return "waived" if problem.waived_by else problem.severity


def rank_of(problem: Problem) -> int:
    return ("violation", "warning", "waived").index(standing_of(problem))


def problems_by_priority(problems: list[Problem]) -> list[Problem]:
    """Puts the gravest first. Rules take turns, so that a common one hides no rare one."""
    seen: Counter[str] = Counter()
    ranked = []
    for problem in sorted(problems, key=lambda p: -(p.seq or 0)):
        seen[problem.rule] += 1
        ranked.append(((rank_of(problem), seen[problem.rule]), problem))
    return [problem for _, problem in sorted(ranked, key=lambda pair: pair[0])]


def accounts_by_priority(
    section: Section, accounts: list[Account], problems: dict[str, list[Problem]], cited: set[str]
) -> list[Account]:
    """Puts first those that a listed problem cites, then other troubled, open and new ones."""

    def priority(account: Account) -> tuple[bool, int, bool]:
        worst = min(map(rank_of, problems.get(account.stream, ())), default=3)
        return account.stream not in cited, worst, not section.has_open(account)

    # An import does not record sessions in the order of their times.
    by_age = sorted(accounts, key=lambda each: each.overview.last_at if each.overview else "")
    by_age.reverse()
    return sorted(by_age, key=priority)
