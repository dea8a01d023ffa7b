"""Walks a review's outline, and tells its findings from the sections that hold them."""

import re
from itertools import islice, takewhile

import msgspec
from msgspec.structs import replace

from loop_ledger.commands.sources.reviews import places, wording
from loop_ledger.commands.sources.reviews.outline import (
    CODE,
    HEADING,
    ITEM,
    LINE,
    ROW,
    Node,
    Outline,
)
from loop_ledger.commands.sources.reviews.scale import (
    DASH,
    WORD,
    Mark,
    colour_in,
    is_mild,
    pattern,
    rating_in_title,
    rating_in_value,
)
from loop_ledger.commands.sources.reviews.spans import (
    Scope,
    Span,
    is_tally,
    labels_of,
    row_span,
    says_fixed,
)
from loop_ledger.projections.cycle.policy import split_location

# A trial that has no rating did not find anything.
_TRIAL = re.compile(r"(?i)(?:attack|challenge)\b|.*[\u2705\u2713]|.*\b(?-i:PASS|OK)\b").match
_STILL_OPEN = re.compile(r"(?i)\W*+(?:still open|not fixed|not resolved|unresolved)\W++\w").match
_TAGGED = re.compile(r"\W*?\[[A-Z][A-Z0-9 -]++\]").match

_BEYOND_DOUBT = 4
_IS_CALLED_ONE = re.compile(r"(?i)\W*+(?:issue|finding|bug|problem) #?[0-9]{1,2}\b").match
_HAS_TOPIC_TAG = re.compile(r"\W*?\[[A-Z][A-Za-z -]{2,}+\](?!\()").match

_is_rated_title = pattern(rf"[^\w*]*+\*\*\W*+{WORD}: [^*]++\*\*\s*+").fullmatch
_says_passed = re.compile(r"[\s*]*+(?:[\u2705\u2713]|PASS\b)").match


