"""Tells whether one sentence reports that a check passes, or admits that one fails.

The sentence is first put in lower case, without markup, and each check that it names is marked as
`@kind` or `@kind=tool`. Other code and quotations become the word `snippet`.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from loop_ledger.projections.session.checks.runners import KINDS, Kind, runners_of
from loop_ledger.projections.session.claims import phrases
from loop_ledger.projections.session.claims.claim import Claim
from loop_ledger.projections.session.shell import read_line

_SNIPPET = "snippet"
_CODE = re.compile(r"``.*?``|`([^`]*)`")
_QUOTED = re.compile(r"\"[^\"]*\"|“[^”]*”|(?<!\w)'[^']+'(?!\w)")
_LINK = re.compile(r"\]\([^)\s]*\)|https?://\S+")
_TEST_FILE = re.compile(r"(\S*/)?(test_\w+(\.py)?|\S+[._](test|spec)\.\w+|tests?/\S*)(::\S+)?")
_NAME = re.compile(r"[\w:-]+")  # Of a tool or a script, as in `lint:fix`.
_TICK = re.compile(r"[✅✓✔]|\[x\]")
_BUILDS = re.compile(
    rf"({phrases.THING}|\b(?=builds (?:again|without|with (?:no|just|only)\b)))builds\b"
)
_TYPES_CHECK = re.compile(r"((?:^|, |and )(?:the )?)types check(?=[.!,;]|$| and| now| again)")
_SLASHED = re.compile(r"(?<=[a-z])(?:/(?:lint|test|build|type|vet|clippy|mypy)\w*)+(?!\w|[/.]\w)")
_ONE_TEST = re.compile(
    r"(?:(?:^|(?<=the )|(?<=this )|(?<=that ))test(?= (?:now |still |also )?(?:passe[sd]|is)\b)"
    r"|(?:(?<=both )|(?<=these )|(?<=those ))tests(?! and|,))"
)
_RUN = r"(?:(?:npm|pnpm|yarn|bun|make|just|cargo|go|mvn|gradle|dotnet) (?:run )?)?"
_NAMES = {
    "types": r"type[- ]?check(?:s|ing|er)?|types|typing|typescript(?: (?:type[- ]?)?check(?:s|ing)?"
    r"| compil(?:ation|er)| types)?|(?<!\d )ts|type(?= (?:errors?|issues?))|cargo check"
    r"|(?P<types_tool>tsc|mypy|pyright|vue-tsc|svelte-check)",
    "lint": r"lint(?:ers?|ing|s)?|vet|static analysis|pre-commit(?= (?:run|pass|is))"
    r"|(?P<lint_tool>eslint|ruff|flake8|pylint|clippy|biome|oxlint|golangci-lint|rubocop"
    r"|shellcheck|staticcheck)",
    "tests": r"test[- ](?:suites?|cases?|runs?|files|results?)|tests|(?<!smoke.)test(?! file\b)"
    r"|specs|suites?|e2e(?! checks)"
    r"|(?P<tests_tool>pytest|jest|vitest|mocha|rspec|unittest|playwright|tox|phpunit|ctest)",
    "build": r"builds?|compil(?:ation|er)|compile(?= errors?)",
    "any": r"checks(?! that)|(?:quality )?gates",
}
_NAMED = re.compile(
    rf"(?<![\w@=./-]){_RUN}(?:"
    + "|".join(f"(?P<{kind}>{names})" for kind, names in _NAMES.items())
    + r")(?![\w-]|\.\w)(?::[a-z][\w-]*)?"
    + r"(?: (?:checks?(?! that)|step|(?<=ruff )format)\b)?"
    + r"(?: (?:--?[a-z][\w=-]*|\./\.\.\.|\.(?= )))*"
)

_MARK = re.compile(r"@(\w+)(?:=([\w.+-]*\w))?")
_COUNT = re.compile(r"(?<![\w.-])(\d[\d,]{0,8})(?: \w+){0,3}? (?:@tests|pass)|\((\d{1,9})[)/]")
_FRACTION = re.compile(r"(?<![\d.])(\d{1,9}) ?(?:/|of|out of) ?(?:the )?(\d{1,9})(?![\d.]| steps)")
_COUNTED = re.compile(r"\b(?:[1-9]\d*|one|two|three|four|five) (?:\w+ )?$")
_KINDS: dict[str, Kind] = {kind: kind for kind in KINDS}
_MAX_FAILURES = 8
_NEAR = 30  # Characters on each side of a report that may count or narrow it.


class _Report(NamedTuple):
    """The part of a sentence that says that checks pass."""

    start: int
    end: int
    marks: list[tuple[str, str]]  # The kind and the tool of each check that it is about.


def mark_subjects(sentence: str) -> str:
    text = sentence.replace("@", "").replace("\u2019", "'")
    text = _QUOTED.sub(_SNIPPET, _CODE.sub(_code, text))
    text = _TICK.sub(" ✓ ", _LINK.sub("", text).lower())
    text = re.sub(r"~~[^~]*~~|[*#\[\]\ufe0f]|(?<!\w)_+|_+(?!\w)", "", text)
    text = re.sub(r"\s(?:--?|\u2013|->|=>|→)\s|—|→", " — ", text)
    if "/" in text:
        text = _SLASHED.sub(lambda found: found[0].replace("/", ", "), text)
    if "test" in text:
        text = _ONE_TEST.sub("certain tests", text)
    if "builds" in text:
        text = _BUILDS.sub(r"\1compiles", text)
    if "types check" in text:
        text = _TYPES_CHECK.sub(r"\1types pass", text)
    return " ".join(_NAMED.sub(_mark, text.strip("| ").replace("|", " : ")).split())


def _mark(found: re.Match[str]) -> str:
    kind = found.lastgroup
    tool = found.groupdict().get(f"{kind}_tool")
    return f"@{kind}={tool}" if tool else f"@{kind}"


def _code(found: re.Match[str]) -> str:
    code = found[1] or ""
    if _TEST_FILE.fullmatch(code) or re.fullmatch(r"Test[A-Z]\w*", code):
        return "certain @tests"
    if code != "make" and _NAME.fullmatch(code) and _NAMED.fullmatch(code):
        return code
    if code.isalpha() and code != "make":
        return _SNIPPET
    if not re.search(r"test|lint|check|build|tsc|mypy|ruff|clippy|vet|jest|make", code):
        return _SNIPPET
    marks = []
    for command in read_line(code).commands:
        for runner in runners_of(command):
            tool = f"={runner.tool.replace(' ', '_')}" if runner.tool else ""
            marks.append(f"{'certain ' if runner.part else ''}@{runner.kind or 'any'}{tool}")
    return " and ".join(marks) or _SNIPPET


def claims_in(sentence: str, before: str) -> list[Claim]:
    """Return a marked sentence's claims. The one `before` it may say what "all pass" is about."""
    if phrases.SUPPOSES.match(sentence):
        return []
    claims = []
    for report in _reports(sentence, before):
        if found := list(_claims(sentence, report)):
            is_over = bool(phrases.OVER.search(sentence))
            failing = concedes(sentence, history_ends=report.start if is_over else 0)
            claims += [claim for claim in found if claim.kind not in failing]
    return claims


