"""Drafts the events that `ledger act` records: verdicts, downgrades and a cycle's end."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from ledger.errors import InputError, RefusedError
from ledger.format.times import now, stored_form
from ledger.format.trust import Grant
from ledger.vocabulary import cycle as words
from ledger.vocabulary.base import HUMANS
from ledger.vocabulary.judged import Judged
from ledger.write.drafts import Draft, draft_of, make_draft
from ledger.write.sealing import new_id
from loop_ledger.commands.sources.archeflow.folder import BadFileError, as_text, as_utf8
from loop_ledger.commands.sources.archeflow.formats import data_of, role_of
from loop_ledger.commands.sources.archeflow.importer import RunImport, SourceFile
from loop_ledger.commands.sources.archeflow.log import LOGGED_ID
from loop_ledger.commands.sources.archeflow.review import Review
from loop_ledger.commands.sources.reviews.reader import PLAIN_FORM
from loop_ledger.projections.cycle.consolidation import as_entry, consolidate
from loop_ledger.projections.cycle.decision import derive
from loop_ledger.projections.cycle.policy import (
    CRITICAL,
    INFO,
    MARKER_CHOICE,
    approves,
    category_of,
    reason_against,
    split_location,
)
from loop_ledger.projections.cycle.rules import CONTINUED_WITHOUT_HUMAN
from loop_ledger.projections.cycle.state import CycleOutcome, CycleRecord, RoleVerdict, Run

_STATUS_AFTER = {
    "approved": "awaiting_merge",
    "max_cycles": "stopped",
    "wiggum_break": "wiggum_break",
}


def _logged_id() -> str:
    """Make the id of an event that also becomes a line of the run's log."""
    return LOGGED_ID + new_id()


def _written_at(review: Review) -> str | None:
    """Date a review by its file, so that replay can tell which edits came after it."""
    with suppress(OSError, OverflowError, ValueError):
        return min(stored_form(datetime.fromtimestamp(review.path.stat().st_mtime, UTC)), now())
    return None


def review_drafts(
    caught: RunImport, review: Review, number: int, given: RoleVerdict | None, notices: list[str]
) -> list[Draft]:
    """Draft a review file's record, its downgrades and, unless `given` agrees, its verdict.

    `given` is the role's verdict in this cycle so far. The importer signs these events: it speaks
    for the reviewer, whom the file only names.
    """
    if why := review.unreadable or (None if review.has_critical else review.doubt):
        message = f"{review.path} is unreadable: {why}. {PLAIN_FORM}."
        raise InputError(message, code="unreadable-review")
    drafter = caught.drafter
    name = review.path.name
    origin = drafter.origin(SourceFile(review.path, review.content), review.role)
    drafts = drafter.of_review(review, number, _written_at(review), gated=True, with_findings=False)
    notices += [f"{name}: {notice}" for notice in review.notices]
    if not review.states_verdict:
        notices.append(f"{name}: no line says APPROVED or REJECTED, so it does not approve")
    logged = [
        (role_of(line.fields), data_of(line.fields).get("line"))
        for line in caught.open_lines
        if line.fields["type"] == "evidence.downgrade"
    ]
    for downgrade in review.downgrades:
        line = downgrade.line
        notice = _downgraded(downgrade.severity, f"of line {line}", downgrade.reason)
        notices.append(f"{name}: {notice}")
        if (review.role, line) not in logged:
            fields = {
                "from": downgrade.severity,
                "to": INFO,
                "reason": downgrade.reason,
                "line": line,
                "role": review.role,
                "description": review.findings[downgrade.position].description,
                "file": caught.folder.project_path(review.path),
            }
            drafts.append(drafter.draft(words.FindingDowngraded, fields, origin, _logged_id()))
    if given and _agrees(given, review):
        return drafts
    if given and not given.event.imported_from:
        signed = f"the verdict that {given.event.actor} signed in entry {given.event.seq}"
        raise BadFileError(review.path, f"disagrees with {signed}")
    if given:
        notices.append(f"{name}: it differs from the verdict in the run's log, and replaces it")
    verdict = words.ReviewerVerdict(review.verdict or "REJECTED", review.role, review.findings)
    stated = {"findings": []} | msgspec.to_builtins(verdict)
    return [*drafts, drafter.draft(words.ReviewerVerdict, stated, origin, _logged_id())]


def marker_drafts(caught: RunImport) -> list[Draft]:
    """Record a post-merge marker that reads FAILED. That dates it, so replay can count it."""
    path = caught.folder.marker
    content = caught.folder.read(path) or b""
    if as_text(as_utf8(path, content)).strip() != MARKER_CHOICE[1]:
        return []
    fields = msgspec.to_builtins(words.ChoiceMade(*MARKER_CHOICE))
    return caught.drafter.of_file(words.ChoiceMade, fields, SourceFile(path, content))


