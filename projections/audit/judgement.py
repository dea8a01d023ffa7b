"""The second stage: the rules that read several streams. It says which problems stand.

In order: the cross rules, each on one fact and its witnesses; deadlines; the severities that a
team has raised; waivers; then the merge gate, which reads the result of all those.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from ledger.vocabulary.common import RULES_STREAM
from loop_ledger.projections.audit.rulebook import CROSS_RULES
from loop_ledger.projections.audit.streams import StreamAudit, audited_with
from loop_ledger.projections.audit.waivers import apply_waivers
from loop_ledger.projections.cross import deadlines, merge_gate
from loop_ledger.projections.loop.facts import LoopFact, Merge, pull_subject
from loop_ledger.projections.loop.policy import same_repo
from loop_ledger.projections.model.facts import Fact
from loop_ledger.projections.model.problems import Problem, Unjudged, without_remarks
from loop_ledger.projections.team.adoptions import NO_ADOPTIONS, Adoptions, counts_against
from loop_ledger.projections.team.facts import OnBranch
from loop_ledger.projections.team.watch import BLIND_SPOTS

# Finds the audits of the streams that are indexed under any of these subjects.
About = Callable[[set[str]], Iterable[StreamAudit]]

_Fact = TypeVar("_Fact", bound=Fact)


class Findings(msgspec.Struct, array_like=True):
    """What a judgement says of one stream. Its problems include remarks, and deadlines not due."""

    problems: list[Problem]
    unjudged: list[Unjudged]


class Judgement:
    """Says which problems stand. It is right for a stream whose neighbours it was given too.

    See `with_neighbours`.
    """

    def __init__(
        self,
        audits: Iterable[StreamAudit],
        now: str,
        adoptions: Adoptions = NO_ADOPTIONS,
        queried: Iterable[Problem | Unjudged] = (),
    ) -> None:
        """`queried` is what the SQL rules among `adoptions` gave."""
        self.adoptions = adoptions
        self._now = now
        self._audits = {audit.stream: audit for audit in audits}
        self._facts: dict[str, list[Fact]] = {}  # By subject.
        self._crossed: dict[str, list[Problem | Unjudged]] = {}  # By stream.
        self._queried: dict[str, list[Problem | Unjudged]] = {}  # By stream.
        for audit in self._audits.values():
            for fact in audit.facts:
                for subject in fact.subjects():
                    self._facts.setdefault(subject, []).append(fact)
        for item in queried:
            self._queried.setdefault(audited_with(item.stream), []).append(item)

    def findings_of(self, stream: str) -> Findings:
        """Returns all that is found in a stream. It does not depend on the time."""
        return Findings(self._problems_before(stream, None), self.unjudged_in(stream))

    def problems_of(self, stream: str) -> list[Problem]:
        return without_remarks(self.raised_in(stream))

    def raised_in(self, stream: str) -> list[Problem]:
        """Returns a stream's problems and remarks."""
        return deadlines.standing(self._problems_before(stream, None), self._now)

    def unjudged_in(self, stream: str) -> list[Unjudged]:
        audit = self._audit_of(stream)
        found = (*self._cross(audit), *self._queried.get(stream, ()))
        return audit.unjudged + [item for item in found if type(item) is Unjudged]

    def unjudged_for(self, loops: list[LoopFact]) -> list[Unjudged]:
        """Returns what is not judged in these loops, or in the work on their branches."""
        found = [item for loop in loops for item in self.unjudged_in(loop.stream)]
        return found + self.unjudged_around(loops)

    def unjudged_around(self, loops: list[LoopFact]) -> list[Unjudged]:
        """Returns what a team's rules cannot judge on the branches of loops of any ledger."""
        found = []
        for stream in sorted({fact.stream for loop in loops for fact in self._bearing_on(loop)}):
            items = self.unjudged_in(stream)
            found += [i for i in items if i.what in BLIND_SPOTS or stream == RULES_STREAM]
        return found

    def facts(self, shape: type[_Fact]) -> list[_Fact]:
        return [fact for a in self._audits.values() for fact in a.facts if type(fact) is shape]

    def check_merge(self, pr: int, head: str, repo: str | None) -> merge_gate.Answer:
        loops = self._loops(pull_subject(pr)) + self._loops(pull_subject(None))
        return merge_gate.ask(loops, self._against, pr, head, repo)

    def answer_as(
        self, name: str | None, pr: int, head: str, repo: str | None
    ) -> merge_gate.MemberAnswer:
        """Asks the merge gate, for an answer that can be joined with those of other ledgers."""
        return merge_gate.MemberAnswer(name, self.check_merge(pr, head, repo), self.problems_around)

    def problems_around(self, loop: LoopFact) -> list[Problem]:
        """Returns the problems of other streams that count against a loop of any ledger."""
        return deadlines.standing(self._around(loop, None), self._now)

    def _audit_of(self, stream: str) -> StreamAudit:
        return self._audits.get(stream) or StreamAudit(stream)

    def _problems_before(self, stream: str, merge: Merge | None) -> list[Problem]:
        """Returns a stream's problems. With a merge, the gate's on any from then on are left out.

        So are the SQL rules' then: a row does not say since when it stands.
        """
        audit = self._audit_of(stream)
        queried = self._queried.get(stream, ()) if merge is None else ()
        if not audit.problems and not audit.facts and not queried:
            return []
        others = (*self._cross(audit), *queried)
        found = [*audit.problems, *(item for item in others if type(item) is Problem)]
        for loop in audit.facts:
            if type(loop) is LoopFact and loop.merge and (not merge or loop.merge.seq < merge.seq):
                siblings = self._loops(pull_subject(loop.pr))
                against = partial(self._against, merge=loop.merge)
                found += merge_gate.judge_merge(loop, siblings, against)
        problems = [replace(problem) for problem in found]
        problems.sort(key=lambda problem: (problem.seq is None, problem.seq))
        self.adoptions.raise_severities(problems)
        apply_waivers(problems, audit.waivers)
        return problems

    def _against(self, stream: str, merge: Merge | None = None) -> list[Problem]:
        """Returns the problems that count against a loop's pull request, now or at a merge."""
        found = self._problems_before(stream, merge)
        for loop in self._audits[stream].facts:
            if type(loop) is LoopFact:
                found += self._around(loop, merge, but=stream)
        return deadlines.standing(found, merge.at if merge else self._now)

    def _around(self, loop: LoopFact, merge: Merge | None, but: str | None = None) -> list[Problem]:
        return [
            problem
            for fact in self._bearing_on(loop)
            if fact.stream != but
            for problem in self._problems_before(fact.stream, merge)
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


def subjects_of(audit: StreamAudit) -> set[str]:
    """Returns every subject and list under which a stream is found."""
    return {name for fact in audit.facts for name in (*fact.subjects(), *fact.lists())}


def asked_by(audit: StreamAudit) -> set[str]:
    """Returns the subjects whose witnesses a stream's facts ask for."""
    return {subject for fact in audit.facts for subject in fact.asks()}


def with_neighbours(audits: Iterable[StreamAudit], about: About) -> list[StreamAudit]:
    """Adds the audits that the judgement of these depends on.

    They lie two steps out: a merge depends on the other loops of its PR, and those on witnesses.
    """
    known = {audit.stream: audit for audit in audits}
    asked: set[str] = set()
    for _ in range(2):
        facts = _facts_in(known.values(), judged=True)
        subjects = {name for fact in facts for name in (*fact.subjects(), *fact.asks())} - asked
        asked |= subjects
        known = {audit.stream: audit for audit in about(subjects)} | known
    return list(known.values())


def affected_by(changed: list[StreamAudit], about: About, asking: About) -> list[StreamAudit]:
    """Finds the audits whose judgement depends on these, old or new: the reverse of the above."""
    shared = _subjects_in(_facts_in(changed, judged=True))
    witnessed = _subjects_in(_facts_in(changed, judged=False))
    near = [*about(shared), *asking(witnessed)]
    return [*near, *about(_subjects_in(_facts_in(near, judged=True)) - shared)]


def _facts_in(audits: Iterable[StreamAudit], *, judged: bool) -> list[Fact]:
    return [fact for audit in audits for fact in audit.facts if fact.IS_JUDGED is judged]


def _subjects_in(facts: Iterable[Fact]) -> set[str]:
    return {subject for fact in facts for subject in fact.subjects()}
