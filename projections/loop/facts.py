"""What a loop tells the merge gate: how it stood after each entry that changed that."""

from collections.abc import Iterable
from sys import intern
from typing import Final

import msgspec

from loop_ledger.projections.loop.policy import identity_in
from loop_ledger.projections.loop.state import NONE, Loop
from loop_ledger.projections.model import subjects
from loop_ledger.projections.model.facts import Fact

ALL_LOOPS: Final = "loops"
UNFINISHED_LOOPS: Final = "loops/unfinished"


class Standing(msgspec.Struct, array_like=True, gc=False):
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
        """A replay holds the standings of every loop, and their words repeat."""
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

    def subjects(self) -> Iterable[str]:
        if self.pr is None:  # With no gap, it holds only messages that name no pull request.
            return [pull_subject(None)] if self.gaps else []
        return {pull_subject(self.pr), pull_subject(identity_in(self.stream)[2] or self.pr)}

    def asks(self) -> Iterable[str]:
        return [subjects.TEAM_RULES, *map(subjects.of_work_on, self.branches)]

    def lists(self) -> Iterable[str]:
        yield ALL_LOOPS
        if not self.is_finished:
            yield UNFINISHED_LOOPS
        if self.task_id:
            yield task_list(self.task_id)

    def is_unknown_at(self, seq: int) -> bool:
        return any(erased <= seq < redacted for erased, redacted in self.gaps)


def pull_subject(pr: int | None) -> str:
    """By number alone: a loop that names no repository may be of any."""
    return f"pr/{pr}"


def task_list(task_id: str) -> str:
    return f"task/{task_id}"


def standing_of(loop: Loop, seq: int, at: str) -> Standing:
    verdict = loop.last_verdict
    return Standing(
        seq, at, loop.state, loop.author, loop.reviewer, loop.head,
        verdict.head if verdict else None, loop.approved_head, bool(verdict and verdict.imported),
        loop.unauthenticated, loop.closed_by_human, loop.moved_to,
    )  # fmt: skip
