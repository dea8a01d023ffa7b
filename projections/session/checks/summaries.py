"""Reads the lines in which runners say how they ended."""

import re
from functools import cache
from typing import Literal, NamedTuple

from loop_ledger.projections.session.checks.runners import KINDS, Kind

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# What mise, Maven, turbo, pnpm, Astro and `grep -n` put before a line.
_PREFIX = re.compile(
    r"\n(?:(?:\d\d:\d\d:\d\d )?\[[\w:@/.-]++\] +|\d++[:→\t] *"
    r"|[@\w./-]++[: ](?:test|lint|build|typecheck)[\w:-]*: )"
)
_KEPT = 20_000  # Characters from each end of an output.
_LONGEST_LINE = 300
_COUNT = re.compile(r"(\d+) pass|pass (\d+)|Passed: +(\d+)")
# A first look, which spares most texts the patterns below. One search for each is the quickest.
_GOOD_SUMMARY_WORDS = (
    r"pass(?:ed|ing| \d|(?<=\d pass))",
    "Pass",
    "PASS",
    r"ok(?<!\wok)\s",
    r"OK\b",
    "no issues",
    "All matched",
    "Checked",
    "0 errors",
    r"uilt(?<=[Bb]uilt)\b",
    "uccess",
    "SUCC",
)
_MAY_SUM_UP = tuple(map(re.compile, _GOOD_SUMMARY_WORDS))
_SOME = r"[1-9]\d*"
_COUNTS = r"(?:\d+ [a-z]+(?: [a-z]+)?(?:, )?)"
_PYTEST_END = r"(?: in [\d.]+ ?s.*| =+)?$"


class _Style(NamedTuple):
    """Each pattern is matched from the first visible character of a line."""

    kind: Kind
    tools: str
    passed: str
    failed: str
    no_tests: str = ""


