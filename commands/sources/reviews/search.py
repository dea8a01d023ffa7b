"""Walks a review's outline, and tells its findings from the sections that hold them."""

import re

import msgspec
from msgspec.structs import replace

from loop_ledger.commands.sources.reviews import places, wording
from loop_ledger.commands.sources.reviews.outline import CODE, HEADING, ITEM, LINE, ROW, Node
from loop_ledger.commands.sources.reviews.scale import (
    Mark,
    colour_in,
    highest,
    rating_in_title,
    rating_in_value,
)

# Several labels may share a line: `**File:** a.py | **Severity:** High`.
_NEXT_LABEL = re.compile(r"(?<=[\s|,;])\*\*[\w ()]{2,20}(?::\*\*|\*\*:)|(?<=[|,;] )(?=\w{4,9}:)")
_PLACE_AFTER_SEVERITY = {"location": -1, "category": 1, "description": 2, "fix": 3}
_NO_RATING = re.compile(r"(?i)\W*+(?:(?:none|n/a|ok|pass\w*+|total|good|praise|positive)\b.*)?")
_PLACES = {"location", "file", "line"}
_SHORT = {*_PLACES, "severity", "status"}  # Their value may stand on the next line.


class Scope(msgspec.Struct, frozen=True):
    """What the headings above say of a finding."""

    mark: Mark | None = None
    file: str | None = None
    is_fixed: bool = False
    is_recap: bool = False  # As in a summary or a list of next steps.
    is_praise: bool = False
    needs_place: bool = False  # What stands under `Important notes` may be housekeeping.
    lists_findings: bool = False
    lists_defects: bool = False  # `Issues` does. What stands under `Findings` may be good news.


class Label(msgspec.Struct):
    """A field of a finding, such as `File: a.py`, and where its value stands."""

    field: str
    value: str
    line: int
    offset: int

    def rates(self, *, strictly: bool) -> Mark | None:
        """Return this label's rating. `Impact: High` is one only if nothing else rates."""
        if self.field not in ("severity", "impact"):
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
            found = _labels_of(part)
            last = self.labels[-1] if self.labels else None
            if last and not found and last.field in _SHORT and not last.value.strip("* "):
                self.labels[-1] = Label(last.field, part.text, part.start, part.offset)
            self.labels += found

    def value(self, field: str) -> str:
        return next((x.value.strip() for x in self.labels if x.field == field), "")

    @property
    def own_marks(self) -> list[Mark]:
        if self.marks and self.node.kind != HEADING:
            return self.marks
        return self.marks + [mark for x in self.labels if (mark := x.rates(strictly=True))]

    @property
    def mark(self) -> Mark | None:
        if own := self.own_marks:
            return highest(own)
        loose = (mark for label in self.labels if (mark := label.rates(strictly=False)))
        dot = colour_in(self.value("severity") + self.node.text, self.node.start)
        return self.scope.mark or next(loose, None) or dot

    @property
    def line(self) -> int:
        """Return the line of its own rating, or else of its title, counted from 1."""
        return 1 + (highest(own).line if (own := self.own_marks) else self.node.start)

    @property
    def unknown_rating(self) -> str | None:
        written = self.value("severity")
        is_known = self.own_marks or colour_in(written, 0) or _NO_RATING.fullmatch(written)
        return None if is_known else wording.plain(written)

    @property
    def is_fixed(self) -> bool:
        status = self.value("status")
        if wording.is_still_open(status) or wording.is_still_open(self.node.text):
            return wording.is_fixed_status(status)
        texts = [cell for _, cell in self.node.cells] or [self.node.text]
        is_said = wording.is_fixed_status(status) or any(map(wording.is_fixed_title, texts))
        return is_said or self.scope.is_fixed


