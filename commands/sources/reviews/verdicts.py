"""Finds what a review in Markdown decides. Only a verdict that is wholly plain approves."""

import re
from collections.abc import Iterator

import msgspec

from loop_ledger.commands.sources.reviews import wording
from loop_ledger.commands.sources.reviews.model import APPROVED, REJECTED
from loop_ledger.commands.sources.reviews.outline import CODE, HEADING, ITEM, ROW, Node, Outline
from loop_ledger.commands.sources.reviews.scale import DASH, pattern

_EXPLAINED = "adds words to its approval"
_UNCLEAR = "is neither a plain approval nor a rejection"
# A `Status:` or a `Recommendation:` may be about anything. A `Verdict:` is about the change.
_PROSE = 0
_LOOSE = 1
_LABELLED = 2

_SUBJECT = r"i |(?:the |this )?(?:pr|plan|changes?|code|implementation) (?:is |are )?"
_YES = (
    rf"(?:{_SUBJECT})?(?:recommend )?(?:approved?|approving|lgtm|looks good(?: to me)?"
    r"|(?:ready|safe|good|ok|okay) (?:to|for) (?:merge|ship|go|release)|merge[- ]ready|mergeable"
    r"|ship(?: it|-ready)|patch is correct|(?<=recommend )merg(?:e|ing)|(?:can|may) be merged)\b"
)
_PASS = r"(?:pass(?:ed)?|ship|go|accept(?:ed)?|merge|ready|yes|clean|ok)\b"  # Only after a label.
_NO = (
    rf"(?:{_SUBJECT})?(?:reject(?:ed)?|request(?:ing|ed|s)? changes?|patch is incorrect|no[- ]go"
    r"|changes? (?:are )?(?:requested|required|needed)|(?:do not|don't) (?:merge|ship|approve)"
    r"|(?:needs?|requires?) (?:\w++ )?(?:changes?|work|revisions?|fix(?:es)?|rework)"
    r"|(?:revisions?|fixes) (?:required|needed)|not acceptable|needs improvement"
    r"|not (?:yet )?(?:approved?|ready|mergeable|safe to merge|lgtm))\b"
)
_FAIL = r"(?:fail(?:ed)?|block(?:ed)?|revise|rework|hold|no(?=$|[.,!]| \W))\b"

# A plain approval is made of these phrases, and nothing else.
_APPROVAL = (
    rf"(?:{_YES}|{_PASS})(?: (?:it|(?:this|the) (?:pr|pull request|changes?|patch)))?"
    r"(?: (?:as[- ]is|and merge|(?:to|for) (?:merge|integration)))?"
)
_WITH_NITS = (
    r"with (?:(?:[0-9]++|a|one|two|few|some|minor|small|optional|non-blocking) )*+"
    r"(?:suggestion|nit|nitpick|comment|note|warning)s?"
)
_ALL_CLEAR = (
    r"(?:no|0) (?:(?:blocking|critical) )?(?:issues|findings|blockers|critical|high)(?: found)?"
    r"|no changes (?:required|needed) before merge|nothing to add"
)
_CHEER = r"\u2705\u2713\u2714\ufe0f\U0001f389\U0001f44d\U0001f680\U0001f7e2"
_GAP = rf"(?:[\s.,;!()\[\]{_CHEER}]|{DASH})++"
_PLAIN = (
    rf"(?:(?:{_ALL_CLEAR}){_GAP}){{0,2}}{_APPROVAL}"
    rf"(?:{_GAP}(?:{_APPROVAL}|{_WITH_NITS}|{_ALL_CLEAR})){{0,4}}"
)
_IS_PLAIN = pattern(rf"{_PLAIN}(?:[\s.!)\]|{_CHEER}]|[\"'],?)*+").fullmatch
_BREAK = rf"[\s{_CHEER}]*+(?:[.,;:!(|]|{DASH})\s*+"
_HAS_REASON = pattern(rf"{_PLAIN}{_BREAK}\w|.*(?:[.,;]| and(?= i )) {_YES}(?: [\w ]++)?\W*+$").match
_ENDS_SENTENCE = pattern(rf"{_PLAIN}[\s{_CHEER}]*+[.!] ").match
_SAYS_YES = pattern(
    rf"(?:.*(?:[.,;]| {DASH}| and(?= i )) (?={_YES}(?: [\w ]++)?\W*+$))?{_YES}"
).match
_SAYS_PASS = pattern(_PASS).match
# The word must end its phrase: `Reject negative sizes` is no rejection.
_SAYS_NO = pattern(
    rf"{_NO}\s*+(?:$|[^\w\s':-]|:(?! (?:none|no|0)\b)|--?\s|before|until|this pr)"
).match
_FAILS = pattern(rf"{_NO}|{_FAIL}").match

