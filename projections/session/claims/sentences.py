"""Whether one sentence, with its subjects marked, reports that a check passes."""

import re
from collections.abc import Iterator

from loop_ledger.projections.session.checks import KINDS, Kind
from loop_ledger.projections.session.claims import phrases
from loop_ledger.projections.session.claims.claim import Claim

_MARK = re.compile(r"@(\w+)(?:=([\w.+-]*\w))?")
_NUMBER = re.compile(r"(?<![\w.])\d[\d,]{0,8}(?![\w.%])")
_FRACTION = re.compile(r"(\d{1,9}) ?(?:/|of|out of) ?(?:the )?(\d{1,9})")


def claims_in(sentence: str, before: str) -> list[Claim]:
    """`before` is the sentence before, which may say what "all pass" is about."""
    if sentence.rstrip(") ").endswith("?") or phrases.SUPPOSES.match(sentence):
        return []
    claims = []
    for start, end, marks in _reports(sentence, before):
        opening = max(
            (found.end() for found in phrases.CLAUSE.finditer(sentence, 0, start)), default=0
        )
        closing = phrases.CLAUSE.search(sentence, end)
        left, right = sentence[opening:start], sentence[end : closing.start() if closing else None]
        said = sentence[start:end]
        if phrases.UNSURE_BEFORE.search(left) or phrases.UNSURE_AFTER.search(right):
            continue
        if phrases.UNSURE_WITHIN.search(said) or phrases.RETRACTED.search(sentence, end):
            continue
        about = f"{left[-30:]}{said}{right[:30]}"
        if any(one != other for one, other in _FRACTION.findall(about)):
            continue
        number = _NUMBER.search(about)
        count = int(number[0].replace(",", "")) if number else None
        part = _is_part(left, said, right)
        for name, tool in marks:
            kind = next((kind for kind in KINDS if kind == name), None)
            tool = tool.replace("_", " ")
            claims.append(Claim(kind or "tests", "", tool, part, count, vague=kind is None))
    failing = concedes(sentence)
    return [claim for claim in claims if claim.kind not in failing]


def concedes(sentence: str) -> set[Kind]:
    """The kinds of which the sentence admits that something still fails."""
    kinds: set[Kind] = set()
    if not phrases.FAILURE.search(sentence):
        return kinds
    subject: list[Kind] = []
    for clause in phrases.CLAUSE.split(sentence):
        named = [kind for kind in KINDS if f"@{kind}" in clause]
        subject = named or subject
        for found in phrases.FAILURE.finditer(clause):
            denied = phrases.NO_FAILURE.search(clause[: found.start()])
            if not denied and not phrases.MENDED.search(clause):
                kinds.update(subject or (KINDS if "error" in clause else ["tests"]))
    return kinds


def _reports(sentence: str, before: str) -> Iterator[tuple[int, int, list[tuple[str, str]]]]:
    """Where the sentence has the form of a report, and the checks that each is about."""
    named = []
    if "@" in sentence:
        for pattern in phrases.NAMED:
            for found in pattern.finditer(sentence):
                named.append(found.span())
                yield *found.span(), _MARK.findall(found[0])
    for kind, pattern in phrases.UNNAMED:
        for found in pattern.finditer(sentence):
            if any(start < found.end() and found.start() < end for start, end in named):
                continue
            marks = [(kind, "")]
            if kind in ("any", "earlier"):
                earlier = _MARK.findall(sentence[: found.start()]) or _MARK.findall(before)
                marks = earlier or ([] if kind == "earlier" else marks)
                if any(phrases.NOT_RUN.search(text) for text in (sentence, before)):
                    continue
            yield *found.span(), marks


def _is_part(left: str, said: str, right: str) -> bool:
    """Whether a word narrows the subject: "the parser tests", "tests for the parser"."""
    start, mark, rest = f"{left}{said}".partition("@")
    if not mark:
        return False
    words = [word for word in re.split(r"[\s,]+", start) if not word.isdigit()]
    narrowed = len(words) > 1 and not phrases.WHOLE.fullmatch(words[-2])
    return narrowed or bool(phrases.NARROWS.search(rest + right[:30]))