def concedes(sentence: str, *, history_ends: int = 0, alone: bool = False) -> set[Kind]:
    """Return the kinds of which the sentence admits that something fails.

    A failure told before the place `history_ends` counts only if it is said to remain. With
    `alone`, the sentence holds no claim, so "it fails on bad input" need not be about a check.
    """
    kinds: set[Kind] = set()
    for found in islice(phrases.FAILURE.finditer(sentence), _MAX_FAILURES):
        left, right = _clause_around(sentence, *found.span())
        clause = f"{left}{found[0]}{right}"
        remains = bool(phrases.STILL_FAILS.search(clause))
        if phrases.NO_FAILURE.search(left[-120:]):
            continue
        if not remains and (found.start() < history_ends or phrases.MENDED.search(clause)):
            continue
        piece = f"{left.rpartition(', ')[2]}{found[0]}{right.partition(', ')[0]}".partition(" (")[0]
        named = [kind for kind in KINDS if f"@{kind}" in piece]
        is_counted = bool(_COUNTED.search(left))
        is_of_a_run = remains and ("@" in clause or phrases.FAILED_IN_A_RUN.search(clause))
        if alone and not (named or is_of_a_run or (is_counted and "fail" in found[0])):
            continue
        earlier = [kind for kind in KINDS if kind in dict(_last_named(sentence[: found.start()]))]
        kinds.update(named or earlier or _unnamed_failure(found[0], remains, is_counted))
    return kinds


