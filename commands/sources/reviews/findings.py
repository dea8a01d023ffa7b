"""Makes findings of a review's spans, and joins those that it states twice."""

import re
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from loop_ledger.commands.sources.reviews import places, wording
from loop_ledger.commands.sources.reviews.outline import HEADING, ITEM, LINE, ROW, Outline
from loop_ledger.commands.sources.reviews.scale import DASH, UNRATED, Grade
from loop_ledger.commands.sources.reviews.spans import Span
from loop_ledger.projections.cycle.policy import CATEGORIES, CRITICAL, UNKNOWN_FILE, split_location

_CATEGORY_WORD = re.compile(rf"\b(?:{'|'.join(CATEGORIES)})\b").search
_LEADING = re.compile(
    rf"^(?:[\s:,.|\])\u2190-\u2bff\ufe0f\U0001f300-\U0001faff]|\[[ xX]?\]|{DASH}|- )++"
)
_PREAMBLE = re.compile(r"[\w ]{1,30}:$|Verify each finding ").match
_LEADING_PLACE = re.compile(r"^[\[(`]{0,2}[\w./\\-]++:[0-9][-0-9,\u2013]*+[`\])]{0,2}+(?! [a-z])")

_IS_TASK = re.compile(
    r".{0,12}\b(?:Fix|Address|Resolve)\b.*[ (](?!P[0-4]|L[0-9])[A-Z]{1,2}-?[0-9]{1,2}\b"
).match
_REFERENCES = re.compile(
    r"\b[A-Z]{1,4}-?[0-9]{1,3}\b|(?:#|\b(?i:issue|finding) )[0-9]{1,3}\b"
).findall


class ParsedFinding(msgspec.Struct):
    """A finding as its review gives it."""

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
        """Return the line of its rating, or else of its title, counted from 1."""
        span = self.spans[0]
        return 1 + (span.mark.line if span.mark and span.own_marks else span.node.start)


def finding_of(span: Span, outline: Outline) -> ParsedFinding:
    """Take a finding's fields from its span."""
    numbers = range(span.node.start, span.end)
    prose = [outline.lines[n] for n in numbers if n not in outline.fenced]
    code = [outline.lines[n] for n in numbers if n in outline.fenced]
    if not span.scope.file and (wording.number_in(span.node.text) or "").startswith("l"):
        prose[0] = wording.unnumbered(span.node.text)  # The third low finding, not line 3.
    is_ours = any(mark.is_ours for mark in span.own_marks)
    is_archeflow = any(mark.is_ours and mark.word.isupper() for mark in span.own_marks)
    location = _location(span, prose, code, is_ours=is_archeflow)
    if span.node.kind == ROW:
        topic = ""
        description = span.value("description")
    else:
        topic, description = _title(span, prose, is_ours=is_ours)
    category = _CATEGORY_WORD(topic.lower())
    fix = span.value("fix")
    if span.node.kind == ROW:
        description = description.replace("\\|", "|")
        fix = fix.replace("\\|", "|")
    is_filed = places.file_in([span.value("file")]) or places.line_in("\n".join(prose))
    return ParsedFinding(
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
    line = line or places.begins_with_line(span.node.text) or places.line_in(prose[0])
    line = line or span.scope.line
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
    """Return what stands before the description, where a category may be, and the description."""
    node = span.node
    text = node.text
    mark = span.marks[0] if span.marks else None
    if node.kind == HEADING and (label := wording.field_in(text)) and text[label[1] :].strip():
        text = text if mark else text[label[1] :]  # As in `### Issue: title`.
    if wording.field_in(text) and not mark:  # A block of labels has no title.
        told = (wording.plain(line) for line in prose if not wording.field_in(line.lstrip("-+ ")))
        told = (line for line in told if not _PREAMBLE(line))
        first = span.labels[0].value if span.labels and not span.labels[0].rates() else ""
        return "", span.value("description") or next(filter(None, told), _cleaned(first))
    if mark and (mark.around[0] or text[mark.around[1] :].lstrip("*").startswith(("]", ")"))):
        before = text[: mark.around[0]]
        after = text[mark.around[1] :]
        text = before.rstrip() + after if after.startswith(":") else before + after
        mark = None
    left, split, right = text.replace("**", "").partition(": ")
    is_prefix = len(left.split()) <= 5 if mark else node.kind == HEADING
    if is_ours and split and is_prefix and not places.is_named_in(left):
        return left, right.strip()
    if mark and mark.is_plain:
        is_in_brackets = re.search(r"[(\[]\W*+\w++$", text[: mark.around[1]])
        text = text[mark.around[1] :].lstrip("`")
        text = re.sub(r"^,[\w ,-]{1,40}[)\]]", "", text) if is_in_brackets else text
    title = _cleaned(text)
    # The sentence may go on in the next lines.
    if not node.text.rstrip().endswith(("**", "**)")) and len(title) < 200:
        below = node.children if node.kind == ITEM else []
        for child in below:
            if child.kind != LINE or child.opens or wording.field_in(child.text):
                break
            title += " " + child.text.replace("**", "").strip()
    if not wording.words(title) or places.file_titled(title) or _is_only_rated(span):
        told = (_cleaned(line.lstrip("-+* ")) for line in prose[1:] if not wording.field_in(line))
        title = span.value("description") or next(filter(None, told), title)
    topic = re.match(r"\[[^\]]*+\]|[\w -]{1,30}:", title)
    return topic[0] if topic else "", title


def _is_only_rated(span: Span) -> bool:
    first = msgspec.structs.replace(span, end=span.node.end)
    return first.is_untitled and not any(
        mark.is_ours and mark.around[0] == 0 for mark in span.marks
    )


def _cleaned(text: str) -> str:
    text = re.sub(r"\*\*|</?(?:summary|details|b|strong|sub)>|!\(https:[^()]*+\)", "", text)
    text = _LEADING.sub("", wording.unnumbered(_LEADING.sub("", text)))
    return _LEADING.sub("", _LEADING_PLACE.sub("", text)).strip()


class _Gist:
    """What two findings are compared by."""

    def __init__(self, finding: ParsedFinding, outline: Outline) -> None:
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
        """Say whether this cites `other`, as `Fix H1` does. Its rating then says how soon."""
        return other.number in self.refers_to and other.number not in (None, self.number)

    def likeness(self, other: "_Gist") -> float:
        """Score how alike two findings are. It is 0 unless they can be the same."""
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


def without_repeats(findings: list[ParsedFinding], outline: Outline) -> list[ParsedFinding]:
    """Join each row or item of a summary to the finding that it sums up."""
    gists = [_Gist(finding, outline) for finding in findings]
    for gist in _restating(gists):
        gist.is_recap = True
        gist.restates = True
    details = [gist for gist in gists if not (gist.is_row or gist.is_recap)]
    main = [gist for gist in gists if not gist.is_recap]
    headed = [gist for gist in details if gist.finding.spans[0].node.kind == HEADING]
    taken: set[int] = set()
    kept = []
    for gist in gists:
        finding = gist.finding
        span = gist.finding.spans[0]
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
    """Yield the items of an untitled list of tasks, which mostly echo the findings above it."""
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
    """Say whether a finding in a summary stands by itself."""
    span = gist.finding.spans[0]
    return bool(gist.file or (span.node.is_true_heading and span.labels))


def _join(detail: ParsedFinding, summary: ParsedFinding, *, rates: bool) -> None:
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