_LOOSE_NAMES = (
    "status|result|recommendation|assessment|conclusion|outcome|approval|(?:code )?review"
)
_OF_THE_WHOLE = "final|overall|review|merge|revised|updated|my|pr|approval"
_FIRM_NAMES = (
    r"(?:[\w-]++ ){0,2}?verdict|decision|overall(?: correctness)?|gate|merge readiness"
    r"|(?:ready|safe|ok) (?:to|for) (?:merge|ship)(?= ?[?:])|approved(?=: (?:yes|no)\W*+$)"
    rf"|(?:(?:{_OF_THE_WHOLE}) ){{1,2}}(?:{_LOOSE_NAMES}|decision)"
)
_ASPECT = pattern(r"(?:spec(?: compliance)?|(?:(?:task|code) )?quality)(?: verdict)?").fullmatch
_IS_A_CHECK = pattern(r"(?:tests?|build|lint|security|performance|coverage|docs)\b").match
_NOT_ITS_OWN = pattern(r"\b(?:previous\w*+|prior|earlier|original|unless|that|if)\b").search
_CROSS = re.compile("[\u274c\u26d4\U0001f6ab]").search
_UNCHOSEN = ("[ ]", "\u2610", "\u2b1c", "<!--")
_NEW_ROUND = pattern(
    r"\b(?:re-?review|(?:second|third|2nd) (?:pass|review|round)|(?:round|cycle|pass) [2-9])"
).search
# A line that begins in lower case, and is no label or path, goes on with the sentence above it.
_GOES_ON = re.compile(r"[\s>*_(,\u2013\u2014]*+[a-z]++ (?![\w ]*+:)").match
# The form that ArcheFlow prescribes. The word is the verdict, and the rest its rationale,
_ARCHEFLOWS = re.compile(rf"#++ Verdict: APPROVED {DASH} (.*)").match
# unless that makes an exception or sets a condition.
_TERMS = pattern(
    r"\b(?:(?:apart|aside) from|except\w*+|excluding|barring|(?:save|but) for|other than|besides"
    r"|modulo|minus|notwithstanding|ignoring|despite|if|unless|until|provid(?:ed|ing)|assuming"
    r"|pending|subject to|(?:as|so) long as|condition(?:al\w*+)?|contingent|must|merg\w++)\b"
    r"|(?:^|\bonly )(?:once|after|when|with)\b"
)
# Prose that contradicts an approval given elsewhere.
_FORBIDS = pattern(
    r"\b(?:(?:do not|don't|must not|should not|cannot|can't) (?:be )?(?:merged?|approved?)"
    r"(?: (?:this|it|yet|until|before|as|in its|without)\b|\W*+$|[.!])"
    r"|not (?:ready|safe) (?:to|for) merg|(?:withdraw|retract|revok)\w*+ (?:my |the )?approval"
    r"|(?:i am|i'm|i) (?:request(?:ing)? changes|blocking)|(?:pr|change) is not acceptable)"
).search
_DEMANDS = pattern(
    r"(?:^|[.;] )(?![^.;]*\b(?:no|not|nothing|none|optional|non-blocking)\b)"
    r"(?:(?:[^.;]*\b(?:must|needs? to|ha(?:s|ve) to|required?)|(?:please )?(?:fix|address|resolve))"
    r"\b[^.;]{1,80}\b(?:before|prior to) (?:\w++ ){0,3}?merg|(?:once|after) [^.;]+, [^.;]*\bmerge)"
    r"|^(?:provided that|conditions?(?: (?:for|of) \w++)?\W*+$)"
).search


class _Statement(msgspec.Struct):
    """One place where a review gives a verdict."""

    stance: str
    rank: int
    line: int
    is_remark: bool = False  # A plain approval, and then another sentence.


class Ruling(msgspec.Struct):
    """What a review decides as a whole."""

    verdict: str | None = None
    doubt: str | None = None
    last_round: int = 0  # The heading from which a later round approves what an earlier rejected.


def stance_of(value: str, *, is_labelled: bool) -> str | None:
    """Classify words that may be a verdict. None means that they are about something else."""
    value = re.sub(r"(?i)-(with|for)-", r" \1 ", _words(value))
    if _FAILS(value) if is_labelled else _SAYS_NO(value):
        return REJECTED
    if len(value) <= 200 and _IS_PLAIN(value) and (is_labelled or _SAYS_YES(value)):
        return APPROVED
    if _SAYS_YES(value) or (is_labelled and _SAYS_PASS(value)):
        return _EXPLAINED if _HAS_REASON(value) else _UNCLEAR
    return None


