"""Finds what a review decides. Whatever leaves room for doubt does not approve."""

import re
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto

import msgspec

from loop_ledger.commands.sources.reviews import wording
from loop_ledger.commands.sources.reviews.outline import CODE, HEADING, ITEM, ROW, Node, Outline
from loop_ledger.commands.sources.reviews.scale import DASH, pattern
from loop_ledger.commands.sources.reviews.stances import (
    APPROVED,
    QUALIFIED,
    REJECTED,
    approves,
    closing_stance,
    demands_first,
    forbids,
    is_plain_approval,
    stance_of,
)

_UNCLEAR = "neither approves nor rejects"
# A `Status:` or a `Recommendation:` may be about anything. A `Verdict:` is about the change.
_PROSE = 0
_LOOSE = 1
_LABELLED = 2

_LOOSE_NAMES = (
    "status|result|recommendation|assessment|conclusion|outcome|approval|sign-?off"
    "|(?:code |pr )?review"
)
_OF_THE_WHOLE = "final|overall|review|merge|revised|updated|my|pr|approval"
_NAMES = (
    r"(?P<question>(?:ready|safe|ok) (?:to|for) (?:merge|ship)|mergeable|merge readiness"
    r"|approved?(?=\W*+(?:$|(?:yes|no(?! \w)|not|pending|with fixes)\b)| ?[?|=]|: ?\S++\W*+$))"
    r"|(?P<firm>(?:[\w-]++ ){0,2}?verdict|decision|overall|overall correctness|gate(?: decision)?"
    rf"|(?:(?:{_OF_THE_WHOLE}) ){{1,2}}(?:{_LOOSE_NAMES}|decision))"
    rf"|(?:{_LOOSE_NAMES})"
)
_OPENS_A_RULING = pattern(
    r"the |this |ready |i |(?:approved?|approving|lgtm)(?: with [\w -]++)?\W*+$"
).match
# Outside a part of the review, these are about the change.
_IS_A_RULING = pattern(
    r"(?:status|recommendation)\W++(?:pass(?:ed)?|fail(?:ed)?|merge|ship|accept(?:ed)?|block(?:ed)?)"
    r"(?: with [\w -]++)?\W*+"
).fullmatch
_NOT_ITS_OWN = pattern(
    r"\b(?:previous\w*+|prior|earlier|original|initial|old|last|expected|example"
    r"|if|unless|until|when|once|that|whose|any|no)\b"
).search
_CROSS = re.compile("[\u274c\u26d4\U0001f6ab]").search
_UNTICKED = ("[ ]", "\u2610", "\u2b1c")
_OF_THE_REVIEW = pattern(r"(?:(?:code|pr|final|executive) )?(?:review|summary)\b").match
_IS_A_CHECK = pattern(r"\b(?:tests?|build|lint|security|performance|spec|coverage|docs)\b").search
_SUMS_UP = pattern(
    rf"overall\b|(?:final|updated|revised) (?:\w++ )?(?:verdict|decision|{_LOOSE_NAMES})\b"
).match
_CONDITIONS = pattern(r"(?:approval |merge )?conditions?(?: (?:for|of) \w++)?\W*+").fullmatch
_OPENS_A_CONDITION = pattern(
    r"provided|on (?:the )?condition|subject to|conditions?\b(?![\w ]*+\W*+none)|as long as"
    r"|only (?:if|after|once)|(?:this )?approval is (?:conditional|contingent|subject)"
).match
_NEW_ROUND = (
    r"re-?review\w*+|(?:second|third|2nd) (?:pass|review|round|look)"
    r"|(?:round|cycle|pass|iteration) [2-9]"
)
_LOOKS_AGAIN = pattern(
    rf"\b(?:{_NEW_ROUND}"
    r"|^(?:update|addendum|correction|edit|follow-?up(?: review)?)(?= ?(?:$|[^\w\s]|[0-9]|after))"
    r"|on (?:reflection|second thought)|re-?(?:check|verif|test|evaluat)\w++"
    r"|after (?:the )?(?:fix|new commit|change|revision|discussion)\w*+"
    r"|(?:now|been) (?:fixed|resolved|addressed))"
).search


