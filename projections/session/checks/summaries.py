"""Reads what a check printed: trouble, which is seen, and success, which is only ever guessed.

No list here has to be complete. A line that is not known leaves the result unknown.
"""

import re
from collections.abc import Container
from functools import lru_cache
from typing import Literal

from loop_ledger.projections.session.checks.runners import Kind

Said = Literal["passed", "failed", "no-tests"]

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# What mise, Maven, turbo, pnpm and `grep -n` put before a line.
_PREFIX = re.compile(
    r"\n(?:\[[\w:@/.-]++\] +|\d++[:→\t] *|[@\w./-]++[: ](?:test|lint|build|typecheck)[\w:-]*: )"
)
_KEPT = 20_000  # Characters from each end of an output.
_LONGEST_LINE = 300
_END = 600  # Earlier, bad news is as often the log of a test.
_MOST_NAMED = 12


def _lines(pattern: str) -> re.Pattern[str]:
    """Match from the start of a line. A line feed is found far sooner than a `^`."""
    return re.compile(rf"\n *(?:{pattern})", re.M)


_SOME = r"[1-9]\d*"
_COUNTS = r"=* ?(?:\d+ [a-z]+(?: [a-z]+)?, )*"
_TSC_ERROR = r"(?:\S+ (?:- )?)?error TS\d+:"
_FAILED: dict[Kind, re.Pattern[str]] = {
    "tests": _lines(
        rf"{_COUNTS}{_SOME} (?:failed|errors?)\b.* in [\d.]+ ?s|FAILED (?:\S+::|\(\w+=)"
        rf"|(?:Tests|Test Suites|Test Files):? +{_SOME} failed|FAIL +\S+\.[jt]sx?\b"
        rf"|{_SOME} fail(?:ed|ing)?$|[#\u2139] fail {_SOME}$|\(fail\) "
        r"|FAIL\s+\S+\s+(?:[\d.]+s|\[build)|--- FAIL: |test result: FAILED|Failed! +- "
        rf"|\d+ (?:examples?|tests?|runs),.* {_SOME} (?:failure|error|failed)"
        r"|Tests run: .*(?:Failures|Errors): [1-9]"
    ),
    "lint": _lines(
        rf"Found {_SOME} errors?(?:\.$| \(\d+ fixed, [1-9])|✖ \d+ problems? \({_SOME} error"
        rf"|{_SOME} issues?:$"
    ),
    "types": _lines(rf"Found {_SOME} errors? in \d+ file|{_SOME} errors?, \d+ warn|{_TSC_ERROR}"),
    "build": _lines(rf"BUILD FAIL|Build (?:FAILED|failed)|Failed to compile|{_TSC_ERROR}"),
}
_NOT_COMPILED = _lines("error: could not compile")
_NO_TESTS = _lines(
    r"=* ?(?:no tests ran|(?:\d+ (?:deselected|skipped|warnings?)(?:, )?)+) in \d|Ran 0 tests"
    r"|No tests? (?:files |were )?(?:found|to run|matches)|(?:ok|\?)\s.*\[no test"
    r"|Tests:? +(?:no tests|0 total|\d+ skipped(?:, \d+ total| \())|Tests run: 0,"
    r"|0 passing\b|0 pass$|[#\u2139] tests 0$|test result: ok\. 0 passed|0 (?:examples|runs),"
)
# These tell the kind of check too, so they are believed of a command that is not known.
_PASSED: dict[Kind, re.Pattern[str]] = {
    "tests": _lines(
        rf"(?:{_COUNTS}|Tests:? .*|test result: ok\. |Summary .*){_SOME} pass(?:ed|ing)?\b"
        rf"|[#\u2139] pass {_SOME}$|Ran {_SOME} tests? .*\n+OK|OK \({_SOME} test|Passed! +- "
        r"|ok\s+\S+\s+(?:[\d.]+s|\(cached\))(?!.*no tests to run)|PASS$(?!\n.*no tests to run)"
        rf"|(?:Executed )?{_SOME} (?:examples?|tests?|runs),.* 0 failures"
        rf"|Tests run: {_SOME}, Failures: 0|(?:All|100%) tests passed|\w*test.*\.{{5}}Passed"
    ),
    "lint": _lines(r"All checks passed!|0 issues\.$|Checked \d+ files? in |✖ \d+ problems? \(0 e"),
    "types": _lines(r"Success: no issues found|0 errors, \d+ warning"),
}
# Several searches that each start with a plain character are far quicker than one for them all.
_MAY_HAVE_PASSED = (
    *map(re.compile, ("p(?:ass|ASS)", "P(?:ass|ASS)", r"ok\s", "OK")),
    *map(re.compile, ("0 (?:iss|err|fail)", "no iss", "Checked")),
)
_GOOD_NEWS = re.compile(
    r"succe(?:ss|eded)|\b(?:built|bundled|compiled|finished|complete|passed)\b"
    r"|\b(?:0|no) (?:\w+ )?(?:issue|error|problem|offense)",
    re.I,
)
_TASK_FAILED = _lines(
    r"make(?:\[\d+\])?: \*\*\* .*Error \d+$|npm (?:ERR!|error) (?:Lifecycle|Test failed)"
    r"|ELIFECYCLE|error:? (?:script|Recipe|Command) .*(?:exited|failed)|ERROR +(?:task|run) failed"
)
_BAD_NEWS = re.compile(rf"\b{_SOME} (?:failed|failures?|errors?)\b|\bFAILED\b")
_BY_PACKAGE = _lines(r"test result: |--- FAIL|ok\s+\S+\s+[\d(]|\?\s.*\[no test")
_TALLY = _lines(
    r"(?:=* ?|Tests:? +|test result: \w+\. )\d+ (?:pass|fail|skip|todo).*"
    r"|[#\u2139] (?:pass|fail) \d+$"
)
_TALLIED = re.compile(r"(\d+) (pass|fail)(?:ed|ing)?\b|[#\u2139] (pass|fail) (\d+)")
_UNITTEST = _lines(r"Ran (\d+) tests? in .*\n+(?:OK|FAILED)(?:.*skipped=(\d+))?")
_GO_TEST = _lines(r"--- (PASS|FAIL): (\S+)")
_FAILED_PLACE = _lines(r"(?:FAILED|FAIL)\s+([\w./-]+)|--- FAIL: (\w+)|test (\S+) \.\.\. FAILED")


