"""What is read from a review, whatever its format."""

from typing import Final, Literal

import msgspec

from loop_ledger.commands.sources.reviews.scale import Grade, Mark

APPROVED: Final = "APPROVED"
REJECTED: Final = "REJECTED"
BLOCKING_TIERS: Final = ("P0", "P1")

Disposition = Literal["open", "fixed", "withdrawn"]


class Passage(msgspec.Struct):
    """Where a finding stands in Markdown, so that the evidence gate can mark it down."""

    start: int  # The line of its title, from 0.
    line: int  # The line of its rating, from 1.
    text: str  # All of it, with any summary that repeats it.
    marks: list[Mark]  # Its own ratings, if it is stated only once.


class ReviewFinding(msgspec.Struct, kw_only=True):
    grade: Grade
    title: str
    body: str = ""
    fix: str = ""
    category: str = ""
    location: str = ""  # As the review gives it, such as `a.py:3-9`.
    file: str | None = None
    line: int | None = None
    has_place: bool = False  # A file given as a field, or a line number. Either is evidence.
    id: str | None = None  # Of the earlier finding that it is about.
    disposition: Disposition = "open"
    passage: Passage | None = None

    @property
    def whole_body(self) -> str:
        """Return the body, and the fix if that is not in it."""
        return self.body if self.fix in self.body else f"{self.body}\n\nFix: {self.fix}".strip()

    @property
    def blocks(self) -> bool:
        return self.disposition == "open" and self.grade.tier in BLOCKING_TIERS


class Reading(msgspec.Struct, kw_only=True):
    findings: list[ReviewFinding] = []  # A closed one is listed only if it has an id.
    verdict: str | None = None  # APPROVED or REJECTED. None if it gives none, or is in doubt.
    doubt: str | None = None  # Why it may or may not approve, with the line.
    summary: str = ""
    notices: list[str] = []

    @property
    def open_findings(self) -> list[ReviewFinding]:
        return [finding for finding in self.findings if finding.disposition == "open"]


class UnreadableError(ValueError):
    """A review that may hold more than can be read. The message says where, and what to write."""
