"""What marks a heading, an item or a line as a finding, or as a part of one."""

import re
from itertools import islice, takewhile

from loop_ledger.commands.sources.reviews import places, tone, wording
from loop_ledger.commands.sources.reviews.outline import CODE, HEADING, ITEM, LINE, ROW, Node
from loop_ledger.commands.sources.reviews.scale import (
    DASH,
    WORD,
    Mark,
    pattern,
    rating_in_title,
    rating_in_value,
)
from loop_ledger.commands.sources.reviews.spans import Scope, Span, labels_of

_is_rated_title = pattern(rf"[^\w*]*+\*\*\W*+{WORD}: [^*]++\*\*\s*+").fullmatch
says_passed = re.compile(r"[\s*]*+(?:[\u2705\u2713]|PASS\b)").match


def is_field(node: Node) -> bool:
    return wording.field_in(node.text) is not None


def finds_fault(node: Node) -> bool:
    return tone.balance(" ".join(part.text for part in node.walk() if part.kind != CODE)) > 0


def states_problem(node: Node) -> bool:
    return bool(re.match(r"(?i)\W*+(?:issue|problem|bug|concern)\**+:(?!\W*+none)", node.text))


def is_titled(node: Node) -> bool:
    """A paragraph that begins in bold, or with an id."""
    if node.kind != LINE or is_field(node) or node.text.rstrip("*_ ").endswith(":"):
        return False
    is_id = re.match(
        r"\W*+[A-Z]{1,4}-?[0-9]{1,3}[.:\]]|[0-9]\.[0-9]{1,2} [-\u2013\u2014] ", node.text
    )
    return bool(is_id or (node.opens and node.text.startswith("**")))


def is_subtitle(node: Node) -> bool:
    return node.kind == HEADING and not wording.is_caption(wording.plain(node.text))


def is_next_item(node: Node, current: Span) -> bool:
    return node.kind == current.node.kind == ITEM and not is_field(node)


def is_numbered(node: Node) -> bool:
    return bool(wording.number_in(node.text) or places.first_place([node.text]))


def belongs_to(node: Node, current: Span) -> bool:
    """Whether a heading is the title of the finding above it, or a part that it folds away."""
    if node.is_fold:
        return bool(wording.is_part(wording.plain(node.text))) and not breaks_in(node, current)
    return (node.is_bold_title or (is_titled(node) and not _is_rated(node))) and current.is_untitled


def leading_place(line: Node, body: list[Node]) -> str | None:
    """The place, if a line gives nothing else and stands before a finding's rating."""
    if line.kind != LINE or is_field(line) or not (place := places.alone_in(line.text)):
        return None
    after = next((node for node in body if node.start > line.start), None)
    return place if after and _is_rated(after) else None


def is_place_of_findings(heading: Node) -> bool:
    """Whether a title only gives the place of the rated findings under it."""
    rated = (node for node in heading.children if _is_rated(node) and not is_field(node))
    return bool(places.alone_in(heading.text)) and any(rated)


def _is_rated(node: Node) -> bool:
    mark = rating_in_title(node.text, node.start, node.offset)
    return mark is not None and rates(mark, node, None)


def begins_block(node: Node, siblings: list[Node]) -> bool:
    """Whether a label is the first of several in a row, of which one rates or types a finding."""
    after = (sibling for sibling in siblings if sibling.start >= node.start)
    block = islice(takewhile(lambda n: n is node or (is_field(n) and not n.opens), after), 8)
    fields = {label.field for line in block for label in labels_of(line)}
    return "severity" in fields or {"file", "line", "type"} <= fields


def is_suggestion(node: Node, current: Span | None) -> bool:
    """`Suggestion:` is a finding of its own, unless it is the fix of the one before."""
    if not re.match(r"(?i)\W*+suggestion\b", node.text):
        return False
    if current is None:
        return True
    is_sibling = current.node.kind == node.kind and bool(current.marks)
    return is_sibling and ("SUGGESTION" in node.text or bool(places.first_place([node.text])))


def rates(mark: Mark, node: Node, current: Span | None) -> bool:
    """Whether a rating in running text or a list makes a finding of it."""
    leads = mark.around[0] == 0
    if not mark.is_plain or is_choice(mark, node) or wording.recites_scale(node.text):
        return False
    if leads and (node.runs_on or wording.speaks_of_many(node.text[mark.around[1] :])):
        return False
    if node.kind == LINE and not leads:
        if places.begins_with_line(node.text) or wording.is_conventional(node.text):
            return True
        is_tagged = node.text[mark.around[0]] == "[" or places.begins_with_place(node.text)
        return is_titled(node) or (is_tagged and (current is None or current.node.kind == LINE))
    after = node.text[mark.start - node.offset + len(mark.word) :]
    is_wrapped = node.kind == LINE and not node.opens and mark.word.islower()
    is_wrapped = is_wrapped and not wording.is_conventional(node.text)
    if is_wrapped and not re.match(r"\**[:\]]", after):
        return False
    if mark.is_weak and not mark.word.isupper() and "[" not in node.text[: mark.around[1]]:
        if leads:
            return is_suggestion(node, current) or (mark.name == "important" and current is None)
        return mark.name != "required"
    return True


