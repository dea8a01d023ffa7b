"""The parts of a review: one finding with its ratings and labelled fields, or a count of them."""

import re
from collections.abc import Iterator

import msgspec

from loop_ledger.commands.sources.reviews import wording
from loop_ledger.commands.sources.reviews.outline import CODE, HEADING, LINE, ROW, Node
from loop_ledger.commands.sources.reviews.scale import (
    DASH,
    GROUP,
    WORD,
    Mark,
    colour_in,
    highest,
    is_mild,
    name_of,
    pattern,
    rating_in_title,
    rating_in_value,
)

# Several labels may share a line: `**File:** a.py | **Severity:** High`.
_NEXT_LABEL = re.compile(r"(?<=[\s|,;])\*\*[\w ()]{2,20}(?::\*\*|\*\*:)|(?<=[|,;] )(?=\w{4,9}:)")
_PLACE_AFTER_SEVERITY = {"location": -1, "category": 1, "description": 2, "fix": 3}
_FAILED = ("\u274c", "\u26a0", "\U0001f534", "F")
_SHORT = ("file", "location", "line", "severity", "status")
_NO_RATING = re.compile(r"(?i)\W*+(?:(?:none|n/a|ok|pass\w*+|total|good|praise|positive)\b.*)?")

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


class Scope(msgspec.Struct, frozen=True):
    """What the headings above say of a finding."""

    mark: Mark | None = None
    file: str | None = None
    line: int | None = None
    is_fixed: bool = False
    is_recap: bool = False  # As in a summary or a list of next steps.
    is_account: bool = False  # As in what was checked.
    lists_findings: bool = False
    lists_defects: bool = False  # `Issues` does. What stands under `Findings` may be good news.


class Label(msgspec.Struct):
    """A field of a finding, such as `File: a.py`, and where its value stands."""

    field: str
    value: str
    line: int
    offset: int

    def rates(self, *, strictly: bool = False) -> Mark | None:
        """Return this label's rating. `Impact: High` counts only if nothing else rates, so not
        `strictly`.
        """
        if self.field == "status" and not strictly and self.value.lstrip(" *")[:1] in _FAILED:
            return rating_in_title(self.value, self.line, self.offset)
        if self.field not in ("severity", "impact", "type"):
            return None
        mark = rating_in_value(self.value, self.line, self.offset)
        if mark is None or self.field == "severity":
            return mark
        return mark if mark.is_plain and (mark.is_ours or not strictly) else None


class Span(msgspec.Struct):
    """The lines of a review that make one finding."""

    node: Node
    end: int
    scope: Scope
    marks: list[Mark] = []  # Of its title.
    labels: list[Label] = []

    def take(self, node: Node) -> None:
        self.end = max(self.end, node.end)
        for part in node.walk():
            found = labels_of(part)
            if self.awaits_value and not (found or part.kind == CODE or is_tally(part.text)):
                self.labels[-1] = Label(self.labels[-1].field, part.text, part.start, part.offset)
            self.labels += found

    @property
    def awaits_value(self) -> bool:
        """Say whether the last label has its value on the next line."""
        return any(x.field in _SHORT and not x.value.strip("* ") for x in self.labels[-1:])

    def begins_with(self, field: str) -> bool:
        """Say whether its first line is this label, as where findings have no titles."""
        return any(x.line == self.node.start and x.field == field for x in self.labels[:1])

    def value(self, field: str) -> str:
        return next((x.value.strip() for x in self.labels if x.field == field), "")

    @property
    def takes_lists(self) -> bool:
        """Say whether a list after this line is a part of the finding."""
        return bool(
            self.marks or self.node.text.startswith("**") or wording.number_in(self.node.text)
        )

    @property
    def own_marks(self) -> list[Mark]:
        if self.marks and self.node.kind != HEADING:
            return self.marks
        rated = [label.rates(strictly=True) for label in self.labels]
        if self.node.kind == HEADING:  # Elsewhere a risk level rates a file, or the whole change.
            risks = (label for label in self.labels if label.field == "risk")
            rated += [rating_in_value(risk.value, risk.line, risk.offset) for risk in risks]
        return self.marks + [mark for mark in rated if mark]

    @property
    def mark(self) -> Mark | None:
        if own := self.own_marks:
            return highest(own)
        loose = (mark for label in self.labels if (mark := label.rates()))
        return self.scope.mark or next(loose, None) or self._hint

    @property
    def _hint(self) -> Mark | None:
        word = colour_in(self.value("severity")) or colour_in(self.node.text)
        if not word and (is_mild(self.value("severity")) or is_mild(self.node.text)):
            word = "low"
        return Mark(word, self.node.start, 0, is_plain=False) if word else None

    @property
    def is_untitled(self) -> bool:
        """Say whether its first line, and so far its only one, just rates and places it."""
        if self.node.kind != LINE or self.end != self.node.end or self.labels:
            return False
        start, end = self.marks[0].around if self.marks else (0, 0)
        rest = re.sub(
            r"`[^`]*+`|\(http\S*+|(?i:potential|issue|refactor|suggestion|lines?)",
            "",
            self.node.text[:start] + self.node.text[end:],
        )
        return not wording.words(re.sub("[0-9]", "", rest))

    @property
    def unknown_rating(self) -> str | None:
        written = self.value("severity")
        if self.own_marks or colour_in(written) or is_mild(written):
            return None
        if _NO_RATING.fullmatch(written):
            return None
        return wording.plain(written)

    @property
    def is_fixed(self) -> bool:
        if status := self.value("status"):
            if wording.is_fixed_status(status):
                return True
            if wording.is_still_open(f": {status}"):
                return False
        if self.scope.is_fixed:
            return not wording.is_still_open(self.node.text)
        if self.node.kind == ROW:
            cells = [wording.plain(cell) for _, cell in self.node.cells]
            is_closed = (c.lower() in ("fixed", "resolved") or c.startswith("~~") for c in cells)
            aside = re.search(r"\([A-Z]{5}.*", self.value("description"))
            return any(is_closed) or bool(aside and wording.is_fixed_title(aside[0]))
        return wording.is_fixed_title(self.node.text) or any(
            label.field == "applied" and wording.tells_of_a_fix(label.value)
            for label in self.labels
        )