class Search(msgspec.Struct):
    """Collects the spans of a review's findings, section by section."""

    spans: list[Span] = []
    explained: set[int] = set()  # Lines whose ratings are accounted for, and are no findings.

    def section(self, nodes: list[Node], scope: Scope) -> None:
        """Search the body of something that is not itself a finding."""
        body = [node for node in nodes if node.kind != CODE]
        is_alone = body and (body[0].kind == LINE or (len(body) == 1 and body[0].kind == ITEM))
        if is_alone and wording.is_nothing(wording.plain(body[0].text)):
            scope = replace(scope, mark=None, lists_findings=False)
        is_prose = all((n.kind == LINE and not _is_titled(n)) or _is_field(n) for n in body)
        current: Span | None = None
        lent = scope  # `### Critical` rates a `### C-1` that follows it at its own level.
        for node in nodes:
            if node.kind == HEADING:
                current = None
                if not wording.number_in(node.text):
                    is_lent = not node.children and wording.group_rating(_title_of(node))
                    lent = self._inside(node, scope) if is_lent else scope
                self._heading(node, lent)
            elif node.kind == ROW:
                current = None
                self._row(node, scope)
            elif node.kind != CODE and (span := _opened(node, scope, current, is_prose=is_prose)):
                current = span
                self.spans.append(span)
            elif current and not (node.kind == current.node.kind == ITEM and not _is_field(node)):
                current.take(node)
            else:
                current = None
                if node.kind == ITEM:
                    self.section(node.children, self._inside(node, scope))
                elif _is_praise(node, scope):
                    self.explained.add(node.start)

    def _inside(self, node: Node, scope: Scope) -> Scope:
        """Return the scope that a heading, or an item with a list in it, hands down."""
        title = _title_of(node)
        mark = rating_in_title(node.text, node.start, node.offset)
        word = wording.group_rating(title)
        if word:
            mark = Mark(word, node.start, node.offset)
        elif mark and not _is_rating(mark, node):
            mark = None
        is_praise = bool(wording.is_praise(title))
        if (mark and node.children) or _is_praise(node, scope):
            self.explained.add(node.start)
        if is_praise or wording.has_passed(node.text) or wording.is_nothing(title):
            return Scope(is_recap=True, is_praise=is_praise)
        lists = bool(wording.is_about_findings(title)) and node.level != 1
        is_recap = bool(wording.is_recap(title)) and node.level > 1 and not lists
        if lists and not mark:
            mark = colour_in(node.text, node.start)
        file = places.file_titled(wording.plain(node.text))
        stays_fixed = scope.is_fixed and not wording.is_open_group(title)
        return Scope(
            mark=mark or (None if is_recap else scope.mark),
            file=file or scope.file,
            is_fixed=stays_fixed or (node.level != 1 and wording.is_fixed_group(title)),
            is_recap=scope.is_recap
            or (is_recap and not (word and "recommendations" in title.lower())),
            is_praise=scope.is_praise and not (mark or lists),
            needs_place=bool(word and wording.is_housekeeping(title)),
            lists_findings=lists or (scope.lists_findings and bool(file)),
            lists_defects=lists and bool(wording.is_about_defects(title)),
        )

    def _heading(self, node: Node, scope: Scope) -> None:
        if wording.is_legend(_title_of(node)):
            self.explained.update(range(node.start, node.end))
        elif span := _as_finding(node, scope):
            self.spans.append(span)
            for place, child in enumerate(node.children):
                if _breaks_in(child, span):
                    self.section(
                        node.children[place:], replace(scope, mark=None, lists_findings=False)
                    )
                    break
                span.take(child)
        else:
            self.section(node.children, self._inside(node, scope))

    def _row(self, row: Node, scope: Scope) -> None:
        """Take a table's row as a finding, if it is one."""
        if row.opens or wording.is_tally(row.text):
            return
        span = Span(row, row.end, scope)
        fields = _fields_of(row)
        cells = list(zip(fields, row.cells, strict=False))
        span.labels = [Label(field, cell, row.start, at) for field, (at, cell) in cells if field]
        others = [cell for field, cell in cells if field in (None, "other")]
        if others and row.header and not span.value("description"):
            offset, cell = max(others, key=lambda other: len(other[1].strip()))
            span.labels.insert(0, Label("description", cell, row.start, offset))
        description = wording.plain(span.value("description"))
        is_located = span.own_marks and "." in span.value("location")
        if wording.is_nothing(description) and not is_located:
            return
        is_finding: object
        if "severity" in fields:
            is_finding = (
                span.own_marks or span.unknown_rating or colour_in(span.value("severity"), 0)
            )
            if not span.own_marks:  # The row may have slipped by a cell.
                span.marks = [mark for mark in _whole_ratings(row) if mark.is_ours][:1]
        else:
            is_finding = span.own_marks or (span.mark and (scope.mark or "description" in fields))
        if is_finding and wording.words(row.text):
            self.spans.append(span)