class Search(msgspec.Struct):
    """Collects the spans of a review's findings, section by section."""

    adopted: set[int] = set()  # Lines that an earlier search passed over, and that are findings.
    has_lettered_ids: bool = False  # Among `S1` and `B2`, `P1` is an id too.
    spans: list[Span] = []
    passed_over: list[Node] = []  # Titles that nothing of their own marks as findings.
    fixed_ids: set[str] = set()  # What a table of outcomes calls fixed.
    explained: set[int] = set()  # Lines whose ratings are accounted for, and are no findings.

    def section(self, nodes: list[Node], scope: Scope) -> None:
        """Search the body of something that is not itself a finding."""
        body = [node for node in nodes if node.kind != CODE]
        is_alone = body and (body[0].kind == LINE or (len(body) == 1 and body[0].kind == ITEM))
        is_one_word = len(body) == 1 and re.fullmatch(r"\W*+[^\W_]++\W*+", body[0].text)
        if is_alone and (is_one_word or wording.is_nothing(wording.plain(body[0].text))):
            scope = replace(scope, mark=None, lists_findings=False)
        has_titles = any(_is_titled(node) or _is_subtitle(node) for node in body)
        is_prose = not has_titles and all(n.kind in (LINE, HEADING) or _is_field(n) for n in body)
        current: Span | None = None
        placed = scope  # With the place that a line gave for what follows it.
        for node in nodes:
            is_free = current is None or placed is not scope
            if is_free and (place := _leading_place(node, body)):
                file, line = split_location(place)
                current = None
                placed = replace(scope, file=file, line=line)
            elif current and _belongs_to(node, current):
                current.take(node)
            elif node.kind == HEADING:
                current = None
                self._heading(node, scope)
            elif node.kind == ROW:
                current = None
                self._row(node, scope)
            elif span := self._opened(node, placed, current, body, is_prose):
                current = span
                self.spans.append(span)
            elif current and not _is_next_item(node, current):
                current.take(node)
            else:
                current = None
                self._pass_over(node, scope)
                if node.kind == ITEM:
                    self.section(node.children, self._inside(node, scope))

    def _pass_over(self, node: Node, scope: Scope) -> None:
        if node.kind == CODE or (node.kind == LINE and not _is_titled(node)):
            return
        title = wording.unnumbered(wording.plain(node.text))
        is_settled = _says_passed(node.text) or _is_clear(node) or wording.is_nothing(title)
        is_section = node.level == 1 or wording.is_caption(title) or wording.is_account(title)
        leads_in = title.endswith(":") or _is_place_of_findings(node)
        if not (scope.is_recap or scope.is_account or is_settled or is_section or leads_in):
            self.passed_over.append(node)

    def _row(self, row: Node, scope: Scope) -> None:
        number = wording.number_in(row.cells[0][1])
        if number and not number.isdigit() and says_fixed(row):
            self.fixed_ids.add(number)
        if span := row_span(row, scope):
            self.spans.append(span)

    def _inside(self, node: Node, scope: Scope) -> Scope:
        """Return the scope that a heading, or an item with a list in it, hands down."""
        title = wording.unnumbered(wording.plain(node.text))
        word = wording.group_rating(title)
        mark = rating_in_title(node.text, node.start, node.offset)
        if wording.is_about_findings(title) and not (word or mark):
            word = colour_in(node.text)
        if word:
            mark = Mark(word, node.start, node.offset)
        elif mark and (not mark.is_plain or _is_choice(mark, node) or title == "Observation"):
            mark = None
        if mark:
            self.explained.add(node.start)
        if _has_passed(node):
            return Scope()
        is_both = re.match(r"(?i).*(?:issues|findings|concerns) (?:&|and) ", title)
        is_recap = (
            bool(wording.is_recap(title) or wording.is_ruling(title))
            and node.level > 1
            and not is_both
        )
        file = places.file_titled(wording.plain(node.text))
        line = None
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
        elif _is_good_news(node, title):
            self.section(node.children, Scope(is_recap=True))
        elif span := self._as_finding(node, title, scope):
            self.spans.append(span)
            self._within(span, node.children, scope)
        else:
            self._pass_over(node, scope)
            self.section(node.children, self._inside(node, scope))

    def _as_finding(self, node: Node, title: str, scope: Scope) -> Span | None:
        """Return the finding that a heading is the title of, if any."""
        span = Span(node, node.start + 1, scope)
        labels = [label for child in node.children for label in labels_of(child)]
        names = [label.field for label in labels]
        is_group = title.lower() == "observation" or wording.group_rating(title)
        if is_group or names.count("severity") > 1 or wording.is_ruling(title):
            return None
        if _is_place_of_findings(node):
            return None
        mark = rating_in_title(node.text, node.start, node.offset)
        if mark and not _rates_heading(mark, node, scope):
            mark = None
        is_rated = any(label.rates(strictly=True) or label.field == "severity" for label in labels)
        is_id = self.has_lettered_ids and re.match(r"\W*+P[0-3]\b", node.text)
        if is_id and (is_rated or scope.mark):
            mark = None
        has_fields = bool({"location", "file", "line"} & set(names))
        if node.start in self.adopted:
            return span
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
        statuses = (label.value for label in labels if label.field == "status")
        if _TRIAL(wording.plain(node.text)) or any(map(_TRIAL, statuses)):
            return None
        number = wording.number_in(node.text)
        if number and any(map(_states_problem, node.children)) and not scope.is_account:
            return span
        is_counted = number and not wording.is_caption(title)
        is_marked = {"fix", "risk"} & {*names} or _TAGGED(node.text)
        is_described = is_marked and (
            has_fields or (node.is_true_heading and "fix" in names and is_counted)
        )
        is_told = has_fields or {"fix", "impact", "description"} & {*names}
        finds_fault = _finds_fault(node)
        is_numbered = is_counted and (scope.lists_defects or finds_fault or is_mild(node.text))
        is_placed = scope.lists_defects and places.first_place([n.text for n in node.children])
        is_listed = scope.lists_findings and (is_told or is_numbered or is_placed)
        return span if is_described or is_listed or any(x.rates() for x in labels) else None

    def _within(self, span: Span, nodes: list[Node], scope: Scope) -> None:
        """Add nodes to a finding, until one is a finding by its own rating."""
        for place, node in enumerate(nodes):
            if _breaks_in(node, span):
                self.section(nodes[place:], replace(scope, mark=None, lists_findings=False))
                return
            span.take(node)

    def _opened(
        self, node: Node, scope: Scope, current: Span | None, body: list[Node], is_prose: bool
    ) -> Span | None:
        """Return the finding that a list item or a line begins, if any."""
        if node.kind == CODE:
            return None
        title = wording.unnumbered(wording.plain(node.text))
        span = Span(node, node.end, scope)
        for child in node.children:
            span.take(child)
        if is_tally(node.text) or wording.is_nothing(title) or wording.is_ruling(title):
            return None
        has_list = node.children and node.children[0].kind == ITEM
        is_group = wording.group_rating(title) or wording.is_praise(title)
        if has_list and not _is_field(node.children[0]) and (is_group or places.file_titled(title)):
            return None
        if (own := labels_of(node)) and not _is_suggestion(node, current):
            is_block = own[0].rates(strictly=True) or _begins_block(node, body)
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
        if node.start in self.adopted or (node.kind == ITEM and _STILL_OPEN(title) and not current):
            return span
        is_placed = scope.file and places.begins_with_line(node.text) and not _is_field(node)
        if is_placed and (scope.mark or scope.lists_findings):
            return span
        if current and node.kind == ITEM and current.node.kind == LINE and current.takes_lists:
            return None
        if any(label.field == "severity" for label in span.labels):
            return span
        if _says_passed(node.text) or _finds_none(title):
            return None
        if node.kind == LINE and not _is_titled(node):
            is_next = current is None or (node.opens and places.begins_with_place(node.text))
            return span if is_prose and scope.mark and is_next and wording.words(title) else None
        if current and current.node.kind == ITEM and node.kind == LINE and not _is_numbered(node):
            return None  # A list of findings does not go on as paragraphs.
        if scope.mark:
            return span
        is_located = places.is_named_in(node.lead) or any(x.field == "file" for x in span.labels)
        is_set_off = node.text.startswith("**") or wording.number_in(node.text)
        finds_fault = _finds_fault(node)
        is_listed = is_located or (is_set_off and (scope.lists_defects or finds_fault))
        return span if scope.lists_findings and is_listed and not _TRIAL(node.text) else None


