"""The numbers of findings that a review states for itself."""

import re
from collections.abc import Iterator

import msgspec

from loop_ledger.commands.sources.reviews import wording
from loop_ledger.commands.sources.reviews.outline import HEADING, ROW, Node
from loop_ledger.commands.sources.reviews.scale import DASH, GROUP, WORD, name_of, pattern

_KIND = rf"(?:[- ](?:severity|priority|count|{GROUP}|found|open)){{0,3}}(?: \([^()]{{1,30}}\))?"
_NAMED = pattern(rf"\W*+{WORD}(?:/\w++)?{_KIND}\W*+").fullmatch
_NUMBER = pattern(
    rf"\W*+([0-9]{{1,4}}|none)"
    rf"(?: (?:{GROUP}|issue|finding|found))?[^\w(]*+(?:\(.*)?"
).fullmatch
_AFTER = pattern(
    rf"{WORD}{_KIND}\s?(?:[:=(]|{DASH})\s{{0,3}}(?P<count>[0-9]{{1,4}}|none)"
    rf"(?!/[0-9])(?= ?(?:$|[,;|()/]|\.(?!\w)|{DASH}|[^\w\s.:%-])"
    rf"| (?:{GROUP}|issue|finding|found|open|\w++:))"
)
_BEFORE = pattern(
    rf"(?<![\w.#:/=<>+-])(?P<count>[0-9]{{1,3}}) {WORD}"
    rf"(?= ?(?:$|[,;|()/.]|{DASH})|[- ](?:{GROUP}|issue|finding|bug|and|severity|priority)\b)"
)
_SUMMED_UP = pattern(rf"{WORD} (?:{GROUP}): [0-9]{{1,3}} ").match
_NOT_OF_NOW = pattern(
    r"\b(?:previous\w*|prior|earlier|last|original|fixed|resolved|addressed|were|lint\w*|eslint"
    r"|audit|build|errors|clippy|compil\w+|before|after)\b"
).search


class Count(msgspec.Struct):
    name: str  # Of the rating.
    number: int
    line: int


def is_tally(text: str) -> bool:
    """As in `Critical: 2`, which is no finding."""
    title = wording.plain(text)
    return bool(_AFTER.match(title) or _BEFORE.match(title) or _SUMMED_UP(title))


def in_row(row: Node) -> list[Count] | None:
    """What a row counts, or None if it is not from a table of counts."""
    cells = [wording.plain(cell) for _, cell in row.cells]
    numbers = [_NUMBER(cell) for cell in cells]
    if not any(numbers):
        return None
    across = [(_NAMED(name), n) for name, n in zip(row.header or (), numbers, strict=False)]
    if len(found := [(name, n) for name, n in across if name and n]) > 1:
        is_total = numbers[0] or "total" in cells[0].lower()
        return [_count(name["word"], n[1], row) for name, n in found if is_total]
    if len(cells) > 1 and (name := _NAMED(cells[0])) and (number := numbers[1]):
        head = row.header[1] if row.header and len(row.header) > 1 else ""
        if len(cells) == 2 or re.search("count|total|found|number|issues|findings|open|qty", head):
            return (
                []
                if len(list(filter(None, numbers))) > 1
                else [_count(name["word"], number[1], row)]
            )
    return None


def stated(root: Node) -> Iterator[Count]:
    for node in root.walk():
        if node.kind == ROW:
            yield from in_row(node) or ()
        elif re.search("[0-9]", node.text) and not _NOT_OF_NOW(title := wording.plain(node.text)):
            found = list(_AFTER.finditer(title)) or list(_BEFORE.finditer(title))
            if node.kind == HEADING or len(found) > 1 or is_tally(title) or _is_said(title):
                yield from (_count(match["word"], match["count"], node) for match in found)


def _is_said(title: str) -> bool:
    return bool(re.search(r"(?i)\b(?:found|findings|summary|total|issues?)\b", title))


def _count(word: str, number: str, node: Node) -> Count:
    return Count(name_of(word), int(number) if number.isdigit() else 0, node.start)
