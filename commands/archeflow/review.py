"""Reads a `check-<role>.md` as a model wrote it, and puts it through the evidence gate."""

import codecs
import re
from hashlib import sha256
from pathlib import Path

import msgspec

from ledger.text import shorten
from ledger.vocabulary.cycle import Reported
from loop_ledger.commands.archeflow.folder import BadFileError, as_text, as_utf8
from loop_ledger.commands.archeflow.review_fields import reported
from loop_ledger.commands.archeflow.review_forms import Scan, Span
from loop_ledger.projections.cycle.evidence import downgrade_reason
from loop_ledger.projections.cycle.policy import CRITICAL, INFO

_NAME = re.compile(r"check-([A-Za-z0-9][A-Za-z0-9._-]{0,63})\.md").fullmatch
_LINE_END = re.compile(r"(\r\n|\n|\r)")
# What is read past: the gate's own notes, and the colours of a review captured from a terminal.
_NOTE = re.compile(r" \(downgraded: [^()]*+\)|\x1b\[[0-9;]*+m")
_FENCE = re.compile(r"\s*+(?:[-*+] ++|[0-9]{1,4}\. ++)?(`{3,}+|~{3,}+)([^`]*+)").fullmatch
_SEVERITY_WORD = re.compile(r"\b(?:((?i:no)|[0-9]{1,4})[ *_`]{1,6})?\b(CRITICAL|WARNING|INFO)\b")
# In any case, as the whole of a cell or of a label's value.
_CRITICAL_VALUE = re.compile(r"(?i)[|:][ *_`]{0,6}critical[ *_`]{0,6}(?:\|(?![ 0-9]*\|$)|$)").search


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
    review.unreadable = text.fault()
    review.notices = text.notices()
    if review.downgrades:
        mark_of_order = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
        review.gated = mark_of_order + text.written().encode()
        text = _Text(text.written())
    review.verdict = text.verdict(review.role)
    review.findings = [
        reported(s, text.lines, text.fenced, review.role) for s in text.scan.findings
    ]
    return review


class _Text:
    def __init__(self, text: str) -> None:
        self._pieces = _LINE_END.split(text)  # Lines, with their ends in between.
        self._is_binary = "\0" in text
        self.lines = [_NOTE.sub("", line).replace("\xa0", " ") for line in self._pieces[::2]]
        _unwrap(self.lines)
        self.fenced, self._unclosed = _fenced(self.lines)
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

    def verdict(self, role: str) -> str | None:
        stated = re.compile(rf"(?:(?i:verdict|{re.escape(role)}) ?:\s*)?(APPROVED|REJECTED)\b")
        for number in reversed(range(len(self.lines))):
            line = self.lines[number].replace("#", "").replace("*", "").strip()
            if number not in self.fenced and (match := stated.match(line)):
                return match[1]
        return None

    def fault(self) -> str | None:
        """Why the review cannot be trusted to have been read in full."""
        if self._is_binary:
            return "it is not text"
        if (row := self.scan.garbled) is not None:
            return f"line {row + 1} says CRITICAL, but not as the whole of its severity cell"
        if (fence := self._unclosed) is not None and any(map(_matters, self.lines[fence:])):
            return f"the code fence of line {fence + 1} is never closed, and hides what follows"
        if not self.scan.findings and (words := self._severity_words()):
            number, word, _ = words[0]
            return f"line {number + 1} says {word}{self._where(number)}, but no finding is given"
        return None

    def notices(self) -> list[str]:
        """What looks like a finding and is none: above all, a CRITICAL outside a CRITICAL one."""
        spans = [span for span in self.scan.findings if span.mark.severity == CRITICAL]
        covered = {number for span in spans for number in range(span.start, span.end)}
        strays = {
            number
            for number, word, count in self._severity_words()
            if word == CRITICAL and (count is None or count > len(spans))
        }
        strays |= {number for number, line in enumerate(self.lines) if _CRITICAL_VALUE(line)}
        faults = {n: f"has the severity {shorten(cell)}" for n, cell in self.scan.unrated.items()}
        faults |= {number: f"says CRITICAL{self._where(number)}" for number in strays - covered}
        return [f"line {n + 1} {faults[n]}, and is not read as a finding" for n in sorted(faults)]

    def _where(self, number: int) -> str:
        return " inside a code fence" if number in self.fenced else ""

    def _severity_words(self) -> list[tuple[int, str, int | None]]:
        """The line of each upper-case severity, and its count if it has one. Zero is left out."""
        words = []
        for number, line in enumerate(self.lines):
            for before, word in _SEVERITY_WORD.findall(line):
                count = int(before) if before.isdigit() else 0 if before else None
                if (count := self.scan.tallies.get(number, count)) != 0:
                    words.append((number, word, count))
        return words


def _matters(line: str) -> bool:
    return re.search("(?i:critical|warning)|APPROVED|REJECTED", line) is not None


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