_STYLES = (
    _Style(
        "tests",
        "pytest py.test playwright",
        rf"=* ?{_COUNTS}*?{_SOME} passed(?:, {_COUNTS}+)?(?: \(.*\)$|{_PYTEST_END})",
        rf"=* ?{_COUNTS}*?{_SOME} (?:failed|errors?(?= in [\d.]+ ?s))(?:, {_COUNTS}+)?{_PYTEST_END}"
        r"|FAILED \S+::|!+ Interrupted: \d+ errors?",
        r"=* ?(?:no tests ran|(?:\d+ (?:deselected|skipped|warnings?)(?:, )?)+) in \d"
        r"|collected 0 items$",
    ),
    _Style(
        "tests",
        "unittest nose2 manage.py django-admin",
        rf"Ran {_SOME} tests? in .*\n+OK",
        r"FAILED \((?:failures|errors)=",
        r"Ran 0 tests|NO TESTS RAN",
    ),
    _Style(
        "tests",
        "jest vitest react-scripts ng",
        rf"Tests:? .*\b{_SOME} passed|Test (?:Suites:|Files) +\d+ passed(?!.*\n.*Tests)",
        rf"(?:Tests|Test Suites|Test Files):? +{_SOME} failed|FAIL +\S+\.[jt]sx?\b",
        r"No tests? (?:files )?found|Tests:? +(?:no tests|0 total|\d+ skipped(?:, \d+ total| \())",
    ),
    _Style("tests", "mocha cypress", rf"{_SOME} passing\b", rf"{_SOME} failing$", r"0 passing\b"),
    _Style(
        "tests", "bun", rf"{_SOME} pass$|0 fail$", rf"{_SOME} fail$|\(fail\) ", r"0 pass\n *0 fail$"
    ),
    _Style(
        "tests",
        "node tap",
        rf"[#\u2139] pass {_SOME}$",
        rf"[#\u2139] fail {_SOME}$",
        r"[#\u2139] tests 0$",
    ),
    _Style(
        "tests",
        "go gotestsum ginkgo",
        r"ok\s+\S+\s+(?:[\d.]+s|\(cached\))(?!.*no tests to run)|PASS$(?!\n.*no tests to run)",
        r"FAIL$|FAIL\t|FAIL +\S+ +(?:[\d.]+s|\[)|--- FAIL: ",
        r"(?:ok|\?)\s.*\[no test",
    ),
    _Style(
        "tests",
        "cargo deno",
        rf"test result: ok\. {_SOME} passed|Summary \[.* {_SOME} passed|ok \| {_SOME} passed",
        rf"test result: FAILED|error: (?:test (?:run )?failed|could not compile)|FAILED \| "
        rf"|Summary \[.* {_SOME} failed",
        r"test result: ok\. 0 passed",
    ),
    _Style(
        "tests",
        "mvn gradle",
        rf"(?:Tests run: {_SOME}, Failures: 0, Errors: 0|BUILD SUCCESS)",
        rf"Tests run: .*(?:Failures|Errors): [1-9]"
        rf"|\d+ tests? completed, {_SOME} failed|BUILD FAIL",
        r"(?:Tests run: 0,|No tests to run)",
    ),
    _Style(
        "tests",
        "rspec mix rails dotnet phpunit pest ctest swift flutter dart",
        rf"{_SOME} (?:examples?|tests?|runs,.*), 0 failures|Passed! +- |OK \({_SOME} tests?"
        r"|100% tests passed|.*\bAll tests passed",
        rf"\d+ (?:examples?|tests?|runs,.*), {_SOME} failures?|Failed! +- |FAILURES!"
        rf"|\d+% tests passed, {_SOME}",
    ),
    _Style(
        "lint",
        "ruff",
        r"All checks passed!|Found \d+ errors? \(\d+ fixed, 0 remaining",
        rf"Found {_SOME} errors?(?:\.$| \(\d+ fixed, [1-9])",
    ),
    _Style(
        "lint",
        "eslint next stylelint",
        r"✖ \d+ problems? \(0 errors|✔ No ESLint warnings or errors",
        rf"✖ \d+ problems? \({_SOME} error|ESLint found too many warnings",
    ),
    _Style(
        "lint",
        "biome oxlint",
        r"Checked \d+ files? in |Found \d+ warnings? and 0 errors",
        rf"Found (?:\d+ warnings? and )?{_SOME} errors?\.$",
    ),
    _Style(
        "lint",
        "flake8 pylint",
        r"Your code has been rated at 10\.00",
        r"\S+\.py:\d+:\d+: [A-Z]\d{3,4}\b",
    ),
    _Style("lint", "golangci-lint", r"0 issues\.$", rf"{_SOME} issues?:$"),
    _Style(
        "lint",
        "prettier black",
        r"All matched files use Prettier|\d+ files? (?:already formatted|would be left unchanged)",
        r"Code style issues|\d+ files? would be reformatted",
    ),
    _Style("lint", "cargo", r"Finished .*target\(s\) in", r"error: could not compile"),
    _Style("types", "mypy dmypy", r"Success: no issues found", r"Found \d+ errors? in \d+ file"),
    _Style(
        "types",
        "pyright basedpyright svelte-check",
        r"0 errors, \d+ warning|svelte-check found 0 errors",
        rf"{_SOME} errors?, \d+ warning|svelte-check found [1-9]",
    ),
    _Style("types", "ty", r"All checks passed!", r"Found \d+ diagnostics?"),
    _Style("types", "tsc tsgo vue-tsc", r"Found 0 errors\.", r"(?:\S.*)?\berror TS\d+:"),
    _Style("types", "cargo", r"Finished .*target\(s\) in", r"error: could not compile"),
    _Style("build", "cargo", r"Finished .*target\(s\) in", r"error: could not compile"),
    _Style("build", "go", "", r"\S+\.go:\d+:\d+: "),
    _Style(
        "build",
        "mvn gradle dotnet xcodebuild swift",
        r"(?:\*\* )?BUILD SUCCE|Build succeeded|Build complete!",
        r"(?:\*\* )?BUILD FAIL|Build FAILED",
    ),
    _Style(
        "build",
        "vite next webpack tsup astro bun build uv poetry hatch docker react-scripts",
        r"(?:✓ )?(?:built in \d|Compiled successfully)|webpack .*compiled successfully"
        r"|Successfully built |.*Build success in|[Bb]undled? +\d+ modules?|.*\(entry point\)$"
        r"|○ +\(Static\)|\d+ page\(s\) built in ",
        r"error during build|Failed to compile|> Build error occurred|(?:. )?Build failed"
        r"|(?:\S.*)?\berror TS\d+:",
    ),
)
# Their lines are also those of another kind, so they do not show what an unknown script ran.
_SHARED = ("cargo", "ty", "go", "biome oxlint")
_GOOD_NEWS = re.compile(
    r"\b(?:(?:0|no) (?:\w+ )?(?:issue|error|problem|fail|offens|violation)|success|succeeded"
    r"|complete[d!]|(?:built|compiled|done|finished) in \d"
    r"|(?:all|\d+) (?:\w+ ){0,4}(?:passed|passing|ok)\b|all matched files use)",
    re.I,
)
_TASK_FAILED = re.compile(
    r"^\s*(?:make(?:\[\d+\])?: \*\*\* .*Error \d+$|npm (?:ERR!|error) (?:Lifecycle|Test failed)"
    r"|ELIFECYCLE|ERR_PNPM_RECURSIVE_\w+_FIRST_FAIL"
    r"|error: script .* exited with code|ERROR task failed|error: Recipe .* failed"
    r"|error Command failed with exit code)",
    re.M,
)