def ruling_of(
    outline: Outline, role: str | None, in_findings: set[int], *, is_decided: bool
) -> Ruling:
    """Weigh all that a review says of its verdict. `in_findings` has the lines of its findings."""
    said = list(_StatementFinder(outline, role or "reviewer", in_findings).under(outline.root))
    for statement in said:
        line = outline.lines[statement.line]
        if (
            statement.stance == _EXPLAINED
            and role
            and _gives_rationale(line, is_decided=is_decided)
        ):
            statement.stance = APPROVED
    if not said:
        return Ruling()
    last = max(said, key=lambda statement: (statement.rank, statement.line))
    if last.stance == REJECTED:
        return Ruling(REJECTED)
    if last.stance != APPROVED:
        return Ruling(doubt=f"the verdict of line {last.line + 1} {last.stance}")
    headings = [node for node in outline.root.walk() if node.level and node.start <= last.line]
    rounds = [node.start for node in headings if _NEW_ROUND(node.text)]
    is_final = _words(outline.lines[last.line]).lower().startswith("final")
    for other in said:
        is_replaced = other.line < last.line and (
            other.stance == _EXPLAINED
            or other.rank == _PROSE
            or is_final
            or any(other.line < start for start in rounds)
        )
        if not (
            other.stance == APPROVED or is_replaced or (other.is_remark and other.rank < last.rank)
        ):
            does = "rejects" if other.stance == REJECTED else other.stance
            return Ruling(doubt=f"line {last.line + 1} approves, but line {other.line + 1} {does}")
    rejected = max((other.line for other in said if other.stance == REJECTED), default=last.line)
    return Ruling(APPROVED, last_round=next((start for start in rounds if start > rejected), 0))


def _gives_rationale(line: str, *, is_decided: bool) -> bool:
    """Say whether the words beside a cycle's approval leave it standing."""
    if is_decided:
        return not _TERMS.match(re.split(_BREAK, _words(line).split(": ")[-1], maxsplit=1)[-1])
    heading = _ARCHEFLOWS(line)
    return heading is not None and not _TERMS.search(wording.plain(heading[1]))


def _words(text: str) -> str:
    """Return a line without its markup, its number and what is struck out."""
    text = re.sub(r"~~[^~]*+~~|:[a-z_]{3,}+:|^\s*+\[[xX]\]", "", text[:1000])
    text = wording.plain(text).replace("_", " ").replace("\u2019", "'")
    return re.sub(r"^[\W_]++", "", wording.unnumbered(text))


def _is_aspect(node: Node) -> bool:
    return bool(_ASPECT(_words(node.text).partition(":")[0].strip()))


