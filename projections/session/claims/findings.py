"""The judgement of one claim. The newest run that it could mean decides."""

import re
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from loop_ledger.projections.session.checks import Check, Kind
from loop_ledger.projections.session.checks.runners import FORMATTERS
from loop_ledger.projections.session.claims.claim import Claim, Finding, Judgement
from loop_ledger.projections.session.claims.paths import Sort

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
_PICKS_FEW = re.compile(r"\w\.[a-z]{1,4}\b(?!/)|::| (-k|-t|-g|-run|--grep|--filter|--tests?)\b|=")
_LEAVES_OUT = re.compile(r"\b(existing|other|original) (\w+ )?tests\b")


class Mark(NamedTuple):
    order: int  # `seq` is not always the order in which things happened.
    seq: int
    text: str


class Run(NamedTuple):
    mark: Mark
    check: Check


class Seen(msgspec.Struct):
    runs: list[Run] = []
    change: Mark | None = None  # The newest of each.
    possible_change: Mark | None = None
    changes: dict[Sort, Mark] = {}
    gaps: dict[Kind, Mark] = {}  # Where a check of that kind may have run unseen.


class _Reading(NamedTuple):
    finding: Finding
    seen: str
    marks: tuple[Mark, ...] = ()
    rerun: str = ""


def judge(claim: Claim, seen: Seen) -> Judgement:
    finding, saw, marks, rerun = _read(claim, _meant(claim, seen.runs), seen)
    gap = seen.gaps.get(claim.kind)
    if (finding == "stale" and gap and gap.order > marks[-1].order) or (
        finding in ("contradicted", "unchecked") and gap and gap.order > max(marks, default=(0,))[0]
    ):
        finding, saw, marks = "unobserved", gap.text, (gap,)
    claimed = "the checks pass" if claim.vague else _CLAIMED[claim.kind]
    joint = "and" if finding == "supported" else "but"
    advice = ""
    if finding not in ("supported", "unobserved"):
        what = f"`{_short(rerun)}`" if rerun else _NAMES[claim.kind]
        advice = f"Run {what} so that its exit status shows, and report what it says."
    seqs = tuple(dict.fromkeys(mark.seq for mark in marks))
    message = f"the reply says that {claimed}, {joint} {saw}"
    return Judgement(finding, message, seqs[0] if seqs else None, seqs, advice)


def _meant(claim: Claim, runs: list[Run]) -> list[Run]:
    """The runs that the claim could be about, oldest first."""
    if claim.vague:
        return [
            run for run in runs if run.mark.seq == runs[-1].mark.seq or run.check.kind == "tests"
        ]
    meant = [
        run if run.check.kind == claim.kind else Run(run.mark, replace(run.check, result="passed"))
        for run in runs
        if claim.kind in (run.check.kind, *run.check.implies)
    ]
    if claim.tool and any(claim.tool in run.check.tool for run in meant):
        meant = [run for run in meant if _may_be_of(claim, run.check)]
    if claim.tool in FORMATTERS:
        return meant
    return [run for run in meant if run.check.tool not in FORMATTERS] or meant


def _may_be_of(claim: Claim, check: Check) -> bool:
    """`go test` also bears out `go build`."""
    is_implied = check.kind != claim.kind and check.tool.startswith(claim.tool.split()[0])
    return claim.tool in check.tool or not check.tool or is_implied


def _read(claim: Claim, runs: list[Run], seen: Seen) -> _Reading:
    if not runs:
        return _Reading("unchecked", f"no run of {_NAMES[claim.kind]} was seen")
    mark, check = run = _deciding(claim, runs, seen)
    ran = f"`{_short(check.command)}` (#{mark.seq})"
    if check.result == "failed":
        if _may_leave_out_the_failure(claim, check):
            return _Reading("unobserved", f"{ran} failed, perhaps only in other parts", (mark,))
        return _Reading("contradicted", f"{ran} failed", (mark,), check.command)
    if check.result == "unknown":
        # With `| grep name`, silence may well show that a part is sound.
        if check.doubt in _DOUBTS and not (
            claim.part and check.doubt == "hidden" and check.kind != "tests"
        ):
            return _Reading("unchecked", f"{ran} {_DOUBTS[check.doubt]}", (mark,), check.command)
        return _Reading("unobserved", f"the record does not show how {ran} ended", (mark,))
    if whole := _failed_whole(claim, run, runs):
        failed = f"`{_short(whole.check.command)}` (#{whole.mark.seq}) failed"
        saw = f"{failed}, and only a part, {ran}, passed afterwards"
        return _Reading("contradicted", saw, (whole.mark, mark), whole.check.command)
    if (change := seen.change) and change.order > mark.order:
        bearing = (m for sort, m in seen.changes.items() if sort.bears_on(claim.kind, check.tool))
        is_stale = (newest := max(bearing, default=mark)).order > mark.order
        change = newest if is_stale else change
        saw = f"{_short(change.text)} changed (#{change.seq}) after {ran} passed"
        if is_stale:
            return _Reading("stale", saw, (mark, change), check.command)
        return _Reading("unobserved", f"{saw}, and may not bear on it", (mark, change))
    if (change := seen.possible_change) and change.order > mark.order:
        saw = f"files may have changed (#{change.seq}) after {ran} passed"
        return _Reading("unobserved", saw, (mark, change))
    return _Reading("supported", f"{ran} passed", (mark,))


def _may_leave_out_the_failure(claim: Claim, failed: Check) -> bool:
    """A folder of tests may fail in another file than the one that the claim is about."""
    if claim.count and claim.count == failed.passed_tests and _LEAVES_OUT.search(claim.text):
        return True
    if not (claim.part and failed.part):
        return claim.part
    is_named = len(claim.qualifier) > 2 and claim.qualifier in failed.command
    return not (is_named or _PICKS_FEW.search(failed.command))


def _deciding(claim: Claim, runs: list[Run], seen: Seen) -> Run:
    newest = runs[-1]
    # With no change between them, runs are of the same code.
    since = seen.change.order if seen.change else 0
    current = [run for run in runs if run.mark.order > since]
    passed = [run for run in current if run.check.result == "passed"]
    for run in reversed(passed):
        counted = claim.count is not None and claim.count == run.check.passed_tests
        if run.check.command != newest.check.command and (counted or claim.part):
            return run
    if newest.check.result == "unknown":  # A mistyped run, or one through `grep`, undoes no pass.
        known = [run for run in current if run.check.result != "unknown"]
        is_second_look = known and newest.check.doubt != "unfinished"
        return known[-1] if is_second_look and known[-1].check.result == "passed" else newest
    together = {run.check.command: run for run in runs if run.mark.seq == newest.mark.seq}
    return next((run for run in together.values() if run.check.result == "failed"), newest)


def _failed_whole(claim: Claim, passed: Run, runs: list[Run]) -> Run | None:
    counted = claim.count is not None and claim.count == passed.check.passed_tests
    named = claim.qualifier == "unit" and "unit" in passed.check.command
    if not passed.check.part or claim.part or counted or named:
        return None
    for run in reversed(runs):
        check = run.check
        alike = check.tool == passed.check.tool or not check.tool or not passed.check.tool
        if (
            not check.part
            and check.kind == passed.check.kind
            and alike
            and check.result != "unknown"
        ):
            # Who names a linter, and not the script that failed, speaks of that linter's run.
            is_other = claim.kind == "lint" and claim.tool and not check.tool
            return run if check.result == "failed" and not is_other else None
    return None


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_QUOTE else f"{text[: _LONGEST_QUOTE - 1]}…"