class Summary(NamedTuple):
    said: Literal["passed", "failed", "no-tests"]
    passed_tests: int | None


def plain_text(output: str) -> str:
    """Keep both ends of an output, without colours, indentation, prefixes and long lines' ends."""
    if len(output) > 2 * _KEPT:
        output = f"{output[:_KEPT]}\n{output[-_KEPT:]}"
    if "\x1b" in output:
        output = _COLOUR.sub("", output)
    lines = "\n".join([line.strip()[:_LONGEST_LINE] for line in output.splitlines()])
    return _PREFIX.sub("\n", f"\n{lines}")[1:]  # A first letter is found far sooner than a `^`.


def summary_of(kind: Kind, tool: str, output: str, *, guess: bool = False) -> Summary | None:
    """Return what `tool` said in plain text; with no tool, what any runner of that kind said."""
    program = "black" if tool == "ruff format" else tool.partition(" ")[0]  # They sum up alike.
    passed, failed, no_tests = _patterns(kind, program, guess)
    text = f"\n{output}"
    starts = [found.start() for found in passed.finditer(text)]
    # A host may show the same summary twice, from each stream or as the output's end.
    lines = {text[start + 1 : start + _LONGEST_LINE].partition("\n")[0] for start in starts}
    counts = [int(found[found.lastindex or 0]) for found in map(_COUNT.search, lines) if found]
    if failed.search(text):
        return Summary("failed", sum(counts) or None)
    if starts and (counts or not no_tests.search(text) or tool.startswith("go") or not tool):
        return Summary("passed", sum(counts) or None)
    return Summary("no-tests", None) if no_tests.search(text) else None


def kinds_summed_up(output: str) -> list[Kind]:
    """Return the kinds of check whose summaries stand in the output of an unknown command."""
    ends = output if len(output) <= 2 * _KEPT else output[:_KEPT] + output[-_KEPT:]
    if not any(pattern.search(ends) for pattern in _MAY_SUM_UP):
        return []
    text = plain_text(output)
    return [kind for kind in KINDS if summary_of(kind, "", text, guess=True)]


def reads_like_success(output: str) -> bool:
    """Tell whether an output has good news, in the words of a runner that is not known here."""
    return bool(_GOOD_NEWS.search(output))


def task_failed(output: str) -> bool:
    """Tell whether make or a package manager said that its task failed."""
    return bool(_TASK_FAILED.search(output))


@cache
def _patterns(kind: Kind, program: str, guess: bool) -> tuple[re.Pattern[str], ...]:
    styles = [style for style in _STYLES if style.kind == kind]
    if guess:
        styles = [style for style in styles if style.tools not in _SHARED]
    if own := [style for style in styles if program in style.tools.split()]:
        styles = own
    elif kind == "tests":  # A build's success is no test result of an unknown tool.
        styles = [s._replace(passed=s.passed.replace("|BUILD SUCCESS", "")) for s in styles]
    columns = zip(*((style.passed, style.failed, style.no_tests) for style in styles), strict=True)
    either = ("|".join(filter(None, column)) or "(?!)" for column in columns)
    return tuple(re.compile(rf"\n *(?:{pattern})", re.M) for pattern in either)
