"""`review check --require`: a passing run that covers the head, seen by a hook or `ledger run`."""

from collections.abc import Mapping, Sequence
from typing import Final, NamedTuple

from ledger.text import shorten
from loop_ledger.projections.cross.coverage import (
    decisive_of_kind,
    is_run_of,
    newest_of_each,
    runs_on,
)
from loop_ledger.projections.session.checks import KINDS
from loop_ledger.projections.session.facts import Run, SessionFact, Wanted, wanted_in

# Only a caller asks for it, so replay never raises it and nobody can waive it.
UNMET: Final = "merge.requirement-unmet"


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


def _decisive(wanted: Wanted, content: str, sessions: Sequence[SessionFact]) -> Run | None:
    def tells(run: Run) -> bool:
        is_told = run.result == "failed" or (run.result == "passed" and run.attested)
        return is_told and is_run_of(wanted, run)

    covering = (seen for seen in runs_on(content, sessions, tells) if seen.covers)
    newest = {seen.run.folder: seen.run for seen in newest_of_each(covering)}
    if wanted.folder in newest:
        return newest[wanted.folder]
    return min(newest.values(), key=lambda run: run.result != "failed", default=None)
