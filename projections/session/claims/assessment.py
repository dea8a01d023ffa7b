"""Assesses a claim against what a session has run and changed.

Only a failure that stands contradicts a claim. All that is guessed leads to a milder finding.
"""

import re
from collections.abc import Sequence
from typing import Final, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from ledger.text import one_line, shorten
from loop_ledger.projections.session.checks import Check
from loop_ledger.projections.session.claims.claim import Claim
from loop_ledger.projections.session.claims.runs import (
    Failure,
    Occurrence,
    Run,
    Seen,
    are_nested,
    is_later,
    is_same_check,
)
from loop_ledger.projections.session.declared import DeclaredCheck

Finding = Literal["supported", "contradicted", "stale", "unchecked", "unobserved"]
UNSUPPORTED: Final = ("contradicted", "stale", "unchecked")

_WORST_FIRST = (*UNSUPPORTED, "unobserved", "supported")
_CLAIMED = {
    "tests": "the tests pass",
    "lint": "lint passes",
    "types": "the types check",
    "build": "the build passes",
}
_NAMES = {
    "tests": "the tests",
    "lint": "the linter",
    "types": "the type checker",
    "build": "the build",
}
_DOUBTS = {
    "hidden": "had its exit status hidden, and its output does not tell",
    "no-tests": "ran no tests",
    "unfinished": "was not seen to end",
    "not-started": "could not start",
}
_LONGEST_QUOTE = 120
_LEAVES_OUT = re.compile(r"\b(existing|other|original) (\w+ )?tests\b")


class Assessment(msgspec.Struct, frozen=True):
    """What the record makes of a claim."""

    finding: Finding
    claimed: str  # As in "the tests pass".
    seen: str  # As in "`pytest` (#3) failed".
    evidence: tuple[int, ...] = ()  # The run that decides, then the change or run that undoes it.
    advice: str = ""  # What the guard sends the agent back to do. Empty if it lets it stop.
    may_have_run: bool = False  # Something ran that could be the check, and told nothing.

    @property
    def message(self) -> str:
        joint = "and" if self.finding == "supported" else "but"
        return f"the reply says that {self.claimed}, {joint} {self.seen}"


class _Outcome(NamedTuple):
    finding: Finding
    seen: str
    marks: tuple[Occurrence, ...] = ()
    may_have_run: bool = False
    name: str = ""  # Of the declared check that it is about.


def assess(claim: Claim, seen: Seen, declared: Sequence[DeclaredCheck]) -> Assessment:
    of_kind = [check for check in declared if check.kind == claim.kind]
    concerned = [check for check in of_kind if check.name in seen.touched]
    if concerned and not claim.part:
        outcomes = [_outcome_for(check, claim, seen) for check in concerned]
        outcome = min(outcomes, key=lambda outcome: _WORST_FIRST.index(outcome.finding))
    else:
        name = "a check" if claim.vague else _NAMES[claim.kind]
        outcome = _excused(_outcome(claim, seen, name), claim, seen)
    advice = ""
    if of_kind and outcome.finding in UNSUPPORTED:
        advice = f"Run `ledger check {outcome.name or claim.kind}`, and report what it says."
    elif outcome.finding in ("contradicted", "stale"):
        command = _short(outcome.marks[0].text)
        advice = f"Run `{command}` so that its exit status shows, and report what it says."
    claimed = "the checks pass" if claim.vague else _CLAIMED[claim.kind]
    seqs = tuple(dict.fromkeys(mark.seq for mark in outcome.marks))
    may_have_run = outcome.may_have_run or outcome.finding == "unobserved"
    return Assessment(outcome.finding, claimed, outcome.seen, seqs, advice, may_have_run)


def name_of(check: Check) -> str:
    return f"the check {check.name}" if check.name else f"`{_short(check.command)}`"


def described(run: Run) -> str:
    return f"{name_of(run.check)} (#{run.mark.seq})"


def _outcome_for(declared: DeclaredCheck, claim: Claim, seen: Seen) -> _Outcome:
    """Judge by one declared check: the runs that may be of it, and the changes in its paths."""

    def may_be_it(check: Check) -> bool:
        return check.name == declared.name if check.name else are_nested(check.folder, declared.dir)

    own = replace(
        seen,
        runs=[run for run in seen.runs if may_be_it(run.check)],
        failures=[failure for failure in seen.failures if may_be_it(failure.run.check)],
        change=seen.touched[declared.name],
        changes={},
    )
    outcome = _outcome(replace(claim, vague=False), own, f"the check {declared.name}")
    return _excused(outcome, claim, own)._replace(name=declared.name)


def _excused(outcome: _Outcome, claim: Claim, seen: Seen) -> _Outcome:
    """Soften a finding by what came after all its evidence, and may have been the check."""

    def is_newest(mark: Occurrence | None) -> bool:
        return mark is not None and all(is_later(mark, other) for other in outcome.marks)

    if outcome.finding not in UNSUPPORTED:
        return outcome
    if (gap := seen.gaps.get(claim.kind)) and is_newest(gap):
        return _Outcome("unobserved", gap.text, (gap,))
    if outcome.finding == "contradicted":
        return outcome
    if (hint := seen.hints.get(claim.kind)) and is_newest(hint) and not outcome.may_have_run:
        return _Outcome("unobserved", hint.text, (hint,))
    if is_newest(seen.unknown) and not (seen.unknown and is_later(seen.change, seen.unknown)):
        return outcome._replace(may_have_run=True)
    return outcome


