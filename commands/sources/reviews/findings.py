"""Makes findings of a review's spans, and joins those that it states twice."""

import re
from textwrap import dedent

from loop_ledger.commands.sources.reviews import places, wording
from loop_ledger.commands.sources.reviews.model import Passage, ReviewFinding
from loop_ledger.commands.sources.reviews.outline import HEADING, ITEM, LINE, ROW, Outline
from loop_ledger.commands.sources.reviews.scale import DASH, UNRATED
from loop_ledger.commands.sources.reviews.search import Span
from loop_ledger.projections.cycle.policy import CATEGORIES, CRITICAL, split_location

_CATEGORY = "|".join(CATEGORIES)
_CATEGORY_WORD = re.compile(rf"\b(?:{_CATEGORY})\b", re.IGNORECASE).search
_CATEGORY_TAG = re.compile(rf"(?<!\s)\s*+(?<!\w)[(\[][*`]*+({_CATEGORY})[*`]*+[)\]]", re.IGNORECASE)
_LEADING = re.compile(
    rf"^(?:[\s:,.|\])\u2190-\u2bff\ufe0f\U0001f300-\U0001faff]|\[[ xX]?\]|{DASH}|- )++"
)
_LEADING_PLACE = re.compile(r"^[\[(`]{0,2}[\w./\\-]++:[0-9][-0-9,\u2013]*+[`\])]{0,2}+(?! [a-z])")
_LOOPS_ID = re.compile(r"(?:\W*+(?:P[0-3]\W++)?)(F-[0-9]{3})\b").match


def findings_of(spans: list[Span], outline: Outline) -> list[ReviewFinding]:
    """Make the findings. A row or a closing line that repeats one is joined to it."""
    read = [(span, _finding_of(span, outline)) for span in spans]
    details = [(span, finding) for span, finding in read if not _sums_up(span)]
    main = [(span, finding) for span, finding in read if not span.scope.is_recap]
    severities = {finding.grade.severity for _, finding in main}
    kept: list[tuple[Span, ReviewFinding]] = []
    for span, finding in read:
        others = main if span.scope.is_recap else details if span.node.kind == ROW else kept
        twin = next((each for where, each in others if _repeats(span, finding, where, each)), None)
        if twin:
            _join(twin, finding)
        elif (
            not span.scope.is_recap
            or (span.own_marks and finding.has_place)
            or finding.grade.severity not in severities
        ):
            kept.append((span, finding))
    return [finding for _, finding in kept]


def _sums_up(span: Span) -> bool:
    return span.scope.is_recap or span.node.kind == ROW


def _repeats(span: Span, finding: ReviewFinding, where: Span, other: ReviewFinding) -> bool:
    """Say whether `finding` states `other` again, going by their ids, places and words."""
    if not _sums_up(span) and (finding.line is None or finding.line != other.line):
        return False
    words = wording.words(finding.title)
    its_words = wording.words(other.title)
    shared = len(words & its_words) / max(1, min(len(words), len(its_words)))
    number = wording.number_in(span.node.cells[0][1] if span.node.cells else span.node.text)
    is_same_id = number is not None and number == wording.number_in(where.node.text)
    if _sums_up(span) and is_same_id and not str(number).isdigit():
        return True
    if finding.grade.severity != other.grade.severity and where.mark:
        return False
    files = {each.file.rpartition("/")[2] for each in (finding, other) if each.file}
    if len(files) > 1 or (finding.line and other.line and finding.line != other.line):
        return False
    is_same_line = bool(finding.line and other.line)
    if not _sums_up(span):
        return shared >= 0.75 and finding.category == other.category
    # A row with a category is a finding in full, as ArcheFlow writes it.
    is_same_row = is_same_id and span.node.kind == ROW
    return shared >= 0.5 or ((is_same_line or is_same_row) and not finding.category)


def _join(detail: ReviewFinding, summary: ReviewFinding) -> None:
    assert detail.passage and summary.passage
    is_graver = summary.grade.severity == CRITICAL and detail.grade.severity != CRITICAL
    if is_graver or (detail.grade == UNRATED and not detail.passage.marks):
        detail.grade = summary.grade
    detail.passage.text += "\n" + summary.passage.text
    detail.passage.marks = []
    if not detail.location:
        detail.location = summary.location
        detail.file = summary.file
        detail.line = summary.line
    detail.category = detail.category or summary.category
    detail.has_place = detail.has_place or summary.has_place
    if summary.disposition == "fixed" and not wording.is_still_open(detail.passage.text):
        detail.disposition = "fixed"


