"""What a caller of `review check` may demand besides an approval: a check, and a base."""

import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Final, NamedTuple

import msgspec

from ledger.text import shorten
from ledger.vocabulary.review import Lgtm, Requested
from loop_ledger.projections.cross.check_runs import (
    decisive_of_kind,
    is_run_of,
    newest_of_each,
    runs_on,
)
from loop_ledger.projections.loop.facts import LoopRecord
from loop_ledger.projections.loop.policy import is_head
from loop_ledger.projections.session.checks import KINDS
from loop_ledger.projections.session.facts import CheckRun, SessionFact, Wanted, wanted_in

# Only a caller asks for these, so replay never raises them and nobody can waive them.
UNMET: Final = "merge.requirement-unmet"

BASE_NOT_REVIEWED: Final = "merge.base-not-reviewed"


class Outcome(NamedTuple):
    is_met: bool
    message: str = ""  # Why not; or, if it is met, what that leaves unchecked.
    has_failed: bool = False  # It ran on that content, and failed.


def can_be_required(requirement: str) -> bool:
    parts = wanted_in(requirement)
    return requirement in KINDS or (bool(parts) and all(part.is_recorded for part in parts))


def judge(
    requirement: str, head: str, content: str | None, sessions: Sequence[SessionFact]
) -> Outcome:
    """Judge whether a passing run, seen by a hook or `ledger run`, covers the head."""
    is_kind = requirement in KINDS
    name = f"the {requirement} check" if is_kind else f"`{shorten(requirement, 80)}`"
    command = "COMMAND" if is_kind else shorten(requirement, 80)
    advice = f"Check it out and run `ledger run --skill check -- {command}`"
    if content is None:
        return Outcome(False, f"{name} is required, and the record lacks the content of {head}")
    if is_kind:
        runs = [decisive_of_kind(requirement, content, sessions)]
    else:
        runs = [_decisive(wanted, content, sessions) for wanted in wanted_in(requirement)]
    for run in runs:
        if run is None:
            seen = f"no run of it that a hook or `ledger run` saw pass covers {head}"
            return Outcome(False, f"{name} is required, and {seen}. {advice}")
        if run.kinds.get(requirement, run.result) == "failed":
            seen = f"its newest run on {head} failed (entry {run.span.seq})"
            return Outcome(False, f"{name} is required, and {seen}", has_failed=True)
        if is_kind and run.part:
            return Outcome(True, f"Only a part of {name} ran on this head (entry {run.span.seq}).")
    return Outcome(True)


def judge_in_team(
    requirement: str, head: str, content: str | None, sessions: Mapping[str, Sequence[SessionFact]]
) -> Outcome:
    """Take a pass from any ledger, unless the check failed in another: that may have been later."""
    outcomes = {name: judge(requirement, head, content, own) for name, own in sessions.items()}
    name = max(outcomes, key=lambda each: (outcomes[each].has_failed, outcomes[each].is_met))
    outcome = outcomes[name]
    if outcome.has_failed:
        return outcome._replace(message=f"in the ledger of {name}, {outcome.message}")
    if outcome.is_met and outcome.message:
        return outcome._replace(message=f"{name}: {outcome.message}")
    return outcome


def _decisive(wanted: Wanted, content: str, sessions: Sequence[SessionFact]) -> CheckRun | None:
    def tells(run: CheckRun) -> bool:
        is_told = run.result == "failed" or (run.result == "passed" and run.attested)
        return is_told and is_run_of(wanted, run)

    covering = (seen for seen in runs_on(content, sessions, tells) if seen.covers)
    newest = {seen.run.folder: seen.run for seen in newest_of_each(covering)}
    if wanted.folder in newest:
        return newest[wanted.folder]
    return min(newest.values(), key=lambda run: run.result != "failed", default=None)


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
        name, fork_point = _reviewed_base(loop, head)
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


def _reviewed_base(loop: LoopRecord, head: str) -> tuple[str | None, str | None]:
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