def downgrade_drafts(
    record: CycleRecord, stream: str, actor: str, notices: list[str]
) -> list[Draft]:
    """Put the verdicts that reviewers signed themselves through the evidence gate."""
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
            drafts.append(make_draft(kind, stream=stream, actor=actor, data=data, id=_logged_id()))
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


def decision_drafts(
    run: Run, reviews: list[Review], actor: str, judged: Judged | None
) -> list[Draft]:
    """Draft the findings, fixes, break and boundary that end the open cycle, and perhaps the run.

    `run.open` has a verdict for each of `reviews`, but the file's wording is the one that counts.
    """
    verdicts = run.open.verdicts | {
        review.role: msgspec.structs.replace(verdict, findings=review.findings)
        for review in reviews
        if (verdict := run.open.verdicts.get(review.role))
    }
    outcome = derive(run, run.open, consolidate(run, verdicts.values(), as_archeflow=False))
    number = len(run.cycles) + 1

    def draft(event_type: str, data: Mapping[str, object]) -> Draft:
        return make_draft(event_type, stream=run.stream, actor=actor, data=data, id=_logged_id())

    try:
        entries = [as_entry(finding) for finding in outcome.findings]
        drafts = [draft(words.FindingsListed.TYPE, {"cycle": number, "findings": entries})]
    except InputError:
        raise InputError(
            f"the {len(outcome.findings):,} findings of cycle {number} take over 1 MiB, which is "
            "more than an event holds. Shorten the reviews."
        ) from None
    drafts += [draft(words.FixApplied.TYPE, fix) for fix in _unlogged_fixes(run, outcome, number)]
    if outcome.triggers and run.open.break_type != outcome.break_type:
        called = {"wiggum_break": True, "type": outcome.break_type, "triggers": outcome.triggers}
        drafts.append(draft(words.BreakCalled.TYPE, called))
    boundary: dict[str, object] = {
        "cycle": number,
        "max_cycles": outcome.max_cycles,
        "exit_condition": outcome.exit_condition,
        "decision": outcome.decision,
        **outcome.counts,
        "act_version": 2,
    }
    if judged:
        boundary["judged"] = judged
    if outcome.convergence:
        boundary["convergence"] = plain_number(outcome.convergence.convergence_score)
    drafts.append(draft(words.CycleBoundary.TYPE, boundary))
    if status := _STATUS_AFTER.get(outcome.exit_condition):
        # It is not logged: ArcheFlow writes its own line, after the merge.
        drafts.append(draft_of(words.RunCompleted(status), stream=run.stream, actor=actor))
    return drafts


def plain_number(score: float) -> float:
    """Give a whole score as ArcheFlow writes it: 1, not 1.0."""
    return int(score) if score.is_integer() else score


def _unlogged_fixes(run: Run, outcome: CycleOutcome, number: int) -> list[dict[str, object]]:
    logged = Counter((f.fields.finding, f.fields.file) for f in run.fixes if f.cycle == number)
    fixes: list[dict[str, object]] = []
    for finding in outcome.resolved:
        logged[finding.description, finding.file] -= 1
        if logged[finding.description, finding.file] < 0:
            source = finding.source[0] if finding.source else None
            place = {"file": finding.file, "line": finding.line}
            fixes.append({"source": source, "finding": finding.description, **place})
    return fixes


def continuation_drafts(run: Run | None, signer: Grant, *, is_asked: bool) -> list[Draft]:
    """Record who goes on after an escalation, by `--continue` or by deciding the next cycle."""
    if run is None or not run.cycles or run.cycles[-1].recorded_decision != "escalate":
        return []
    number = run.cycles[-1].number
    earlier = run.continued.get(number)
    has_gone_on = run.has_continued(number)
    if has_gone_on and not is_asked:
        return []
    is_human = signer.role in HUMANS
    if not is_human and signer.role != "runtime":
        raise RefusedError(
            f"cycle {number} escalated, so a person must decide, and {signer.name} is no "
            f"human. Ask one to run `ledger act {run.run_id} --continue --as THEIR-NAME`.",
            code=CONTINUED_WITHOUT_HUMAN.id,
        )
    is_first_human = is_human and (earlier is None or earlier.role not in HUMANS)
    if has_gone_on and not is_first_human:
        return []
    data = {"cycle": number}
    return [make_draft(words.RunContinued.TYPE, stream=run.stream, actor=signer.name, data=data)]
