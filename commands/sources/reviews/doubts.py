"""Looks for what a reviewer meant and the reader missed: above all, a CRITICAL."""

import re
from collections import defaultdict
from collections.abc import Iterator

from ledger.text import shorten
from loop_ledger.commands.sources.reviews import counts, places, wording
from loop_ledger.commands.sources.reviews.findings import Finding
from loop_ledger.commands.sources.reviews.outline import ROW, Outline
from loop_ledger.commands.sources.reviews.scale import grade_of, pattern
from loop_ledger.commands.sources.reviews.search import Search
from loop_ledger.projections.cycle.policy import CRITICAL

# Not a level of logging, as in `logs it at INFO`.
_SHOUTED = re.compile(
    r"(?<![\w.=-])(CRITICAL|BLOCKER|(?<!\bat )(?<!level )(?<!DEBUG/)"
    r"(?:WARNING|INFO(?! [A-Z]{3}))(?![ -](?:level|log)))\b"
)
# The word stands by itself, as a cell, a label's value or a tag.
_RATING = pattern(
    r"(?:[|:(\[>#/\"=\u2013\u2014]|\s-|severity(?: is)?|priority)[\s*_`]{0,6}(?:critical"
    r"|blocker|P0)"
    r"[\s*_`]{0,6}+(?:$|[|:()\]<\",.;!\u2013\u2014]|-\s|severity|priority)"
    r"(?!\W{0,8}(?:[0-9]{1,4}(?:\W{0,8}$|\s{0,4}[|,;)}])|(?:0|none|no)\b|n/a|\[\]))"
).search
_CLAIM = pattern(
    r"\b(?:an?|one|is) [*_`]{0,3}critical[*_`]{0,3} (?:[\w-]{1,20} ){0,2}?"
    r"(?:issue|bug|flaw|vulnerability|finding|hole|defect|problem)\b"
).search
_HARMLESS = pattern(
    r"\b(?:no|0|zero|not an?|none|nothing|without|neither|previous\w*+|prior|earlier)\b"
    r"[^.;:]{0,60}?\b(?:critical|blocker|warning|info|P0)|critical\W{1,9}(?:warning|high|major)\W"
).search
_SETTLED = pattern(
    r"(?<!not )(?<!be )(?<!n't )\b(?:fixed|resolved|addressed|gone|(?<=: )(?-i:PASS))\b"
).search
_MATTERS = re.compile("(?i:critical|warning|verdict)|APPROVED|REJECTED").search


class Doubts:
    def __init__(self, outline: Outline, search: Search, findings: list[Finding]) -> None:
        self._outline, self._findings = outline, findings
        self._counts = list(counts.stated(outline.root))
        self._is_blocked = any(f.grade.severity == CRITICAL and not f.is_fixed for f in findings)
        standing = {id(s) for f in findings for s in (f.spans if f.is_fixed else f.spans[:1])}
        self._summed_up = [span for span in search.spans if id(span) not in standing]
        self._has_spans = bool(search.spans)
        known = search.explained | {count.line for count in self._counts}
        for span in search.spans:
            known.update(range(span.node.start, span.end))
        for node in outline.root.walk():
            is_head = node.opens and not re.match(r"(?i)\W*+severity\W++critical\W*+$", node.text)
            rates_a_file = {"file", "risk level"} <= {*(node.header or ())}
            if node.kind == ROW and (is_head or rates_a_file or counts.in_row(node) is not None):
                known.add(node.start)
        self._strays = {
            number: line
            for number, line in enumerate(outline.lines)
            if number not in known and not (_HARMLESS(line) or _SETTLED(line))
        }

    def fault(self, *, approves: bool) -> str | None:
        """Why the review cannot be trusted to have been read in full."""
        lines, fence = self._outline.lines, self._outline.unclosed
        if any("\0" in line for line in lines):
            return "it is not text"
        if fence is not None and any(map(_MATTERS, lines[fence:])):
            return f"the code fence of line {fence + 1} is never closed, and hides what follows"
        for number, line in self._strays.items():
            is_fenced = number in self._outline.fenced
            if not self._has_spans and (word := _SHOUTED.search(line)):
                is_grave = grade_of(word[1]).severity == CRITICAL
                if is_grave if is_fenced else line.count("`", 0, word.start()) % 2 == 0:
                    where = self._where(number)
                    return f"line {number + 1} says {word[1]}{where}, but no finding is given"
            if approves and not (self._is_blocked or is_fenced) and _RATING(line):
                return f"line {number + 1} rates something CRITICAL, but not in a form that is read"
        return None

    def notices(self) -> Iterator[str]:
        for finding in self._findings:
            span = finding.spans[0]
            counted = f"so it counts as {finding.grade.severity}"
            if word := span.unknown_rating:
                yield f"line {finding.line} has the unknown severity {shorten(word)}, {counted}"
            elif not finding.is_fixed and not any(each.mark for each in finding.spans):
                yield f"the finding of line {finding.line} has no known severity, {counted}"
        for count, read in self._miscounts():
            stated = f"line {count.line + 1} counts {count.number} {count.name}"
            yield f"{stated}, but {read} {'was' if read == 1 else 'were'} read"
        if unread := [n for n, line in self._strays.items() if self._is_location(n, line)]:
            more = f", nor are {len(unread) - 1} more" if unread[1:] else ""
            yield f"line {unread[0] + 1} gives a location, and is not read as a finding{more}"
        if not self._is_blocked:
            for number, line in self._strays.items():
                if _RATING(line) or _CLAIM(line) or "CRITICAL" in _SHOUTED.findall(line):
                    where = self._where(number)
                    yield f"line {number + 1} says CRITICAL{where}, and is not read as a finding"

    def against_approval(self) -> int | None:
        """The line of something that may be a CRITICAL, in a review that shows none."""
        for finding in self._findings:
            span = finding.spans[0]
            if span.unknown_rating and not (span.mark or finding.is_fixed):
                return finding.line
        for span in () if self._is_blocked else self._summed_up:
            if span.mark and span.mark.grade.severity == CRITICAL and not span.is_fixed:
                return span.mark.line + 1
        for count, read in self._miscounts():
            if grade_of(count.name).severity == CRITICAL and count.number > read:
                return count.line + 1
        return None

    def _miscounts(self) -> Iterator[tuple[counts.Count, int]]:
        stated = defaultdict(list)
        for count in self._counts:
            stated[count.name].append(count)
        for name, said in stated.items():
            grade = grade_of(name)
            alike = [f for f in self._findings if f.grade.severity == grade.severity]
            graded = [f for f in alike if f.grade == grade]
            named = [f for f in graded if any(s.mark and s.mark.name == name for s in f.spans)]
            groups = (named, graded, alike)
            fair = {len(group) for group in groups}
            fair |= {sum(not f.is_fixed for f in group) for group in groups}
            numbers = [count.number for count in said]
            # Counts may be given part by part, and a count of none may stand beside a wrong one.
            if sum(numbers) not in fair and max(numbers) not in fair:
                yield max(said, key=lambda count: count.number), len(named or graded)

    def _is_location(self, number: int, line: str) -> bool:
        field = wording.field_in(line.lstrip("-+ "))
        is_label = field is not None and field[0] in ("file", "location")
        return is_label and number not in self._outline.fenced and bool(places.first_place([line]))

    def _where(self, number: int) -> str:
        return " inside a code fence" if number in self._outline.fenced else ""
