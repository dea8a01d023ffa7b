"""Takes each finding's fields from its span."""

import re

import msgspec

from loop_ledger.commands.sources.reviews import places, wording
from loop_ledger.commands.sources.reviews.outline import HEADING, ITEM, LINE, ROW, Outline
from loop_ledger.commands.sources.reviews.scale import DASH, UNRATED, Grade
from loop_ledger.commands.sources.reviews.spans import Span
from loop_ledger.projections.cycle.policy import CATEGORIES, split_location

_CATEGORY_WORD = re.compile(rf"\b(?:{'|'.join(CATEGORIES)})\b").search
_LEADING = re.compile(
    rf"^(?:[\s:,.|\])\u2190-\u2bff\ufe0f\U0001f300-\U0001faff]|\[[ xX]?\]|{DASH}|- )++"
)
_PREAMBLE = re.compile(r"[\w ]{1,30}:$|Verify each finding ").match
_LEADING_PLACE = re.compile(r"^[\[(`]{0,2}[\w./\\-]++:[0-9][-0-9,\u2013]*+[`\])]{0,2}+(?! [a-z])")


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
    is_archeflow = any(mark.is_ours and mark.word.isupper() for mark in span.own_marks)
    location = _location(span, prose, code, is_ours=is_archeflow)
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
    """What stands before the description, where a category may be named, and the description."""
    node = span.node
    text, mark = node.text, span.marks[0] if span.marks else None
    if node.kind == HEADING and (label := wording.field_in(text)) and text[label[1] :].strip():
        text = text if mark else text[label[1] :]  # As in `### Issue: title`.
    if wording.field_in(text) and not mark:  # A block of labels has no title.
        told = (wording.plain(line) for line in prose if not wording.field_in(line.lstrip("-+ ")))
        told = (line for line in told if not _PREAMBLE(line))
        first = span.labels[0].value if span.labels and not span.labels[0].rates() else ""
        return "", span.value("description") or next(filter(None, told), _cleaned(first))
    if mark and (mark.around[0] or text[mark.around[1] :].lstrip("*").startswith(("]", ")"))):
        before, after = text[: mark.around[0]], text[mark.around[1] :]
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
    if (
        not node.text.rstrip().endswith(("**", "**)")) and len(title) < 200
    ):  # The sentence may go on in the next lines.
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
