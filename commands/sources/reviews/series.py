"""Findings that nothing rates or lists, known by the company that they keep.

A writer gives all findings one form. So a title is a finding if it continues the numbering of one
in the same form, if a rated row sums it up, or if it points at a line and finds fault with it.
"""

import re

from loop_ledger.commands.sources.reviews import places, scale, tone, wording
from loop_ledger.commands.sources.reviews.outline import HEADING, ITEM, ROW, Node, Outline
from loop_ledger.commands.sources.reviews.spans import Span, labels_of

_BEYOND_DOUBT = 4
_IS_CALLED_ONE = re.compile(r"(?i)\W*+(?:issue|finding|bug|problem) #?[0-9]{1,2}\b").match
_TAGGED = re.compile(r"\W*?\[[A-Z][A-Za-z -]{2,}+\](?!\()").match


def overlooked(
    titles: list[Node], spans: list[Span], outline: Outline, *, approves: bool
) -> set[int]:
    """The lines of those `titles` that are findings too."""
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
        _number(span.node.cells[0][1]): span.value("description")
        for span in spans
        if span.node.kind == ROW and span.mark
    }
    titles = [title for title in titles if title.start in texts]
    # An approval mostly tells of faults that the change mends, and a writer who rates, rates all.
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
            if number := _number(node.text):
                form = (node.kind, node.level, number[0])
                before, was_finding = last.get(form, (0, False))
                step = number[1] - before if order is nodes else before - number[1]
                is_next = was_finding and step == 1 and node.start in texts
                if is_next and _may_follow(node, texts[node.start]):
                    found.add(node.start)
                last[form] = number[1], node.start in known or node.start in found
    return found


def has_lettered_ids(outline: Outline) -> bool:
    """Whether titles are numbered in several series, and no `P1` among them stands twice."""
    ids = (re.match(r"\W*+([A-Z]{1,2})[0-9]++\b", n.text) for n in outline.root.walk() if n.level)
    found = [id for id in ids if id]
    ranks = [id[0] for id in found if id[1] == "P"]
    return len({id[1] for id in found}) > 2 and len(ranks) == len(set(ranks))


def _number(title: str) -> tuple[str, int] | None:
    """`CR-02` is the second of the series `cr`."""
    match = re.fullmatch(r"(.*?)([0-9]++)", wording.number_in(title) or "")
    return (match[1], int(match[2])) if match else None


def _is_summed_up(title: Node, rows: dict[tuple[str, int] | None, str]) -> bool:
    number = _number(title.text)
    if not number or number not in rows or title.kind == ITEM:
        return False
    return bool(number[0]) or len(wording.words(title.text) & wording.words(rows[number])) > 1


def _points_at_fault(title: Node, text: str, least: int) -> bool:
    """`least` is how clearly it must find fault."""
    lines = text.splitlines()[:3]
    if not places.first_place(lines):
        return False
    if _TAGGED(title.text) or (title.is_true_heading and scale.colour_in(title.text[:12])):
        return True
    if any(x.field in ("file", "location") for node in title.children for x in labels_of(node)):
        return tone.balance(text) >= least
    is_topic = len(wording.words(title.text)) < 3 and not places.is_named_in(title.text)
    if title.kind == HEADING and is_topic:
        return False
    is_bold = title.text.startswith("**") and places.first_place(lines[:1])
    is_set_off = is_bold or _number(title.text) or places.begins_with_place(title.text)
    return bool(is_set_off) and tone.balance(text) > least


def _may_follow(title: Node, text: str) -> bool:
    if title.kind == ITEM and not ("**" in title.text[:8] or places.first_place([text])):
        return bool(title.children) and tone.balance(text) >= 0
    least = 1 if title.kind == ITEM or title.level == 2 else 0
    return tone.balance(text) >= least