_IS_ARCHEFLOWS = re.compile(rf"#++ Verdict: APPROVED {DASH} ").match
# A line that begins in lower case, and is no label or path, goes on with the sentence above it.
_GOES_ON = re.compile(r"[\s>*_(,\u2013\u2014]*+[a-z]++ (?![\w ]*+:)").match
_HOW_TO_APPROVE = "To approve, write `Verdict: APPROVED` on a line of its own"

_TICK = "\u2705"
_ASPECT = pattern(rf"[^\w]*+([a-z][\w /&-]{{2,30}}?)\**+\s?(?::|\||{DASH})(.*)").fullmatch
_IS_VERDICT = pattern(r"(?:(?:final|review|overall) )?verdicts?:?").fullmatch
_OF_SPEC = pattern(r"spec(?: compliance)?(?: verdict)?").fullmatch
_OF_QUALITY = pattern(r"(?:(?:task|code) )?quality(?: verdict)?").fullmatch
_IS_ASPECTS_RULING = pattern(r"\W*+(?:approved|needs|changes)").match


class Reasons(Enum):
    """Where an approval may give its reason on the same line, and still approve."""

    NOWHERE = auto()
    IN_HEADING = auto()  # ArcheFlow tells reviewers to write `### Verdict: APPROVED - why`.
    ANYWHERE = auto()  # For a cycle that ArcheFlow has decided already.


class _Statement(msgspec.Struct):
    """One place where a review gives a verdict."""

    stance: str
    rank: int
    line: int
    is_plain: bool = False


class Ruling(msgspec.Struct):
    """What a review decides as a whole."""

    verdict: str | None  # None does not approve.
    notice: str | None = None
    is_stated: bool = True
    last_round: int = 0  # The heading from which a later round approves what an earlier rejected.


def ruling_of(outline: Outline, role: str, reasons: Reasons, in_findings: set[int]) -> Ruling:
    """Weigh all that a review says of its verdict. `in_findings` has the lines of its findings."""
    said = list(_StatementFinder(outline, role, reasons, in_findings).under(outline.root))
    if joint := _verdict_by_aspects(outline.root):
        joint.is_plain = joint.is_plain or reasons is Reasons.ANYWHERE
        said.append(joint)
    if not said:
        return Ruling(None, is_stated=False)
    last = max(said, key=lambda statement: (statement.rank, statement.line))
    if last.stance in (QUALIFIED, _UNCLEAR):
        return _undecided(last.line, last.stance)
    if last.stance == REJECTED:
        rival = next((s for s in said if s.stance == APPROVED and s.rank > _PROSE), None)
        if rival is None:
            return Ruling(REJECTED)
        return Ruling(REJECTED, f"line {rival.line + 1} approves, but line {last.line + 1} rejects")
    for other in said:
        if other.stance != APPROVED and not _is_superseded(other, last, outline):
            does = {REJECTED: "rejects", QUALIFIED: "qualifies that"}.get(other.stance, _UNCLEAR)
            lines = f"line {last.line + 1} approves, but line {other.line + 1} {does}"
            return Ruling(None, f"{lines}, so it does not approve")
    if not last.is_plain:
        return _undecided(last.line, QUALIFIED)
    rejected = max((other.line for other in said if other.stance == REJECTED), default=last.line)
    rounds = (
        node.start
        for node in outline.root.walk()
        if node.is_true_heading and rejected < node.start <= last.line
        if re.search(_NEW_ROUND, node.text, re.IGNORECASE)
    )
    return Ruling(APPROVED, last_round=next(rounds, 0))


def _undecided(line: int, why: str) -> Ruling:
    notice = f"the verdict of line {line + 1} {why}, so it does not approve. {_HOW_TO_APPROVE}"
    return Ruling(None, notice)


def _is_superseded(other: _Statement, last: _Statement, outline: Outline) -> bool:
    """Say whether a later approval replaces `other`. Two parts may each have their own verdict."""
    if other.line > last.line:
        return False
    between = outline.lines[other.line + 1 : last.line + 1]
    if other.rank == _PROSE or any(_LOOKS_AGAIN(_words(line)) for line in between):
        return True
    if other.stance == _UNCLEAR and approves(_words(between[-1]).rpartition(": ")[2]):
        return True
    return other.stance != QUALIFIED and any(_SUMS_UP(_words(line)) for line in between)