def overlooked_findings(
    titles: list[Node], spans: list[Span], outline: Outline, *, approves: bool
) -> set[int]:
    """Return the lines of those `titles` that are findings, though nothing rates or lists them.

    A writer gives all findings one form. So a title is a finding if it continues the numbering of
    one in the same form, if a rated row sums it up, or if it points at a line and finds fault with
    it.
    """
    main = [span for span in spans if not span.scope.is_recap and span.node.kind != ROW]
    known = {span.node.start for span in main}
    # A finding's advice may have been taken for a finding. Anything else in it makes it a section.
    inner = {span.node.start for span in main if not (span.mark and span.mark.is_weak)}
    texts = {
        title.start: outline.prose(title)
        for title in titles
        if not any(node.start in inner for node in title.walk())
    }
    rows = {
        _series_number(span.node.cells[0][1]): span.value("description")
        for span in spans
        if span.node.kind == ROW and span.mark
    }
    titles = [title for title in titles if title.start in texts]
    # An approval mostly tells of faults that the change mends, and a writer who _rates, rates all.
    least = _BEYOND_DOUBT if approves else int(any(span.own_marks for span in main))
    found = {
        title.start
        for title in titles
        if _is_summed_up(title, rows)
        or (_IS_CALLED_ONE(title.text) and not approves)
        or _points_at_fault(title, texts[title.start], least)
    }
    nodes = sorted([*titles, *(span.node for span in main)], key=lambda node: node.start)
    for order in (nodes, nodes[::-1]):
        last: dict[tuple[str, int, str], tuple[int, bool]] = {}
        for node in order:
            if number := _series_number(node.text):
                form = (node.kind, node.level, number[0])
                before, was_finding = last.get(form, (0, False))
                step = number[1] - before if order is nodes else before - number[1]
                is_next = was_finding and step == 1 and node.start in texts
                if is_next and _may_follow(node, texts[node.start]):
                    found.add(node.start)
                last[form] = number[1], node.start in known or node.start in found
    return found