def labels_of(node: Node) -> list[Label]:
    if node.kind == CODE:
        return []
    if node.kind == ROW:
        return _row_as_label(node)
    if node.kind == HEADING:
        field = wording.field_named(wording.plain(node.text))
        below = node.children[0] if node.children else None
        return [Label(field, below.text, below.start, below.offset)] if field and below else []
    if not wording.field_in(node.text) or node.text.startswith("STATUS:"):  # ArcheFlow's last line.
        return []
    edges = [0, *(match.start() for match in _NEXT_LABEL.finditer(node.text, 4))]
    edges = [edge for edge in edges if wording.field_in(node.text[edge : edge + 80])]
    labels = []
    for start, end in zip(edges, [*edges[1:], len(node.text)], strict=False):
        if found := wording.field_in(part := node.text[start:end]):
            value = (
                part[found[1] :] if end == len(node.text) else part[found[1] :].rstrip(" |,;\xb7")
            )
            labels.append(Label(found[0], value, node.start, node.offset + start + found[1]))
    return labels


def _row_as_label(row: Node) -> list[Label]:
    """Read a row such as `| Severity | High |`, where a whole table is one finding."""
    if len(row.cells) != 2 or not (field := wording.field_named(wording.plain(row.cells[0][1]))):
        return []
    offset, value = row.cells[1]
    is_head = wording.field_named(wording.plain(value)) or "count" in value.lower()
    return [] if is_head else [Label(field, value, row.start, offset)]


def row_span(row: Node, scope: Scope) -> Span | None:
    """Read a table's row as a finding, if it is one."""
    if row.opens or counts_in_row(row) is not None:
        return None
    span = Span(row, row.end, scope)
    fields = _fields_of(row)
    for field, (offset, cell) in zip(fields, row.cells, strict=False):
        if field:
            span.labels.append(Label(field, cell, row.start, offset))
    if not span.value("description") and (rest := _longest_unnamed(row, fields)):
        span.labels.insert(0, Label("description", rest[1], row.start, rest[0]))
    description = wording.plain(span.value("description"))
    is_located = span.value("location").strip() and span.own_marks and "." in span.value("location")
    if (wording.is_nothing(description) and not is_located) or not any(
        wording.plain(c) for _, c in row.cells
    ):
        return None
    if re.match(r"\W*+PASS", span.value("status")) and not span.own_marks:
        return None
    if "severity" in fields:
        written = span.value("severity")
        if not (span.own_marks or span.unknown_rating or colour_in(written) or is_mild(written)):
            return None
        if not span.own_marks:  # The row may have slipped by a cell.
            span.marks = [mark for mark in _whole_ratings(row) if mark.is_ours][:1]
        return span
    if span.own_marks or scope.mark:
        return span
    is_finding = {"description", "fix", "location", "file"} & set(filter(None, fields))
    has_issue = any(wording.field_named(name) == "description" for name in row.header or ())
    if has_issue and len(is_finding) > 1 and not span.mark:
        span.marks = _whole_ratings(row)[:1]
    is_ranked = {"priority", "level"} & {*(row.header or ())} and {"file", "location"} & is_finding
    return span if span.mark and (has_issue or is_ranked) else None


