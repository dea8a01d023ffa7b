"""Reads a `check-<role>.md`, and puts its findings through the evidence gate."""

import codecs
import re
from hashlib import sha256
from pathlib import Path

import msgspec

from ledger.vocabulary.cycle import Reported
from loop_ledger.commands.masking import ledger_masker
from loop_ledger.commands.sources.archeflow.folder import BadFileError, as_text, as_utf8
from loop_ledger.commands.sources.reviews.findings import ParsedFinding
from loop_ledger.commands.sources.reviews.reader import LINE_END, UNREAD, read_markdown
from loop_ledger.commands.sources.reviews.verdicts import Reasons
from loop_ledger.projections.cycle.policy import CRITICAL, INFO, category_of, downgrade_reason

_NAME = re.compile(r"check-([A-Za-z0-9][A-Za-z0-9._-]{0,63})\.md").fullmatch
_TAG = f" ({INFO}, downgraded: "


class Downgrade(msgspec.Struct):
    severity: str  # As the reviewer gave it.
    reason: str
    line: int
    position: int  # Among the review's findings.


class Review(msgspec.Struct):
    path: Path
    role: str
    content: bytes
    gated: bytes  # The file after the gate. The same bytes, if nothing was downgraded.
    verdict: str | None = None  # None does not approve.
    states_verdict: bool = False
    findings: list[Reported] = []  # As gated.
    downgrades: list[Downgrade] = []
    unreadable: str | None = None
    notices: list[str] = []

    @property
    def has_critical(self) -> bool:
        return any(finding.severity == CRITICAL for finding in self.findings)

    @property
    def digest(self) -> str:
        """The file's digest, which is the same before and after the gate rewrites it."""
        return sha256(self.gated).hexdigest()

    def has_digest(self, recorded: object) -> bool:
        """Whether this is the recorded file. Another version's gate may not have rewritten it."""
        return recorded in (self.digest, sha256(self.content).hexdigest())


def read_review(path: Path, content: bytes, *, is_decided: bool = False) -> Review:
    """Read one reviewer's file. `is_decided` says that its cycle has ended already."""
    if not (name := _NAME(path.name)):
        raise BadFileError(path, "does not name a role, as check-guardian.md does")
    review = Review(path, name[1].lower(), content, content)
    try:
        text = as_text(as_utf8(path, content))
    except BadFileError as error:
        review.unreadable = f"it {error.fault}"
        return review
    reasons = Reasons.ANYWHERE if is_decided else Reasons.IN_HEADING
    reading = read_markdown(text, review.role, reasons)
    review.verdict = reading.verdict
    review.unreadable = reading.unreadable
    review.states_verdict = reading.states_verdict
    review.notices = reading.notices
    pieces = LINE_END.split(text)  # Lines, with their ends in between.
    for finding in reading.findings:
        severity = finding.grade.severity
        if _TAG in pieces[2 * finding.spans[0].node.start]:
            severity = INFO
        elif reason := _reason_against(finding, reading.lines):
            review.downgrades.append(
                Downgrade(severity, reason, finding.line, len(review.findings))
            )
            why = f"{reason.replace('_', ' ')}; original in {path.name}.orig"
            _mark_down(pieces, finding, why)
            severity = INFO
        category = category_of(finding.category, review.role)
        location = finding.location or None
        fix = finding.fix or None
        review.findings.append(Reported(severity, finding.description, location, category, fix=fix))
    review.findings = list(map(ledger_masker().struct, review.findings))
    if review.downgrades:
        mark_of_order = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
        review.gated = mark_of_order + "".join(pieces).encode()
    return review


def _reason_against(finding: ParsedFinding, lines: list[str]) -> str | None:
    if finding.has_place:
        return None
    text = "\n".join(line for span in finding.spans for line in lines[span.node.start : span.end])
    return downgrade_reason(finding.grade.severity, text)


def _mark_down(pieces: list[str], finding: ParsedFinding, why: str) -> None:
    """Rewrite a finding's severity to INFO in the file's lines.

    Our own severity words are replaced. Another scale's, or a section's, stay beside a tag.
    """
    span, *repeats = finding.spans
    marks = span.own_marks
    stands_alone = not (repeats or span.scope.is_recap)
    if marks and stands_alone and all(mark.is_ours and mark.is_plain for mark in marks):
        for mark in reversed(marks):
            if mark.grade.severity != INFO:
                line = UNREAD.sub("", pieces[2 * mark.line])
                rest = line[mark.start + len(mark.word) :]
                pieces[2 * mark.line] = f"{line[: mark.start]}{INFO} (downgraded: {why}){rest}"
    else:
        line = pieces[2 * span.node.start]
        end = len(line.rstrip("| \t"))
        pieces[2 * span.node.start] = f"{line[:end]}{_TAG}{why}){line[end:]}"
