"""Walks a review's outline, and tells its findings from the sections that hold them."""

import re

import msgspec
from msgspec.structs import replace

from loop_ledger.commands.sources.reviews import counts, places, wording
from loop_ledger.commands.sources.reviews.outline import CODE, HEADING, ITEM, LINE, ROW, Node
from loop_ledger.commands.sources.reviews.scale import Mark, rating_in_title, rating_in_value
from loop_ledger.commands.sources.reviews.spans import Scope, Span, labels_of, row_span

# A trial that has no rating did not find anything.
_TRIAL = re.compile(r"(?i)(?:attack|challenge)\b|.*[\u2705\u2713]|.*\b(?-i:PASS|OK)\b").match
_CLEAR = re.compile(r"[\s*]*+(?:[\u2705\u2713]|PASS\b)").match
_STILL_OPEN = re.compile(r"(?i)\W*+(?:still open|not fixed|unresolved)\W++\w").match
_TAGGED = re.compile(r"\W*?\[[A-Z][A-Z0-9 -]++\]").match
# These begin a sentence, or a part of a finding, more often than a finding.
_WEAK = ("suggestion", "observation", "required", "recommended", "optional", "important")


class Search(msgspec.Struct):
    spans: list[Span] = []
    explained: set[int] = set()  # Lines whose ratings are accounted for, and are no findings.

    def section(self, nodes: list[Node], scope: Scope) -> None:
        """`nodes` are the body of something that is not a finding."""
        body = [node for node in nodes if node.kind != CODE]
        is_alone = body and (body[0].kind == LINE or (len(body) == 1 and body[0].kind == ITEM))
        if is_alone and wording.is_nothing(wording.plain(body[0].text)):
            scope = replace(scope, mark=None, lists_findings=False)
        has_titles = any(_is_titled(node) or _is_subtitle(node) for node in body)
        is_prose = not has_titles and all(n.kind in (LINE, HEADING) or _is_field(n) for n in body)
        current: Span | None = None
        for node in nodes:
            if node.kind == HEADING:
                current = None
                self._heading(node, scope)
            elif node.kind == ROW:
                current = None
                self._row(node, scope)
            elif node.kind != CODE and (span := self._opened(node, scope, current, is_prose)):
                self.spans.append(current := span)
            elif current and not _is_next_item(node, current):
                current.take(node)
            else:
                current = None
                if node.kind == ITEM:
                    self.section(node.children, self._inside(node, scope))

    def _row(self, row: Node, scope: Scope) -> None:
        if span := row_span(row, scope):
            self.spans.append(span)

    def _inside(self, node: Node, scope: Scope) -> Scope:
        """What a heading, or an item with a list in it, hands down."""
        title = wording.unnumbered(wording.plain(node.text))
        word = wording.group_rating(title)
        mark = rating_in_title(node.text, node.start, node.offset)
        if word:
            mark = Mark(word, node.start, node.offset)
        elif mark and (not mark.is_plain or title.lower() == "observation"):
            mark = None
        if mark:
            self.explained.add(node.start)
        is_both = re.match(r"(?i).*(?:issues|findings|concerns) (?:&|and) ", title)
        is_recap = bool(wording.is_recap(title)) and node.level > 1 and not is_both
        file = places.file_titled(node.text)
        is_apart = wording.is_praise(title) or (is_recap and not word)
        lists = bool(wording.is_about_findings(title)) and node.level != 1
        return Scope(
            mark=mark or (None if is_apart else scope.mark),
            file=file or scope.file,
            is_fixed=scope.is_fixed or wording.is_fixed_group(title),
            is_recap=scope.is_recap
            or (is_recap and not (word and "recommendations" in title.lower())),
            lists_findings=not is_apart and (lists or (scope.lists_findings and bool(file))),
        )

    def _heading(self, node: Node, scope: Scope) -> None:
        title = wording.unnumbered(wording.plain(node.text))
        if wording.is_legend(title):
            self.explained.update(range(node.start, node.end))
        elif wording.is_nothing(title) or wording.is_praise(title):
            self.section(node.children, Scope(is_recap=True))
        elif span := self._as_finding(node, title, scope):
            self.spans.append(span)
            self._within(span, node.children, scope)
        else:
            self.section(node.children, self._inside(node, scope))

    def _as_finding(self, node: Node, title: str, scope: Scope) -> Span | None:
        span = Span(node, node.start + 1, scope)
        labels = [label for child in node.children for label in labels_of(child)]
        names = [label.field for label in labels]
        if (
            title.lower() == "observation"
            or wording.group_rating(title)
            or names.count("severity") > 1
        ):
            return None
        mark = rating_in_title(node.text, node.start, node.offset)
        if mark and not mark.is_plain and not _rates_loosely(mark, node, scope):
            mark = None
        is_rated = any(label.rates(strictly=True) or label.field == "severity" for label in labels)
        has_fields = bool({"location", "file", "line"} & set(names))
        if not (is_rated or has_fields) and (_holds_findings(node, mark) or _is_clear(node)):
            return None
        if mark:
            span.marks.append(mark)
        if mark or is_rated or _STILL_OPEN(title):
            return span
        if wording.is_caption(title) and not has_fields and not wording.number_in(node.text):
            return None
        if scope.mark:
            return span
        if _TRIAL(wording.plain(node.text)):
            return None
        is_described = has_fields and ("fix" in names or _TAGGED(node.text))
        is_listed = scope.lists_findings and (
            has_fields or {"fix", "impact", "description"} & {*names}
        )
        return span if is_described or is_listed or any(x.rates() for x in labels) else None

    def _within(self, span: Span, nodes: list[Node], scope: Scope) -> None:
        """A finding runs on until something under it is a finding by its own rating."""
        for place, node in enumerate(nodes):
            if _breaks_in(node, span):
                self.section(nodes[place:], replace(scope, mark=None, lists_findings=False))
                return
            span.take(node)

    def _opened(
        self, node: Node, scope: Scope, current: Span | None, is_prose: bool
    ) -> Span | None:
        """The finding that a list item or a line begins."""
        title = wording.unnumbered(wording.plain(node.text))
        span = Span(node, node.end, scope)
        for child in node.children:
            span.take(child)
        if counts.is_tally(node.text) or wording.is_nothing(title):
            return None
        has_list = node.children and node.children[0].kind == ITEM
        is_group = wording.group_rating(title) or wording.is_praise(title)
        if has_list and not _is_field(node.children[0]) and (is_group or places.file_titled(title)):
            return None
        if own := labels_of(node):
            is_block = own[0].field == "severity" or own[0].rates(strictly=True)
            is_first = current is None and (is_block or (is_prose and scope.mark))
            is_next = current and current.begins_with(own[0].field)
            if is_first or is_next:
                span.labels[:0] = own
                return span
            if current or own[0].field not in ("description", "fix", "file", "location"):
                return None
        mark = rating_in_title(node.text, node.start, node.offset)
        if mark and _rates(mark, node, current) and _is_in_place(mark, node, scope):
            if wording.is_nothing(wording.plain(node.text[mark.around[1] :]).lstrip("])(")):
                self.explained.add(node.start)
                return None
            span.marks.append(mark)
            return span
        if current and node.kind == ITEM and current.node.kind == LINE and current.takes_lists:
            return None
        if any(label.field == "severity" for label in span.labels):
            return span
        if _CLEAR(node.text):
            return None
        if node.kind == LINE and not _is_titled(node):
            is_next = current is None or (node.opens and places.begins_with_place(node.text))
            return span if is_prose and scope.mark and is_next and node.text.strip("<>/ ") else None
        if scope.mark:
            return span
        is_located = places.is_named_in(node.text) or any(x.field == "file" for x in span.labels)
        return span if scope.lists_findings and is_located and not _TRIAL(node.text) else None


