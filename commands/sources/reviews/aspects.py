"""A verdict given aspect by aspect, as `Spec compliance: PASS` and `Code quality: approved`."""

import re
from collections.abc import Callable, Iterator, Sequence

from loop_ledger.commands.sources.reviews import wording
from loop_ledger.commands.sources.reviews.outline import HEADING, ROW, Node
from loop_ledger.commands.sources.reviews.scale import DASH, pattern
from loop_ledger.commands.sources.reviews.stances import APPROVED, HEDGED, REJECTED, stance_of

_TICK, _CROSS = "\u2705", "\u274c"
_ASPECT = pattern(rf"[^\w]*+([a-z][\w /&-]{{2,30}}?)\**+\s?(?::|\||{DASH})(.*)").fullmatch
_IS_VERDICT = pattern(r"(?:(?:final|review|overall) )?verdicts?:?").fullmatch
_OF_SPEC = pattern(r"spec(?: compliance)?(?: verdict)?").fullmatch
_OF_QUALITY = pattern(r"(?:(?:task|code) )?quality(?: verdict)?").fullmatch
_IS_RULING = pattern(r"\W*+(?:approved|needs|changes)").match


def joint_stance(root: Node) -> tuple[str, int] | None:
    """With its line. Every aspect must pass."""
    for heading in root.walk():
        if heading.kind == HEADING and _IS_VERDICT(wording.plain(heading.text)):
            rated = [(_stance(said[2]), n.start) for n in heading.children if (said := _said(n))]
            if len(rated) > 1 and all(stance for stance, _ in rated[:2]):
                return _worst(rated)
    spec = [(_stance(value), line) for value, line in _values(root, _OF_SPEC)]
    if failed := [said for said in spec if said[0] == REJECTED]:
        return _worst(failed)
    quality = [(_stance(v), line) for v, line in _values(root, _OF_QUALITY) if _IS_RULING(v)]
    is_whole = quality and any(stance for stance, _ in spec)
    return _worst([*(said for said in spec if said[0]), *quality]) if is_whole else None


def _values(root: Node, is_named: Callable[[str], object]) -> Iterator[tuple[str, int]]:
    """What stands beside an aspect's name, or first under it."""
    for node in root.walk():
        if (said := _said(node)) and is_named(said[1]):
            yield said[2], node.start
        elif node.kind == HEADING and node.children and is_named(wording.plain(node.text)):
            yield node.children[0].text, node.children[0].start


def _said(node: Node) -> re.Match[str] | None:
    return None if node.kind == ROW and node.opens else _ASPECT(node.text)


def _stance(value: str) -> str | None:
    if _CROSS in value[:8]:
        return REJECTED
    words = wording.plain(value).rstrip("| ")
    if _TICK in value[:8] and re.match(r"(?i)(?:spec )?(?:compliant|met)\b|$", words):
        return APPROVED
    return stance_of(words, is_firm=True, is_verdict=False)


def _worst(rated: Sequence[tuple[str | None, int]]) -> tuple[str, int]:
    """An aspect that neither passes nor fails is a hedge."""
    said = [(stance or HEDGED, line) for stance, line in rated]
    return max(said, key=lambda each: ([APPROVED, HEDGED, REJECTED].index(each[0]), each[1]))