def _as_finding(node: Node, scope: Scope) -> Span | None:
    """Return the finding that a heading is the title of, if any."""
    title = _title_of(node)
    labels = [label for child in node.children for label in _labels_of(child)]
    names = [label.field for label in labels]
    if (
        _is_praise(node, scope)
        or wording.group_rating(title)
        or names.count("severity") > 1
        or wording.is_ruling(title)
    ):
        return None
    mark = rating_in_title(node.text, node.start, node.offset)
    mark = mark if mark and _is_rating(mark, node) else None
    is_rated = "severity" in names or any(label.rates(strictly=True) for label in labels)
    has_place = bool(_PLACES & {*names})
    is_tagged = mark and mark.around[0] > 0
    is_good = wording.is_nothing(title) or wording.is_praise(title)
    if is_good and not (is_tagged or {"severity", "fix", "description"} & {*names}):
        return None
    first = node.children[0].text if node.children else ""
    is_clear = wording.has_passed(node.text) or wording.is_clear(first)
    if not (is_rated or has_place) and (is_clear or _holds_findings(node, mark)):
        return None
    span = Span(node, node.start + 1, scope, [mark] if mark else [])
    if mark or is_rated:
        return span
    number = wording.number_in(node.text)
    if scope.is_praise or (wording.is_caption(title) and not (has_place or number)):
        return None
    if scope.mark:
        return span if _may_be_rated(node, scope) else None
    if re.match(r"(?i)(?:attack|challenge)\b|.*\u2705", wording.plain(node.text)):
        return None  # A trial that has no rating did not find anything.
    is_told = has_place or {"fix", "impact", "description"} & {*names}
    is_pointed = number or places.first_place([first])
    is_listed = scope.lists_findings and (
        is_told or (is_pointed and (scope.lists_defects or _finds_fault(node)))
    )
    is_described = (has_place and (number or "fix" in names)) or (
        number and {"fix", "description"} & {*names}
    )
    is_loosely_rated = any(label.rates(strictly=False) for label in labels)
    return span if is_listed or is_described or is_loosely_rated else None


def _opened(node: Node, scope: Scope, current: Span | None, *, is_prose: bool) -> Span | None:
    """Return the finding that a list item or a line begins, if any."""
    title = _title_of(node)
    if wording.is_tally(node.text) or wording.is_nothing(title) or wording.is_ruling(title):
        return None
    if _is_praise(node, scope):
        return None
    has_list = node.children and node.children[0].kind == ITEM and not _is_field(node.children[0])
    if has_list and (
        wording.group_rating(title) or wording.is_praise(title) or places.file_titled(title)
    ):
        return None
    span = Span(node, node.end, scope, labels=_labels_of(node))
    for child in node.children:
        span.take(child)
    is_suggestion = current is None and title.lower().startswith("suggestion")
    if (own := _labels_of(node)) and not is_suggestion:  # A block of labels, without a title.
        if current:
            first = current.labels[0] if _is_field(current.node) and current.labels else None
            return span if first and first.field == own[0].field else None
        is_placed = own[0].field in _PLACES and (scope.mark or scope.lists_findings)
        return (
            span if own[0].rates(strictly=True) or is_placed or (is_prose and scope.mark) else None
        )
    mark = rating_in_title(node.text, node.start, node.offset)
    if mark and _rates(mark, node, current) and _is_of_a_defect(mark, node, scope):
        span.marks.append(mark)
        is_none = wording.is_nothing(wording.plain(node.text[mark.around[1] :]).lstrip("])("))
        return None if is_none else span
    if (
        current
        and node.kind == ITEM
        and current.node.kind == LINE
        and (current.marks or _is_titled(current.node))
    ):
        return None
    if span.value("severity"):
        return span
    if wording.is_clear(node.text) or wording.finds_none(title) or not _may_be_rated(node, scope):
        return None
    if node.kind == LINE and not _is_titled(node):
        is_next = current is None or (node.opens and places.begins_with_place(node.text))
        return span if is_prose and scope.mark and is_next and wording.words(title) else None
    if (
        current
        and current.node.kind == ITEM
        and node.kind == LINE
        and not wording.number_in(node.text)
    ):
        return None  # A list of findings does not go on as paragraphs.
    is_set_off = node.text.startswith("**") or wording.number_in(node.text)
    if scope.mark or (scope.lists_defects and is_set_off):
        return span
    is_listed = scope.lists_findings and (is_set_off or places.is_named_in(_text_of(node)))
    is_pointed = places.begins_with_place(node.text) and not (
        scope.is_recap or (current and current.marks)
    )
    return (
        span
        if (is_listed or is_pointed) and _finds_fault(node, is_listed=bool(is_listed))
        else None
    )


