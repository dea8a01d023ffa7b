"""Joins the problems of one act into an incident, and orders incidents from the worst."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Final

import msgspec

from ledger.vocabulary.session import STREAM_PREFIX
from loop_ledger.projections.model.problems import REMARK, VIOLATION, WARNING, Problem
from loop_ledger.queries.page.audits import Audit
from loop_ledger.queries.page.entries import ShownEntry

WAIVED: Final = "waived"
_STANDINGS: Final = (VIOLATION, WARNING, REMARK, WAIVED)
_MOST_EVIDENCE: Final = 8
# Within one severity: what reached the main branch, then doubt about the record itself, then what
# an agent did or claimed. The forms of a workflow come last.
_GRAVEST_RULES: Final = (
    ("merge.", "loop.merge-", "cycle.merge-"),
    ("trust.", "import.", "rules."),
    ("team.", "session.", "loop.self-approved", "loop.check-contradicted"),
)


def standing_of(problem: Problem) -> str:
    return WAIVED if problem.waived_by else problem.severity


def rank_of(problem: Problem) -> tuple[int, int]:
    """The lower, the worse."""
    tiers = (tier for tier, rules in enumerate(_GRAVEST_RULES) if problem.rule.startswith(rules))
    return _STANDINGS.index(standing_of(problem)), next(tiers, len(_GRAVEST_RULES))


class Incident(msgspec.Struct, eq=False, dict=True):
    """The problems of one entry, of one tool call, or of a run as a whole."""

    audit: Audit
    problems: list[Problem]  # The worst first.

    @property
    def worst(self) -> Problem:
        return self.problems[0]

    @property
    def anchor(self) -> str:
        return self.audit.anchor(standing_of(self.worst), self.worst.stream, self.worst.seq)

    @property
    def cited(self) -> list[int]:
        """Its own entry, then the evidence and the waivers."""
        seqs = (seq for p in self.problems for seq in (p.seq, p.waived_by, *p.evidence) if seq)
        return list(dict.fromkeys(seqs))

    @cached_property
    def evidence(self) -> dict[int, ShownEntry]:
        """Those of the cited entries that the page shows."""
        return self.audit.read_evidence(self.cited[:_MOST_EVIDENCE])


def incidents_of(audit: Audit, problems: list[Problem]) -> list[Incident]:
    # A call has two entries, its request and its result, and a rule may fire on either.
    entries = audit.read(p.seq for p in problems if p.stream.startswith(STREAM_PREFIX))
    calls = {seq: entry.call_id for seq, entry in entries.items()}
    groups = defaultdict(list)
    for problem in sorted(problems, key=rank_of):
        groups[problem.stream, calls.get(problem.seq or 0) or problem.seq].append(problem)
    return [Incident(audit, group) for group in groups.values()]


def worst_first(incidents: Iterable[Incident]) -> list[Incident]:
    """Orders by rank, then by the number of violations, then from the newest."""

    def time(incident: Incident) -> tuple[str, int]:
        return incident.worst.at or "", incident.worst.seq or 0

    def gravity(incident: Incident) -> tuple[tuple[int, int], int]:
        return rank_of(incident.worst), -sum(problem.fails for problem in incident.problems)

    return sorted(sorted(incidents, key=time, reverse=True), key=gravity)


def in_turns(incidents: Iterable[Incident]) -> list[Incident]:
    """Orders for a page that cannot hold all: a common rule must not hide a rare one."""
    seen: Counter[str] = Counter()
    turns = {}
    for incident in worst_first(incidents):
        seen[incident.worst.rule] += 1
        turns[incident] = rank_of(incident.worst)[0], seen[incident.worst.rule]
    return sorted(turns, key=turns.__getitem__)