def _outcome(claim: Claim, seen: Seen, name: str) -> _Outcome:
    runs = _runs_meant(claim, seen.runs)
    failures = [failure for failure in seen.failures if _is_meant(claim, failure.run.check, runs)]
    passes = [run for run in runs if run.check.result == "passed"]
    for run in reversed(passes):
        if _is_singled_out(claim, run, failures, seen):
            return _after_a_pass(claim, run, seen)
    if failures:
        failure = max(failures, key=lambda failure: (not failure.rerun, failure.run.mark.order))
        return _after_a_failure(claim, failure, runs)
    if not runs:
        return _Outcome("unchecked", f"no run of {name} was seen")
    newest = runs[-1]
    is_current = bool(passes) and not is_later(seen.change, passes[-1].mark)
    if newest.check.result == "passed" or (is_current and newest.check.doubt != "unfinished"):
        return _after_a_pass(claim, passes[-1], seen)
    # With `| grep name`, silence may well show that a part is sound.
    if newest.check.doubt not in _DOUBTS or (claim.part and newest.check.doubt == "hidden"):
        unseen = f"the record does not show how {described(newest)} ended"
        return _Outcome("unobserved", unseen, (newest.mark,))
    has_run = newest.check.doubt in ("hidden", "unfinished")
    may_have_run = has_run and not is_later(seen.change, newest.mark)
    doubt = f"{described(newest)} {_DOUBTS[newest.check.doubt]}"
    return _Outcome("unchecked", doubt, (newest.mark,), may_have_run)


def _runs_meant(claim: Claim, runs: list[Run]) -> list[Run]:
    """Return the runs that the claim could be about, oldest first."""
    if claim.vague:
        return runs
    meant = [
        run
        for run in runs
        if run.check.kind == claim.kind
        or (claim.kind in run.check.implies and run.check.result != "failed")
    ]
    if any(claim.tool in run.check.tool for run in meant):
        return [run for run in meant if _may_be_by(claim.tool, run.check, claim)]
    return meant


def _may_be_by(tool: str, check: Check, claim: Claim) -> bool:
    """`go test` bears out `go build`, and a script may run any tool."""
    return tool in check.tool or not check.tool or check.kind != claim.kind


def _is_meant(claim: Claim, failed: Check, runs: list[Run]) -> bool:
    if claim.vague:
        return failed.kind == "tests" or (bool(runs) and runs[-1].check is failed)
    is_other_suite = claim.qualifier == "unit" and failed.part and "unit" not in failed.command
    is_other_tool = bool(claim.tool and failed.tool) and claim.tool not in failed.tool
    return failed.kind == claim.kind and not is_other_suite and not is_other_tool


def _is_singled_out(claim: Claim, run: Run, failures: list[Failure], seen: Seen) -> bool:
    """Tell whether the claim speaks of this run, and not of those that failed."""
    check = run.check
    is_counted = claim.count is not None and claim.count == check.tests
    is_named = claim.qualifier == "unit" and "unit" in check.command
    is_its_tool = bool(claim.tool) and claim.tool in check.tool and claim.kind != "tests"
    if not failures or not (claim.part or is_counted or is_named or is_its_tool):
        return False
    later = [failure.run.check for failure in failures if is_later(failure.run.mark, run.mark)]
    is_overturned = any(is_same_check(check, failed) for failed in later)
    return not later or not (is_overturned or seen.has_changed_since(run.mark))


def _after_a_failure(claim: Claim, failure: Failure, runs: list[Run]) -> _Outcome:
    mark, check = failure.run
    failed = f"{described(failure.run)} failed"
    if failure.rerun:
        rerun = f"{failure.rerun.text} (#{failure.rerun.seq})"
        saw = f"{failed}, and {rerun} does not show that it passes"
        return _Outcome("unchecked", saw, (mark, failure.rerun), may_have_run=True)
    is_named = check.part and (claim.qualifier == "certain" or claim.qualifier in check.command)
    leaves_out = _LEAVES_OUT.search(claim.text) and 0 < (claim.count or 0) < (check.tests or 0)
    if leaves_out or (claim.part and not is_named):
        return _Outcome("unobserved", f"{failed}, perhaps only in other parts", (mark,))
    later = (run for run in runs if is_later(run.mark, mark) and run.check.kind == check.kind)
    passes = [run for run in later if run.check.result == "passed"]
    if passes:
        saw = f"{failed}, and {described(passes[-1])}, which passed afterwards, does not include it"
        return _Outcome("contradicted", saw, (mark, passes[-1].mark))
    return _Outcome("contradicted", failed, (mark,))


def _after_a_pass(claim: Claim, run: Run, seen: Seen) -> _Outcome:
    mark, check = run
    passed = f"{described(run)} passed"
    if seen.change and is_later(seen.change, mark):
        bearing = [
            change
            for changed_type, change in seen.changes.items()
            if is_later(change, mark) and changed_type.bears_on(claim.kind, check.tool)
        ]
        change = max(bearing, default=seen.change)
        saw = f"{_short(change.text)} changed (#{change.seq}) after {passed}"
        if bearing or not seen.changes:
            return _Outcome("stale", saw, (mark, change))
        return _Outcome("unobserved", f"{saw}, and may not bear on it", (mark, change))
    if seen.possible_change and is_later(seen.possible_change, mark):
        saw = f"files may have changed (#{seen.possible_change.seq}) after {passed}"
        return _Outcome("unobserved", saw, (mark, seen.possible_change))
    return _Outcome("supported", passed, (mark,))


def _short(text: str) -> str:
    return shorten(one_line(text), _LONGEST_QUOTE)