@lru_cache(maxsize=1)  # Several readers of one output ask in turn.
def plain_text(output: str) -> str:
    """Keep both ends of an output, without colours, indentation, prefixes and long lines' ends.

    Each line is led by a line feed, as the other functions here expect.
    """
    if len(output) > 2 * _KEPT:
        output = f"{output[:_KEPT]}\n{output[-_KEPT:]}"
    if "\x1b" in output:
        output = _COLOUR.sub("", output)
    lines = "\n".join([line.strip()[:_LONGEST_LINE] for line in output.splitlines()])
    return _PREFIX.sub("\n", f"\n{lines}")


def summary_of(kind: Kind, text: str) -> Said | None:
    """Return what a runner of that kind said of its own end."""
    if _FAILED[kind].search(text):
        return "failed"
    if kind in _PASSED and _PASSED[kind].search(text):
        return "passed"
    if _NOT_COMPILED.search(text):
        return "failed"
    return "no-tests" if kind == "tests" and _NO_TESTS.search(text) else None


def kinds_passed(output: str, known: Container[Kind] = ()) -> tuple[Kind, ...]:
    """Return the further kinds of check that seem to have passed, by a command's output."""
    end = output[-_KEPT:]
    if not any(sign.search(end) for sign in _MAY_HAVE_PASSED):
        return ()
    text = plain_text(output)
    said = (kind for kind in _PASSED if kind not in known and _PASSED[kind].search(text))
    kinds = tuple(kind for kind in said if not _FAILED[kind].search(text))
    return kinds if kinds and not has_bad_news(text) else ()


def has_good_news(text: str) -> bool:
    return bool(_GOOD_NEWS.search(text))


def has_bad_news(text: str) -> bool:
    """Tell whether something failed, though the text does not show which check it was."""
    return task_failed(text) or bool(_BAD_NEWS.search(text[-_END:]))


def task_failed(text: str) -> bool:
    return bool(_TASK_FAILED.search(text))


def is_by_package(text: str) -> bool:
    """Tell whether a compiled suite sums up each package, so that a filter may leave only some."""
    return bool(_BY_PACKAGE.search(text))


def tests_in(text: str) -> int | None:
    """Return how many tests ran, without those that were skipped."""
    if ran := _UNITTEST.findall(text):
        return int(ran[-1][0]) - int(ran[-1][1] or 0)
    lines = _TALLY.findall(text)
    if not is_by_package(text):  # A host may show the same summary twice.
        lines = list(set(lines))
    counts = [int(found[1] or found[4]) for line in lines for found in _TALLIED.finditer(line)]
    listed = set(_GO_TEST.findall(text))
    is_verbose = any(result == "PASS" for result, _ in listed)
    return sum(counts) or (len(listed) if is_verbose else None)


def failures_in(text: str) -> tuple[tuple[str, ...], ...]:
    """Return the files or packages that failed, and the tests: each list only if it is short."""
    found = _FAILED_PLACE.findall(text)
    lists = (tuple(sorted({*column} - {""})) for column in zip(*found, strict=True))
    return tuple(names for names in lists if 0 < len(names) <= _MOST_NAMED)
