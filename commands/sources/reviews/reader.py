"""Reads a review as a document: its open findings, its verdict, and what is left in doubt."""

import re
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from ledger.text import counted, shorten
from loop_ledger.commands.sources.reviews import places, wording
from loop_ledger.commands.sources.reviews.findings import ParsedFinding, finding_of, without_repeats
from loop_ledger.commands.sources.reviews.outline import ROW, Outline
from loop_ledger.commands.sources.reviews.scale import grade_of, pattern
from loop_ledger.commands.sources.reviews.search import (
    Search,
    has_lettered_ids,
    overlooked_findings,
)
from loop_ledger.commands.sources.reviews.spans import (
    Count,
    Scope,
    Span,
    counts_in_row,
    stated_counts,
)
from loop_ledger.commands.sources.reviews.stances import APPROVED
from loop_ledger.commands.sources.reviews.verdicts import Reasons, Ruling, ruling_of
from loop_ledger.projections.cycle.policy import CRITICAL

LINE_END = re.compile(r"(\r\n|\n|\r)")
_INVISIBLE = r"[\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]{1,8}+"
# What is read past: the evidence gate's notes, a terminal's colours, and what is invisible.
UNREAD = re.compile(
    r" \((?:INFO, )?downgraded: [^()]*+\)|\x1b\[[0-9;]*+m"
    rf"|(?<=[A-Za-z]){_INVISIBLE}|{_INVISIBLE}(?=[A-Za-z])"
)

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


class Reading(msgspec.Struct):
    lines: list[str]  # As they were read. The findings' spans point into these.
    findings: list[ParsedFinding]  # The open ones.
    verdict: str | None  # APPROVED, REJECTED, or None, which does not approve either.
    states_verdict: bool
    withholds_approval: bool  # False also for a review that gives no verdict, and raises no doubt.
    unreadable: str | None
    notices: list[str]


def _search(
    outline: Outline, role: str, reasons: Reasons, adopted: set[int]
) -> tuple[Search, Ruling]:
    search = Search(adopted, has_lettered_ids(outline))
    search.section(outline.root.children, Scope())
    in_findings = {n for span in search.spans for n in range(span.node.start, span.end)}
    return search, ruling_of(outline, role, reasons, in_findings)


def _is_confirmation(span: Span, outline: Outline) -> bool:
    """Say whether something unrated under `Findings` is only good news."""
    is_bare = not (span.mark or span.labels or span.node.kind == ROW)
    is_titled = span.node.is_true_heading or span.node.text.startswith("**")
    is_bare = is_bare and not (span.scope.lists_defects and is_titled)
    return is_bare and wording.only_confirms(outline.prose(span.node))


def read_markdown(text: str, role: str = "reviewer", reasons: Reasons = Reasons.NOWHERE) -> Reading:
    """Read a review. The name of its `role` may stand for the word `Verdict`."""
    lines = [UNREAD.sub("", line).replace("\xa0", " ") for line in LINE_END.split(text)[::2]]
    outline = Outline(lines)
    search, ruling = _search(outline, role, reasons, set())
    approves = ruling.verdict == APPROVED
    if adopted := overlooked_findings(search.passed_over, search.spans, outline, approves=approves):
        search, _ = _search(outline, role, reasons, adopted)
    spans = [span for span in search.spans if not _is_confirmation(span, outline)]
    read = [finding_of(span, outline) for span in spans]
    findings = [
        *without_repeats([each for each in read if each.line <= ruling.last_round], outline),
        *without_repeats([each for each in read if each.line > ruling.last_round], outline),
    ]
    for finding in findings:
        is_named = wording.number_in(finding.spans[0].node.text) in search.fixed_ids
        # A later round may use an id again, so a CRITICAL must be called fixed where it stands.
        finding.is_fixed = finding.is_fixed or (is_named and finding.grade.severity != CRITICAL)
    doubts = _Doubts(outline, search, findings)
    verdict = ruling.verdict
    notices = list(doubts.notices())
    if ruling.notice:
        notices.append(ruling.notice)
    findings = [finding for finding in findings if not finding.is_fixed]
    if earlier := sum(finding.line <= ruling.last_round for finding in findings):
        findings = [finding for finding in findings if finding.line > ruling.last_round]
        left = counted(earlier, "earlier finding")
        notices.append(f"line {ruling.last_round + 1} begins a round that approves, past {left}")
    line = doubts.against_approval()
    if line and (verdict == APPROVED or not ruling.is_stated):
        verdict = None
        notices.append(f"line {line} may stand for a CRITICAL, so it does not approve")
    return Reading(
        outline.lines,
        findings,
        verdict,
        ruling.is_stated,
        bool(line) or (ruling.is_stated and verdict != APPROVED),
        doubts.fault(approves=verdict == APPROVED or not ruling.is_stated),
        notices,
    )


class _Doubts:
    """Looks for what a reviewer meant and the reader missed: above all, a CRITICAL."""

    def __init__(self, outline: Outline, search: Search, findings: list[ParsedFinding]) -> None:
        self._outline = outline
        self._findings = findings
        self._counts = list(stated_counts(outline.root))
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
            if node.kind == ROW and (is_head or rates_a_file or counts_in_row(node) is not None):
                known.add(node.start)
        self._strays = {
            number: line
            for number, line in enumerate(outline.lines)
            if number not in known and not (_HARMLESS(line) or _SETTLED(line))
        }

    def fault(self, *, approves: bool) -> str | None:
        """Return why the review cannot be trusted to have been read in full, if it cannot."""
        lines = self._outline.lines
        fence = self._outline.unclosed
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
        """Return the line of something that may be a CRITICAL, in a review that shows none."""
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

    def _miscounts(self) -> Iterator[tuple[Count, int]]:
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