def _words(text: str) -> str:
    """Return a line without its markup, its number and what is struck out."""
    text = re.sub(r"~~[^~]*+~~|:[a-z_]{3,}+:|^\s*+\[[xX]\]", "", text[:1000])
    text = re.sub(r"(?i)^<(verdict|decision)>(.*)</\1>", r"\1: \2", text)
    text = wording.plain(text).replace("_", " ").replace("\u2019", "'")
    return re.sub(r"^[\W_]++", "", wording.unnumbered(text))


class _StatementFinder:
    def __init__(
        self, outline: Outline, role: str, reasons: Reasons, in_findings: set[int]
    ) -> None:
        self._reasons = reasons
        self._root = outline.root
        self._lines = outline.lines
        self._in_findings = in_findings
        self._label = pattern(
            rf"(?:{_NAMES}|(?P<role>{re.escape(role)}))(?: \([^()]*+\))?"
            rf"\s*+(?:$|(?:\"?[:=?|\u2192]|{DASH}|(?<=verdict )(?:is )?(?=(?-i:[A-Z]{{4}}))):?)"
        ).match
        # `Provisional verdict` and `Verdict (backend only)` qualify what follows them.
        self._is_plain_label = pattern(
            rf"(?:(?:{_OF_THE_WHOLE}|the|code|reviewer|gate|{re.escape(role)}) ){{0,2}}"
            r"(?:verdict|(?!.*verdict)[\w -]++)(?: \((?:round|cycle|pass) [0-9]++\))?(?: is)?\W*+"
        ).fullmatch

    def under(self, parent: Node) -> Iterator[_Statement]:
        nodes = [node for node in parent.children if node.kind != CODE]
        for place, node in enumerate(nodes):
            if node.text.startswith((*_UNTICKED, "<!--")):
                continue
            below = [*node.children, *nodes[place + 1 : place + 5]]
            said = self._statement(node, parent, [n for n in below if n.kind != CODE])
            said = said or self._last_sentence(node, parent)
            if said and said.stance == APPROVED:
                if self._is_quoted(node.start, said.rank):
                    continue
                if _CROSS(self._lines[said.line][:40]):
                    said.stance = QUALIFIED
            if said:
                yield said
            for statement in self.under(node):
                # An approval that is only quoted from an earlier review approves nothing now.
                if node.level > 1 and statement.stance == APPROVED and _is_history(node):
                    continue
                yield statement

    def _is_quoted(self, line: int, rank: int) -> bool:
        """Say whether a line is another's words. A labelled verdict under a heading is the review's
        own.
        """
        if not self._lines[line].lstrip().startswith(">"):
            return False
        lines = self._lines if rank == _PROSE else self._lines[:line]
        own = [text for text in map(str.strip, lines) if text and not text.startswith(">")]
        return bool(own) and (rank == _PROSE or not own[-1].startswith("#"))

    def _is_plain(self, node: Node, value: str, label: str = "") -> bool:
        """Say whether an approval may decide the review. `value` is what `node` says of it."""
        if self._reasons is Reasons.ANYWHERE:
            return True
        if self._reasons is Reasons.IN_HEADING and _IS_ARCHEFLOWS(self._lines[node.start]):
            return True
        if label and not self._is_plain_label(label):
            return False
        following = next(filter(str.strip, self._lines[node.start + 1 :]), "")
        return is_plain_approval(value) and not _GOES_ON(following)

    def _statement(self, node: Node, parent: Node, below: list[Node]) -> _Statement | None:
        """Read `node` as a verdict. A label's value may stand in the nodes `below` it."""
        text = _words(node.text)
        line = node.start
        in_finding = line in self._in_findings
        if not (label := self._label(text)):
            return self._of_prose(node, text, in_finding)
        if _NOT_ITS_OWN(label[0]):
            return None
        value = _words(text[label.end() :]).rstrip("| ")
        is_firm = bool(label["firm"] or label["role"] or (label["question"] and value))
        is_inline = bool(value)
        if label["question"] and not value and _CROSS(node.text):
            return _Statement(REJECTED, _LABELLED, line)
        if not value and label["question"] and "?" not in text and ":" not in text:
            return self._of_prose(node, text, in_finding)
        if not value and (chosen := [n for n in below if not n.text.startswith(_UNTICKED)]):
            is_firm = is_firm or bool(label["question"])
            node = chosen[0]
            below = chosen[1:]
            below = [*node.children, *below] if node.kind == HEADING else below
            value = _words(node.text)
            line = node.start
            if (inner := self._label(value)) and (
                value[inner.end() :].strip() or not approves(value)
            ):
                return None
        if node.text.startswith("STATUS:") and not any(map(str.strip, self._lines[line + 1 :])):
            return None  # ArcheFlow's closing line.
        is_decision = bool(label["question"] or re.search("(?i)verdict|decision", label[0]))
        takes_pass = is_firm or (node.kind == HEADING and node.level <= 2 and is_inline)
        stance = stance_of(value, is_firm=takes_pass, is_verdict=is_decision)
        if stance is None and "verdict" in label[0].lower() and not in_finding:
            stance = closing_stance(value)
        is_of_whole = parent.kind == HEADING and (parent.level <= 1 or self._concludes(parent))
        is_of_whole = is_of_whole and not (in_finding and "status" in label[0].lower())
        if stance is None and is_of_whole and _IS_A_RULING(f"{label[0]} {value}"):
            stance = stance_of(value, is_firm=True, is_verdict=False)
        if stance == APPROVED and not approves(value) and self._is_of_a_part(label, value, parent):
            return None
        if label["question"] and value.lower().startswith("with "):
            stance = QUALIFIED
        if stance == APPROVED and below and _sets_conditions(*below[:2]):
            stance = QUALIFIED
        if stance is None and forbids(value):
            stance = REJECTED
        if stance is None:
            is_title = node.level == 1 and ":" not in label[0]  # `# Verdict - the new parser`
            is_word = (is_inline and not is_title) or bool(
                re.match(r"[A-Z]{4,}+(?: [A-Z]++)?(?:$|\W\W)", value)
            )
            is_verdict = is_word and "verdict" in label[0].lower() and "\u2705" not in node.text
            if is_verdict and not in_finding and node.kind != ROW:
                return _Statement(_UNCLEAR, _LABELLED, line)
            return None
        if in_finding and stance == APPROVED and not (is_firm and approves(value)) and node.offset:
            return None
        rank = _LABELLED if is_firm else _LOOSE
        return _Statement(stance, rank, line, self._is_plain(node, value, label[0]))

    def _last_sentence(self, node: Node, heading: Node) -> _Statement | None:
        """Read a verdict that ends a paragraph: `All tests pass. The verdict is APPROVE.`"""
        if node.kind == ROW or node.start in self._in_findings:
            return None
        text = _words(node.text[-1000:]).replace(" and I ", ". I ")
        before, _, sentence = text.rpartition(". ")
        label = self._label(sentence)
        is_labelled = before and label and label["firm"] and not _NOT_ITS_OWN(label[0])
        if label and is_labelled:
            value = _words(sentence[label.end() :])
            stance = stance_of(value, is_firm=True, is_verdict=True)
        elif self._concludes(heading) and _OPENS_A_RULING(sentence):
            value = text
            stance = stance_of(sentence, is_firm=False, is_verdict=False)
        else:
            return None
        if stance is None:
            return None
        rank = _LOOSE if is_labelled else _PROSE
        return _Statement(stance, rank, node.start, self._is_plain(node, value))

    def _is_of_a_part(self, label: re.Match[str], value: str, heading: Node) -> bool:
        """Say whether a verdict is about a part, as `Overall: PASS` under `Tests` is."""
        title = _words(heading.text)
        is_whole = heading.level <= 1 or self._concludes(heading) or _OF_THE_REVIEW(title)
        is_verdict = re.search("(?i)verdict|decision|final|gate", label[0])
        is_answer = re.match("(?i)yes|true|accept|clean|no change", value)
        is_last = not any(node.level for node in self._root.walk() if node.start >= heading.end)
        is_closing = is_verdict and not is_answer and (is_last or not _IS_A_CHECK(title))
        return not (is_whole or label["question"] or label["role"] or is_closing)

    def _concludes(self, heading: Node) -> bool:
        title = _words(heading.text)
        return bool(self._label(title) or re.fullmatch(r"(?i)summary|overview|tl;dr", title))

    def _of_prose(self, node: Node, text: str, in_finding: bool) -> _Statement | None:
        if node.kind == ROW or (_heads_nothing(node) and not approves(text)):
            return None
        if text.startswith(REJECTED) or (forbids(text) and not in_finding):
            return _Statement(REJECTED, _PROSE, node.start)
        if not in_finding and demands_first(text):
            return _Statement(QUALIFIED, _PROSE, node.start)
        stance = stance_of(text, is_firm=False, is_verdict=False)
        is_shouted = text[:4].isupper()
        is_set_apart = node.kind == HEADING or node.text.startswith(("**", "[x]", "[X]"))
        if stance == REJECTED and text.rstrip().endswith(":"):
            return None
        if stance in (APPROVED, QUALIFIED) and not (
            is_shouted
            or re.match("(?i)(?:i )?approved?\\b|ready to merge|code review passed", text)
        ):
            return None
        stands_out = is_shouted or ((is_set_apart or node.opens) and not in_finding)
        is_part = node.kind == ITEM and stance == APPROVED and not node.text.startswith("[")
        if stance is None or is_part or not stands_out:
            return None
        return _Statement(stance, _PROSE, node.start, self._is_plain(node, text))


