"""Takes each finding's fields from its span, and joins what a review says twice."""

import re

import msgspec

from loop_ledger.commands.sources.reviews import places, wording
from loop_ledger.commands.sources.reviews.outline import HEADING, ITEM, LINE, ROW, Outline
from loop_ledger.commands.sources.reviews.scale import DASH, UNRATED, Grade
from loop_ledger.commands.sources.reviews.spans import Span
from loop_ledger.projections.cycle.locations import UNKNOWN_FILE, split_location
from loop_ledger.projections.cycle.policy import CATEGORIES, CRITICAL

_CATEGORY_WORD = re.compile(rf"\b(?:{'|'.join(CATEGORIES)})\b").search
_LEADING = re.compile(
    rf"^(?:[\s:,.|\])\u2190-\u2bff\ufe0f\U0001f300-\U0001faff]|\[[ xX]?\]|{DASH}|- )++"
)
_LEADING_PLACE = re.compile(r"^[\[(`]{0,2}[\w./\\-]++:[0-9][-0-9,]*+[`\])]{0,2}")
_WORDS = re.compile(r"[^\W_]{3,}").findall


class Finding(msgspec.Struct):
    grade: Grade
    description: str
    location: str  # This and the next two are empty if the review does not give them.
    category: str
    fix: str
    has_place: bool  # A `File:` label or a line number, which count as evidence.
    is_fixed: bool
    spans: list[Span]  # The detail first, then any summary of it.

    @property
    def line(self) -> int:
        """Where its rating stands, or else its title. From 1."""
        span = self.spans[0]
        return 1 + (span.mark.line if span.mark and span.own_marks else span.node.start)


def finding_of(span: Span, outline: Outline) -> Finding:
    numbers = range(span.node.start, span.end)
    prose = [outline.lines[n] for n in numbers if n not in outline.fenced]
    code = [outline.lines[n] for n in numbers if n in outline.fenced]
    if not span.scope.file and (wording.number_in(span.node.text) or "").startswith("l"):
        prose[0] = wording.unnumbered(span.node.text)  # The third low finding, not line 3.
    is_ours = any(mark.is_ours for mark in span.own_marks)
    location = _location(span, prose, code, is_ours=is_ours)
    if span.node.kind == ROW:
        topic, description = "", span.value("description")
    else:
        topic, description = _title(span, prose, is_ours=is_ours)
    category = _CATEGORY_WORD(topic.lower())
    fix = span.value("fix")
    if span.node.kind == ROW:
        description, fix = description.replace("\\|", "|"), fix.replace("\\|", "|")
    is_filed = places.file_in([span.value("file")]) or places.line_in("\n".join(prose))
    return Finding(
        span.mark.grade if span.mark else UNRATED,
        description,
        location,
        places.bare(span.value("category")).replace("`", "") or (category[0] if category else ""),
        fix,
        bool(is_filed or split_location(location)[1] or _labelled_line(span)),
        span.is_fixed or (span.node.kind != ROW and wording.ends_fixed(prose[1:])),
        [span],
    )


def _labelled_line(span: Span) -> int | None:
    number = re.match(r"\W*+L?([0-9]{1,9})", span.value("line"))
    return int(number[1]) if number else None


def _location(span: Span, prose: list[str], code: list[str], *, is_ours: bool) -> str:
    line = _labelled_line(span)
    if not line:  # As in `**Line 14:** text`.
        leads = (wording.plain(text) for text in prose[1:])
        line = next(
            (places.line_in(text) for text in leads if text.lower().startswith("line")), None
        )
    for field in ("location", "file"):
        if value := span.value(field):
            found = places.labelled(value, line)
            if (
                places.file_in([found])
                or split_location(found)[1]
                or not (span.value("file") or span.scope.file)
            ):
                return found
            line = line or places.line_in(value)
    line = line or places.line_in(prose[0])
    if span.scope.file and not places.first_place(prose[:1]):
        return f"{span.scope.file}:{line}" if line else span.scope.file
    if span.node.kind == ROW and span.node.header is None:
        return ""
    if found := places.first_place(prose) or places.first_place(prose + code, any_word=is_ours):
        return found
    line = line or places.line_in("\n".join(prose))
    file = places.file_in(prose) if line or not is_ours else None
    return f"{file}:{line}" if file and line else file or ""


