"""Reads a review as a document: its open findings, its verdict, and what is left in doubt."""

import re

import msgspec

from ledger.text import counted
from loop_ledger.commands.sources.reviews import tone, wording
from loop_ledger.commands.sources.reviews.doubts import Doubts
from loop_ledger.commands.sources.reviews.findings import Finding, finding_of
from loop_ledger.commands.sources.reviews.outline import ROW, Outline
from loop_ledger.commands.sources.reviews.repeats import without_repeats
from loop_ledger.commands.sources.reviews.search import Search
from loop_ledger.commands.sources.reviews.series import has_lettered_ids, overlooked
from loop_ledger.commands.sources.reviews.spans import Scope, Span
from loop_ledger.commands.sources.reviews.stances import APPROVED
from loop_ledger.commands.sources.reviews.verdicts import Reasons, Ruling, ruling_of
from loop_ledger.projections.cycle.policy import CRITICAL

LINE_END = re.compile(r"(\r\n|\n|\r)")
_INVISIBLE = r"[\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]{1,8}+"
# What is read past: the evidence gate's notes, a terminal's colours, and what is invisible.
UNREAD = re.compile(
    r" \((?:INFO, )?downgraded: [^()]*+\)|\x1b\[[0-9;]*+m"
    rf"|(?<=[A-Za-z]){_INVISIBLE}|{_INVISIBLE}(?=[A-Za-z])"
)


class Reading(msgspec.Struct):
    lines: list[str]  # As they were read. The findings' spans point into these.
    findings: list[Finding]  # The open ones.
    verdict: str | None  # APPROVED, REJECTED, or None, which does not approve either.
    states_verdict: bool
    withholds_approval: bool  # False also for a review that gives no verdict, and raises no doubt.
    unreadable: str | None
    notices: list[str]


def _searched(
    outline: Outline, role: str, reasons: Reasons, adopted: set[int]
) -> tuple[Search, Ruling]:
    search = Search(adopted, has_lettered_ids(outline))
    search.section(outline.root.children, Scope())
    in_findings = {n for span in search.spans for n in range(span.node.start, span.end)}
    return search, ruling_of(outline, role, reasons, in_findings)


def _is_confirmation(span: Span, outline: Outline) -> bool:
    """What stands under `Findings` with no rating may be good news."""
    is_bare = not (span.mark or span.labels or span.node.kind == ROW)
    is_titled = span.node.is_true_heading or span.node.text.startswith("**")
    is_bare = is_bare and not (span.scope.lists_defects and is_titled)
    return is_bare and tone.only_confirms(outline.prose(span.node))


def read_markdown(text: str, role: str = "reviewer", reasons: Reasons = Reasons.NOWHERE) -> Reading:
    """`role` may stand for the word `Verdict`."""
    lines = [UNREAD.sub("", line).replace("\xa0", " ") for line in LINE_END.split(text)[::2]]
    outline = Outline(lines)
    search, ruling = _searched(outline, role, reasons, set())
    approves = ruling.verdict == APPROVED
    if adopted := overlooked(search.passed_over, search.spans, outline, approves=approves):
        search, _ = _searched(outline, role, reasons, adopted)
    spans = [span for span in search.spans if not _is_confirmation(span, outline)]
    read = [finding_of(span, outline) for span in spans]
    findings = [
        *without_repeats([each for each in read if each.line <= ruling.last_round], outline),
        *without_repeats([each for each in read if each.line > ruling.last_round], outline),
    ]
    for finding in findings:
        is_named = wording.number_in(finding.spans[0].node.text) in search.fixed_ids
        # A later round may use an id again, so a CRITICAL must be called fixed where it stands.
        finding.is_fixed = finding.is_fixed or (is_named and finding.grade.severity != CRITICAL)
    doubts = Doubts(outline, search, findings)
    verdict, notices = ruling.verdict, list(doubts.notices())
    if ruling.notice:
        notices.append(ruling.notice)
    findings = [finding for finding in findings if not finding.is_fixed]
    if earlier := sum(finding.line <= ruling.last_round for finding in findings):
        findings = [finding for finding in findings if finding.line > ruling.last_round]
        left = counted(earlier, "earlier finding")
        notices.append(f"line {ruling.last_round + 1} begins a round that approves, past {left}")
    line = doubts.against_approval()
    if line and (verdict == APPROVED or not ruling.is_stated):
        verdict = None
        notices.append(f"line {line} may stand for a CRITICAL, so it does not approve")
    return Reading(
        outline.lines,
        findings,
        verdict,
        ruling.is_stated,
        bool(line) or (ruling.is_stated and verdict != APPROVED),
        doubts.fault(approves=verdict == APPROVED or not ruling.is_stated),
        notices,
    )
