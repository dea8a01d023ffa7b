"""Takes a finding's location, category, description and fix from its row or its lines."""

import re

from ledger.vocabulary.cycle import Reported
from loop_ledger.commands.sources.archeflow.review_forms import BRACKETED, LABEL, ROW, Span
from loop_ledger.projections.cycle.locations import PATH_AND_LINE, composed
from loop_ledger.projections.cycle.policy import CATEGORIES, category_of

_HEADS = {
    "location": ("location", "file", "file:line", "where"),
    "category": ("category",),
    "description": ("description", "issue", "finding", "problem", "summary", "title", "details"),
    "fix": ("fix", "suggested fix", "recommendation"),
}
_PLACE_AFTER_SEVERITY = {"location": -1, "category": 1, "description": 2, "fix": 3}
_LABELLED = re.compile(
    r"[-+\s*_]*+(location|category|description|fix|alternative)[\s*_]*+:\**+(.*)", re.IGNORECASE
).match
_CATEGORY_WORD = re.compile(rf"\b(?:{'|'.join(CATEGORIES)})\b").search
_LEADING_NUMBER = re.compile(r"^(?:[0-9]+[.)]|[-+*\u2022])\s+")


def reported(span: Span, lines: list[str], fenced: set[int], role: str) -> Reported:
    fields = _of_row(span) if span.form == ROW else _of_lines(span, lines, fenced)
    return Reported(
        span.mark.severity,
        fields.get("description", ""),
        _bare(fields.get("location", "")) or None,
        category_of(_bare(fields.get("category", "")).replace("`", ""), role),
        fix=fields.get("fix") or None,
    )


def _bare(text: str) -> str:
    text = text.strip().strip("*").strip()
    return text[1:-1] if text.count("`") == 2 and text[0] == text[-1] == "`" else text


def _of_row(span: Span) -> dict[str, str]:
    if (header := span.header) is None:
        places = {field: span.column + step for field, step in _PLACE_AFTER_SEVERITY.items()}
    else:
        places = {
            field: next((header.index(head) for head in heads if head in header), -1)
            for field, heads in _HEADS.items()
        }
    fields = {
        field: span.cells[place].strip().replace("\\|", "|")
        for field, place in places.items()
        if 0 <= place < len(span.cells)
    }
    if header is not None and "location" not in fields:
        fields["location"] = _first_place(span.cells)
    return fields


def _of_lines(span: Span, lines: list[str], fenced: set[int]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for number in range(span.start + 1, span.end):
        if number not in fenced and (match := _LABELLED(lines[number])):
            labels.setdefault(match[1].lower(), match[2].strip())
    first = lines[span.start]
    title = BRACKETED.sub("", first.strip().lstrip("#").replace("**", ""), count=1)
    left, split, right = title.partition(": ")
    if LABEL(first):  # A block with no heading has no title.
        right = labels.get("description", right)
    category = _CATEGORY_WORD(left.lower()) if split else None
    return {
        "description": right.strip() if split else _LEADING_NUMBER.sub("", left.strip()),
        "category": labels.get("category") or (category[0] if category else ""),
        "location": labels.get("location") or _first_place(lines[span.start : span.end]),
        "fix": labels.get("fix") or labels.get("alternative", ""),
    }


def _first_place(lines: list[str]) -> str:
    """The first `path:line`. In running text only backticks show that a path has spaces."""
    for line in map(composed, lines):
        if match := PATH_AND_LINE.search(line):
            in_code = line.count("`", 0, match.start()) % 2 and line.startswith("`", match.end())
            return line[: match.end()].rpartition("`")[2] if in_code else match[0]
    return ""