def has_lettered_ids(outline: Outline) -> bool:
    """Say whether titles are numbered in several series, and no `P1` among them stands twice."""
    ids = (re.match(r"\W*+([A-Z]{1,2})[0-9]++\b", n.text) for n in outline.root.walk() if n.level)
    found = [id for id in ids if id]
    ranks = [id[0] for id in found if id[1] == "P"]
    return len({id[1] for id in found}) > 2 and len(ranks) == len(set(ranks))


def _series_number(title: str) -> tuple[str, int] | None:
    """Return a title's series and its place there: `CR-02` is the second of `cr`."""
    match = re.fullmatch(r"(.*?)([0-9]++)", wording.number_in(title) or "")
    return (match[1], int(match[2])) if match else None


def _is_summed_up(title: Node, rows: dict[tuple[str, int] | None, str]) -> bool:
    number = _series_number(title.text)
    if not number or number not in rows or title.kind == ITEM:
        return False
    return bool(number[0]) or len(wording.words(title.text) & wording.words(rows[number])) > 1


def _points_at_fault(title: Node, text: str, least: int) -> bool:
    """Say whether a title names a place and finds fault. `least` is how clearly it must."""
    lines = text.splitlines()[:3]
    if not places.first_place(lines):
        return False
    if _HAS_TOPIC_TAG(title.text) or (title.is_true_heading and colour_in(title.text[:12])):
        return True
    if any(x.field in ("file", "location") for node in title.children for x in labels_of(node)):
        return wording.fault_balance(text) >= least
    is_topic = len(wording.words(title.text)) < 3 and not places.is_named_in(title.text)
    if title.kind == HEADING and is_topic:
        return False
    is_bold = title.text.startswith("**") and places.first_place(lines[:1])
    is_set_off = is_bold or _series_number(title.text) or places.begins_with_place(title.text)
    return bool(is_set_off) and wording.fault_balance(text) > least


def _may_follow(title: Node, text: str) -> bool:
    if title.kind == ITEM and not ("**" in title.text[:8] or places.first_place([text])):
        return bool(title.children) and wording.fault_balance(text) >= 0
    least = 1 if title.kind == ITEM or title.level == 2 else 0
    return wording.fault_balance(text) >= least


def _is_field(node: Node) -> bool:
    return wording.field_in(node.text) is not None


def _finds_fault(node: Node) -> bool:
    return (
        wording.fault_balance(" ".join(part.text for part in node.walk() if part.kind != CODE)) > 0
    )


def _states_problem(node: Node) -> bool:
    return bool(re.match(r"(?i)\W*+(?:issue|problem|bug|concern)\**+:(?!\W*+none)", node.text))


def _is_titled(node: Node) -> bool:
    """Say whether a paragraph begins in bold, or with an id."""
    if node.kind != LINE or _is_field(node) or node.text.rstrip("*_ ").endswith(":"):
        return False
    is_id = re.match(
        r"\W*+[A-Z]{1,4}-?[0-9]{1,3}[.:\]]|[0-9]\.[0-9]{1,2} [-\u2013\u2014] ", node.text
    )
    return bool(is_id or (node.opens and node.text.startswith("**")))


def _is_subtitle(node: Node) -> bool:
    return node.kind == HEADING and not wording.is_caption(wording.plain(node.text))


def _is_next_item(node: Node, current: Span) -> bool:
    return node.kind == current.node.kind == ITEM and not _is_field(node)


def _is_numbered(node: Node) -> bool:
    return bool(wording.number_in(node.text) or places.first_place([node.text]))


def _belongs_to(node: Node, current: Span) -> bool:
    """Say whether a heading is the title of the finding above it, or a part that it folds away."""
    if node.is_fold:
        return bool(wording.is_part(wording.plain(node.text))) and not _breaks_in(node, current)
    return (
        node.is_bold_title or (_is_titled(node) and not _is_rated(node))
    ) and current.is_untitled


def _leading_place(line: Node, body: list[Node]) -> str | None:
    """Return the place, if a line gives nothing else and stands before a finding's rating."""
    if line.kind != LINE or _is_field(line) or not (place := places.alone_in(line.text)):
        return None
    after = next((node for node in body if node.start > line.start), None)
    return place if after and _is_rated(after) else None


