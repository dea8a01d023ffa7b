"""Joins what a review says twice: a finding, and the row or the next step that sums it up."""

import re
from collections import defaultdict
from collections.abc import Iterator

from loop_ledger.commands.sources.reviews import wording
from loop_ledger.commands.sources.reviews.findings import Finding
from loop_ledger.commands.sources.reviews.outline import HEADING, ITEM, ROW, Outline
from loop_ledger.projections.cycle.policy import CRITICAL, UNKNOWN_FILE, split_location

_IS_TASK = re.compile(
    r".{0,12}\b(?:Fix|Address|Resolve)\b.*[ (](?!P[0-4]|L[0-9])[A-Z]{1,2}-?[0-9]{1,2}\b"
).match
_REFERENCES = re.compile(
    r"\b[A-Z]{1,4}-?[0-9]{1,3}\b|(?:#|\b(?i:issue|finding) )[0-9]{1,3}\b"
).findall


class _Gist:
    def __init__(self, finding: Finding, outline: Outline) -> None:
        self.finding = finding
        span = finding.spans[0]
        self.stems = _stems("\n".join(outline.lines[span.node.start : span.end]))
        self.restates = False
        self.is_row = span.node.kind == ROW
        self.is_recap = span.scope.is_recap or bool(_IS_TASK(wording.plain(span.node.text)))
        self.number = wording.number_in(span.node.cells[0][1] if self.is_row else span.node.text)
        file, self.line = split_location(finding.location)
        self.file = None if file == UNKNOWN_FILE else file.rpartition("/")[2]
        self.words = wording.words(finding.description)
        self.refers_to = {wording.number_in(id) for id in _REFERENCES(span.node.text)}

    def points_to(self, other: "_Gist") -> bool:
        """As `Fix H1` does. Its own rating then says when to fix it, and not how bad it is."""
        return other.number in self.refers_to and other.number not in (None, self.number)

    def likeness(self, other: "_Gist") -> float:
        """0 unless both can be the same finding."""
        shared = len(self.words & other.words) / max(1, min(len(self.words), len(other.words)))
        same_grade = self.finding.grade.severity == other.finding.grade.severity
        if self.is_recap and self.points_to(other):
            return 3 + shared
        if (self.number and self.number == other.number) or (self.line and self.line == other.line):
            same_grade = same_grade or (shared > 0 and not other.finding.spans[0].mark)
        other_file = self.file and other.file and self.file != other.file
        other_line = self.line and other.line and self.line != other.line
        # A row with a category is a finding in full, as ArcheFlow writes it.
        sums_up = self.is_recap or (self.is_row and not self.finding.category)
        if self.number and self.number == other.number:
            if not self.number.isdigit() and (shared or sums_up) and not self.finding.is_fixed:
                return 3
            is_near = not other_file and (not other_line or (shared >= 0.5 and sums_up))
            if is_near and (shared >= 0.5 or (same_grade and sums_up)):
                return 2 + shared
        if not same_grade or other_file or other_line:
            return 0
        if self.line and other.line and (shared >= 0.25 or sums_up):
            return 1 + shared
        if self.is_recap and self.file and other.file:
            return 0.5 + shared
        return shared if shared >= (0.5 if self.is_row or self.is_recap else 0.75) else 0


def without_repeats(findings: list[Finding], outline: Outline) -> list[Finding]:
    """A summary's row or item joins the finding that it sums up."""
    gists = [_Gist(finding, outline) for finding in findings]
    for gist in _restating(gists):
        gist.is_recap = gist.restates = True
    details = [gist for gist in gists if not (gist.is_row or gist.is_recap)]
    main = [gist for gist in gists if not gist.is_recap]
    headed = [gist for gist in details if gist.finding.spans[0].node.kind == HEADING]
    taken: set[int] = set()
    kept = []
    for gist in gists:
        finding, span = gist.finding, gist.finding.spans[0]
        if gist.is_recap:
            free = main
        elif gist.is_row:
            free = [other for other in details if id(other) not in taken]
        else:
            free = [] if span.node.kind == HEADING else headed
        twin = max(free, key=gist.likeness, default=None)
        if twin and gist.likeness(twin) and finding.description:
            if gist.is_row:
                taken.add(id(twin))
            _join(twin.finding, finding, rates=not (gist.is_recap and gist.points_to(twin)))
        elif not gist.restates and (
            not gist.is_recap
            or not main
            or (span.own_marks and _is_whole(gist))
            or all(finding.grade.severity != other.finding.grade.severity for other in main)
        ):
            kept.append(finding)
    return kept


def _stems(text: str) -> set[str]:
    return {word[:5] for word in wording.words(text) if len(word) > 3}


def _restating(gists: list[_Gist]) -> Iterator[_Gist]:
    """A list of tasks has no title that says so. Most of its items echo the findings above it."""
    lists = defaultdict(list)
    for gist in gists:
        span = gist.finding.spans[0]
        if span.node.kind == ITEM and span.scope.mark and not (span.own_marks or gist.line):
            lists[span.scope.mark.line].append(gist)
    for start, items in lists.items():
        above = [
            gist.stems
            for gist in gists
            if (span := gist.finding.spans[0]).end <= start and span.end - span.node.start > 2
        ]
        echoes = sum(
            any(len(item.stems & stems) > 0.6 * len(item.stems) for stems in above)
            for item in items
        )
        if 2 * echoes > len(items):
            yield from items


def _is_whole(gist: _Gist) -> bool:
    """Whether a finding in a summary stands by itself."""
    span = gist.finding.spans[0]
    return bool(gist.file or (span.node.is_true_heading and span.labels))


def _join(detail: Finding, summary: Finding, *, rates: bool) -> None:
    is_graver = summary.grade.severity == CRITICAL and summary.spans[0].node.kind == ROW
    is_graver = is_graver and detail.grade.severity != CRITICAL
    if rates and (detail.spans[0].mark is None or is_graver):
        detail.grade = summary.grade
    detail.spans += summary.spans
    detail.location = detail.location or summary.location
    detail.category = detail.category or summary.category
    detail.has_place = detail.has_place or summary.has_place
    if not wording.is_still_open(detail.spans[0].node.text + detail.spans[0].value("status")):
        detail.is_fixed = detail.is_fixed or summary.is_fixed
