"""Reads a `check-<role>.md`, and puts its findings through the evidence gate."""

import codecs
import re
from hashlib import sha256
from pathlib import Path

import msgspec

from ledger.vocabulary.cycle import Reported
from loop_ledger.commands.masking import ledger_masker
from loop_ledger.commands.sources.archeflow.folder import BadFileError, as_text, as_utf8
from loop_ledger.commands.sources.reviews import reader, structured
from loop_ledger.commands.sources.reviews.markdown import LINE_END, UNREAD
from loop_ledger.commands.sources.reviews.model import Passage, ReviewFinding, UnreadableError
from loop_ledger.projections.cycle.policy import CRITICAL, INFO, category_of, downgrade_reason

_NAME = re.compile(r"check-([A-Za-z0-9][A-Za-z0-9._-]{0,63})\.(?:md|json)").fullmatch
_TAG = f" ({INFO}, downgraded: "


class Downgrade(msgspec.Struct):
    severity: str  # As the reviewer gave it.
    reason: str
    line: int  # In JSON, the finding's number.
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
    doubt: str | None = None  # Why it may or may not approve.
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
        reading = reader.read(text, review.role, is_decided=is_decided)
    except BadFileError as error:
        review.unreadable = f"it {error.fault}"
        return review
    except UnreadableError as error:
        review.unreadable = str(error)
        return review
    review.verdict = reading.verdict
    review.doubt = reading.doubt
    review.states_verdict = bool(reading.verdict or reading.doubt)
    review.notices = reading.notices
    # JSON is not rewritten, even where it holds Markdown.
    is_json = structured.is_json(text)
    pieces = LINE_END.split(text)  # Lines, with their ends in between.
    for position, finding in enumerate(reading.open_findings):
        reported = as_reported(finding)
        reported.category = category_of(finding.category, review.role)
        passage = None if is_json else finding.passage
        if passage and _TAG in pieces[2 * passage.start]:
            reported.severity = INFO
        elif reason := _reason_against(finding):
            line = passage.line if passage else position + 1
            review.downgrades.append(Downgrade(reported.severity, reason, line, position))
            if passage:
                why = f"{reason.replace('_', ' ')}; original in {path.name}.orig"
                _mark_down(pieces, passage, why)
            reported.severity = INFO
        review.findings.append(reported)
    review.findings = list(map(ledger_masker().struct, review.findings))
    if review.downgrades:
        mark_of_order = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
        review.gated = mark_of_order + "".join(pieces).encode()
    return review


def as_reported(finding: ReviewFinding) -> Reported:
    return Reported(
        finding.grade.severity,
        finding.title,
        finding.location or None,
        finding.category or None,
        fix=finding.fix or None,
        body=finding.body or None,
        id=finding.id,
    )


def _reason_against(finding: ReviewFinding) -> str | None:
    if finding.has_place:
        return None
    text = finding.passage.text if finding.passage else f"{finding.title}\n{finding.whole_body}"
    return downgrade_reason(finding.grade.severity, text)


def _mark_down(pieces: list[str], passage: Passage, why: str) -> None:
    """Rewrite a finding's severity to INFO in the file's lines.

    Our own severity words are replaced. Another scale's, or a section's, stay beside a tag.
    """
    marks = passage.marks
    if marks and all(mark.is_ours and mark.is_plain for mark in marks):
        for mark in reversed(marks):
            if mark.grade.severity != INFO:
                line = UNREAD.sub("", pieces[2 * mark.line])
                rest = line[mark.start + len(mark.word) :]
                pieces[2 * mark.line] = f"{line[: mark.start]}{INFO} (downgraded: {why}){rest}"
    else:
        line = pieces[2 * passage.start]
        end = len(line.rstrip("| \t"))
        pieces[2 * passage.start] = f"{line[:end]}{_TAG}{why}){line[end:]}"
