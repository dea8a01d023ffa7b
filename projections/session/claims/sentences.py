"""Whether one sentence, with its subjects marked, reports that a check passes."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from loop_ledger.projections.session.checks import KINDS, Kind
from loop_ledger.projections.session.claims import caveats, phrases
from loop_ledger.projections.session.claims.claim import Claim

_MARK = re.compile(r"@(\w+)(?:=([\w.+-]*\w))?")
_COUNT = re.compile(r"(?<![\w.-])(\d[\d,]{0,8})(?: \w+){0,3}? (?:@tests|pass)|\((\d{1,9})[)/]")
_FRACTION = re.compile(r"(?<![\d.])(\d{1,9}) ?(?:/|of|out of) ?(?:the )?(\d{1,9})(?![\d.]| steps)")
_NEAR = 30  # Characters on each side of a report that may count or narrow it.


class _Report(NamedTuple):
    start: int
    end: int
    marks: list[tuple[str, str]]  # The kind and the tool of each check that it is about.


def claims_in(sentence: str, before: str) -> list[Claim]:
    """`before` is the sentence before, which may say what "all pass" is about."""
    if caveats.SUPPOSES.match(sentence):
        return []
    sentence = caveats.AFFIRMS.sub("confirmed", sentence)
    claims = [claim for report in _reports(sentence, before) for claim in _claims(sentence, report)]
    failing = concedes(sentence) if claims else set()
    return [claim for claim in claims if claim.kind not in failing]


def concedes(sentence: str) -> set[Kind]:
    """The kinds of which the sentence admits that something still fails."""
    kinds: set[Kind] = set()
    if not caveats.FAILURE.search(sentence):
        return kinds
    subject: list[Kind] = []
    for clause in caveats.CLAUSE.split(sentence):
        is_current = caveats.STILL_FAILS.search(clause)
        for piece in clause.split(", "):
            named = piece.partition(" (")[0]
            subject = [kind for kind in KINDS if f"@{kind}" in named] or subject
            for found in caveats.FAILURE.finditer(piece):
                upto = clause[: clause.index(piece) + found.start()]
                if caveats.NO_FAILURE.search(upto[-120:]):
                    continue
                if is_current or not caveats.MENDED.search(clause):
                    kinds.update(subject or _unnamed_failure(found[0], bool(is_current)))
    return kinds


def _unnamed_failure(word: str, is_current: bool) -> tuple[Kind, ...]:
    if word.startswith("error"):
        return KINDS if is_current else ()
    return ("tests",) if word.startswith("fail") else ()


def _reports(sentence: str, before: str) -> Iterator[_Report]:
    named = []
    if "@" in sentence:
        for pattern in phrases.NAMED:
            for found in pattern.finditer(sentence):
                named.append(found.span())
                yield _Report(*found.span(), _MARK.findall(found[0]))
    for kind, pattern in phrases.UNNAMED:
        for found in pattern.finditer(sentence):
            if any(start < found.end() and found.start() < end for start, end in named):
                continue
            marks = [(kind, "")]
            if kind in ("any", "earlier"):
                if caveats.ELSEWHERE.search(f"{before} {sentence}"):
                    continue
                earlier = _last_named(sentence[: found.start()]) or _last_named(before)
                marks = earlier or ([] if kind == "earlier" else marks)
            yield _Report(*found.span(), marks)


def _last_named(text: str) -> list[tuple[str, str]]:
    lists = phrases.SUBJECTS.findall(text)
    return _MARK.findall(lists[-1]) if lists else []


def _claims(sentence: str, report: _Report) -> Iterator[Claim]:
    start, end, marks = report
    opening = max((found.end() for found in caveats.CLAUSE.finditer(sentence, 0, start)), default=0)
    closing = caveats.CLAUSE.search(sentence, end)
    left, right = sentence[opening:start], sentence[end : closing.start() if closing else None]
    said = sentence[start:end]
    nearby = caveats.NEARBY_FROM.sub("", left, count=1)
    about = f"{nearby[-_NEAR:]}{said}{right[:_NEAR]}"
    if (
        caveats.GOVERNS.search(left)
        or caveats.GOVERNS_NEARBY.search(nearby)
        or caveats.UNSURE_WITHIN.search(said)
        or caveats.UNSURE_AFTER.search(right)
        or caveats.RETRACTED.search(sentence[end:])
        or sentence[:opening].endswith("all but ")
        or (left.split()[-1:] == ["0"])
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
    for name, tool in marks:
        kind = next((kind for kind in KINDS if kind == name), None)
        if kind or not part:  # "The health checks pass" is about something else.
            tool = tool.replace("_", " ")
            yield Claim(kind or "tests", "", tool, part, qualifier, count, vague=kind is None)


def _qualifier(left: str, said: str) -> str:
    """The word before the first subject, past any number."""
    start, mark, _ = said.partition("@")
    words = [
        word
        for word in f"{left}{start}".replace("(", "( ").split()
        if not word.replace(",", "").isdigit()
    ]
    return words[-1] if mark and words else ""
