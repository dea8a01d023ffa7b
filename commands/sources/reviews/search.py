"""Walks a review's outline, and tells its findings from the sections that hold them."""

import re

import msgspec
from msgspec.structs import replace

from loop_ledger.commands.sources.reviews import counts, cues, places, wording
from loop_ledger.commands.sources.reviews.outline import CODE, HEADING, ITEM, LINE, ROW, Node
from loop_ledger.commands.sources.reviews.scale import Mark, colour_in, is_mild, rating_in_title
from loop_ledger.commands.sources.reviews.spans import Scope, Span, labels_of, row_span, says_fixed
from loop_ledger.projections.cycle.policy import split_location

# A trial that has no rating did not find anything.
_TRIAL = re.compile(r"(?i)(?:attack|challenge)\b|.*[\u2705\u2713]|.*\b(?-i:PASS|OK)\b").match
_STILL_OPEN = re.compile(r"(?i)\W*+(?:still open|not fixed|not resolved|unresolved)\W++\w").match
_TAGGED = re.compile(r"\W*?\[[A-Z][A-Z0-9 -]++\]").match


class Search(msgspec.Struct):
    adopted: set[int] = set()  # Lines that an earlier search passed over, and that are findings.
    has_lettered_ids: bool = False  # Among `S1` and `B2`, `P1` is an id too.
    spans: list[Span] = []
    passed_over: list[Node] = []  # Titles that nothing of their own marks as findings.
    fixed_ids: set[str] = set()  # What a table of outcomes calls fixed.
    explained: set[int] = set()  # Lines whose ratings are accounted for, and are no findings.

    def section(self, nodes: list[Node], scope: Scope) -> None:
        """`nodes` are the body of something that is not a finding."""
        body = [node for node in nodes if node.kind != CODE]
        is_alone = body and (body[0].kind == LINE or (len(body) == 1 and body[0].kind == ITEM))
        is_one_word = len(body) == 1 and re.fullmatch(r"\W*+[^\W_]++\W*+", body[0].text)
        if is_alone and (is_one_word or wording.is_nothing(wording.plain(body[0].text))):
            scope = replace(scope, mark=None, lists_findings=False)
        has_titles = any(cues.is_titled(node) or cues.is_subtitle(node) for node in body)
        is_prose = not has_titles and all(
            n.kind in (LINE, HEADING) or cues.is_field(n) for n in body
        )
        current: Span | None = None
        placed = scope  # With the place that a line gave for what follows it.
        for node in nodes:
            is_free = current is None or placed is not scope
            if is_free and (place := cues.leading_place(node, body)):
                file, line = split_location(place)
                current, placed = None, replace(scope, file=file, line=line)
            elif current and cues.belongs_to(node, current):
                current.take(node)
            elif node.kind == HEADING:
                current = None
                self._heading(node, scope)
            elif node.kind == ROW:
                current = None
                self._row(node, scope)
            elif node.kind != CODE and (
                span := self._opened(node, placed, current, body, is_prose)
            ):
                self.spans.append(current := span)
            elif current and not cues.is_next_item(node, current):
                current.take(node)
            else:
                current = None
                self._pass_over(node, scope)
                if node.kind == ITEM:
                    self.section(node.children, self._inside(node, scope))

    def _pass_over(self, node: Node, scope: Scope) -> None:
        if node.kind == CODE or (node.kind == LINE and not cues.is_titled(node)):
            return
        title = wording.unnumbered(wording.plain(node.text))
        is_settled = cues.says_passed(node.text) or cues.is_clear(node) or wording.is_nothing(title)
        is_section = node.level == 1 or wording.is_caption(title) or wording.is_account(title)
        leads_in = title.endswith(":") or cues.is_place_of_findings(node)
        if not (scope.is_recap or scope.is_account or is_settled or is_section or leads_in):
            self.passed_over.append(node)

    def _row(self, row: Node, scope: Scope) -> None:
        number = wording.number_in(row.cells[0][1])
        if number and not number.isdigit() and says_fixed(row):
            self.fixed_ids.add(number)
        if span := row_span(row, scope):
            self.spans.append(span)

    def _inside(self, node: Node, scope: Scope) -> Scope:
        """What a heading, or an item with a list in it, hands down."""
        title = wording.unnumbered(wording.plain(node.text))
        word = wording.group_rating(title)
        mark = rating_in_title(node.text, node.start, node.offset)
        if wording.is_about_findings(title) and not (word or mark):
            word = colour_in(node.text)
        if word:
            mark = Mark(word, node.start, node.offset)
        elif mark and (not mark.is_plain or cues.is_choice(mark, node) or title == "Observation"):
            mark = None
        if mark:
            self.explained.add(node.start)
        if cues.has_passed(node):
            return Scope()
        is_both = re.match(r"(?i).*(?:issues|findings|concerns) (?:&|and) ", title)
        is_recap = (
            bool(wording.is_recap(title) or wording.is_ruling(title))
            and node.level > 1
            and not is_both
        )
        file, line = places.file_titled(wording.plain(node.text)), None
        if place := places.alone_in(node.text):
            file, line = split_location(place)
        is_apart = wording.is_praise(title) or (is_recap and not word)
        lists = bool(wording.is_about_findings(title)) and node.level != 1
        lists = lists and not (scope.is_account and "verif" in title.lower())
        lists = not is_apart and (lists or (scope.lists_findings and bool(file)))
        is_action_list = is_recap and not (word and "recommendations" in title.lower())
        stays_fixed = scope.is_fixed and not wording.is_open_group(title)
        return Scope(
            mark=mark or (None if is_apart else scope.mark),
            file=file or scope.file,
            line=line,
            is_fixed=stays_fixed or (node.level != 1 and wording.is_fixed_group(title)),
            is_recap=scope.is_recap or is_action_list,
            is_account=not lists and (scope.is_account or bool(wording.is_account(title))),
            lists_findings=lists,
            lists_defects=lists and bool(wording.is_about_defects(title)),
        )

    def _heading(self, node: Node, scope: Scope) -> None:
        title = wording.unnumbered(wording.plain(node.text))
        if wording.is_legend(title):
            self.explained.update(range(node.start, node.end))
        elif cues.is_good_news(node, title):
            self.section(node.children, Scope(is_recap=True))
        elif span := self._as_finding(node, title, scope):
            self.spans.append(span)
            self._within(span, node.children, scope)
        else:
            self._pass_over(node, scope)
            self.section(node.children, self._inside(node, scope))

    def _as_finding(self, node: Node, title: str, scope: Scope) -> Span | None:
        span = Span(node, node.start + 1, scope)
        labels = [label for child in node.children for label in labels_of(child)]
        names = [label.field for label in labels]
        is_group = title.lower() == "observation" or wording.group_rating(title)
        if is_group or names.count("severity") > 1 or wording.is_ruling(title):
            return None
        if cues.is_place_of_findings(node):
            return None
        mark = rating_in_title(node.text, node.start, node.offset)
        if mark and not cues.rates_heading(mark, node, scope):
            mark = None
        is_rated = any(label.rates(strictly=True) or label.field == "severity" for label in labels)
        is_id = self.has_lettered_ids and re.match(r"\W*+P[0-3]\b", node.text)
        if is_id and (is_rated or scope.mark):
            mark = None
        has_fields = bool({"location", "file", "line"} & set(names))
        if node.start in self.adopted:
            return span
        if not (is_rated or has_fields) and (
            cues.holds_findings(node, mark) or cues.is_clear(node)
        ):
            return None
        if mark:
            span.marks.append(mark)
        if mark or is_rated or _STILL_OPEN(title):
            return span
        if wording.is_caption(title) and not has_fields and not wording.number_in(node.text):
            return None
        if scope.mark:
            return span
        statuses = (label.value for label in labels if label.field == "status")
        if _TRIAL(wording.plain(node.text)) or any(map(_TRIAL, statuses)):
            return None
        number = wording.number_in(node.text)
        if number and any(map(cues.states_problem, node.children)) and not scope.is_account:
            return span
        is_counted = number and not wording.is_caption(title)
        is_marked = {"fix", "risk"} & {*names} or _TAGGED(node.text)
        is_described = is_marked and (
            has_fields or (node.is_true_heading and "fix" in names and is_counted)
        )
        is_told = has_fields or {"fix", "impact", "description"} & {*names}
        finds_fault = cues.finds_fault(node)
        is_numbered = is_counted and (scope.lists_defects or finds_fault or is_mild(node.text))
        is_placed = scope.lists_defects and places.first_place([n.text for n in node.children])
        is_listed = scope.lists_findings and (is_told or is_numbered or is_placed)
        return span if is_described or is_listed or any(x.rates() for x in labels) else None

    def _within(self, span: Span, nodes: list[Node], scope: Scope) -> None:
        """A finding runs on until something under it is a finding by its own rating."""
        for place, node in enumerate(nodes):
            if cues.breaks_in(node, span):
                self.section(nodes[place:], replace(scope, mark=None, lists_findings=False))
                return
            span.take(node)

    def _opened(
        self, node: Node, scope: Scope, current: Span | None, body: list[Node], is_prose: bool
    ) -> Span | None:
        """The finding that a list item or a line begins."""
        title = wording.unnumbered(wording.plain(node.text))
        span = Span(node, node.end, scope)
        for child in node.children:
            span.take(child)
        if counts.is_tally(node.text) or wording.is_nothing(title) or wording.is_ruling(title):
            return None
        has_list = node.children and node.children[0].kind == ITEM
        is_group = wording.group_rating(title) or wording.is_praise(title)
        if (
            has_list
            and not cues.is_field(node.children[0])
            and (is_group or places.file_titled(title))
        ):
            return None
        if (own := labels_of(node)) and not cues.is_suggestion(node, current):
            is_block = own[0].rates(strictly=True) or cues.begins_block(node, body)
            is_first = current is None and (is_block or (is_prose and scope.mark))
            is_next = current and current.begins_with(own[0].field)
            if is_first or is_next:
                span.labels[:0] = own
                return span
            if current or own[0].field not in ("description", "fix", "file", "location"):
                return None
        mark = rating_in_title(node.text, node.start, node.offset)
        if mark and cues.rates(mark, node, current) and cues.is_in_place(mark, node, scope):
            if wording.is_nothing(wording.plain(node.text[mark.around[1] :]).lstrip("])(")):
                self.explained.add(node.start)
                return None
            span.marks.append(mark)
            return span
        if node.start in self.adopted or (node.kind == ITEM and _STILL_OPEN(title) and not current):
            return span
        is_placed = scope.file and places.begins_with_line(node.text) and not cues.is_field(node)
        if is_placed and (scope.mark or scope.lists_findings):
            return span
        if current and node.kind == ITEM and current.node.kind == LINE and current.takes_lists:
            return None
        if any(label.field == "severity" for label in span.labels):
            return span
        if cues.says_passed(node.text) or cues.finds_none(title):
            return None
        if node.kind == LINE and not cues.is_titled(node):
            is_next = current is None or (node.opens and places.begins_with_place(node.text))
            return span if is_prose and scope.mark and is_next and wording.words(title) else None
        if (
            current
            and current.node.kind == ITEM
            and node.kind == LINE
            and not cues.is_numbered(node)
        ):
            return None  # A list of findings does not go on as paragraphs.
        if scope.mark:
            return span
        is_located = places.is_named_in(node.lead) or any(x.field == "file" for x in span.labels)
        is_set_off = node.text.startswith("**") or wording.number_in(node.text)
        finds_fault = cues.finds_fault(node)
        is_listed = is_located or (is_set_off and (scope.lists_defects or finds_fault))
        return span if scope.lists_findings and is_listed and not _TRIAL(node.text) else None
