"""Finds what a review decides. Whatever leaves room for doubt does not approve."""

import re
from collections.abc import Iterator

import msgspec

from loop_ledger.commands.sources.reviews import wording
from loop_ledger.commands.sources.reviews.outline import CODE, HEADING, ITEM, ROW, Node, Outline
from loop_ledger.commands.sources.reviews.scale import DASH, pattern
from loop_ledger.commands.sources.reviews.stances import (
    APPROVED,
    HEDGED,
    REJECTED,
    approves,
    forbids,
    sets_condition,
    stance_of,
)

_UNCLEAR = "neither approves nor rejects"
# A `Status:` or a `Recommendation:` may be about anything. A `Verdict:` is about the change.
_PROSE, _LOOSE, _LABELLED = range(3)

_LOOSE_NAMES = (
    "status|result|recommendation|assessment|conclusion|outcome|approval|sign-?off|review"
)
_OF_THE_WHOLE = "final|overall|review|merge|revised|updated|my|pr|approval"
_NAMES = (
    r"(?P<question>(?:ready|safe|ok) (?:to|for) (?:merge|ship)|approved?|mergeable)"
    rf"|(?P<firm>(?:[\w-]++ ){{0,2}}?verdict|decision|overall|overall correctness"
    rf"|(?:(?:{_OF_THE_WHOLE}) ){{1,2}}(?:{_LOOSE_NAMES}|decision))"
    rf"|(?:{_LOOSE_NAMES})"
)
_OPENS_A_RULING = pattern(r"the |this |ready |i |(?:approved|lgtm)\W*+$").match
_NOT_ITS_OWN = pattern(
    r"\b(?:previous\w*+|prior|earlier|original|initial|old|last|expected|example"
    r"|if|unless|until|when|once|that|whose|any|no)\b"
).search
_SUMS_UP = pattern(r"overall\b|final (?:verdict|decision|recommendation)").match
_NEW_ROUND = (
    r"re-?review\w*+|(?:second|third|2nd) (?:pass|review|round|look)"
    r"|(?:round|cycle|pass|iteration) [2-9]"
)
_LOOKS_AGAIN = pattern(
    rf"\b(?:{_NEW_ROUND}|^(?:update\w*+|addendum|revised)\b|after (?:the )?(?:fix|new commit)\w*+"
    r"|(?:now|been) (?:fixed|resolved|addressed))"
).search


class _Statement(msgspec.Struct):
    stance: str
    rank: int
    line: int


class Ruling(msgspec.Struct):
    verdict: str | None  # None does not approve.
    notice: str | None = None
    is_stated: bool = True
    last_round: int = 0  # The heading from which a later round approves what an earlier rejected.


def ruling_of(outline: Outline, role: str, in_findings: set[int]) -> Ruling:
    said = list(_Statements(outline, role, in_findings).under(outline.root))
    if not said:
        return Ruling(None, is_stated=False)
    last = max(said, key=lambda statement: (statement.rank, statement.line))
    if last.stance in (HEDGED, _UNCLEAR):
        return Ruling(
            None, f"the verdict of line {last.line + 1} {last.stance}, so it does not approve"
        )
    if last.stance == REJECTED:
        rival = next((s for s in said if s.stance == APPROVED and s.rank > _PROSE), None)
        if rival is None:
            return Ruling(REJECTED)
        return Ruling(REJECTED, f"line {rival.line + 1} approves, but line {last.line + 1} rejects")
    for other in said:
        if other.stance in (REJECTED, HEDGED) and not _is_superseded(other, last, outline):
            does = "rejects" if other.stance == REJECTED else "sets a condition"
            lines = f"line {last.line + 1} approves, but line {other.line + 1} {does}"
            return Ruling(None, f"{lines}, so it does not approve")
    rejected = max((other.line for other in said if other.stance == REJECTED), default=last.line)
    rounds = (
        node.start
        for node in outline.root.walk()
        if node.is_true_heading and rejected < node.start <= last.line
        if re.search(_NEW_ROUND, node.text, re.IGNORECASE)
    )
    return Ruling(APPROVED, last_round=next(rounds, 0))


def _is_superseded(other: _Statement, last: _Statement, outline: Outline) -> bool:
    """Two parts of a change may each have a verdict. Only a later look replaces a rejection."""
    if other.line > last.line:
        return False
    between = outline.lines[other.line + 1 : last.line + 1]
    if other.rank == _PROSE or any(_LOOKS_AGAIN(_words(line)) for line in between):
        return True
    return other.stance == REJECTED and any(_SUMS_UP(_words(line)) for line in between)


def _words(text: str) -> str:
    text = re.sub(r"~~[^~]*+~~|:[a-z_]{3,}+:|^\s*+\[[xX]\]", "", text[:1000])
    text = wording.plain(text).replace("_", " ").replace("\u2019", "'")
    return re.sub(r"^[\W_]++", "", wording.unnumbered(text))


