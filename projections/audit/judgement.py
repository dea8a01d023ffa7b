"""The second stage: the rules that read several streams. It says which problems stand.

In order: the cross rules, each on one fact and its witnesses; deadlines; waivers; then the merge
gate, which reads the result of all those.
"""

from collections.abc import Callable, Iterable
from typing import TypeVar

from msgspec.structs import replace

from loop_ledger.projections.audit.rulebook import CROSS_RULES
from loop_ledger.projections.audit.streams import StreamAudit
from loop_ledger.projections.audit.waivers import apply_waivers
from loop_ledger.projections.cross import deadlines, merge_gate
from loop_ledger.projections.loop.facts import LoopFact, pull_subject
from loop_ledger.projections.model.facts import Fact
from loop_ledger.projections.model.problems import Problem, Unjudged

# The audits of the streams that have a fact on any of these subjects.
About = Callable[[set[str]], Iterable[StreamAudit]]

_ASKING = "asking/"
_Fact = TypeVar("_Fact", bound=Fact)


class Judgement:
    """Right for a stream if it is given that stream's neighbours: see `with_neighbours`."""

    def __init__(self, audits: Iterable[StreamAudit], now: str) -> None:
        self._audits = {audit.stream: audit for audit in audits}
        self._now = now
        self._facts: dict[str, list[Fact]] = {}
        self._crossed: dict[str, list[Problem | Unjudged]] = {}  # By stream.
        for audit in self._audits.values():
            for fact in audit.facts:
                for subject in fact.subjects():
                    self._facts.setdefault(subject, []).append(fact)

    def problems_of(self, stream: str) -> list[Problem]:
        return self._problems_before(stream, None)

    def unjudged_in(self, stream: str) -> list[Unjudged]:
        audit = self._audits[stream]
        return audit.unjudged + [item for item in self._cross(audit) if type(item) is Unjudged]

    def facts(self, shape: type[_Fact]) -> list[_Fact]:
        return [fact for a in self._audits.values() for fact in a.facts if type(fact) is shape]

    def check_merge(self, pr: int, head: str, repo: str | None) -> merge_gate.Answer:
        loops = self._loops(pull_subject(pr)) + self._loops(pull_subject(None))
        return merge_gate.ask(loops, self.problems_of, pr, head, repo)

    def _problems_before(self, stream: str, seq: int | None) -> list[Problem]:
        """Those of a stream, leaving out the gate's on any merge from `seq` on."""
        audit = self._audits[stream]
        if not audit.problems and not audit.facts:
            return []
        found = [*audit.problems, *(item for item in self._cross(audit) if type(item) is Problem)]
        for loop in audit.facts:
            if type(loop) is LoopFact and loop.merge and (seq is None or loop.merge.seq < seq):
                found += self._judge_merge(loop, loop.merge.seq)
        problems = [replace(problem) for problem in found if deadlines.holds(problem, self._now)]
        problems.sort(key=lambda problem: (problem.seq is None, problem.seq))
        apply_waivers(problems, audit.waivers)
        return problems

    def _judge_merge(self, loop: LoopFact, seq: int) -> list[Problem]:
        siblings = self._loops(pull_subject(loop.pr))
        return merge_gate.judge_merge(loop, siblings, lambda s: self._problems_before(s, seq))

    def _loops(self, subject: str) -> list[LoopFact]:
        loops = [fact for fact in self._facts.get(subject, ()) if type(fact) is LoopFact]
        return sorted(loops, key=lambda loop: loop.seq)

    def _cross(self, audit: StreamAudit) -> list[Problem | Unjudged]:
        if (found := self._crossed.get(audit.stream)) is None:
            found = self._crossed[audit.stream] = []
            for fact in audit.facts:
                witnesses = self._witnesses_of(fact) if fact.IS_JUDGED else []
                for rule in CROSS_RULES:
                    if type(fact) is rule.judged:
                        found += rule.judge(fact, witnesses)
        return found

    def _witnesses_of(self, fact: Fact) -> list[Fact]:
        listed = (self._facts.get(subject, ()) for subject in sorted(fact.asks()))
        witnesses = {id(witness): witness for facts in listed for witness in facts}
        return sorted(witnesses.values(), key=lambda witness: witness.stream)


def judged_subjects(audits: Iterable[StreamAudit]) -> set[str]:
    facts = (fact for audit in audits for fact in audit.facts if fact.IS_JUDGED)
    return {subject for fact in facts for subject in (*fact.subjects(), *fact.asks())}


def found_under(audit: StreamAudit) -> set[str]:
    """Every name by which `about` must find this audit."""
    asked = {_ASKING + subject for fact in audit.facts for subject in fact.asks()}
    return asked.union(*(fact.subjects() for fact in audit.facts))


def with_neighbours(audits: Iterable[StreamAudit], about: About) -> list[StreamAudit]:
    """Two steps out: a merge depends on the other loops of its PR, and those on their witnesses."""
    known = {audit.stream: audit for audit in audits}
    asked: set[str] = set()
    for _ in range(2):
        if subjects := judged_subjects(known.values()) - asked:
            asked |= subjects
            known = {audit.stream: audit for audit in about(subjects)} | known
    return list(known.values())


def affected_by(changed: list[StreamAudit], about: About) -> set[str]:
    """The reverse: the streams whose problems these audits, old or new, can bear on."""
    facts = [fact for audit in changed for fact in audit.facts]
    shared = _subjects_of(fact for fact in facts if fact.IS_JUDGED)
    witnessed = _subjects_of(fact for fact in facts if not fact.IS_JUDGED)
    near = list(about(shared | {_ASKING + subject for subject in witnessed}))
    further = about(_subjects_of(f for audit in near for f in audit.facts if f.IS_JUDGED) - shared)
    return {audit.stream for audit in (*near, *further)}


def _subjects_of(facts: Iterable[Fact]) -> set[str]:
    return {subject for fact in facts for subject in fact.subjects()}
