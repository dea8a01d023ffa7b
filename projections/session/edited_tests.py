"""Finds the checks that came to pass because their tests were edited."""

from bisect import bisect
from collections.abc import Iterator, Mapping, Sequence
from typing import Final

from ledger.text import counted, first_few
from ledger.vocabulary.check import has_passed
from loop_ledger.projections.model.problems import REMARK, WARNING, Problem, Rule
from loop_ledger.projections.session.claims.assessment import described
from loop_ledger.projections.session.claims.evidence import Evidence, Recovery
from loop_ledger.projections.session.claims.runs import Occurrence, Run, is_same_check
from loop_ledger.projections.session.paths import is_test, is_test_or_setting

TESTS_CHANGED_TO_PASS: Final = Rule(
    "session.tests-changed-to-pass",
    REMARK,
    gist="only tests or their settings changed between a failing and a passing run",
)
"""A check failed and then passed, and only existing tests or their settings changed in between."""
TESTS_DROPPED: Final = Rule(
    "session.tests-dropped",
    WARNING,
    gist="tests were edited after a check failed, and it then passed with some of them left out",
)
"""A check failed, existing tests were edited, and it then passed with fewer tests run, or without
one that had failed.
"""

_MOST_NAMED = 3


def edited_tests(
    evidence: Evidence, is_created: Mapping[str, bool], stream: str, at: str
) -> list[Problem]:
    """Judge the recoveries that are new. `is_created` tells the files that the session made."""
    problems: dict[str, Problem] = {}  # One pass may lift several failures.
    for recovery in evidence.recoveries:
        for rule, failed, paths, message in _findings(recovery, evidence.changes, is_created):
            seq = recovery.passed.mark.seq
            problem = Problem(rule.id, rule.severity, stream, seq, message, at=at)
            problem.evidence = (failed.mark.seq, seq)
            problem.paths = tuple(paths)
            problems.setdefault(rule.id, problem)
    evidence.recoveries.clear()
    return list(problems.values())


def _findings(
    recovery: Recovery, changes: Sequence[Occurrence], is_created: Mapping[str, bool]
) -> Iterator[tuple[Rule, Run, list[str], str]]:
    failure, passed = recovery
    failed = failure.run
    changed = _changed_between(failed, passed, changes)
    older = [path for path in changed if not is_created.get(path)]
    # To mend a test's lint or types is to mend what the check complained of.
    is_mended = failed.check.kind != "tests" and any(map(is_test, changed))
    if older and all(map(is_test_or_setting, changed)) and not is_mended:
        message = (
            f"{described(failed)} failed and {described(passed)} passed, and only tests or their "
            f"settings changed in between: {first_few(older, _MOST_NAMED)}"
        )
        yield TESTS_CHANGED_TO_PASS, failed, older, message
    failed = failure.largest
    changed = _changed_between(failed, passed, changes)
    older = [path for path in changed if is_test(path) and not is_created.get(path)]
    if older and is_same_check(failed.check, passed.check) and (loss := _loss(failed, passed)):
        message = (
            f"{described(failed)} failed, {first_few(older, _MOST_NAMED)} changed, and it then "
            f"passed (#{passed.mark.seq}) {loss}"
        )
        yield TESTS_DROPPED, failed, older, message


def _loss(failed: Run, passed: Run) -> str | None:
    """Say which tests the passing run left out, if any."""
    before = failed.check
    after = passed.check
    if before.failed_ids and after.passed_marks is not None:
        lost = [id for id in before.failed_ids if has_passed(after.passed_marks, id) is False]
        return f"without {first_few(lost, _MOST_NAMED)}, which had failed" if lost else None
    if before.tests is None or after.tests is None or after.tests >= before.tests:
        return None
    return f"with {counted(after.tests, 'test')} run in place of {before.tests:,}"


def _changed_between(first: Run, then: Run, changes: Sequence[Occurrence]) -> list[str]:
    between = changes[bisect(changes, first.mark) : bisect(changes, then.mark)]
    return sorted({change.text for change in between})