def _is_history(heading: Node) -> bool:
    return bool(
        re.match(r"(?i)(?:previous|prior|earlier) (?:review|verdict|round)", _words(heading.text))
    )


def _sets_conditions(node: Node, after: Node | None = None) -> bool:
    """Say whether `node`, which comes straight after an approval, sets conditions for it."""
    text = _words(node.text)
    if _CONDITIONS(text):
        listed = node.children[0] if node.children else after
        return listed is None or not wording.is_nothing(_words(listed.text))
    return node.kind != HEADING and bool(demands_first(text) or _OPENS_A_CONDITION(text))


def _heads_nothing(node: Node) -> bool:
    return any(wording.is_nothing(_words(child.text)) for child in node.children[:1])


def _verdict_by_aspects(root: Node) -> _Statement | None:
    """Read a verdict such as `Spec: PASS` and `Code quality: approved`. All must pass."""
    for heading in root.walk():
        if heading.kind == HEADING and _IS_VERDICT(wording.plain(heading.text)):
            rated = [
                (said[2], node.start) for node in heading.children if (said := _as_aspect(node))
            ]
            if len(rated) > 1 and all(_aspect_stance(value) for value, _ in rated[:2]):
                return _worst_aspect(rated)
    spec = [
        (value, line) for value, line in _aspect_values(root, _OF_SPEC) if _aspect_stance(value)
    ]
    if failed := [(value, line) for value, line in spec if _aspect_stance(value) == REJECTED]:
        return _worst_aspect(failed)
    quality = [
        (value, line)
        for value, line in _aspect_values(root, _OF_QUALITY)
        if _IS_ASPECTS_RULING(value)
    ]
    return _worst_aspect([*spec, *quality]) if spec and quality else None


