"""Reads a review in Markdown: its findings, its verdict, and what is left in doubt."""

import re
from collections.abc import Iterator

from ledger.text import counted, shorten
from loop_ledger.commands.sources.reviews import places, wording
from loop_ledger.commands.sources.reviews.findings import findings_of
from loop_ledger.commands.sources.reviews.model import (
    APPROVED,
    REJECTED,
    Reading,
    ReviewFinding,
    UnreadableError,
)
from loop_ledger.commands.sources.reviews.outline import ROW, Outline
from loop_ledger.commands.sources.reviews.scale import WORD, grade_of, pattern
from loop_ledger.commands.sources.reviews.search import Scope, Search, Span
from loop_ledger.commands.sources.reviews.verdicts import ruling_of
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
_RATES_CRITICAL = pattern(
    r"(?:^|[|:(\[>#/\"=\u2013\u2014]|\s-|severity(?: is)?|priority)[\s*_`]{0,6}"
    r"(?:critical|blockers?|P0)[\s*_`]{0,6}+(?:$|[|:()\]<\",.;!\u2013\u2014]|-\s|severity|priority)"
    r"(?!\W{0,8}(?:[0-9]{1,4}(?:\W{0,8}$|\s{0,4}[|,;)}])|(?:0|none|no)\b|n/a|\[\]))"
).search
_CALLS_CRITICAL = pattern(
    r"\b(?:an?|one|is) [*_`]{0,3}critical[*_`]{0,3} (?:[\w-]{1,20} ){0,2}?"
    r"(?:issue|bug|flaw|vulnerability|finding|hole|defect|problem)\b"
).search
_IS_RATED = pattern(rf"(?:.*\|[^\w|]*+|[\W\d]*+(?:\w++ )?){WORD}\W{{0,3}}[|:]").match
_HARMLESS = pattern(
    r"\b(?:no|0|zero|not an?|none|nothing|without|neither|previous\w*+|prior|earlier)\b"
    r"[^.;:]{0,60}?\b(?:critical|blocker|warning|info|P0)|critical\W{1,9}(?:warning|high|major)\W"
    r"|(?<!not )(?<!be )(?<!n't )\b(?:fixed|resolved|addressed|gone|(?<=: )(?-i:PASS))\b"
).search
_LISTS_AS_JSON = re.compile(r'"findings"\s*+:\s*+\[(?!\s*+\])').search
_MATTERS = re.compile("(?i:critical|warning|verdict)|APPROVED|REJECTED").search
# A count of CRITICALs, or a rating in a code fence, where findings are not looked for.
_OWNS_TO_CRITICAL = pattern(
    r"(?<![\w.#:/-])[1-9][0-9]? (?:critical|blocker|P0)s?(?![\w-]| path)"
    r"|\b(?:critical|blockers?)(?: issues)?\W{0,3}[:|(]\W{0,3}[1-9][0-9]?\W*?(?:[|,]|$)"
    r"|\bseverity\W{1,4}(?:critical|blocker|P0)\b"
).search


def read_markdown(text: str, role: str | None = None, *, is_decided: bool = False) -> Reading:
    """Read a review. Raises UnreadableError if it may hold a finding that was not read."""
    lines = [UNREAD.sub("", line).replace("\xa0", " ") for line in LINE_END.split(text)[::2]]
    outline = Outline(lines)
    search = Search()
    search.section(outline.root.children, Scope())
    in_findings = {n for span in search.spans for n in range(span.node.start, span.end)}
    ruling = ruling_of(outline, role, in_findings, is_decided=is_decided)
    spans = [span for span in search.spans if span.node.start >= ruling.last_round]
    found = findings_of(spans, outline)
    reading = Reading(
        findings=[finding for finding in found if finding.id or finding.disposition == "open"],
        verdict=ruling.verdict,
        doubt=ruling.doubt,
        summary=text.strip(),
    )
    strays = _stray_lines(outline, in_findings | search.explained)
    is_blocked = any(finding.grade.severity == CRITICAL for finding in reading.open_findings)
    may_approve = not (is_blocked or ruling.verdict == REJECTED)
    _require_whole(outline, strays, has_findings=bool(search.spans), may_approve=may_approve)
    if earlier := len(search.spans) - len(spans):
        left = counted(earlier, "earlier finding")
        reading.notices.append(
            f"line {ruling.last_round + 1} begins a round that approves, past {left}"
        )
    reading.notices += _notices(outline, spans, strays, is_blocked=is_blocked)
    if may_approve and (line := _possible_critical(spans, strays, found, ruling.last_round)):
        reading.doubt = f"line {line} may stand for a CRITICAL that was not read"
        reading.verdict = None
    if reading.verdict != APPROVED and reading.doubt:
        reading.notices.append(f"{reading.doubt}, so it does not approve")
    return reading


