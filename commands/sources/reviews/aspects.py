"""A verdict given aspect by aspect, as `Spec compliance: PASS` and `Code quality: approved`."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from loop_ledger.commands.sources.reviews import wording
from loop_ledger.commands.sources.reviews.outline import HEADING, ROW, Node
from loop_ledger.commands.sources.reviews.scale import DASH, pattern
from loop_ledger.commands.sources.reviews.stances import (
    APPROVED,
    QUALIFIED,
    REJECTED,
    is_plain_approval,
    stance_of,
)

_TICK, _CROSS = "\u2705", "\u274c"
_ASPECT = pattern(rf"[^\w]*+([a-z][\w /&-]{{2,30}}?)\**+\s?(?::|\||{DASH})(.*)").fullmatch
_IS_VERDICT = pattern(r"(?:(?:final|review|overall) )?verdicts?:?").fullmatch
_OF_SPEC = pattern(r"spec(?: compliance)?(?: verdict)?").fullmatch
_OF_QUALITY = pattern(r"(?:(?:task|code) )?quality(?: verdict)?").fullmatch
_IS_RULING = pattern(r"\W*+(?:approved|needs|changes)").match


class Aspect(NamedTuple):
    stance: str
    line: int
    is_plain: bool


def joint_stance(root: Node) -> Aspect | None:
    """Return the aspect that decides. Every aspect must pass."""
    for heading in root.walk():
        if heading.kind == HEADING and _IS_VERDICT(wording.plain(heading.text)):
            rated = [(said[2], node.start) for node in heading.children if (said := _said(node))]
            if len(rated) > 1 and all(_stance(value) for value, _ in rated[:2]):
                return _worst(rated)
    spec = [(value, line) for value, line in _values(root, _OF_SPEC) if _stance(value)]
    if failed := [(value, line) for value, line in spec if _stance(value) == REJECTED]:
        return _worst(failed)
    quality = [(value, line) for value, line in _values(root, _OF_QUALITY) if _IS_RULING(value)]
    return _worst([*spec, *quality]) if spec and quality else None


def _values(root: Node, is_named: Callable[[str], object]) -> Iterator[tuple[str, int]]:
    """What stands beside an aspect's name, or first under it."""
    for node in root.walk():
        if (said := _said(node)) and is_named(said[1]):
            yield said[2], node.start
        elif node.kind == HEADING and node.children and is_named(wording.plain(node.text)):
            yield node.children[0].text, node.children[0].start


def _said(node: Node) -> re.Match[str] | None:
    return None if node.kind == ROW and node.opens else _ASPECT(node.text)


def _words(value: str) -> str:
    words = wording.plain(value).rstrip("| ")
    if _TICK in value[:8]:
        return re.sub(r"(?i)^(?:(?:spec )?(?:compliant|met)\b|$)", "pass", words)
    return words


def _stance(value: str) -> str | None:
    if _CROSS in value[:8]:
        return REJECTED
    return stance_of(_words(value), is_firm=True, is_verdict=False)


def _worst(rated: Sequence[tuple[str, int]]) -> Aspect:
    """An aspect that neither passes nor fails qualifies the approval."""
    aspects = [
        Aspect(_stance(value) or QUALIFIED, line, is_plain_approval(_words(value)))
        for value, line in rated
    ]
    order = [APPROVED, QUALIFIED, REJECTED]
    return max(aspects, key=lambda each: (order.index(each.stance), not each.is_plain, each.line))