def _labels_of(node: Node) -> list[Label]:
    """Return the labelled fields of a line, of a heading, or of a row such as `| File | a.py |`."""
    if node.kind == ROW:
        names = [wording.field_named(wording.plain(cell)) for _, cell in node.cells]
        if len(names) != 2 or names[0] is None or names[1] or "count" in node.text.lower():
            return []
        return [Label(names[0], node.cells[1][1], node.start, node.cells[1][0])]
    if node.kind == HEADING:
        field = wording.field_named(wording.plain(node.text))
        return [Label(field, n.text, n.start, n.offset) for n in node.children[:1] if field]
    if not _is_field(node) or node.text.startswith("STATUS:"):  # ArcheFlow's last line.
        return []
    edges = [0, *(match.start() for match in _NEXT_LABEL.finditer(node.text, 4))]
    edges = [edge for edge in edges if wording.field_in(node.text[edge : edge + 80])]
    labels = []
    for start, end in zip(edges, [*edges[1:], len(node.text)], strict=False):
        if found := wording.field_in(part := node.text[start:end]):
            field, column = found
            value = part[column:].rstrip(" |,;\xb7")
            labels.append(Label(field, value, node.start, node.offset + start + column))
    return labels


def _fields_of(row: Node) -> list[str | None]:
    """Name a row's cells by the table's head or, with none, as ArcheFlow orders them."""
    fields = [wording.field_named(name) for name in row.header or ()]
    ratings = [mark for mark in _whole_ratings(row) if mark.is_ours]
    if not ratings or {"severity", "impact"} & {*fields} or "risk level" in (row.header or ()):
        return fields
    column = max(n for n, (offset, _) in enumerate(row.cells) if offset <= ratings[0].start)
    if not any(fields):
        names = {column + step: field for field, step in _PLACE_AFTER_SEVERITY.items()}
        fields = [names.get(place) for place in range(len(row.cells))]
    return [*fields[:column], "severity", *fields[column + 1 :]]


def _whole_ratings(row: Node) -> list[Mark]:
    """Return the cells that hold a rating, and at most a note on it."""
    return [
        mark
        for offset, cell in row.cells
        if (mark := rating_in_value(cell, row.start, offset))
        and re.fullmatch(r"[\W_]*?(?:\(.*\)[\W_]*+)?", cell[mark.around[1] :][:200])
    ]


def _title_of(node: Node) -> str:
    return wording.unnumbered(wording.plain(node.text))


def _text_of(node: Node) -> str:
    return " ".join(part.text for part in node.walk())


def _is_field(node: Node) -> bool:
    return wording.field_in(node.text) is not None


def _is_titled(node: Node) -> bool:
    """Say whether a paragraph begins in bold, or with an id."""
    if node.kind != LINE or _is_field(node) or node.text.rstrip("*_ ").endswith(":"):
        return False
    is_id = re.match(r"\W*+[A-Z]{1,4}-?[0-9]{1,3}[.:\]]", node.text)
    return bool(is_id or (node.opens and node.text.startswith("**")))


def _finds_fault(node: Node, *, is_listed: bool = True) -> bool:
    """Say whether something unrated finds fault. In a list of findings, it need only not praise."""
    balance = wording.fault_balance(_text_of(node))
    return balance >= 0 if is_listed else balance > 0


