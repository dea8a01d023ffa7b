"""What the page is given, and which of it comes first when not all will fit."""

from collections import Counter
from collections.abc import Callable
from typing import Any, Final

import msgspec

from ledger.format.entry import Entry
from loop_ledger.projections.audit.replay import Replay
from loop_ledger.projections.audit.rulebook import WORKFLOWS, name_of
from loop_ledger.projections.audit.streams import StreamAudit
from loop_ledger.projections.loop.guidance import next_of
from loop_ledger.projections.model.problems import Problem
from loop_ledger.queries.page.commits import Commits


class Audit(msgspec.Struct, kw_only=True):
    result: Replay
    root_pinned: bool
    checkpoint_size: int | None
    not_checked: list[str]
    scope: str  # Empty for the whole history.
    read_entries: Callable[[set[int]], dict[int, Entry]]  # Only those that were verified.
    commits: Commits | None = None

    @property
    def rulebook(self) -> str:
        return name_of(self.result.judgement.adoptions)


class Section(msgspec.Struct, frozen=True):
    workflow: str
    title: str
    noun: str
    most_cards: int
    most_bytes: int
    is_open: Callable[[Any], bool] | None  # None if there is no telling.


# With the shares of problems and evidence, these keep the page well under 5 MB.
SECTIONS: Final = (
    Section("loops", "Review loops", "loop", 200, 700_000, lambda s: bool(next_of(s).owed_by)),
    Section("runs", "Findings cycles", "run", 200, 800_000, lambda s: s.status is None),
    Section("gates", "Self-review gates", "gate", 200, 450_000, lambda s: s.outcome == "open"),
    Section("sessions", "Sessions", "session", 200, 1_200_000, None),
)
MOST_PROBLEMS: Final = 500
PROBLEM_BYTES: Final = 1_600_000


def standing_of(problem: Problem) -> str:
    return "waived" if problem.waived_by else problem.severity


def rank_of(problem: Problem) -> int:
    return ("violation", "warning", "waived").index(standing_of(problem))


def problems_by_priority(problems: list[Problem]) -> list[Problem]:
    """The gravest first. Rules take turns, so that a common one cannot crowd out a rare one."""
    seen: Counter[str] = Counter()
    ranked = []
    for problem in sorted(problems, key=lambda p: -(p.seq or 0)):
        seen[problem.rule] += 1
        ranked.append(((rank_of(problem), seen[problem.rule]), problem))
    return [problem for _, problem in sorted(ranked, key=lambda pair: pair[0])]


def streams_by_priority(
    section: Section, result: Replay, problems: dict[str, list[Problem]], cited: set[str]
) -> list[StreamAudit]:
    """Those that a listed problem cites, then other troubled ones, open ones, and the newest."""

    def priority(audit: StreamAudit) -> tuple[bool, int, bool]:
        worst = min(map(rank_of, problems.get(audit.stream, ())), default=3)
        return audit.stream not in cited, worst, not is_open(section, audit)

    [workflow] = (each for each in WORKFLOWS if each.name == section.workflow)
    audits = result.listed(workflow)
    if workflow.name == "sessions":  # An import does not record them in the order of their times.
        audits.sort(key=lambda audit: audit.states["sessions"].last_at)
    audits.reverse()
    return sorted(audits, key=priority)


def is_open(section: Section, audit: StreamAudit) -> bool:
    return section.is_open is not None and section.is_open(audit.states[section.workflow])
