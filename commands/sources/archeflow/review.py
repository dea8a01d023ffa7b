"""Reads a `check-<role>.md` as a model wrote it, and puts it through the evidence gate."""

import codecs
import re
from hashlib import sha256
from pathlib import Path

import msgspec

from ledger.vocabulary.cycle import Reported
from loop_ledger.commands.sources.archeflow.folder import BadFileError, as_text, as_utf8
from loop_ledger.commands.sources.archeflow.review_doubts import Doubts
from loop_ledger.commands.sources.archeflow.review_fields import reported
from loop_ledger.commands.sources.archeflow.review_forms import Scan, Span
from loop_ledger.projections.cycle.evidence import downgrade_reason
from loop_ledger.projections.cycle.policy import CRITICAL, INFO

_NAME = re.compile(r"check-([A-Za-z0-9][A-Za-z0-9._-]{0,63})\.md").fullmatch
_LINE_END = re.compile(r"(\r\n|\n|\r)")
_INVISIBLE = r"[\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]{1,8}+"
# What is read past: the gate's own notes, a terminal's colours, and what is invisible in a word.
_NOTE = re.compile(
    rf" \(downgraded: [^()]*+\)|\x1b\[[0-9;]*+m|(?<=[A-Za-z]){_INVISIBLE}|{_INVISIBLE}(?=[A-Za-z])"
)
_FENCE = re.compile(r"\s*+(?:[-*+] ++|[0-9]{1,4}\. ++)?(`{3,}+|~{3,}+)([^`]*+)").fullmatch


class Downgrade(msgspec.Struct):
    severity: str  # As the reviewer gave it.
    reason: str
    line: int


class Review(msgspec.Struct):
    path: Path
    role: str
    content: bytes
    gated: bytes  # The file after the gate. The same bytes, if nothing was downgraded.
    verdict: str | None = None
    findings: list[Reported] = []  # As gated.
    downgrades: list[Downgrade] = []
    unreadable: str | None = None
    notices: list[str] = []

    @property
    def has_critical(self) -> bool:
        return any(finding.severity == CRITICAL for finding in self.findings)

    @property
    def digest(self) -> str:
        """The same before and after the gate rewrites the file."""
        return sha256(self.gated).hexdigest()


def read_review(path: Path, content: bytes) -> Review:
    if not (name := _NAME(path.name)):
        raise BadFileError(path, "does not name a role, as check-guardian.md does")
    review = Review(path, name[1].lower(), content, content)
    try:
        text = _Text(as_text(as_utf8(path, content)))
    except BadFileError as error:
        review.unreadable = f"it {error.fault}"
        return review
    for span in text.scan.findings:
        mark = span.mark
        if reason := downgrade_reason(mark.severity, "\n".join(text.lines[span.start : span.end])):
            review.downgrades.append(Downgrade(mark.severity, reason, mark.line + 1))
            text.downgrade(span, reason, path.name)
    review.verdict, stated_at = text.verdict(review.role)
    doubts = Doubts(text.lines, text.fenced, text.scan)
    review.unreadable = doubts.fault(text.unclosed)
    if review.verdict == "APPROVED" and not review.unreadable:
        review.unreadable = doubts.retraction(stated_at)
    review.notices = doubts.notices()
    if review.downgrades:
        mark_of_order = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
        review.gated = mark_of_order + text.written().encode()
        text = _Text(text.written())
    review.findings = [
        reported(s, text.lines, text.fenced, review.role) for s in text.scan.findings
    ]
    return review


class _Text:
    def __init__(self, text: str) -> None:
        self._pieces = _LINE_END.split(text)  # Lines, with their ends in between.
        self.lines = [_NOTE.sub("", line).replace("\xa0", " ") for line in self._pieces[::2]]
        _unwrap(self.lines)
        self.fenced, self.unclosed = _fenced(self.lines)
        self.scan = Scan(self.lines, self.fenced)

    def written(self) -> str:
        return "".join(self._pieces)

    def downgrade(self, span: Span, reason: str, name: str) -> None:
        word = f"{INFO} (downgraded: {reason.replace('_', ' ')}; original in {name}.orig)"
        for mark in span.marks:
            if mark.severity != INFO:
                line = _NOTE.sub("", self._pieces[2 * mark.line])
                end = mark.start + len(mark.severity)
                self._pieces[2 * mark.line] = line[: mark.start] + word + line[end:]

    def verdict(self, role: str) -> tuple[str | None, int]:
        """The verdict, and its line."""
        stated = re.compile(rf"(?:(?i:verdict|{re.escape(role)}) ?:\s*)?(APPROVED|REJECTED)\b")
        for number in reversed(range(len(self.lines))):
            line = self.lines[number].replace("#", "").replace("*", "").strip()
            if number not in self.fenced and (match := stated.match(line)):
                return match[1], number
        return None, 0


def _unwrap(lines: list[str]) -> None:
    """A model may hand over its whole answer as one fenced block of Markdown."""
    filled = [number for number, line in enumerate(lines) if line.strip()]
    if len(filled) > 1 and (opening := _FENCE(lines[filled[0]])):
        is_markdown = opening[2].strip().lower() in ("markdown", "md")
        if is_markdown and lines[filled[-1]].strip() == opening[1]:
            lines[filled[0]] = lines[filled[-1]] = ""


def _fenced(lines: list[str]) -> tuple[set[int], int | None]:
    """The lines in code fences, and the line of a fence that is left open."""
    fenced: set[int] = set()
    opened_at, opening = None, ""
    for number, line in enumerate(lines):
        match = _FENCE(line)
        if opened_at is not None:
            fenced.add(number)
            if match and match[1].startswith(opening) and not match[2].strip():
                opened_at = None
        elif match:
            fenced.add(number)
            opened_at, opening = number, match[1]
    return fenced, opened_at
