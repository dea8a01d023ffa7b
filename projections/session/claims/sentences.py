"""Whether one sentence, with its subjects marked, reports that a check passes."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from loop_ledger.projections.session.checks import KINDS, Kind
from loop_ledger.projections.session.claims import caveats, phrases
from loop_ledger.projections.session.claims.claim import Claim
from loop_ledger.projections.session.claims.lists import listed_checks
from loop_ledger.projections.session.claims.subjects import mark_subjects

_MARK = re.compile(r"@(\w+)(?:=([\w.+-]*\w))?")
_COUNT = re.compile(r"(?<![\w.-])(\d[\d,]{0,8})(?: \w+){0,3}? (?:@tests|pass)|\((\d{1,9})[)/]")
_FRACTION = re.compile(r"(?<![\d.])(\d{1,9}) ?(?:/|of|out of) ?(?:the )?(\d{1,9})(?![\d.]| steps)")
_COUNTED = re.compile(r"\b(?:[1-9]\d*|one|two|three|four|five) (?:\w+ )?$")
_LONG_ASIDE = re.compile(r"\([^();—]*[;—][^()]*\)")  # Its clauses do not reach beyond it.
_KINDS: dict[str, Kind] = {kind: kind for kind in KINDS}
_MAX_FAILURES = 8
_NEAR = 30  # Characters on each side of a report that may count or narrow it.


class _Report(NamedTuple):
    start: int
    end: int
    marks: list[tuple[str, str]]  # The kind and the tool of each check that it is about.


def claims_in(sentence: str, before: str) -> list[Claim]:
    """`before` is the sentence before, as written, which may say what "all pass" is about."""
    if caveats.SUPPOSES.match(sentence):
        return []
    sentence = caveats.AFFIRMS.sub("confirmed", sentence)
    claims = []
    for report in _reports(sentence, before):
        if found := list(_claims(sentence, report)):
            is_over = bool(caveats.OVER.search(sentence))
            failing = concedes(sentence, history_ends=report.start if is_over else 0)
            claims += [claim for claim in found if claim.kind not in failing]
    return claims


def concedes(sentence: str, *, history_ends: int = 0, alone: bool = False) -> set[Kind]:
    """The kinds of which the sentence admits that something fails.

    A failure told before the place `history_ends` counts only if it is said to remain. With
    `alone`, the sentence holds no claim, so "it fails on bad input" need not be about a check.
    """
    kinds: set[Kind] = set()
    for found in islice(caveats.FAILURE.finditer(sentence), _MAX_FAILURES):
        left, right = _clause_around(sentence, *found.span())
        clause = f"{left}{found[0]}{right}"
        remains = bool(caveats.STILL_FAILS.search(clause))
        if caveats.NO_FAILURE.search(left[-120:]):
            continue
        if not remains and (found.start() < history_ends or caveats.MENDED.search(clause)):
            continue
        piece = f"{left.rpartition(', ')[2]}{found[0]}{right.partition(', ')[0]}".partition(" (")[0]
        named = [kind for kind in KINDS if f"@{kind}" in piece]
        is_counted = bool(_COUNTED.search(left))
        is_of_a_run = remains and ("@" in clause or caveats.FAILED_IN_A_RUN.search(clause))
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
    opening = max((found.end() for found in caveats.CLAUSE.finditer(sentence, 0, start)), default=0)
    closing = caveats.CLAUSE.search(sentence, end)
    return sentence[opening:start], sentence[end : closing.start() if closing else None]


def _reports(sentence: str, before: str) -> Iterator[_Report]:
    named = []
    if "@" in sentence:
        for found in (found for each in phrases.NAMED for found in each.found_in(sentence)):
            named.append(found.span())
            yield _Report(*found.span(), _MARK.findall(found[0]))
        for start, end in listed_checks(sentence):
            named.append((start, end))
            yield _Report(start, end, _MARK.findall(sentence, start, end))
    for kind, each in phrases.UNNAMED.items():
        for found in each.found_in(sentence):
            if not any(start < found.end() and found.start() < end for start, end in named):
                yield _Report(*found.span(), _meant(kind, sentence, found.start(), before))


def _meant(kind: str, sentence: str, start: int, before: str) -> list[tuple[str, str]]:
    """The checks that a report which names none is about."""
    if kind in KINDS:
        return [(kind, "")]
    before = mark_subjects(before)
    if caveats.ELSEWHERE.search(f"{before} {sentence}"):
        return []
    context = sentence[:start] if "@" in sentence[:start] else before
    if kind == "ran" and not (phrases.RAN.search(context) and not concedes(context)):
        return []
    return _last_named(context) or ([(kind, "")] if kind == "any" else [])


def _last_named(text: str) -> list[tuple[str, str]]:
    lists = phrases.SUBJECTS.findall(text)
    return _MARK.findall(lists[-1]) if lists else []


def _claims(sentence: str, report: _Report) -> Iterator[Claim]:
    start, end, marks = report
    earlier = _LONG_ASIDE.sub(lambda aside: "~" * len(aside[0]), sentence[:start])
    left, right = _clause_around(earlier + sentence[start:], start, end)
    said = sentence[start:end]
    nearby = caveats.NEARBY_FROM.sub("", left, count=1)
    about = f"{nearby[-_NEAR:]}{said}{right[:_NEAR]}"
    if (
        caveats.GOVERNS.search(left)
        or caveats.GOVERNS_NEARBY.search(nearby)
        or caveats.UNSURE_WITHIN.search(said)
        or caveats.UNSURE_AFTER.search(right)
        or caveats.RETRACTED.search(sentence[end:])
        or sentence[: start - len(left)].endswith("all but ")
        or caveats.CHORE.search(nearby + said)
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
        not caveats.WHOLE.fullmatch(qualifier or "all")
        or caveats.NARROWS.search(said + right[:_NEAR].partition(",")[0])
    )
    # "The health checks pass" is about something else.
    is_elsewhere = part or caveats.ON_A_FORGE.search(sentence, 0, start)
    for name, tool in marks:
        kind = _KINDS.get(name)
        if kind or not is_elsewhere:
            tool = tool.replace("_", " ")
            yield Claim(kind or "tests", "", tool, part, qualifier, count, vague=kind is None)
    if marks:
        yield from _claims_beside(sentence[:start] if said[0] == "@" else "", sentence[end:])


def _claims_beside(left: str, right: str) -> Iterator[Claim]:
    """Of the checks that are listed before a report, or likened to it afterwards."""
    listed = phrases.LISTED_BEFORE.search(left) if "@" in left else None
    likened = phrases.LIKEWISE.match(right)
    for text in (listed[1] if listed else "", likened[0] if likened else ""):
        for found in _MARK.finditer(text):
            if kind := _KINDS.get(found[1]):
                part = text.endswith(("certain ", "new "), 0, found.start())
                yield Claim(kind, "", (found[2] or "").replace("_", " "), part)


def _qualifier(left: str, said: str) -> str:
    """The word before the first subject, past any number."""
    start, mark, _ = said.partition("@")
    words = [
        word
        for word in f"{left}{start}".replace("(", "( ").split()
        if not word.replace(",", "").isdigit()
    ]
    return words[-1] if mark and words else ""
