"""Collects the open cycle's reviews, and drafts the verdicts and downgrades that are not in yet."""

import os
import re
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from ledger.errors import InputError
from ledger.format.times import now, stored_form
from ledger.text import storable
from ledger.vocabulary import cycle as words
from ledger.write.drafts import Draft, make_draft
from ledger.write.sealing import new_id
from loop_ledger.commands.sources.archeflow.catch_up import CatchUp
from loop_ledger.commands.sources.archeflow.folder import BadFileError, RunFolder, as_text, as_utf8
from loop_ledger.commands.sources.archeflow.log_writing import LOGGED_ID
from loop_ledger.commands.sources.archeflow.review import Review, read_review
from loop_ledger.commands.sources.archeflow.spellings import data_of, role_of
from loop_ledger.commands.sources.archeflow.statements import Source
from loop_ledger.projections.cycle.policy import (
    CRITICAL,
    INFO,
    MARKER_CHOICE,
    approves,
    category_of,
    reason_against,
    role_order,
    split_location,
)
from loop_ledger.projections.cycle.state import Cycle, CycleRecord, RoleVerdict

_LIKE_A_REVIEW = re.compile(r"(?i)(?:check|review)[-_].+\.(?:md|markdown|txt)").fullmatch


def logged_id() -> str:
    return LOGGED_ID + new_id()


def open_reviews(caught: CatchUp, cycles: list[Cycle]) -> tuple[list[Review], list[Review]]:
    """The reviews at the top of the run's folder: the new ones, and those of earlier cycles."""
    folder = caught.folder
    reviews: dict[str, Review] = {}
    for path in folder.reviews(folder.artifacts):
        review = read_review(path, folder.read(path) or b"")
        if reviews.setdefault(review.role, review) is not review:
            raise BadFileError(path, f"is a second review by {review.role}")
    active = {
        role_of(line.fields)
        for line in caught.open_lines
        if line.fields["type"] in ("review.verdict", "agent.complete")
    }

    def is_left_over(review: Review) -> bool:
        return review.role not in active and any(
            was_judged_in(cycle, review)
            and not os.path.lexists(folder.archive(cycle.number) / review.path.name)
            for cycle in cycles
        )

    new: list[Review] = []
    old: list[Review] = []
    for role in sorted(reviews, key=role_order):
        (old if is_left_over(reviews[role]) else new).append(reviews[role])
    return new, old


def misnamed_reviews(folder: RunFolder) -> list[str]:
    return [
        f"{storable(path.name)}: it is not read, since only check-ROLE.md is a review"
        for path in folder.files(folder.artifacts)
        if _LIKE_A_REVIEW(path.name) and not path.match("check-*.md")
    ]


def was_judged_in(cycle: Cycle, review: Review) -> bool:
    recorded = cycle.record.reviews.get(review.role)
    return recorded is not None and review.has_digest(recorded[1].digest)


def _written_at(review: Review) -> str | None:
    """When the verdict was given, so that replay can tell which edits came after it."""
    with suppress(OSError, OverflowError, ValueError):
        return min(stored_form(datetime.fromtimestamp(review.path.stat().st_mtime, UTC)), now())
    return None


def review_drafts(
    caught: CatchUp, review: Review, number: int, given: RoleVerdict | None, notices: list[str]
) -> list[Draft]:
    """The importer signs these: it speaks for the reviewer, whom the file only names.

    `given` is the role's verdict in this cycle so far.
    """
    if review.unreadable:
        raise InputError(
            f"{review.path} is unreadable: {review.unreadable}. Write its findings as a table "
            "with Location, Severity, Category, Description and Fix (or `No findings.`), "
            "then one line `Verdict: APPROVED` or `Verdict: REJECTED`.",
            code="unreadable-review",
        )
    say, name = caught.statements, review.path.name
    origin = say.origin(Source(review.path, review.content), review.role)
    drafts = say.of_review(review, number, _written_at(review), gated=True, with_findings=False)
    notices += [f"{name}: {notice}" for notice in review.notices]
    if not review.states_verdict:
        notices.append(f"{name}: no line says APPROVED or REJECTED, so it does not approve")
    logged = [
        (role_of(line.fields), data_of(line.fields).get("line"))
        for line in caught.open_lines
        if line.fields["type"] == "evidence.downgrade"
    ]
    for downgrade in review.downgrades:
        was, why, line = downgrade.severity, downgrade.reason, downgrade.line
        notices.append(f"{name}: {_downgraded(was, f'of line {line}', why)}")
        if (review.role, line) not in logged:
            fields = {"from": was, "to": INFO, "reason": why, "line": line, "role": review.role}
            fields["file"] = caught.folder.project_path(review.path)
            drafts.append(say.draft(words.FindingDowngraded, fields, origin, logged_id()))
    if given and _agrees(given, review):
        return drafts
    if given and not given.event.imported_from:
        signed = f"the verdict that {given.event.actor} signed in entry {given.event.seq}"
        raise BadFileError(review.path, f"disagrees with {signed}")
    if given:
        notices.append(f"{name}: it differs from the verdict in the run's log, and replaces it")
    verdict = words.ReviewerVerdict(review.verdict or "REJECTED", review.role, review.findings)
    stated = {"findings": []} | msgspec.to_builtins(verdict)
    return [*drafts, say.draft(words.ReviewerVerdict, stated, origin, logged_id())]


def marker_drafts(caught: CatchUp) -> list[Draft]:
    """The marker file has no date. Recording it gives it one, so replay can count it."""
    path = caught.folder.marker
    content = caught.folder.read(path) or b""
    if as_text(as_utf8(path, content)).strip() != MARKER_CHOICE[1]:
        return []
    fields = msgspec.to_builtins(words.ChoiceMade(*MARKER_CHOICE))
    return caught.statements.of_file(words.ChoiceMade, fields, Source(path, content))


def gate_drafts(record: CycleRecord, stream: str, actor: str, notices: list[str]) -> list[Draft]:
    """The downgrades of the verdicts that reviewers signed themselves."""
    drafts = []
    for verdict in record.verdicts.values():
        if verdict.event.imported_from:
            continue
        for number, finding in enumerate(verdict.findings, 1):
            if not (reason := reason_against(finding)):
                continue
            place = f"that is finding {number} of entry {verdict.event.seq}"
            notices.append(f"{verdict.role}: {_downgraded(finding.severity, place, reason)}")
            data = {"from": finding.severity, "to": INFO, "reason": reason, "role": verdict.role}
            data["finding"] = finding.description
            kind = words.FindingDowngraded.TYPE
            drafts.append(make_draft(kind, stream=stream, actor=actor, data=data, id=logged_id()))
    return drafts


def _downgraded(severity: str, place: str, reason: str) -> str:
    return f"the {severity} {place} counts as INFO ({reason.replace('_', ' ')})"


def _agrees(verdict: RoleVerdict, review: Review) -> bool:
    """Whether both lead to the same decision. A log may word a finding more briefly."""

    def gist(findings: list[words.Reported]) -> object:
        critical = {
            (split_location(finding.location)[0], category_of(finding.category, review.role))
            for finding in findings
            if finding.severity == CRITICAL
        }
        return critical, sorted(finding.severity for finding in findings)

    is_same_word = verdict.approves == approves(review.verdict)
    return is_same_word and gist(verdict.findings) == gist(review.findings)