class _StatementFinder:
    def __init__(self, outline: Outline, role: str, in_findings: set[int]) -> None:
        self._lines = outline.lines
        self._in_findings = in_findings
        self._aspect_lists: set[int] = set()  # Verdict headings with a list of aspects under them.
        self._label = pattern(
            rf"(?:(?P<firm>{_FIRM_NAMES}|{re.escape(role)})|{_LOOSE_NAMES})(?: \([^()]*+\))?"
            rf"\s*+(?:$|(?:\"?[:=?|\u2192]|{DASH}):?)"
        ).match
        # `Provisional verdict` and `Verdict (backend only)` qualify what follows them.
        self._is_plain_label = pattern(
            rf"(?:(?:{_OF_THE_WHOLE}|the|code|reviewer|{re.escape(role)}) ){{0,2}}"
            r"(?:verdict|(?!.*verdict)[\w -]++)(?: \((?:round|cycle|pass) [0-9]++\))?\W*+"
        ).fullmatch

    def under(self, parent: Node) -> Iterator[_Statement]:
        nodes = [n for n in parent.children if n.kind != CODE and not n.text.startswith(_UNCHOSEN)]
        if self._label(_words(parent.text)) and any(map(_is_aspect, nodes)):
            self._aspect_lists.add(parent.start)
        for place, node in enumerate(nodes):
            below = [*node.children, *nodes[place + 1 : place + 2]]
            below = [n for n in below if n.kind != CODE and not n.text.startswith(_UNCHOSEN)]
            said = self._statement(node, parent, below[0] if below else None)
            if said and said.stance == APPROVED and not self._stands_alone(said.line):
                said.stance = _UNCLEAR
            if said and not (said.stance == APPROVED and self._is_quoted(said)):
                yield said
            if not (node.level > 1 and _NOT_ITS_OWN(_words(node.text).partition(" ")[0])):
                yield from self.under(node)

    def _stands_alone(self, line: int) -> bool:
        following = next(filter(str.strip, self._lines[line + 1 :]), "")
        return not (_GOES_ON(following) or _CROSS(self._lines[line]))

    def _is_quoted(self, said: _Statement) -> bool:
        """Say whether it is another's words. A labelled verdict straight under a heading is not."""
        if not self._lines[said.line].lstrip().startswith(">"):
            return False
        lines = self._lines if said.rank == _PROSE else self._lines[: said.line]
        own = [text for text in map(str.strip, lines) if text and not text.startswith(">")]
        return bool(own) and (said.rank == _PROSE or not own[-1].startswith("#"))

    def _statement(self, node: Node, parent: Node, below: Node | None) -> _Statement | None:
        """Read `node` as a verdict. A label's value may stand in the node `below` it."""
        text = _words(node.text)
        if _is_aspect(node) or (
            node.kind == ITEM and ":" in text and parent.start in self._aspect_lists
        ):
            return self._of_aspect(node, parent, below)
        if not (label := self._label(text)):
            return self._of_prose(node, text, below)
        if _NOT_ITS_OWN(label[0]) or node.text.startswith("STATUS:"):  # ArcheFlow's closing line.
            return None
        value = _words(text[label.end() :]).rstrip("| ")
        is_inline = bool(value)
        if not is_inline and _CROSS(node.text):
            return _Statement(REJECTED, _LABELLED, node.start)
        if not is_inline and below:
            node = below
            value = _words(node.text)
            if self._label(value) or _is_aspect(node):
                return None
        in_finding = node.start in self._in_findings
        is_verdict = "verdict" in label[0].lower()
        # `Result: PASS` under `Tests` is about the tests.
        is_of_whole = parent.level <= 1 or bool(self._label(_words(parent.text)))
        is_of_whole = parent.kind == HEADING and is_of_whole and not in_finding
        is_word = len(value.split()) <= 3
        is_of_change = is_verdict and not _IS_A_CHECK(_words(parent.text))
        takes_pass = is_of_change or (
            (is_of_whole or "?" in text) and bool(label["firm"] or is_word)
        )
        stance = stance_of(value, is_labelled=takes_pass)
        if stance is None and label["firm"] and _FAILS(value):
            stance = REJECTED
        if stance is None and (is_verdict or label[0].endswith("?")) and not in_finding:
            is_title = node.level == 1 or node.kind == ROW
            if not is_title and (is_inline or is_word or value[:4].isupper()):
                stance = _UNCLEAR
        if stance is None or (in_finding and stance != REJECTED and node.offset):
            return self._of_prose(node, value, None) if is_inline else None
        if stance == APPROVED and not self._is_plain_label(label[0]):
            stance = _EXPLAINED
        rank = _LABELLED if label["firm"] else _LOOSE
        return _Statement(stance, rank, node.start, bool(_ENDS_SENTENCE(value)))

    def _of_aspect(self, node: Node, parent: Node, below: Node | None) -> _Statement | None:
        """Read `Spec compliance: PASS` or `Code quality: Approved`. Each must approve."""
        value = node.text.partition(":")[2].strip("* ") or (below.text if below else "")
        stance = REJECTED if _CROSS(value[:8]) else stance_of(value, is_labelled=True)
        if stance is None and node.kind == ITEM and parent.start in self._aspect_lists:
            stance = _UNCLEAR
        is_quality = "quality" in node.text.lower().partition(":")[0]
        is_ruling = self._label(_words(parent.text)) or _SAYS_YES(_words(value))
        if stance == REJECTED or (stance and is_ruling and (is_quality or stance != APPROVED)):
            return _Statement(stance, _LOOSE, node.start)
        return None

    def _of_prose(self, node: Node, text: str, below: Node | None) -> _Statement | None:
        in_finding = node.start in self._in_findings
        heads_nothing = node.children and below and wording.is_nothing(_words(below.text))
        if node.kind == ROW or (heads_nothing and not _SAYS_YES(text)):
            return None
        if text.startswith(REJECTED) or (_FORBIDS(text) and not in_finding):
            return _Statement(REJECTED, _PROSE, node.start)
        if not in_finding and _DEMANDS(text):
            return _Statement("sets a condition", _PROSE, node.start)
        stance = stance_of(text, is_labelled=False)
        stands_out = text[:4].isupper() or ((node.kind == HEADING or node.opens) and not in_finding)
        if node.kind == ITEM:
            stands_out = node.text.startswith(("[x]", "[X]")) or (stands_out and stance == REJECTED)
        if stance is None or not stands_out or (stance == REJECTED and text.endswith(":")):
            return None
        is_remark = bool(_ENDS_SENTENCE(text) or not re.match(_YES, text, re.IGNORECASE))
        return _Statement(stance, _PROSE, node.start, is_remark and stance != REJECTED)
