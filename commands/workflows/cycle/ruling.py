"""Drafts the events that end a cycle, from the rules that replay will check them with."""

from collections import Counter
from collections.abc import Mapping

import msgspec

from ledger.errors import InputError
from ledger.vocabulary import cycle as words
from ledger.write.drafts import Draft, make_draft
from loop_ledger.commands.sources.archeflow.review import Review
from loop_ledger.commands.workflows.cycle.intake import logged_id
from loop_ledger.projections.cycle.consolidation import as_entry, consolidate
from loop_ledger.projections.cycle.decision import derive
from loop_ledger.projections.cycle.state import CycleOutcome, Run


def ruling_drafts(run: Run, reviews: list[Review], actor: str) -> list[Draft]:
    """`run.open` has a verdict for each of `reviews`. The file's wording is the one that counts."""
    verdicts = run.open.verdicts | {
        review.role: msgspec.structs.replace(verdict, findings=review.findings)
        for review in reviews
        if (verdict := run.open.verdicts.get(review.role))
    }
    outcome = derive(run, run.open, consolidate(run, verdicts.values()))
    number = len(run.cycles) + 1

    def draft(event_type: str, data: Mapping[str, object]) -> Draft:
        return make_draft(event_type, stream=run.stream, actor=actor, data=data, id=logged_id())

    try:
        entries = [as_entry(finding) for finding in outcome.findings]
        drafts = [draft(words.FindingsListed.TYPE, {"cycle": number, "findings": entries})]
    except InputError:
        raise InputError(
            f"the {len(outcome.findings):,} findings of cycle {number} take over 1 MiB, which is "
            "more than an event holds. Shorten the reviews."
        ) from None
    drafts += [draft(words.FixApplied.TYPE, fix) for fix in _fixes(run, outcome, number)]
    if outcome.triggers and run.open.break_type != outcome.break_type:
        called = {"wiggum_break": True, "type": outcome.break_type, "triggers": outcome.triggers}
        drafts.append(draft(words.BreakCalled.TYPE, called))
    boundary: dict[str, object] = {
        "cycle": number,
        "max_cycles": outcome.max_cycles,
        "exit_condition": outcome.exit_condition,
        "decision": outcome.decision,
        **outcome.counts,
    }
    if outcome.convergence:
        boundary["convergence"] = plain_number(outcome.convergence.convergence_score)
    return [*drafts, draft(words.CycleBoundary.TYPE, boundary)]


def plain_number(score: float) -> float:
    """ArcheFlow writes 1, not 1.0."""
    return int(score) if score.is_integer() else score


def _fixes(run: Run, outcome: CycleOutcome, number: int) -> list[dict[str, object]]:
    logged = Counter((f.fields.finding, f.fields.file) for f in run.fixes if f.cycle == number)
    fixes: list[dict[str, object]] = []
    for finding in outcome.resolved:
        logged[finding.description, finding.file] -= 1
        if logged[finding.description, finding.file] < 0:
            source = finding.source[0] if finding.source else None
            place = {"file": finding.file, "line": finding.line}
            fixes.append({"source": source, "finding": finding.description, **place})
    return fixes
