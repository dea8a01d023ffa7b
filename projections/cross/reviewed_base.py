"""Judges whether a review covers all that a merge into a given branch would bring in."""

import shlex
from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec

from ledger.text import shorten
from ledger.vocabulary.review import Lgtm, Requested
from loop_ledger.projections.loop.facts import LoopRecord
from loop_ledger.projections.loop.policy import is_head


class Outcome(NamedTuple):
    is_met: bool
    message: str = ""  # Why not; or, if it is met, what that leaves unchecked.


class Target(msgspec.Struct):
    """The branch that the pull request goes into."""

    name: str
    is_called: Callable[[str], bool]  # Whether a recorded name, such as `origin/main`, means it.
    contains: Callable[[str], bool | None]  # Whether it has a commit. None if git cannot tell.


def judge_base(approving: Iterable[LoopRecord], head: str, target: Target) -> Outcome:
    """Judge whether the loops that approve `head` cover all that a merge would bring in.

    A review covers the commits since the branch left its base. If the target lacks that fork point,
    the commits below it come in unreviewed. One loop that covers the whole change is enough.
    """
    refusals = []
    for loop in approving:
        name, fork_point = reviewed_base(loop, head)
        is_contained = target.contains(fork_point) if fork_point else None
        is_same_name = name is not None and target.is_called(name)
        if is_contained or (is_contained is None and is_same_name):
            return Outcome(True)
        against = shorten(name or fork_point or "", 80)
        reviewed = f"{loop.stream} was reviewed against {against}"
        if is_contained is False:
            refusals.append(
                f"{reviewed}, from {fork_point}. {target.name} lacks that commit, so the merge "
                "would bring in commits that nobody reviewed"
            )
        elif name:
            refusals.append(
                f"{reviewed}, and git here cannot show that the change to {target.name} is the same"
            )
    if not refusals:
        return Outcome(True, f"The review records no base to compare with {target.name}.")
    advice = (
        f"If {target.name} has moved on, fetch its whole history and ask again. Otherwise run "
        f"`ledger review request --base {shlex.quote(target.name)}`"
    )
    return Outcome(False, f"{refusals[0]}. {advice}")


def reviewed_base(loop: LoopRecord, head: str) -> tuple[str | None, str | None]:
    """Return the base's name, and the fork point as the reviewer recorded it or else the author."""
    name = None
    fork_point = None
    for step in loop.steps:
        if step.type == Requested.TYPE:
            name = step.base
            fork_point = None
        is_about_head = step.type in (Requested.TYPE, Lgtm.TYPE) and step.head == head
        if is_about_head and is_head(step.base_commit):
            fork_point = step.base_commit
    return name, fork_point