def _unnamed_failure(word: str, remains: bool, is_counted: bool) -> tuple[Kind, ...]:
    if remains and word in ("error", "errors"):
        return ("lint", "types", "build")
    return ("tests",) if is_counted or word.startswith("fail") else ()


def _clause_around(sentence: str, start: int, end: int) -> tuple[str, str]:
    opening = max((found.end() for found in phrases.CLAUSE.finditer(sentence, 0, start)), default=0)
    closing = phrases.CLAUSE.search(sentence, end)
    return sentence[opening:start], sentence[end : closing.start() if closing else None]


def _reports(sentence: str, before: str) -> Iterator[_Report]:
    named = []
    for found in phrases.NAMED.found_in(sentence):
        named.append(found.span())
        yield _Report(*found.span(), _MARK.findall(found[0]))
    for kind, each in phrases.UNNAMED.items():
        for found in each.found_in(sentence):
            if not any(start < found.end() and found.start() < end for start, end in named):
                yield _Report(*found.span(), _meant(kind, sentence, found.start(), before))


def _meant(kind: str, sentence: str, start: int, before: str) -> list[tuple[str, str]]:
    """Return the checks that a report which names none is about."""
    if kind in KINDS:
        return [(kind, "")]
    before = mark_subjects(before)
    if phrases.ELSEWHERE.search(f"{before} {sentence}"):
        return []
    context = sentence[:start] if "@" in sentence[:start] else before
    return _last_named(context) or ([(kind, "")] if kind == "any" else [])


def _last_named(text: str) -> list[tuple[str, str]]:
    lists = phrases.SUBJECTS.findall(text)
    return _MARK.findall(lists[-1]) if lists else []


def _claims(sentence: str, report: _Report) -> Iterator[Claim]:
    start, end, marks = report
    left, right = _clause_around(sentence, start, end)
    said = sentence[start:end]
    nearby = phrases.NEARBY_FROM.sub("", left, count=1)
    about = f"{nearby[-_NEAR:]}{said}{right[:_NEAR]}"
    if (
        phrases.GOVERNS.search(left)
        or phrases.GOVERNS_NEARBY.search(nearby)
        or phrases.UNSURE_WITHIN.search(said)
        or phrases.UNSURE_AFTER.search(right)
        or phrases.RETRACTED.search(sentence[end:])
        or sentence[: start - len(left)].endswith("all but ")
        or phrases.CHORE.search(nearby + said)
        or any(one != other for one, other in _FRACTION.findall(about))
    ):
        return
    if any(name == "any" for name, _ in marks) and (
        more := phrases.SPELLED_OUT.match(sentence, end)
    ):
        marks = _MARK.findall(more[0])
    number = _COUNT.search(about)
    count = int((number[1] or number[2]).replace(",", "")) if number else None
    qualifier = _qualifier(left, said)
    part = bool(
        not phrases.WHOLE.fullmatch(qualifier or "all")
        or phrases.NARROWS.search(said + right[:_NEAR].partition(",")[0])
    )
    # "The health checks pass" is about something else.
    is_elsewhere = part or phrases.ON_A_FORGE.search(sentence, 0, start)
    for name, tool in marks:
        kind = _KINDS.get(name)
        if kind or not is_elsewhere:
            tool = tool.replace("_", " ")
            yield Claim(kind or "tests", "", tool, part, qualifier, count, vague=kind is None)


def _qualifier(left: str, said: str) -> str:
    """Return the word before the first subject, past any number."""
    start, mark, _ = said.partition("@")
    words = [
        word
        for word in f"{left}{start}".replace("(", "( ").split()
        if not word.replace(",", "").isdigit()
    ]
    return words[-1] if mark and words else ""
