"""The steps that end a loop, and those on its nits: `merge`, `close` and `nit`."""

from typing import NamedTuple

from ledger.errors import InputError, RefusedError
from ledger.vocabulary import review
from ledger.vocabulary.base import Payload
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.decisions.situation import Decision, Situation
from loop_ledger.projections.cross.merge_gate import UNAUTHENTICATED, Objection
from loop_ledger.projections.loop.rules import MERGE_WITHOUT_APPROVAL
from loop_ledger.projections.loop.state import (
    CLOSED,
    MERGED,
)

SCOPE_REDUCED = "scope_reduced_by_human_direction"


class MergeCommit(NamedTuple):
    sha: str | None = None
    matched_by: str | None = None


def see_push(at: Situation, live: str) -> Decision:
    may_record = at.role != "agent" or at.actor == at.loop.author
    return [review.HeadSeen(live)] if may_record and live != at.loop.head else []


def merge(
    at: Situation,
    given: arguments.Merge,
    live: str | None,
    made: MergeCommit,
    objections: list[Objection],
) -> Decision:
    loop = at.loop
    if loop.state == MERGED and loop.ended:
        if made.sha in (None, loop.merge_sha):
            return loop.ended.seq
        if loop.merge_sha is not None:
            raise InputError(f"this merge is recorded as {loop.merge_sha}. Check --merge-commit.")
        return [
            review.Merged(head=loop.approved_head, merge_sha=made.sha, matched_by=made.matched_by)
        ]
    at.require_open()
    if objections:
        reasons = "; ".join(f"{each.rule.id}: {each.message}" for each in objections)
        raise RefusedError(f"refused by {reasons}. {at.advice}", code=_code_of(objections[0]))
    is_unseen = live and live != loop.head and at.actor != loop.reviewer
    seen: list[Payload] = [review.HeadSeen(str(live))] if is_unseen else []
    to = at.dispatcher(given.notify)
    return [*seen, review.Merged(to=to, head=live, merge_sha=made.sha, matched_by=made.matched_by)]


def _code_of(objection: Objection) -> str:
    """These two had their codes before the gate's rules had ids, and programs branch on them."""
    if objection.cause:
        return objection.cause.rule
    return MERGE_WITHOUT_APPROVAL.id if objection.rule is UNAUTHENTICATED else objection.rule.id


def merged_by_host(at: Situation, given: arguments.Merge, head: str, made: MergeCommit) -> Decision:
    """It has happened, whatever has become of the loop since the order."""
    to = at.dispatcher(given.notify)
    return [review.Merged(to=to, head=head, merge_sha=made.sha, matched_by=made.matched_by)]


def intend_merge(at: Situation, head: str) -> Decision:
    last = at.loop.timeline[-1]
    return last.seq if (last.kind, last.head) == ("merging", head) else [review.Merging(head)]


def close(at: Situation, given: arguments.Close) -> Decision:
    loop = at.loop
    if not at.is_human:
        at.require_party("author")
    if loop.state != CLOSED:
        at.require_open()
    elif loop.closed_by_human or loop.moved_to or not at.is_human:
        return at.last_seq("closed", "moved")
    if given.scope_reduced and not at.is_human and loop.sanction is None:
        raise at.refuse("role-not-allowed", "only a human reduces the scope")
    return [review.Closed(SCOPE_REDUCED if given.scope_reduced else "abandoned", given.reason)]


def nit(at: Situation, given: arguments.Nit) -> Decision:
    if given.status in ("tracked", "task") and not given.ref:
        raise InputError(f"a nit that is {given.status} has a reference. Pass --ref TEXT.")
    loop = at.loop
    if not loop.nits:
        raise InputError("this loop has no nits. `ledger review status` shows what it has.")
    if unknown := [id for id in given.nit if id not in loop.nits]:
        raise InputError(f"there is no nit {unknown[0]}. Use one of {', '.join(loop.nits)}.")
    chosen = [loop.nits[id] for id in dict.fromkeys(given.nit)] or [
        tracked
        for tracked in loop.nits.values()
        if (tracked.status == "captured" if given.status == "adopted" else tracked.is_open)
    ]
    updates = [
        update
        for tracked in chosen
        if (update := review.NitUpdated(tracked.nit_id, given.status, given.ref, given.note))
        != at.data_at(tracked.updated_seq or 0, review.NitUpdated)
    ]
    return updates or max(tracked.updated_seq or 0 for tracked in loop.nits.values())