def _stray_lines(outline: Outline, known: set[int]) -> dict[int, str]:
    """Return the lines that belong to no finding, and do not deny that there is one."""
    lines = dict(enumerate(outline.lines))
    for row in (node for node in outline.root.walk() if node.kind == ROW):
        header = row.header or []
        is_head = row.opens and not re.match(r"(?i)\W*+severity\W++critical\W*+$", row.text)
        if is_head or "risk level" in header:
            del lines[row.start]
        elif "critical" in header[: len(row.cells)]:  # A table of counts.
            lines[row.start] = f"critical: {row.cells[header.index('critical')][1].strip()}"
    return {n: line for n, line in lines.items() if n not in known and not _HARMLESS(line[:2000])}


def _require_whole(
    outline: Outline, strays: dict[int, str], *, has_findings: bool, may_approve: bool
) -> None:
    fence = outline.unclosed
    if any("\0" in line for line in outline.lines):
        raise UnreadableError("it is not text")
    if fence is not None and any(map(_MATTERS, outline.lines[fence:])):
        raise UnreadableError(
            f"the code fence of line {fence + 1} is never closed, and hides what follows"
        )
    for number, line in enumerate(outline.lines):
        if _LISTS_AS_JSON(line) and (number not in outline.fenced or not has_findings):
            raise UnreadableError(f"line {number + 1} lists findings as JSON, with text around it")
    for number, line in strays.items():
        is_fenced = number in outline.fenced
        if not has_findings and (word := _SHOUTED.search(line)) and not wording.is_tally(line):
            is_grave = grade_of(word[1]).severity == CRITICAL
            if is_grave if is_fenced else line.count("`", 0, word.start()) % 2 == 0:
                where = " inside a code fence" if is_fenced else ""
                raise UnreadableError(
                    f"line {number + 1} says {word[1]}{where}, but no finding is given"
                )
        if may_approve and not is_fenced and _RATES_CRITICAL(line):
            raise UnreadableError(
                f"line {number + 1} rates something CRITICAL, but not in a form that is read"
            )


def _notices(
    outline: Outline, spans: list[Span], strays: dict[int, str], *, is_blocked: bool
) -> Iterator[str]:
    for span in spans:
        if word := span.unknown_rating:
            yield f"line {span.line} has the unknown severity {shorten(word)}"
        elif not (span.mark or span.is_fixed or span.scope.is_recap):
            yield f"the finding of line {span.line} has no known severity, so it counts as WARNING"
    unread = [
        n for n, line in strays.items() if n not in outline.fenced and _is_like_a_finding(line)
    ]
    if unread:
        more = f", nor are {len(unread) - 1} more" if unread[1:] else ""
        yield (
            f"line {unread[0] + 1} gives a location, and is not read as a finding{more}. "
            "Write one as `- [P2] TITLE (FILE:LINE)`"
        )
    for number, line in () if is_blocked else strays.items():
        is_said = _CALLS_CRITICAL(line) or "CRITICAL" in _SHOUTED.findall(line)
        if _RATES_CRITICAL(line) or (is_said and not wording.is_tally(line)):
            where = " inside a code fence" if number in outline.fenced else ""
            yield f"line {number + 1} says CRITICAL{where}, and is not read as a finding"


def _is_like_a_finding(line: str) -> bool:
    """Say whether a line gives a place, either under a label or beside a rating."""
    field = wording.field_in(line.lstrip("-+ "))
    is_label = field is not None and field[0] in ("file", "location")
    return bool((is_label or _IS_RATED(line)) and places.first_place([line]))


def _possible_critical(
    spans: list[Span], strays: dict[int, str], found: list[ReviewFinding], start: int
) -> int | None:
    """Return the line of something that may be a CRITICAL, in a review that shows none."""
    was_fixed = any(finding.grade.severity == CRITICAL for finding in found)
    for span in spans:
        is_critical = span.mark and span.mark.grade.severity == CRITICAL and not was_fixed
        if (is_critical or (span.unknown_rating and not span.mark)) and not span.is_fixed:
            return span.line
    for number, line in () if was_fixed else strays.items():
        if number >= start and _OWNS_TO_CRITICAL(wording.plain(line)):
            return number + 1
    return None
