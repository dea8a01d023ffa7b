"""Looks for what a reviewer meant and the four forms missed: above all, a CRITICAL."""

import re

from ledger.text import shorten
from loop_ledger.commands.sources.archeflow.review_forms import ROW, Scan, Span
from loop_ledger.projections.cycle.policy import CRITICAL

_SEVERITY_WORD = re.compile(r"\b(?:((?i:no)|[0-9]{1,4})[ *_`]{1,6})?\b(CRITICAL|WARNING|INFO)\b")
# The word stands by itself, as a cell, a label's value or a tag, and counts nothing.
_RATING = re.compile(
    r"(?:[|:(\[>#/\"=\u2013\u2014]|\s-|severity(?: is)?|priority)[\s*_`]{0,6}critical[\s*_`]{0,6}+"
    r"(?:$|[|:()\]<\",.;!\u2013\u2014]|-\s|severity|priority)"
    r"(?!\W{0,8}(?:[0-9]{1,4}(?:\W{0,8}$|\s{0,4}[|,;)}])|(?:0|none|no)\b|n/a|\[\]))",
    re.IGNORECASE,
).search
_CLAIM = re.compile(
    r"\b(?:an?|one|is) [*_`]{0,3}critical[*_`]{0,3} (?:[\w-]{1,20} ){0,2}?"
    r"(?:issue|bug|flaw|vulnerability|finding|hole|defect|problem)\b",
    re.IGNORECASE,
).search
_SETTLED = re.compile(
    r"(?:[|:)\]\u2013\u2014-]|\bnow|\bis|\bwas)\W{1,8}(?:fixed|resolved|addressed)\b", re.IGNORECASE
).search
_LEGEND = re.compile(r"critical\W{1,9}warning\W{1,9}(?:or )?info", re.IGNORECASE).search
_LOCATION = re.compile(r"[-+\s*_]*+location[\s*_]*+:", re.IGNORECASE).match
_MATTERS = re.compile("(?i:critical|warning)|APPROVED|REJECTED").search
_REJECTION = re.compile(
    r"\W*+(?:(?:final|overall|revised|my) )?verdict\W++(?:approved\W++(?:or )?)?rejected\b",
    re.IGNORECASE,
).match


class Doubts:
    def __init__(self, lines: list[str], fenced: set[int], scan: Scan) -> None:
        self._lines, self._fenced, self._scan = lines, fenced, scan
        self._critical = [span for span in scan.findings if span.mark.severity == CRITICAL]
        self._words = self._severity_words()
        self._ratings = {
            number
            for number, line in enumerate(lines)
            if number not in scan.tallies and _RATING(line) and not _LEGEND(line)
        }

    def fault(self, unclosed_fence: int | None) -> str | None:
        """Why the review cannot be trusted to have been read in full."""
        if any("\0" in line for line in self._lines):
            return "it is not text"
        if (row := self._scan.garbled) is not None:
            return f"line {row + 1} says CRITICAL, but not as the whole of its severity cell"
        if (fence := unclosed_fence) is not None and any(map(_MATTERS, self._lines[fence:])):
            return f"the code fence of line {fence + 1} is never closed, and hides what follows"
        if not self._scan.findings and self._words:
            number, word, _ = self._words[0]
            return f"line {number + 1} says {word}{self._where(number)}, but no finding is given"
        # With no other CRITICAL to block it, the change could merge over this one.
        lost = self._ratings - self._fenced - _lines_of(self._scan.findings)
        lost = {number for number in lost if not _SETTLED(self._lines[number])}
        if lost and not self._critical:
            return f"line {min(lost) + 1} rates something CRITICAL, but not in a form that is read"
        return None

    def retraction(self, approval: int) -> str | None:
        """A rejection at or after the line that approves, in words that give no verdict."""
        for number in range(approval, len(self._lines)):
            if number not in self._fenced and _REJECTION(self._lines[number]):
                return f"line {approval + 1} says APPROVED, and line {number + 1} says REJECTED"
        return None

    def notices(self) -> list[str]:
        """What looks like a finding and is none."""
        strays = self._ratings | {
            number
            for number, word, count in self._words
            if word == CRITICAL and (count is None or count > len(self._critical))
        }
        if not self._critical:
            strays |= {number for number, line in enumerate(self._lines) if _CLAIM(line)}
        faults = {n: f"has the severity {shorten(cell)}" for n, cell in self._scan.unrated.items()}
        faults |= {n: f"says CRITICAL{self._where(n)}" for n in strays - _lines_of(self._critical)}
        said = {
            number: f"{fault}, and is not read as a finding" for number, fault in faults.items()
        }
        for span in self._scan.findings:
            for number in self._location_lines(span)[1:]:
                said[number] = (
                    f"is a further location in the finding of line {span.start + 1}, and is not "
                    "read as a finding. Give each finding a heading"
                )
        return [f"line {number + 1} {said[number]}" for number in sorted(said)]

    def _location_lines(self, span: Span) -> list[int]:
        inside = range(span.start, span.end) if span.form != ROW else ()
        return [n for n in inside if n not in self._fenced and _LOCATION(self._lines[n])]

    def _where(self, number: int) -> str:
        return " inside a code fence" if number in self._fenced else ""

    def _severity_words(self) -> list[tuple[int, str, int | None]]:
        """The line of each upper-case severity, and its count if it has one. Zero is left out."""
        words = []
        for number, line in enumerate(self._lines):
            for before, word in _SEVERITY_WORD.findall(line):
                count = int(before) if before.isdigit() else 0 if before else None
                if (count := self._scan.tallies.get(number, count)) != 0:
                    words.append((number, word, count))
        return words


def _lines_of(spans: list[Span]) -> set[int]:
    return {number for span in spans for number in range(span.start, span.end)}
