"""What a loop tells the rules that read across streams.

A `LoopFact` is for the merge gate: how the loop stood after each entry. A `LoopRecord` is for the
conduct rules: what its parties said that they did, to be held against their sessions.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from sys import intern
from typing import Any, Final

import msgspec

from ledger.vocabulary import review
from loop_ledger.projections.loop.inputs import Input
from loop_ledger.projections.loop.policy import identity_in
from loop_ledger.projections.loop.state import AWAITING_REVIEW, FINAL, MERGED, NONE, Loop
from loop_ledger.projections.model import subjects
from loop_ledger.projections.model.facts import Fact
from loop_ledger.projections.model.moments import Moment, moment_of

ALL_LOOPS: Final = "loops"
UNFINISHED_LOOPS: Final = "loops/unfinished"


class Standing(msgspec.Struct, array_like=True, gc=False):
    """How a loop stood after one entry."""

    seq: int = 0
    at: str = ""
    state: str = NONE
    author: str | None = None
    reviewer: str | None = None
    head: str | None = None
    judged_head: str | None = None  # That of the last verdict.
    approved_head: str | None = None
    is_imported_verdict: bool = False
    unauthenticated: bool = False
    closed_by_human: bool = False
    moved_to: str | None = None

    def __post_init__(self) -> None:
        # A replay holds the standings of every loop, and their words repeat.
        self.state = intern(self.state)
        self.author = self.author and intern(self.author)
        self.reviewer = self.reviewer and intern(self.reviewer)
        self.head = self.head and intern(self.head)
        self.judged_head = self.judged_head and intern(self.judged_head)
        self.approved_head = self.approved_head and intern(self.approved_head)


class Merge(msgspec.Struct, gc=False):
    seq: int
    at: str
    head: str | None
    imported: bool


class LoopFact(Fact, kw_only=True):
    IS_JUDGED = True

    seq: int  # Of its first event.
    pr: int | None
    repo: str | None
    task_id: str | None
    is_finished: bool
    standings: list[Standing]  # In the order in which they applied. The last is the present.
    merge: Merge | None = None
    gaps: list[tuple[int, int]] = []  # From an erased input to its redaction.
    branches: list[str] = []  # All that it ever named, so that a new name sheds nothing.
    # These tell which repository it is of, where its name does not.
    location: str | None = None
    heads: tuple[str, ...] = ()
    findings: dict[str, int] = {}  # Their counts by disposition.
    approved_round: int | None = None  # Set only while approved, or once merged from there.

    def subjects(self) -> Iterable[str]:
        if self.pr is None:  # With no gap, it holds only messages that name no pull request.
            return [pull_subject(None)] if self.gaps else []
        return {pull_subject(self.pr), pull_subject(identity_in(self.stream)[2] or self.pr)}

    def asks(self) -> Iterable[str]:
        return [subjects.TEAM_RULES, *map(subjects.of_work_on, self.branches)]

    def lists(self) -> Iterable[str]:
        yield ALL_LOOPS
        yield from map(head_list, self.heads)
        if not self.is_finished:
            yield UNFINISHED_LOOPS
            yield from map(branch_list, self.branches)
        if self.task_id:
            yield task_list(self.task_id)

    def is_unknown_at(self, seq: int) -> bool:
        return any(erased <= seq < redacted for erased, redacted in self.gaps)


def pull_subject(pr: int | None) -> str:
    """Name a pull request by number alone, since a loop need not name its repository."""
    return f"pr/{pr}"


def head_list(sha: str) -> str:
    return f"loops/at/{sha}"


def branch_list(branch: str) -> str:
    return f"loops/on/{branch}"


def task_list(task_id: str) -> str:
    return f"task/{task_id}"


class AppliedStep(msgspec.Struct, array_like=True, gc=False):
    """A step that was applied, and how it left the loop."""

    moment: Moment
    type: str
    sender: str
    is_open: bool
    under_review: str | None  # The head, while its review has started and is not paused.
    head: str | None = None  # The commit that it names, with what it recorded of it.
    content: str | None = None
    tree: str | None = None
    base_commit: str | None = None
    patch_id: str | None = None
    commands: tuple[tuple[str, str], ...] = ()  # Each with its result.
    base: str | None = None  # The branch that a request is to be reviewed against.

    def __post_init__(self) -> None:
        # A replay holds the steps of every loop, and their words repeat.
        self.type = intern(self.type)
        self.sender = intern(self.sender)
        self.head = self.head and intern(self.head)


class LoopRecord(Fact, kw_only=True):
    IS_JUDGED = True

    pr: int
    repo: str | None
    branch: str | None
    steps: list[AppliedStep]
    merge_sha: str | None = None

    @property
    def targets(self) -> tuple[str, str]:
        """The subjects of the commands that could have taken a step in this loop."""
        return subjects.of_pull_steps(self.pr), subjects.of_stream_steps(self.stream)

    def asks(self) -> Iterator[str]:
        yield from self.targets
        if self.branch:
            yield subjects.of_branch(self.branch)
        if self._names_commands():
            yield from {subjects.of_commit(step.head) for step in self.steps if step.head}
            yield from {subjects.of_content(step.content) for step in self.steps if step.content}

    def _names_commands(self) -> bool:
        return any(step.commands for step in self.steps)


class FactRecorder:
    """Gathers a loop's facts while the fold changes that loop."""

    def __init__(self, loop: Loop) -> None:
        self.standings = [Standing()]
        self._loop = loop
        self._steps: list[AppliedStep] = []
        self._branches: set[str] = set()
        self._merge: Merge | None = None

    def note_standing(self, seq: int, at: str) -> None:
        loop = self._loop
        verdict = loop.last_verdict
        standing = Standing(
            seq=seq,
            at=at,
            state=loop.state,
            author=loop.author,
            reviewer=loop.reviewer,
            head=loop.head,
            judged_head=verdict.head if verdict else None,
            approved_head=loop.approved_head,
            is_imported_verdict=bool(verdict and verdict.imported),
            unauthenticated=loop.unauthenticated,
            closed_by_human=loop.closed_by_human,
            moved_to=loop.moved_to,
        )
        self.standings.append(standing)

    def note_step(self, item: Input[Any]) -> None:
        """Note an input that has just been applied."""
        loop = self._loop
        data = item.data
        event = item.event
        is_open = loop.state != NONE and loop.state not in FINAL
        step = AppliedStep(moment_of(event), event.type, item.sender, is_open, under_review=None)
        if loop.state == AWAITING_REVIEW and any(r.started and not r.paused for r in loop.live):
            step.under_review = loop.head
        if isinstance(data, review.AboutCommit):
            step.head = loop.timeline[-1].head
            step.content = data.content
            step.tree = data.tree
            step.base_commit = data.base_commit
            step.patch_id = data.patch_id
        if type(data) is review.Requested:
            step.base = data.base
        if isinstance(data, review.Judgement) and data.commands_run:
            step.commands = tuple((run.command, run.result) for run in data.commands_run)
        self._steps.append(step)
        if loop.branch:
            self._branches.add(loop.branch)
        if loop.state == MERGED and self._merge is None:
            self._merge = Merge(event.seq, event.occurred_at, data.head or loop.head, item.imported)

    def facts(self, first_seq: int, gaps: list[tuple[int, int]]) -> list[Fact]:
        loop = self._loop
        verdict = loop.last_verdict
        fact = LoopFact(
            stream=loop.stream,
            seq=first_seq,
            pr=loop.pr,
            repo=loop.repo,
            task_id=loop.task_id,
            is_finished=loop.is_finished,
            standings=self.standings,
            merge=self._merge,
            gaps=gaps,
            branches=sorted(self._branches),
            location=loop.location,
            heads=tuple(sorted({step.head for step in loop.timeline if step.head})),
            findings=dict(Counter(each.disposition for each in loop.findings.values())),
            approved_round=verdict.round if verdict and loop.approved_head else None,
        )
        steps = self._steps
        if gaps:
            steps = [step for step in steps if not fact.is_unknown_at(step.moment.seq)]
            for step in steps:
                step.under_review = None  # What was erased may have been a pause.
        if loop.pr is None or not steps:
            return [fact]
        record = LoopRecord(
            stream=loop.stream,
            pr=loop.pr,
            repo=loop.repo,
            branch=loop.branch,
            steps=steps,
            merge_sha=loop.merge_sha,
        )
        return [fact, record]