def _is_praise(node: Node, scope: Scope) -> bool:
    """Say whether it is in a list of strengths, and has no bare rating such as `Nit:`."""
    if not scope.is_praise or wording.is_ticked(node.text):
        return scope.is_praise
    mark = rating_in_title(node.text, node.start, node.offset)
    return (
        mark is not None
        and not mark.around[0]
        and bool(re.match(r" \w", node.text[mark.around[1] :]))
    )


def _may_be_rated(node: Node, scope: Scope) -> bool:
    """Say whether a section's rating can be meant for `node`."""
    return not scope.needs_place or places.is_named_in(_text_of(node))


def _is_rating(mark: Mark, heading: Node) -> bool:
    """Say whether a word rates its heading: in `Critical SQL injection`, not in `Critical path`."""
    if mark.is_plain:
        is_choice = mark.name in ("recommended", "optional", "observation")
        return not is_choice or "[" in heading.text[slice(*mark.around)]
    is_term = re.match(r"(?i)\W*+(?:paths?|sections?|files?)\b", heading.text[mark.around[1] :])
    return mark.is_ours and heading.level > 1 and not is_term


def _rates(mark: Mark, node: Node, current: Span | None) -> bool:
    """Say whether a rating in running text or a list makes a finding of it."""
    if not (mark.is_plain and _is_rating(mark, node)) or wording.recites_scale(node.text):
        return False
    leads = mark.around[0] == 0
    is_tag = "[" in node.text[: mark.around[1]]
    if node.kind == LINE and not leads:
        is_placed = is_tag or places.begins_with_place(node.text)
        is_free = current is None or current.node.kind == LINE
        return (
            _is_titled(node)
            or node.text.lstrip("*").startswith("issue (")
            or (is_placed and is_free)
        )
    is_labelled = re.match(r"[*`]*+[:\])]", node.text[mark.around[1] :])
    if node.kind == LINE and not (node.opens or is_labelled or mark.word.isupper()):
        return False
    if mark.is_weak and not (mark.word.isupper() or is_tag):
        return mark.name != "required" and (current is None or not leads)
    return True


def _is_of_a_defect(mark: Mark, node: Node, scope: Scope) -> bool:
    """Say whether a rating is of a defect. Outside a list of findings, `Coverage (high)` is not."""
    if scope.is_recap and re.match(r"(?i)\W*+\w++.risk\b", node.text) and mark.name != "critical":
        return False
    if mark.around[0] == 0 or mark.is_ours or scope.mark or scope.lists_findings or scope.file:
        return True
    return places.is_named_in(node.text) or node.text[mark.around[0]] == "[" or mark.word.isupper()


def _holds_findings(node: Node, mark: Mark | None) -> bool:
    """Say whether a heading only groups what is under it, by topic, file or urgency."""
    for child in node.children:
        if child.kind == HEADING and not wording.field_named(wording.plain(child.text)):
            fields = {label.field for part in child.children for label in _labels_of(part)}
            is_told = wording.number_in(child.text) or "description" in fields
            if fields & _PLACES or (child.is_true_heading and is_told):
                return True
    body = [child for child in node.children if child.kind != HEADING]
    if not body or body[0].kind not in (ITEM, ROW) or any(map(_is_field, body)):
        return False
    if mark:
        return bool(
            wording.names_many(node.text[: mark.around[0]])
            or wording.is_advice(node.text[mark.around[1] :])
        )
    is_topic = len(wording.plain(node.text).split()) <= 3 and not wording.number_in(node.text)
    return is_topic or bool(places.file_titled(node.text))


def _breaks_in(node: Node, span: Span) -> bool:
    """Say whether `node` begins another finding inside `span`."""
    if node.kind == ROW:
        is_head = node.opens and "severity" in node.text.lower()
        return not _labels_of(node) and (is_head or any(m.is_ours for m in _whole_ratings(node)))
    mark = None if _is_field(node) else rating_in_title(node.text, node.start, node.offset)
    if mark is None or not _rates(mark, node, span):
        return False
    return node.kind == HEADING or (mark.around[0] == 0 and (mark.is_ours or mark.word.isupper()))
