"""What a loop's parties said that they did, for the rules that hold it against their sessions."""

from collections.abc import Iterator
from sys import intern
from typing import Any

import msgspec

from ledger.vocabulary import review
from loop_ledger.projections.loop.inputs import Input
from loop_ledger.projections.loop.state import AWAITING_REVIEW, FINAL, NONE, Loop
from loop_ledger.projections.model import subjects
from loop_ledger.projections.model.facts import Fact
from loop_ledger.projections.model.moments import OPEN_ENTRIES, Moment, moment_of


class Taken(msgspec.Struct, array_like=True, gc=False):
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

    def __post_init__(self) -> None:
        """A replay holds the steps of every loop, and their words repeat."""
        self.type, self.sender = intern(self.type), intern(self.sender)
        self.head = self.head and intern(self.head)


class LoopRecord(Fact, kw_only=True):
    IS_JUDGED = True

    pr: int
    repo: str | None
    branch: str | None
    steps: list[Taken]
    merge_sha: str | None = None

    @property
    def targets(self) -> tuple[str, str]:
        """What a command may name to take a step here."""
        return subjects.of_pull_steps(self.pr), subjects.of_stream_steps(self.stream)

    def asks(self) -> Iterator[str]:
        yield from self.targets
        if self.branch:
            yield subjects.of_branch(self.branch)
        if self._names_commands():
            yield from {subjects.of_commit(step.head) for step in self.steps if step.head}
            yield from {subjects.of_content(step.content) for step in self.steps if step.content}

    def witnessed_since(self) -> int:
        """A run may be of any age. The call behind a verdict began shortly before it."""
        if self._names_commands():
            return 0
        first = min(step.moment.seq for step in self.steps)
        is_only_asked = all(step.type == review.Requested.TYPE for step in self.steps)
        return first if is_only_asked else first - OPEN_ENTRIES

    def _names_commands(self) -> bool:
        return any(step.commands for step in self.steps)


def taken(loop: Loop, item: Input[Any]) -> Taken:
    """`item` has just been applied."""
    data, under_review = item.data, None
    if loop.state == AWAITING_REVIEW and any(r.started and not r.paused for r in loop.live):
        under_review = loop.head
    is_open = loop.state != NONE and loop.state not in FINAL
    step = Taken(moment_of(item.event), item.event.type, item.sender, is_open, under_review)
    if isinstance(data, review.AboutCommit):
        step.head, step.content, step.tree = loop.timeline[-1].head, data.content, data.tree
        step.base_commit, step.patch_id = data.base_commit, data.patch_id
    elif type(data) is review.Addressed:
        step.head = data.commit_sha
    if isinstance(data, review.Judgement) and data.commands_run:
        step.commands = tuple((run.command, run.result) for run in data.commands_run)
    return step


def record_of(loop: Loop, steps: list[Taken], gaps: list[tuple[int, int]]) -> list[Fact]:
    """Steps between an erased one and its redaction are left out. It may have been a pause."""
    if gaps:
        steps = [step for step in steps if not any(a <= step.moment.seq < b for a, b in gaps)]
        for step in steps:
            step.under_review = None
    if loop.pr is None or not steps:
        return []
    place = {"repo": loop.repo, "branch": loop.branch, "merge_sha": loop.merge_sha}
    return [LoopRecord(stream=loop.stream, pr=loop.pr, steps=steps, **place)]
