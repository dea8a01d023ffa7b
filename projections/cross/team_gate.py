"""The merge gate of a team: every loop of the pull request has a say, in whichever ledger.

Two ledgers do not tell what came first, so these rules compare only how things stand.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec

from loop_ledger.projections.cross.merge_gate import (
    APPROVED_BY_AUTHOR,
    NO_APPROVAL,
    VIOLATION_STANDS,
    Answer,
    Objection,
    describe_violation,
)
from loop_ledger.projections.loop.facts import LoopFact
from loop_ledger.projections.model.problems import Problem
from loop_ledger.projections.team.facts import OnBranch


class MemberAnswer(msgspec.Struct):
    """What one ledger of the team says of a pull request."""

    name: str
    answer: Answer
    # This ledger's problems that count against a loop of another ledger.
    problems_around: Callable[[LoopFact], list[Problem]]


def team_objections(members: Sequence[MemberAnswer], head: str) -> list[Objection]:
    """Return what any ledger holds against the merge. The lack of an approval is not among it."""
    return [
        Objection(objection.rule, f"in the ledger of {member.name}, {objection.message}")
        for member in members
        for objection in _objections_of(member, loops_elsewhere(member, members), head)
    ]


def loops_elsewhere(member: MemberAnswer, members: Sequence[MemberAnswer]) -> list[LoopFact]:
    """Return the pull request's loops in the other ledgers."""
    loops = (loop for other in members if other is not member for loop in other.answer.loops)
    return [loop for loop in loops if loop.pr is not None]


def takes_part(
    member: MemberAnswer, members: Sequence[MemberAnswer], work: Iterable[OnBranch]
) -> bool:
    """Say whether a ledger has a loop of the pull request, or `work` on one of its branches."""
    branches = {name for each in members for loop in each.answer.loops for name in loop.branches}
    return bool(member.answer.loops) or any(fact.branch in branches for fact in work)


def _objections_of(
    member: MemberAnswer, elsewhere: list[LoopFact], head: str
) -> Iterator[Objection]:
    answer = member.answer
    # Another ledger may hold the approval.
    yield from (objection for objection in answer.objections if objection.rule != NO_APPROVAL)

    # A name is taken for the same party in every ledger.
    authors = _authors_of(elsewhere) - _authors_of(answer.loops)
    for loop in answer.loops:
        last = loop.standings[-1]
        if last.approved_head == head and last.reviewer in authors:
            reason = f"was approved by {last.reviewer}, an author of this PR in another ledger"
            yield Objection(APPROVED_BY_AUTHOR, f"{loop.stream} {reason}")

    causes = (objection.cause for objection in answer.objections if objection.cause)
    named = {(cause.stream, cause.seq, cause.rule) for cause in causes}
    for loop in elsewhere:
        for problem in member.problems_around(loop):
            key = (problem.stream, problem.seq, problem.rule)
            if problem.fails and key not in named:
                named.add(key)
                yield Objection(VIOLATION_STANDS, describe_violation(problem))


def _authors_of(loops: list[LoopFact]) -> set[str | None]:
    return {standing.author for loop in loops for standing in loop.standings}