def _is_field(node: Node) -> bool:
    return wording.field_in(node.text) is not None


def _is_titled(node: Node) -> bool:
    """A paragraph that begins in bold, or with an id."""
    if node.kind != LINE or _is_field(node) or node.text.rstrip("*_ ").endswith(":"):
        return False
    is_id = re.match(r"\W*+[A-Z]{1,4}-?[0-9]{1,3}[.:\]]", node.text)
    return bool(is_id or (node.opens and node.text.startswith("**")))


def _is_subtitle(node: Node) -> bool:
    return node.kind == HEADING and not wording.is_caption(wording.plain(node.text))


def _is_next_item(node: Node, current: Span) -> bool:
    return node.kind == current.node.kind == ITEM and not _is_field(node)


def _rates(mark: Mark, node: Node, current: Span | None) -> bool:
    """Whether a rating in running text or a list makes a finding of it."""
    leads = mark.around[0] == 0
    if not mark.is_plain:
        return False
    if node.kind == LINE and not leads:
        is_tagged = node.text[mark.around[0]] == "[" or places.begins_with_place(node.text)
        return _is_titled(node) or (is_tagged and (current is None or current.node.kind == LINE))
    after = node.text[mark.start - node.offset + len(mark.word) :]
    if (
        node.kind == LINE
        and not node.opens
        and mark.word.islower()
        and not re.match(r"\**[:\]]", after)
    ):
        return False  # A sentence that was wrapped here.
    if mark.name in _WEAK and not mark.word.isupper() and "[" not in node.text[: mark.around[1]]:
        if leads:
            return mark.name in ("suggestion", "important") and current is None
        return mark.name not in ("required", "optional", "recommended")
    return True


