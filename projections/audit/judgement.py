"""The second stage: the rules that read several streams. It says which problems stand.

In order: the cross rules, each on one fact and its witnesses; deadlines; the severities that a
team has raised; waivers; then the merge gate, which reads the result of all those.
"""

from collections.abc import Callable, Iterable
from typing import TypeVar

from msgspec.structs import replace

from ledger.vocabulary.rules import RULES_STREAM
from loop_ledger.projections.audit.rulebook import CROSS_RULES
from loop_ledger.projections.audit.streams import StreamAudit, audited_with
from loop_ledger.projections.audit.waivers import apply_waivers
from loop_ledger.projections.cross import deadlines, merge_gate
from loop_ledger.projections.loop.facts import LoopFact, pull_subject
from loop_ledger.projections.loop.policy import same_repo
from loop_ledger.projections.model.facts import Fact
from loop_ledger.projections.model.problems import Problem, Unjudged
from loop_ledger.projections.team.adoptions import NO_ADOPTIONS, Adoptions, counts_against
from loop_ledger.projections.team.facts import OnBranch
from loop_ledger.projections.team.watching import BLIND_SPOTS

# The audits of the streams that have a fact on any of these subjects.
About = Callable[[set[str]], Iterable[StreamAudit]]

_ASKING = "asking/"
_Fact = TypeVar("_Fact", bound=Fact)


class Judgement:
    """Right for a stream if it is given that stream's neighbours: see `with_neighbours`."""

    def __init__(
        self,
        audits: Iterable[StreamAudit],
        now: str,
        adoptions: Adoptions = NO_ADOPTIONS,
        queried: Iterable[Problem | Unjudged] = (),
    ) -> None:
        """`queried` is what the SQL rules among `adoptions` gave."""
        self._audits = {audit.stream: audit for audit in audits}
        self._now, self.adoptions = now, adoptions
        self._facts: dict[str, list[Fact]] = {}
        self._crossed: dict[str, list[Problem | Unjudged]] = {}  # By stream.
        self._queried: dict[str, list[Problem | Unjudged]] = {}
        for audit in self._audits.values():
            for fact in audit.facts:
                for subject in fact.subjects():
                    self._facts.setdefault(subject, []).append(fact)
        for item in queried:
            self._queried.setdefault(audited_with(item.stream), []).append(item)

    def problems_of(self, stream: str) -> list[Problem]:
        return self._problems_before(stream, None)

    def unjudged_in(self, stream: str) -> list[Unjudged]:
        audit = self._audits[stream]
        found = (*self._cross(audit), *self._queried.get(stream, ()))
        return audit.unjudged + [item for item in found if type(item) is Unjudged]

    def unjudged_for(self, loops: list[LoopFact]) -> list[Unjudged]:
        """In these loops, and what a team's rules could not judge of the work on their branches."""
        found = [item for loop in loops for item in self.unjudged_in(loop.stream)]
        return found + self.unjudged_around(loops)

    def unjudged_around(self, loops: list[LoopFact]) -> list[Unjudged]:
        """The second part alone, so the loops may be those of another ledger."""
        found = []
        for stream in sorted({fact.stream for loop in loops for fact in self._bearing_on(loop)}):
            items = self.unjudged_in(stream)
            found += [i for i in items if i.what in BLIND_SPOTS or stream == RULES_STREAM]
        return found

    def facts(self, shape: type[_Fact]) -> list[_Fact]:
        return [fact for a in self._audits.values() for fact in a.facts if type(fact) is shape]

    def check_merge(self, pr: int, head: str, repo: str | None) -> merge_gate.Answer:
        loops = self._loops(pull_subject(pr)) + self._loops(pull_subject(None))
        return merge_gate.ask(loops, lambda stream: self._against(stream, None), pr, head, repo)

    def _problems_before(self, stream: str, seq: int | None) -> list[Problem]:
        """Those of a stream, leaving out the gate's on any merge from `seq` on.

        With a `seq`, the SQL rules' are left out too: a row does not say since when it stands.
        """
        audit = self._audits[stream]
        queried = self._queried.get(stream, ()) if seq is None else ()
        if not audit.problems and not audit.facts and not queried:
            return []
        others = (*self._cross(audit), *queried)
        found = [*audit.problems, *(item for item in others if type(item) is Problem)]
        for loop in audit.facts:
            if type(loop) is LoopFact and loop.merge and (seq is None or loop.merge.seq < seq):
                found += self._judge_merge(loop, loop.merge.seq)
        problems = [replace(problem) for problem in found if deadlines.holds(problem, self._now)]
        problems.sort(key=lambda problem: (problem.seq is None, problem.seq))
        self.adoptions.raise_severities(problems)
        apply_waivers(problems, audit.waivers)
        return problems

    def _judge_merge(self, loop: LoopFact, seq: int) -> list[Problem]:
        siblings = self._loops(pull_subject(loop.pr))
        return merge_gate.judge_merge(loop, siblings, lambda stream: self._against(stream, seq))

    def _against(self, stream: str, seq: int | None) -> list[Problem]:
        """A loop's own problems, and those elsewhere that count against its pull request."""
        found = self._problems_before(stream, seq)
        for loop in self._audits[stream].facts:
            if type(loop) is LoopFact:
                found += self.problems_around(loop, seq, but=stream)
        return found

    def problems_around(
        self, loop: LoopFact, seq: int | None = None, but: str | None = None
    ) -> list[Problem]:
        """Those that count against a loop from other streams. It may be of another ledger."""
        return [
            problem
            for fact in self._bearing_on(loop)
            if fact.stream != but
            for problem in self._problems_before(fact.stream, seq)
            if counts_against(fact, problem, self.adoptions)
        ]

    def _bearing_on(self, loop: LoopFact) -> list[Fact]:
        facts = self._witnesses_of(loop)
        return [f for f in facts if type(f) is not OnBranch or same_repo(f.repo, loop.repo)]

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