def _title(span: Span, prose: list[str], *, is_ours: bool) -> tuple[str, str]:
    """What stands before the description, where a category may be named, and the description."""
    node = span.node
    text, mark = node.text, span.marks[0] if span.marks else None
    if wording.field_in(text) and not mark:  # A block of labels has no title.
        told = (wording.plain(line) for line in prose if not wording.field_in(line.lstrip("-+ ")))
        first = span.labels[0].value if span.labels and not span.labels[0].rates() else ""
        return "", span.value("description") or next(filter(None, told), _cleaned(first))
    if mark and (mark.around[0] or text[mark.around[1] :].lstrip("*").startswith(("]", ")"))):
        text = text[: mark.around[0]] + text[mark.around[1] :]
        mark = None
    left, split, right = text.replace("**", "").partition(": ")
    is_prefix = len(left.split()) <= 5 if mark else node.kind == HEADING
    if is_ours and split and is_prefix and not places.is_named_in(left):
        return left, right.strip()
    if mark and mark.is_plain:
        text = text[mark.around[1] :].lstrip("`")
    title = _cleaned(text)
    if (
        not node.text.rstrip().endswith(("**", "**)")) and len(title) < 200
    ):  # The sentence may go on in the next lines.
        below = node.children if node.kind == ITEM else []
        for child in below:
            if child.kind != LINE or child.opens or wording.field_in(child.text):
                break
            title += " " + child.text.replace("**", "").strip()
    if len(_WORDS(title)) < 1 or places.file_titled(title):
        told = (_cleaned(line.lstrip("-+* ")) for line in prose[1:] if not wording.field_in(line))
        title = span.value("description") or next(filter(None, told), title)
    topic = re.match(r"\[[^\]]*+\]|[\w -]{1,30}:", title)
    return topic[0] if topic else "", title


def _cleaned(text: str) -> str:
    text = re.sub(r"\*\*|</?(?:summary|details|b|strong|sub)>|!\(https:[^()]*+\)", "", text)
    text = _LEADING.sub("", wording.unnumbered(_LEADING.sub("", text)))
    return _LEADING.sub("", _LEADING_PLACE.sub("", text)).strip()


class _Gist:
    def __init__(self, finding: Finding) -> None:
        self.finding = finding
        span = finding.spans[0]
        self.is_row, self.is_recap = span.node.kind == ROW, span.scope.is_recap
        self.number = wording.number_in(span.node.cells[0][1] if self.is_row else span.node.text)
        file, self.line = split_location(finding.location)
        self.file = None if file == UNKNOWN_FILE else file.rpartition("/")[2]
        self.words = set(_WORDS(finding.description.lower()))

    def likeness(self, other: "_Gist") -> float:
        """0 unless both can be the same finding."""
        shared = len(self.words & other.words) / max(1, min(len(self.words), len(other.words)))
        same_grade = self.finding.grade.severity == other.finding.grade.severity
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


def without_repeats(findings: list[Finding]) -> list[Finding]:
    """A summary's row or item joins the finding that it sums up."""
    gists = [_Gist(finding) for finding in findings]
    details = [gist for gist in gists if not (gist.is_row or gist.is_recap)]
    main = [gist for gist in gists if not gist.is_recap]
    headed = [gist for gist in details if gist.finding.spans[0].node.kind == HEADING]
    severities = {gist.finding.grade.severity for gist in main}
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
            _join(twin.finding, finding)
        elif (
            not gist.is_recap
            or not main
            or (span.own_marks and _is_whole(gist))
            or finding.grade.severity not in severities
        ):
            kept.append(finding)
    return kept


def _is_whole(gist: _Gist) -> bool:
    """Whether a finding in a summary stands by itself."""
    span = gist.finding.spans[0]
    return bool(gist.file or (span.node.is_true_heading and span.labels))


def _join(detail: Finding, summary: Finding) -> None:
    is_graver = summary.grade.severity == CRITICAL and summary.spans[0].node.kind == ROW
    if detail.spans[0].mark is None or (is_graver and detail.grade.severity != CRITICAL):
        detail.grade = summary.grade
    detail.spans += summary.spans
    detail.location = detail.location or summary.location
    detail.category = detail.category or summary.category
    detail.has_place = detail.has_place or summary.has_place
    if not wording.is_still_open(detail.spans[0].node.text + detail.spans[0].value("status")):
        detail.is_fixed = detail.is_fixed or summary.is_fixed