def _is_place_of_findings(heading: Node) -> bool:
    """Say whether a title only gives the place of the rated findings under it."""
    rated = (node for node in heading.children if _is_rated(node) and not _is_field(node))
    return bool(places.alone_in(heading.text)) and any(rated)


def _is_rated(node: Node) -> bool:
    mark = rating_in_title(node.text, node.start, node.offset)
    return mark is not None and _rates(mark, node, None)


def _begins_block(node: Node, siblings: list[Node]) -> bool:
    """Say whether a label is the first of several, of which one rates or types a finding."""
    after = (sibling for sibling in siblings if sibling.start >= node.start)
    block = islice(takewhile(lambda n: n is node or (_is_field(n) and not n.opens), after), 8)
    fields = {label.field for line in block for label in labels_of(line)}
    return "severity" in fields or {"file", "line", "type"} <= fields


def _is_suggestion(node: Node, current: Span | None) -> bool:
    """Say whether a `Suggestion:` is a finding of its own, and not the fix of the one before."""
    if not re.match(r"(?i)\W*+suggestion\b", node.text):
        return False
    if current is None:
        return True
    is_sibling = current.node.kind == node.kind and bool(current.marks)
    return is_sibling and ("SUGGESTION" in node.text or bool(places.first_place([node.text])))


def _rates(mark: Mark, node: Node, current: Span | None) -> bool:
    """Say whether a rating in running text or a list makes a finding of it."""
    leads = mark.around[0] == 0
    if not mark.is_plain or _is_choice(mark, node) or wording.recites_scale(node.text):
        return False
    if leads and (node.runs_on or wording.speaks_of_many(node.text[mark.around[1] :])):
        return False
    if node.kind == LINE and not leads:
        if places.begins_with_line(node.text) or wording.is_conventional(node.text):
            return True
        is_tagged = node.text[mark.around[0]] == "[" or places.begins_with_place(node.text)
        return _is_titled(node) or (is_tagged and (current is None or current.node.kind == LINE))
    after = node.text[mark.start - node.offset + len(mark.word) :]
    is_wrapped = node.kind == LINE and not node.opens and mark.word.islower()
    is_wrapped = is_wrapped and not wording.is_conventional(node.text)
    if is_wrapped and not re.match(r"\**[:\]]", after):
        return False
    if mark.is_weak and not mark.word.isupper() and "[" not in node.text[: mark.around[1]]:
        if leads:
            return _is_suggestion(node, current) or (mark.name == "important" and current is None)
        return mark.name != "required"
    return True


def _is_good_news(heading: Node, title: str) -> bool:
    fields = {label.field for child in heading.children for label in labels_of(child)}
    topic, *rest = map(str.strip, re.split(rf":|{DASH}", title, maxsplit=1))
    is_empty = rest and wording.is_caption(topic) and wording.is_nothing(rest[0])
    is_good = is_empty or wording.is_nothing(title) or wording.is_praise(title)
    mark = rating_in_title(heading.text, heading.start, heading.offset)
    is_tagged = mark is not None and mark.is_plain and mark.around[0] > 0
    return bool(is_good) and not is_tagged and not fields & {"severity", "fix", "description"}


def _finds_none(title: str) -> bool:
    """Say whether a title reports nothing, as `Code smells: none` does."""
    topic, _, rest = title.partition(": ")
    return len(topic.split()) <= 4 and bool(re.fullmatch(r"(?i)none(?: \w+ed| found)?\W*+", rest))


def _is_choice(mark: Mark, node: Node) -> bool:
    """Say whether a rating word picks an option, as in `Option 1 (recommended)`."""
    is_tag = "[" in node.text[mark.around[0] : mark.around[1]]
    is_tag = is_tag or (
        mark.name == "optional" and not mark.around[0] and bool(places.first_place([node.text]))
    )
    return mark.name in ("recommended", "optional") and not is_tag


