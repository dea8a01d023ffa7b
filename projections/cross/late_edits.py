"""Whether the code that a findings cycle merges is the code that its reviewers approved."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from ledger.text import shorten
from ledger.vocabulary.cycle import CycleBoundary, ReviewerVerdict
from loop_ledger.projections.cross.ties import call_behind, raised
from loop_ledger.projections.cycle.facts import MergedCycle
from loop_ledger.projections.model import subjects
from loop_ledger.projections.model.problems import VIOLATION, Problem, Rule, Unjudged
from loop_ledger.projections.session.facts import Edit, SessionFact

EDITED_AFTER_VERDICT = Rule("cycle.edited-after-verdict", VIOLATION)

UNWATCHED_MERGES = "Findings cycles that merged, where an edit after the verdicts might not show"


def judge(cycle: MergedCycle, sessions: Sequence[SessionFact]) -> Iterator[Problem | Unjudged]:
    places, boundary = _places(cycle, sessions), cycle.boundary
    edits = sorted(
        ((edit, s.stream) for s in sessions for edit in s.edits if edit.place in places),
        key=lambda pair: (pair[0].span.start.at, pair[0].span.seq),
    )
    for approval in sorted(cycle.approvals, key=lambda approval: approval.given.at):
        since = [p for p in edits if p[0].path and p[0].span.lies_between(approval.given, boundary)]
        if since and not _are_undone([edit for edit, _ in since]):
            edit, stream = since[0]
            message = (
                f"the boundary says merge on the approval of {approval.role}, and "
                f"{shorten(edit.path or '', 120)} changed after it was given "
                f"(entry {edit.span.seq} of {stream})"
            )
            evidence = (approval.given.seq, *(edit.span.seq for edit, _ in since[:10]))
            yield raised(EDITED_AFTER_VERDICT, cycle.stream, boundary, message, *evidence)
            return
    doubts = (
        edit.span.overlaps(approval.given, boundary)
        and not (edit.path and edit.span.lies_between(approval.given, boundary))
        for approval in cycle.approvals
        for edit, _ in edits
    )
    is_undated = any(not approval.given.precedes(boundary) for approval in cycle.approvals)
    if not places or is_undated or any(doubts):
        yield Unjudged(cycle.stream, UNWATCHED_MERGES)


def _places(cycle: MergedCycle, sessions: Sequence[SessionFact]) -> set[str]:
    """The working trees in which the cycle was decided or reviewed."""
    targets = [subjects.of_stream_steps(cycle.stream)]
    steps = [(cycle.boundary, CycleBoundary.TYPE, cycle.signer)]
    steps += [(each.given, ReviewerVerdict.TYPE, each.signer) for each in cycle.approvals]
    ties = (call_behind(*step, targets, sessions) for step in steps)
    written = (place for s in sessions for run, place in s.cycle_places if run == cycle.stream)
    return {tie.call.place for tie in ties if tie and tie.call.place}.union(written)


def _are_undone(edits: list[Edit]) -> bool:
    """Calls that overlap list the same change one after the other, and it counts once."""
    total = 0
    for (before, after), _ in groupby((edit.before, edit.after) for edit in edits):
        if before is None or after is None or before == after:
            return False
        total ^= int(before, 16) ^ int(after, 16)
    return total == 0