def _finding_of(span: Span, outline: Outline) -> ReviewFinding:
    node = span.node
    lines = outline.lines[node.start : span.end]
    prose = [line for n, line in enumerate(lines, node.start) if n not in outline.fenced]
    location = _location(span, prose, lines)
    file, line = split_location(location)
    category, title = ("", span.value("description")) if node.kind == ROW else _title(span, prose)
    id = _LOOPS_ID(node.text)
    marks = [] if span.scope.is_recap else span.own_marks
    return ReviewFinding(
        grade=span.mark.grade if span.mark else UNRATED,
        title=title.replace("\\|", "|") if node.kind == ROW else title,
        body=dedent("\n".join(lines[1:])).strip(),
        fix=span.value("fix").replace("\\|", "|"),
        category=places.bare(span.value("category")).replace("`", "") or category.lower(),
        location=location,
        file=file if location else None,
        line=line,
        has_place=bool(
            line or places.file_in([span.value("file")]) or places.line_in("\n".join(prose))
        ),
        id=id[1] if id else None,
        disposition="fixed" if span.is_fixed else "open",
        passage=Passage(node.start, span.line, "\n".join(lines), marks),
    )


def _location(span: Span, prose: list[str], lines: list[str]) -> str:
    number = re.match(r"\W*+L?([0-9]{1,9})", span.value("line"))
    line = int(number[1]) if number else None
    if value := span.value("location") or span.value("file"):
        return places.labelled(value, line)
    if span.scope.file and not places.first_place(prose[:1]):
        line = line or places.line_in(prose[0])
        return f"{span.scope.file.partition(':')[0]}:{line}" if line else span.scope.file
    if span.node.kind == ROW and span.node.header is None:
        return ""
    is_archeflow = any(mark.is_ours and mark.word.isupper() for mark in span.own_marks)
    if found := places.first_place(prose) or places.first_place(lines, any_word=is_archeflow):
        return found
    line = line or places.line_in("\n".join(prose))
    file = places.file_in(prose) if line or not is_archeflow else None
    return f"{file}:{line}" if file and line else file or ""


def _title(span: Span, prose: list[str]) -> tuple[str, str]:
    """Return the category that stands before or beside the title, if any, and the title."""
    node = span.node
    mark = span.marks[0] if span.marks else None
    told = (
        _cleaned(line.lstrip("-+*> ")) for line in prose if not wording.field_in(line.lstrip("-+ "))
    )
    if wording.field_in(node.text) and not mark and node.kind != HEADING:  # A block of labels.
        return "", span.value("description") or next(filter(None, told), "")
    text = node.text
    if mark and (mark.around[0] or text[mark.around[1] :].lstrip("*").startswith(("]", ")"))):
        text = text[: mark.around[0]].rstrip() + text[mark.around[1] :]
        mark = None
    tag = _CATEGORY_TAG.search(text)
    left, split, right = _CATEGORY_TAG.sub("", text).replace("**", "").partition(": ")
    is_prefix = len(left.split()) <= 5 if mark else node.kind == HEADING
    if (
        split
        and is_prefix
        and any(m.is_ours for m in span.own_marks)
        and not places.is_named_in(left)
    ):
        named = _CATEGORY_WORD(left)  # As in `1. CRITICAL, Security: title`.
        return tag[1] if tag else named[0] if named else "", right.strip()
    if mark and mark.is_plain:
        text = text[mark.around[1] :].lstrip("`")
    title = _cleaned(_CATEGORY_TAG.sub("", text))
    if (
        node.kind == ITEM
        and not node.text.rstrip().endswith(("**", "**)", ")"))
        and not re.search("[0-9]$", title)
    ):
        for child in node.children:  # The sentence may go on in the next lines.
            if (
                child.kind != LINE
                or child.opens
                or wording.field_in(child.text)
                or len(title) > 200
            ):
                break
            title += " " + child.text.replace("**", "").strip()
    if not wording.words(title) or places.file_titled(title):
        title = span.value("description") or next(filter(None, [*told][1:]), title)
    topic = re.match(r"\[[^\]]*+\]|[\w -]{1,30}:", title)
    named = _CATEGORY_WORD(topic[0]) if topic else None
    return tag[1] if tag else named[0] if named else "", title


def _cleaned(text: str) -> str:
    text = re.sub(r"\*\*|</?(?:summary|details|b|strong|sub)>|!\(https:[^()]*+\)", "", text)
    text = _LEADING.sub("", wording.unnumbered(_LEADING.sub("", text)))
    return _LEADING.sub("", _LEADING_PLACE.sub("", text)).strip()