def says_fixed(row: Node) -> bool:
    cells = zip(row.header or (), row.cells, strict=False)
    return any(
        wording.field_named(name) == "status" and wording.is_fixed_status(cell)
        for name, (_, cell) in cells
    )


def _fields_of(row: Node) -> list[str | None]:
    fields = [wording.field_named(name) for name in row.header or ()]
    if "severity" in fields:
        return fields
    ratings = [mark for mark in _whole_ratings(row) if mark.is_ours or mark.word.isupper()]
    if not ratings or "impact" in fields or ("risk" in fields and "description" not in fields):
        return fields
    column = max(n for n, (offset, _) in enumerate(row.cells) if offset <= ratings[0].start)
    if not any(fields):
        names = {column + step: field for field, step in _PLACE_AFTER_SEVERITY.items()}
        fields = [names.get(place) for place in range(len(row.cells))]
    elif not ratings[0].is_ours and "description" not in fields:
        return fields
    return [*fields[:column], "severity", *fields[column + 1 :]]


def _whole_ratings(row: Node) -> list[Mark]:
    """Return the cells that hold a rating, and at most a note on it."""
    return [
        mark
        for offset, cell in row.cells
        if (mark := rating_in_value(cell, row.start, offset))
        and re.fullmatch(r"[\W_]*?(?:\(.*\)[\W_]*+)?", cell[mark.around[1] :][:200])
    ]


def _longest_unnamed(row: Node, fields: list[str | None]) -> tuple[int, str] | None:
    unnamed = [
        cell for cell, field in zip(row.cells, fields, strict=False) if field in (None, "other")
    ]
    return max(unnamed, key=lambda cell: len(cell[1].strip()), default=None) if row.header else None


class Count(msgspec.Struct):
    """A number of findings that a review states for itself."""

    name: str  # Of the rating.
    number: int
    line: int


def is_tally(text: str) -> bool:
    """Say whether a line counts findings, as `Critical: 2` does, and so is none itself."""
    title = wording.plain(text)
    return bool(_AFTER.match(title) or _BEFORE.match(title) or _SUMMED_UP(title))


def counts_in_row(row: Node) -> list[Count] | None:
    """Return what a row counts, or None if it is not from a table of counts."""
    cells = [wording.plain(cell) for _, cell in row.cells]
    numbers = [_NUMBER(cell) for cell in cells]
    if not any(numbers):
        return None
    across = [(_NAMED(name), n) for name, n in zip(row.header or (), numbers, strict=False)]
    found = [(name, n) for name, n in across if name and n]
    if len(found) > 1:
        is_total = numbers[0] or "total" in cells[0].lower()
        return [_count(name["word"], n[1], row) for name, n in found if is_total]
    if len(cells) > 1 and (name := _NAMED(cells[0])) and (number := numbers[1]):
        head = row.header[1] if row.header and len(row.header) > 1 else ""
        if len(cells) == 2 or re.search("count|total|found|number|issues|findings|open|qty", head):
            if len(list(filter(None, numbers))) > 1:
                return []
            return [_count(name["word"], number[1], row)]
    return None


def stated_counts(root: Node) -> Iterator[Count]:
    """Yield every count that the review states."""
    for node in root.walk():
        if node.kind == ROW:
            yield from counts_in_row(node) or ()
        elif re.search("[0-9]", node.text):
            title = wording.plain(node.text)
            if _NOT_OF_NOW(title):
                continue
            found = list(_AFTER.finditer(title)) or list(_BEFORE.finditer(title))
            if node.kind == HEADING or len(found) > 1 or is_tally(title) or _is_said(title):
                yield from (_count(match["word"], match["count"], node) for match in found)


def _is_said(title: str) -> bool:
    return bool(re.search(r"(?i)\b(?:found|findings|summary|total|issues?)\b", title))


def _count(word: str, number: str, node: Node) -> Count:
    return Count(name_of(word), int(number) if number.isdigit() else 0, node.start)