def _rates_loosely(mark: Mark, node: Node, scope: Scope) -> bool:
    """`### Critical SQL injection` is rated. `Critical path` and `High latency` are not."""
    is_term = re.match(r"(?i)\W*+(?:paths?|sections?|files?|flows?)\b", node.text[mark.around[1] :])
    return (mark.is_ours or mark.word.isupper()) and not (scope.mark or is_term or node.level == 1)


def _holds_findings(node: Node, mark: Mark | None) -> bool:
    """Whether a heading only groups what is under it, by topic, file or urgency."""
    if any(_is_finding_title(child) for child in node.children):
        return True
    body = [child for child in node.children if child.kind != HEADING]
    if not body or body[0].kind not in (ITEM, ROW) or any(map(_is_field, body)):
        return False
    if mark:
        rest = node.text[mark.around[1] :]
        return bool(wording.is_advice(rest) or re.match(r", [a-z]+ [a-z ]++$", rest))
    is_topic = len(wording.plain(node.text).split()) <= 3 and not wording.number_in(node.text)
    return is_topic or bool(places.file_titled(node.text))


def _is_clear(heading: Node) -> bool:
    """Whether all that a heading has to say is that a check passed."""
    first = heading.children[0].text if heading.children else ""
    return bool(_CLEAR(first) or re.match(r"\W*+None\b(?:[.!]|\W*+$)", first))


def _is_in_place(mark: Mark, node: Node, scope: Scope) -> bool:
    """Outside a list of findings, `Coverage (high)` and `name (required)` rate no defect."""
    if mark.around[0] == 0 or mark.is_ours or scope.mark or scope.lists_findings:
        return True
    return places.is_named_in(node.text) or node.text[mark.around[0]] == "[" or mark.word.isupper()


def _is_finding_title(node: Node) -> bool:
    if node.kind != HEADING or wording.field_named(wording.plain(node.text)):
        return False
    has_place = any(x.field in ("file", "location") for n in node.children for x in labels_of(n))
    return has_place or (node.is_true_heading and bool(wording.number_in(node.text)))


def _breaks_in(node: Node, span: Span) -> bool:
    if node.kind == ROW and labels_of(node):
        return False
    if node.kind == ROW:
        return any((m := rating_in_value(c, 0, 0)) and m.is_ours for _, c in node.cells) or (
            node.opens and any(wording.plain(c).lower() == "severity" for _, c in node.cells)
        )
    if node.kind == CODE or _is_field(node):
        return False
    mark = rating_in_title(node.text, node.start, node.offset)
    if mark is None or not mark.is_plain or not _rates(mark, node, span):
        return False
    if node.kind == HEADING:
        return node.is_true_heading or mark.name not in _WEAK
    return mark.around[0] == 0 and (mark.is_ours or mark.word.isupper())