def _rates_heading(mark: Mark, node: Node, scope: Scope) -> bool:
    """Say whether a word rates its heading: in `Critical SQL injection`, but not in `Critical
    path`.
    """
    if mark.is_plain:
        return not _is_choice(mark, node) or scope.lists_findings
    is_term = re.match(r"(?i)\W*+(?:paths?|sections?|files?|flows?)\b", node.text[mark.around[1] :])
    return (mark.is_ours or mark.word.isupper()) and not (scope.mark or is_term or node.level == 1)


def _holds_findings(node: Node, mark: Mark | None) -> bool:
    """Say whether a heading only groups what is under it, by topic, file or urgency."""
    if any(_is_finding_title(child) for child in node.children):
        return True
    body = [child for child in node.children if child.kind != HEADING]
    if places.file_titled(wording.plain(node.text)) and any(
        places.begins_with_line(n.text) and not _is_field(n) for n in body
    ):
        return True
    items = [child for child in body if child.kind == ITEM]
    if mark and items and wording.names_many(node.text[: mark.around[0]]):
        return not any(map(_is_field, body))
    if not body or body[0].kind not in (ITEM, ROW) or any(map(_is_field, body)):
        return False
    if mark:
        rest = node.text[mark.around[1] :]
        return bool(wording.is_advice(rest) or re.match(r", [a-z]+ [a-z ]++$", rest))
    is_topic = len(wording.plain(node.text).split()) <= 3 and not wording.number_in(node.text)
    return is_topic or bool(places.file_titled(node.text))


def _has_passed(heading: Node) -> bool:
    passes = r"(?:[:\u2192\u2705\u2013\u2014]|->)\W{0,4}PASS(?:ED)?\b"
    is_praised = "\u2705" in heading.text and re.search(r"\b(?:EXCELLENT|GOOD)\b", heading.text)
    return bool(is_praised or re.search(passes, heading.text))


def _is_clear(heading: Node) -> bool:
    """Say whether all that a heading has to say is that a check passed."""
    first = heading.children[0].text if heading.children else ""
    return bool(
        _has_passed(heading) or _says_passed(first) or re.match(r"\W*+None\b(?:[.!]|\W*+$)", first)
    )


def _is_in_place(mark: Mark, node: Node, scope: Scope) -> bool:
    """Say whether a rating is of a defect. Outside a list of findings, `Coverage (high)` is not."""
    if scope.is_recap and re.match(r"(?i)\W*+low.risk\b", node.text):
        return False
    if mark.around[0] == 0 or mark.is_ours or scope.mark or scope.lists_findings or scope.file:
        return True
    is_explained = node.text.startswith("**") and len(node.text[mark.around[1] :].split()) > 7
    if wording.is_conventional(node.text) or (is_explained and not mark.is_weak):
        return True
    return places.is_named_in(node.text) or node.text[mark.around[0]] == "[" or mark.word.isupper()


def _is_finding_title(node: Node) -> bool:
    if node.kind != HEADING or wording.field_named(wording.plain(node.text)):
        return False
    has_place = any(x.field in ("file", "location") for n in node.children for x in labels_of(n))
    is_told = wording.number_in(node.text) or any(map(_states_problem, node.children))
    return has_place or (node.is_true_heading and bool(is_told))


def _breaks_in(node: Node, span: Span) -> bool:
    """Say whether `node` begins another finding inside `span`."""
    if node.kind == ROW and labels_of(node):
        return False
    if node.kind == ROW:
        return any((m := rating_in_value(c, 0, 0)) and m.is_ours for _, c in node.cells) or (
            node.opens and any(wording.plain(c).lower() == "severity" for _, c in node.cells)
        )
    if _is_rated_title(node.text) and _is_rated_title(span.node.text):
        return True
    if node.kind == CODE or _is_field(node) or (node.kind == LINE and span.awaits_value):
        return False
    title = wording.plain(node.text)
    if node.is_fold and not wording.is_part(title) and wording.group_rating(title):
        return True
    mark = rating_in_title(node.text, node.start, node.offset)
    if mark is None or not mark.is_plain or not _rates(mark, node, span):
        return False
    if node.kind == HEADING:
        return (node.is_true_heading and not node.is_fold) or not mark.is_weak
    return mark.around[0] == 0 and (mark.is_ours or mark.word.isupper())