def is_good_news(heading: Node, title: str) -> bool:
    fields = {label.field for child in heading.children for label in labels_of(child)}
    topic, *rest = map(str.strip, re.split(rf":|{DASH}", title, maxsplit=1))
    is_empty = rest and wording.is_caption(topic) and wording.is_nothing(rest[0])
    is_good = is_empty or wording.is_nothing(title) or wording.is_praise(title)
    mark = rating_in_title(heading.text, heading.start, heading.offset)
    is_tagged = mark is not None and mark.is_plain and mark.around[0] > 0
    return bool(is_good) and not is_tagged and not fields & {"severity", "fix", "description"}


def finds_none(title: str) -> bool:
    """As in `Code smells: none`."""
    topic, _, rest = title.partition(": ")
    return len(topic.split()) <= 4 and bool(re.fullmatch(r"(?i)none(?: \w+ed| found)?\W*+", rest))


def is_choice(mark: Mark, node: Node) -> bool:
    """As in `Option 1 (recommended)`."""
    is_tag = "[" in node.text[mark.around[0] : mark.around[1]]
    is_tag = is_tag or (
        mark.name == "optional" and not mark.around[0] and bool(places.first_place([node.text]))
    )
    return mark.name in ("recommended", "optional") and not is_tag


def rates_heading(mark: Mark, node: Node, scope: Scope) -> bool:
    """`### Critical SQL injection` is rated. `Critical path` and `High latency` are not."""
    if mark.is_plain:
        return not is_choice(mark, node) or scope.lists_findings
    is_term = re.match(r"(?i)\W*+(?:paths?|sections?|files?|flows?)\b", node.text[mark.around[1] :])
    return (mark.is_ours or mark.word.isupper()) and not (scope.mark or is_term or node.level == 1)


def holds_findings(node: Node, mark: Mark | None) -> bool:
    """Whether a heading only groups what is under it, by topic, file or urgency."""
    if any(_is_finding_title(child) for child in node.children):
        return True
    body = [child for child in node.children if child.kind != HEADING]
    if places.file_titled(wording.plain(node.text)) and any(
        places.begins_with_line(n.text) and not is_field(n) for n in body
    ):
        return True
    items = [child for child in body if child.kind == ITEM]
    if mark and items and wording.names_many(node.text[: mark.around[0]]):
        return not any(map(is_field, body))
    if not body or body[0].kind not in (ITEM, ROW) or any(map(is_field, body)):
        return False
    if mark:
        rest = node.text[mark.around[1] :]
        return bool(wording.is_advice(rest) or re.match(r", [a-z]+ [a-z ]++$", rest))
    is_topic = len(wording.plain(node.text).split()) <= 3 and not wording.number_in(node.text)
    return is_topic or bool(places.file_titled(node.text))


def has_passed(heading: Node) -> bool:
    passes = r"(?:[:\u2192\u2705\u2013\u2014]|->)\W{0,4}PASS(?:ED)?\b"
    is_praised = "\u2705" in heading.text and re.search(r"\b(?:EXCELLENT|GOOD)\b", heading.text)
    return bool(is_praised or re.search(passes, heading.text))


def is_clear(heading: Node) -> bool:
    """Whether all that a heading has to say is that a check passed."""
    first = heading.children[0].text if heading.children else ""
    return bool(
        has_passed(heading) or says_passed(first) or re.match(r"\W*+None\b(?:[.!]|\W*+$)", first)
    )


def is_in_place(mark: Mark, node: Node, scope: Scope) -> bool:
    """Outside a list of findings, `Coverage (high)` and `name (required)` rate no defect."""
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
    is_told = wording.number_in(node.text) or any(map(states_problem, node.children))
    return has_place or (node.is_true_heading and bool(is_told))


def breaks_in(node: Node, span: Span) -> bool:
    if node.kind == ROW and labels_of(node):
        return False
    if node.kind == ROW:
        return any((m := rating_in_value(c, 0, 0)) and m.is_ours for _, c in node.cells) or (
            node.opens and any(wording.plain(c).lower() == "severity" for _, c in node.cells)
        )
    if _is_rated_title(node.text) and _is_rated_title(span.node.text):
        return True
    if node.kind == CODE or is_field(node) or (node.kind == LINE and span.awaits_value):
        return False
    title = wording.plain(node.text)
    if node.is_fold and not wording.is_part(title) and wording.group_rating(title):
        return True
    mark = rating_in_title(node.text, node.start, node.offset)
    if mark is None or not mark.is_plain or not rates(mark, node, span):
        return False
    if node.kind == HEADING:
        return (node.is_true_heading and not node.is_fold) or not mark.is_weak
    return mark.around[0] == 0 and (mark.is_ours or mark.word.isupper())