class _Statements:
    def __init__(self, outline: Outline, role: str, in_findings: set[int]) -> None:
        self._lines, self._in_findings = outline.lines, in_findings
        self._label = pattern(
            rf"(?:{_NAMES}|(?P<role>{re.escape(role)}))(?: \([^()]*+\))?"
            rf"\s*+(?:$|(?:[:=?|\u2192]|{DASH}|(?<=verdict )(?:is )?(?=(?-i:[A-Z]{{4}}))):?)"
        ).match

    def under(self, parent: Node) -> Iterator[_Statement]:
        nodes = [node for node in parent.children if node.kind != CODE]
        for place, node in enumerate(nodes):
            if node.text.startswith(("[ ]", "<!--")):
                continue
            below = [*node.children, *nodes[place + 1 : place + 5]]
            said = self._statement(node, [n for n in below if n.kind != CODE])
            if said := said or self._last_sentence(node, parent):
                yield said
            for statement in self.under(node):
                # An approval that is only quoted from an earlier review approves nothing now.
                if node.level > 1 and statement.stance == APPROVED and _is_history(node):
                    continue
                yield statement

    def _statement(self, node: Node, below: list[Node]) -> _Statement | None:
        text, line = _words(node.text), node.start
        in_finding = line in self._in_findings
        if not (label := self._label(text)):
            return self._of_prose(node, text, in_finding)
        if _NOT_ITS_OWN(label[0]):
            return None
        value = _words(text[label.end() :]).rstrip("| ")
        is_firm = bool(label["firm"] or label["role"] or (label["question"] and value))
        is_inline = bool(value)
        if not value and label["question"] and "?" not in text and ":" not in text:
            return self._of_prose(node, text, in_finding)
        if not value and (chosen := [n for n in below if not n.text.startswith("[ ]")]):
            is_firm = is_firm or bool(label["question"])
            node, below = chosen[0], chosen[1:]
            value, line = _words(node.text), node.start
            if self._label(value) and not approves(value):
                return None
        if node.text.startswith("STATUS:") and not any(map(str.strip, self._lines[line + 1 :])):
            return None  # ArcheFlow's closing line.
        takes_pass = is_firm or (node.kind == HEADING and node.level <= 2 and is_inline)
        stance = stance_of(value, is_firm=takes_pass, is_verdict="verdict" in label[0].lower())
        if label["question"] and value.lower().startswith("with "):
            stance = HEDGED
        if stance == APPROVED and below and _goes_on_to_hedge(below[0]):
            stance = HEDGED
        if stance is None and forbids(value):
            stance = REJECTED
        if stance is None:
            is_verdict = is_inline and "verdict" in label[0].lower() and "\u2705" not in node.text
            return (
                _Statement(_UNCLEAR, _LABELLED, line)
                if is_verdict and not in_finding and node.kind != ROW
                else None
            )
        if in_finding and stance == APPROVED and not (is_firm and approves(value)) and node.offset:
            return None
        return _Statement(stance, _LABELLED if is_firm else _LOOSE, line)

    def _last_sentence(self, node: Node, heading: Node) -> _Statement | None:
        """A conclusion may end in its verdict: `All tests pass. The verdict is APPROVE.`"""
        if node.kind == ROW or node.start in self._in_findings:
            return None
        before, _, sentence = _words(node.text[-1000:]).rpartition(". ")
        label = self._label(sentence)
        is_labelled = before and label and label["firm"] and not _NOT_ITS_OWN(label[0])
        if label and is_labelled:
            stance = stance_of(_words(sentence[label.end() :]), is_firm=True, is_verdict=True)
        elif self._label(_words(heading.text)) and _OPENS_A_RULING(sentence):
            stance = stance_of(sentence, is_firm=False, is_verdict=False)
        else:
            return None
        if stance == APPROVED and (sets_condition(before) or forbids(before)):
            stance = HEDGED
        return _Statement(stance, _LOOSE if is_labelled else _PROSE, node.start) if stance else None

    def _of_prose(self, node: Node, text: str, in_finding: bool) -> _Statement | None:
        if node.kind == ROW:
            return None
        if text.startswith(REJECTED) or (forbids(text) and not in_finding):
            return _Statement(REJECTED, _PROSE, node.start)
        stance = stance_of(text, is_firm=False, is_verdict=False)
        is_shouted = text[:4].isupper()
        is_set_apart = node.kind == HEADING or node.text.startswith(("**", "[x]", "[X]"))
        if stance == REJECTED and text.rstrip().endswith(":"):
            return None
        if stance == APPROVED and not (
            is_shouted or re.match("(?i)(?:i )?approved?\\b|ready to merge", text)
        ):
            return None
        if stance and (is_shouted or ((is_set_apart or node.opens) and not in_finding)):
            is_part = node.kind == ITEM and stance == APPROVED and not node.text.startswith("[")
            return None if is_part else _Statement(stance, _PROSE, node.start)
        return None


def _is_history(heading: Node) -> bool:
    return bool(
        re.match(r"(?i)(?:previous|prior|earlier) (?:review|verdict|round)", _words(heading.text))
    )


def _goes_on_to_hedge(node: Node) -> bool:
    return node.kind != HEADING and bool(
        re.match(
            r"(?i)(?:provided|on (?:the )?condition|subject to|conditions?\b(?!\W*+none)|only "
            r"(?:if|after|once)"
            r"|as long as|(?:this )?approval is (?:conditional|contingent|subject))",
            _words(node.text),
        )
    )
