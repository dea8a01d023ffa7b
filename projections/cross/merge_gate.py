"""The merge gate: may exactly this commit of this pull request be merged?

`review check` asks it of the present. Replay asks it of the moment before each merge, and so does
`review merge`, by rehearsing its event.
"""

from collections.abc import Callable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from loop_ledger.projections.loop.facts import LoopFact, Merge, Standing
from loop_ledger.projections.loop.policy import identity_in, same_repo
from loop_ledger.projections.loop.state import CLOSED, NONE, STALE_LGTM
from loop_ledger.projections.model.problems import VIOLATION, Problem, Rule

NO_APPROVAL = Rule("merge.no-approval", VIOLATION)
"""No loop approves that commit, or the approving stream's name gives another pull request or
repository than its request does.
"""
LOOP_NOT_APPROVED = Rule("merge.loop-not-approved", VIOLATION)
"""A loop does not approve that commit, and was neither closed by a human nor moved to another OACP
project. For a merge's own loop, replay raises `loop.merge-without-approval` instead.
"""
APPROVED_BY_AUTHOR = Rule("merge.approved-by-author", VIOLATION)
"""The approver is or was the author of any loop of the pull request."""
UNAUTHENTICATED = Rule("merge.unauthenticated", VIOLATION)
"""A loop holds messages that nobody signed. Not raised for an imported merge."""
VIOLATION_STANDS = Rule("merge.violation-stands", VIOLATION)
"""A loop has an earlier violation that is not waived. Waiving that one clears this too. Not raised
for an imported merge.
"""
RUN_NOT_PASSED = Rule("merge.run-not-passed", VIOLATION)
"""A findings cycle of the change stopped, or its self-review was exhausted, and no later one passed
on the head. Only the gate raises it.
"""
BASE_NOT_REVIEWED = Rule("merge.base-not-reviewed", VIOLATION)
"""The approval does not cover all that a merge into the base would bring in. Only the gate raises
it.
"""

ProblemsOf = Callable[[str], list[Problem]]  # Those that count against a loop, by its stream.


class Objection(msgspec.Struct):
    rule: Rule
    message: str
    stream: str | None = None  # The loop that objects.
    seq: int | None = None  # The entry that left it so.
    cause: Problem | None = None  # The violation that stands.
    ledger: str | None = None  # Its name in a team.


class Answer(msgspec.Struct):
    loops: list[LoopFact]  # Those that have a say.
    objections: list[Objection]
    approval: Standing | None  # Set only if nothing objects.
    approving: list[str] = []  # The streams of all the loops that then approve.


def ask(
    loops: list[LoopFact], problems_of: ProblemsOf, pr: int, head: str, repo: str | None
) -> Answer:
    """Ask whether `head` may be merged now. Every loop has a say, so none can bury another."""
    loops = [loop for loop in loops if loop.pr is None or _concerns(loop, pr, repo)]
    standings = [(loop, loop.standings[-1]) for loop in loops]
    objections = list(_objections(standings, problems_of, head))
    approvals = {
        loop.stream: standing
        for loop, standing in standings
        if standing.approved_head == head and _is_only_about(loop, pr, repo)
    }
    if not objections and not approvals:
        objections.append(_no_approval(pr, head, repo))
    if objections:
        return Answer(loops, objections, None)
    return Answer(loops, [], next(iter(approvals.values())), list(approvals))


def judge_merge(merged: LoopFact, loops: list[LoopFact], problems_of: ProblemsOf) -> list[Problem]:
    """Return what the gate would have said just before this loop's merge."""
    merge = merged.merge
    pr = merged.pr
    repo = merged.repo
    assert merge is not None
    standings = [(loop, _before(loop, merge)) for loop in loops if _concerns(loop, pr, repo)]
    head = merge.head or _before(merged, merge).head
    if pr is None or head is None or merged.is_unknown_at(merge.seq):
        return []
    standings = [pair for pair in standings if not pair[0].is_unknown_at(merge.seq)]

    def earlier(stream: str) -> list[Problem]:
        return [problem for problem in problems_of(stream) if problem.known_at < merge.seq]

    objections = [
        objection
        for objection in _objections(standings, earlier, head)
        # A merge without the loop's own approval is `loop.merge-without-approval`.
        if (objection.rule, objection.stream) != (LOOP_NOT_APPROVED, merged.stream)
        # Whoever made an imported merge had no ledger to tell them of these two.
        and not (merge.imported and objection.rule in (VIOLATION_STANDS, UNAUTHENTICATED))
    ]
    approving = [loop for loop, standing in standings if standing.approved_head == head]
    if approving and not any(_is_only_about(loop, pr, repo) for loop in approving):
        objections.append(_no_approval(pr, head, repo))
    return [
        Problem(
            objection.rule.id,
            objection.rule.severity,
            merged.stream,
            merge.seq,
            f"at this merge, {objection.message}",
            evidence=(objection.seq,) if objection.seq else (),
            at=merge.at,
        )
        for objection in objections
    ]


def _before(loop: LoopFact, merge: Merge) -> Standing:
    """Return how a loop stood before a merge. For an imported one, only the time can tell."""
    for standing in reversed(loop.standings):
        if (standing.at <= merge.at) if merge.imported else (standing.seq < merge.seq):
            return standing
    return loop.standings[0]


