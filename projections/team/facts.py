"""Defines the facts that tie a problem to pull requests, when it is not in their own loops."""

from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter

import msgspec

from loop_ledger.projections.model import subjects
from loop_ledger.projections.model.facts import Fact
from loop_ledger.projections.session.state import Session


class OnBranch(Fact, kw_only=True):
    """The parts of a session that were spent on one branch."""

    repo: str | None
    branch: str
    stretches: list[tuple[int, int | None]]  # From one seq, until before another.

    def subjects(self) -> Iterable[str]:
        return [subjects.of_work_on(self.branch)]

    def holds(self, seq: int) -> bool:
        return any(first <= seq and (end is None or seq < end) for first, end in self.stretches)


class Query(msgspec.Struct, frozen=True):
    """An SQL rule, and the entries that it judges."""

    rule: str
    severity: str
    message: str
    sql: str
    adopted_at: int  # 0 if it is only being tried.
    ended_at: int | None

    def judges(self, seq: int) -> bool:
        return self.adopted_at < seq and (self.ended_at is None or seq <= self.ended_at)


class Adopted(Fact, kw_only=True):
    """The fact of the rules stream. While the rules are in doubt, so is every pull request."""

    def subjects(self) -> Iterable[str]:
        return [subjects.TEAM_RULES]


def branches_of(session: Session) -> list[Fact]:
    """Return a fact for each branch that a session was on."""
    calls = sorted(session.calls, key=attrgetter("seq"))
    places = groupby(calls, attrgetter("where.repo", "where.branch"))
    starts = [(next(group).seq, place) for place, group in places]
    starts = starts or [(0, (session.repo, session.branch))]
    facts: dict[tuple[str | None, str], OnBranch] = {}
    for at, (first, (repo, branch)) in enumerate(starts):
        if branch:
            end = starts[at + 1][0] if at + 1 < len(starts) else None
            empty = OnBranch(stream=session.stream, repo=repo, branch=branch, stretches=[])
            facts.setdefault((repo, branch), empty).stretches.append((first if at else 0, end))
    return list(facts.values())