def _aspect_values(root: Node, is_named: Callable[[str], object]) -> Iterator[tuple[str, int]]:
    """Yield what stands beside an aspect's name, or first under it, with its line."""
    for node in root.walk():
        if (said := _as_aspect(node)) and is_named(said[1]):
            yield said[2], node.start
        elif node.kind == HEADING and node.children and is_named(wording.plain(node.text)):
            yield node.children[0].text, node.children[0].start


def _as_aspect(node: Node) -> re.Match[str] | None:
    return None if node.kind == ROW and node.opens else _ASPECT(node.text)


def _aspect_words(value: str) -> str:
    words = wording.plain(value).rstrip("| ")
    if _TICK in value[:8]:
        return re.sub(r"(?i)^(?:(?:spec )?(?:compliant|met)\b|$)", "pass", words)
    return words


def _aspect_stance(value: str) -> str | None:
    if "\u274c" in value[:8]:
        return REJECTED
    return stance_of(_aspect_words(value), is_firm=True, is_verdict=False)


def _worst_aspect(rated: Sequence[tuple[str, int]]) -> _Statement:
    """Return the aspect that decides. One that neither passes nor fails qualifies the approval."""
    aspects = [
        _Statement(
            _aspect_stance(value) or QUALIFIED,
            _LOOSE,
            line,
            is_plain_approval(_aspect_words(value)),
        )
        for value, line in rated
    ]
    order = [APPROVED, QUALIFIED, REJECTED]
    return max(aspects, key=lambda each: (order.index(each.stance), not each.is_plain, each.line))