def _concerns(loop: LoopFact, pr: int | None, repo: str | None) -> bool:
    """Say whether a loop is of this pull request, by name or by data: its author picks both."""
    return _is_named_for(loop.stream, pr, repo) or (loop.pr == pr and same_repo(loop.repo, repo))


def _is_only_about(loop: LoopFact, pr: int, repo: str | None) -> bool:
    """Say whether name and data agree on this pull request. A reviewer may have gone by either."""
    is_unnamed = identity_in(loop.stream)[2] is None
    by_name = is_unnamed or _is_named_for(loop.stream, pr, repo)
    return by_name and loop.pr == pr and same_repo(loop.repo, repo)


def _is_named_for(stream: str, pr: int | None, repo: str | None) -> bool:
    _, named_repo, named_pr = identity_in(stream)
    return named_pr == pr and (str(named_repo).startswith("~") or same_repo(named_repo, repo))


def _objections(
    standings: list[tuple[LoopFact, Standing]], problems_of: ProblemsOf, head: str
) -> Iterator[Objection]:
    streams = {loop.stream for loop, _ in standings}
    authors = {
        earlier.author
        for loop, standing in standings
        if loop.pr is not None
        for earlier in loop.standings
        if earlier.seq <= standing.seq
    }
    shared: set[object] = set()  # A problem in a session may count against several loops.
    for loop, standing in standings:
        stream = loop.stream
        seq = standing.seq
        is_set_aside = standing.state == CLOSED and (
            standing.closed_by_human or standing.moved_to in streams
        )
        # A loop whose request was erased may be of any pull request, until that is waived.
        if standing.state != NONE and not is_set_aside and loop.pr is not None:
            if standing.unauthenticated:
                message = f"{stream} is unauthenticated: it holds messages that nobody signed"
                yield Objection(UNAUTHENTICATED, message, stream, seq)
            if standing.approved_head != head:
                message = f"{stream} {_shortfall(standing, head)}"
                yield Objection(LOOP_NOT_APPROVED, message, stream, seq)
            elif standing.reviewer in authors:
                message = f"{stream} was approved by {standing.reviewer}, an author of this PR"
                yield Objection(APPROVED_BY_AUTHOR, message, stream, seq)
        for problem in problems_of(stream):
            if problem.fails and (key := (problem.stream, problem.seq, problem.rule)) not in shared:
                if problem.stream != stream:
                    shared.add(key)
                message = describe_violation(problem)
                yield Objection(VIOLATION_STANDS, message, stream, problem.seq, problem)


def describe_violation(problem: Problem) -> str:
    place = f"entry {problem.seq} of {problem.stream}" if problem.seq else problem.stream
    return f"{place} breaks {problem.rule}: {problem.message}"


def _no_approval(pr: int, head: str, repo: str | None) -> Objection:
    place = f" in {repo}" if repo else ""
    return Objection(NO_APPROVAL, f"no review of PR {pr}{place} approves {head}")


def _shortfall(standing: Standing, head: str) -> str:
    if standing.approved_head:
        return f"has an approval for {standing.approved_head}, not for {head}"
    if standing.state == STALE_LGTM:
        approved = standing.judged_head or "no named commit"
        return f"has a stale approval, for {approved}, and its head is {standing.head}"
    if standing.state == CLOSED and standing.moved_to is None:
        return "was closed, but not by a human; one sets it aside with `ledger review close`"
    return f"is {standing.state}, not approved"


class MemberAnswer(msgspec.Struct):
    """What one ledger of the team says of a pull request."""

    name: str | None  # A ledger by itself has none.
    answer: Answer
    # This ledger's problems that count against a loop of another ledger.
    problems_around: Callable[[LoopFact], list[Problem]]


def team_objections(members: Sequence[MemberAnswer], head: str) -> list[Objection]:
    """Return what any ledger of a team holds against the merge, but for the lack of an approval.

    Two ledgers do not tell what came first, so this compares only how things stand.
    """
    return [
        replace(objection, message=in_ledger(member.name, objection.message), ledger=member.name)
        for member in members
        for objection in _objections_of(member, loops_elsewhere(member, members), head)
    ]


def in_ledger(name: str | None, message: str) -> str:
    return f"in the ledger of {name}, {message}" if name else message


def loops_elsewhere(member: MemberAnswer, members: Sequence[MemberAnswer]) -> list[LoopFact]:
    """Return the pull request's loops in the other ledgers."""
    loops = (loop for other in members if other is not member for loop in other.answer.loops)
    return [loop for loop in loops if loop.pr is not None]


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
            yield Objection(APPROVED_BY_AUTHOR, f"{loop.stream} {reason}", loop.stream)

    causes = (objection.cause for objection in answer.objections if objection.cause)
    named = {(cause.stream, cause.seq, cause.rule) for cause in causes}
    for loop in elsewhere:
        for problem in member.problems_around(loop):
            key = (problem.stream, problem.seq, problem.rule)
            if problem.fails and key not in named:
                named.add(key)
                yield Objection(VIOLATION_STANDS, describe_violation(problem), cause=problem)


def _authors_of(loops: list[LoopFact]) -> set[str | None]:
    return {standing.author for loop in loops for standing in loop.standings}
