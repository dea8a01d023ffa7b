"""The steps that end a loop, and those on its nits: `merge`, `close` and `nit`."""

from ledger.errors import InputError, RefusedError
from ledger.vocabulary import review
from ledger.vocabulary.base import Payload
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.escalation_steps import dispatcher
from loop_ledger.commands.workflows.review.github import PullRequest
from loop_ledger.commands.workflows.review.status import Result
from loop_ledger.commands.workflows.review.turn import Decision, Turn, open_turn
from loop_ledger.projections.loop.rules.endings import MERGE_WITHOUT_APPROVAL
from loop_ledger.projections.loop.state import APPROVED, CLOSED, MERGED, STALE_LGTM, Loop

SCOPE_REDUCED = "scope_reduced_by_human_direction"


def merge(given: arguments.Merge, actor: str) -> Result:
    """Record the merge of the approved commit. With --github, also make it."""
    with open_turn(given, actor) as turn:
        return _Merge(turn, given).take()


class _Merge:
    def __init__(self, turn: Turn, given: arguments.Merge) -> None:
        self._turn, self._given = turn, given
        self._pull: PullRequest | None = None
        self._merge_sha = turn.git.commit(given.merge_commit) if given.merge_commit else None
        self._head: str | None = None

    def take(self) -> Result:
        # A push is a fact, and stays on the record even though it then stops the merge.
        self._turn.take(self._see_push, is_fact=True)
        return self._turn.take(self._decide, check=self._check, act=self._act)

    def _see_push(self, loop: Loop) -> Decision:
        turn = self._turn
        if loop.state not in (APPROVED, STALE_LGTM):
            return []
        self._head = self._head or self._live_head(loop)
        may_record = turn.role != "agent" or turn.actor == loop.author
        return [review.HeadSeen(self._head)] * (may_record and self._head != loop.head)

    def _live_head(self, loop: Loop) -> str:
        git = self._turn.git
        if self._given.github:
            self._pull = PullRequest(loop.repo, loop.pr)
            return self._pull.view.head_ref_oid
        if live := git.live_head(loop.branch or "", self._given.pr):
            return live
        if self._merge_sha and loop.head and git.contains(self._merge_sha, loop.head):
            return loop.head
        raise InputError(
            f"the branch {loop.branch} is gone, so its head is not known. Restore it, or name a "
            "merge that contains the approved commit with --merge-commit."
        )

    def _decide(self, loop: Loop) -> Decision:
        turn = self._turn
        if loop.state == MERGED and loop.ended:
            return loop.ended.seq
        turn.require_open(loop)
        if loop.unauthenticated:
            why = "the loop holds messages that nobody signed"
            raise turn.refuse(loop, MERGE_WITHOUT_APPROVAL.id, why)
        if loop.state == APPROVED and (broken := turn.standing_violations):
            raise RefusedError(
                f"refused by {broken[0].rule}, in entry {broken[0].seq}: {broken[0].message}. "
                "A human must accept that with `ledger waive` before the merge.",
                code=broken[0].rule,
            )
        if loop.state in (APPROVED, STALE_LGTM):
            self._head = self._head or self._live_head(loop)
        self._branch = loop.branch
        to = dispatcher(turn, self._given.notify)
        merged = review.Merged(to=to, head=self._head, merge_sha=self._merge_sha)
        is_unseen = self._head and self._head != loop.head and turn.actor != loop.reviewer
        seen: list[Payload] = [review.HeadSeen(str(self._head))] if is_unseen else []
        return [*seen, merged]

    def _check(self) -> None:
        if self._pull and self._pull.view.state != "MERGED":
            self._pull.require(self._branch, self._head)

    def _act(self) -> None:
        if pull := self._pull:
            if pull.view.state != "MERGED":  # Or an earlier run merged it, and died.
                pull.merge(str(self._head), self._given.method)
            self._merge_sha = pull.view.merge_commit.oid if pull.view.merge_commit else None


def close(given: arguments.Close, actor: str) -> Result:
    """End the loop without a merge."""
    with open_turn(given, actor) as turn:

        def decide(loop: Loop) -> Decision:
            if not turn.is_human:
                turn.require_party(loop, loop.author, "author")
            if loop.state != CLOSED:
                turn.require_open(loop)
            elif loop.closed_by_human or loop.moved_to or not turn.is_human:
                return next(s.seq for s in reversed(loop.timeline) if s.kind in ("closed", "moved"))
            if given.scope_reduced and not turn.is_human and loop.sanction is None:
                raise turn.refuse(loop, "role-not-allowed", "only a human reduces the scope")
            return [
                review.Closed(SCOPE_REDUCED if given.scope_reduced else "abandoned", given.reason)
            ]

        return turn.take(decide)


def nit(given: arguments.Nit, actor: str) -> Result:
    """Adopt, track or settle the nits of an LGTM."""
    if given.status in ("tracked", "task") and not given.ref:
        raise InputError(f"a nit that is {given.status} has a reference. Pass --ref TEXT.")
    with open_turn(given, actor) as turn:

        def decide(loop: Loop) -> Decision:
            if not loop.nits:
                raise InputError("this loop has no nits. `ledger review status` shows what it has.")
            if unknown := [id for id in given.nit if id not in loop.nits]:
                raise InputError(
                    f"there is no nit {unknown[0]}. Use one of {', '.join(loop.nits)}."
                )
            chosen = [loop.nits[id] for id in dict.fromkeys(given.nit)] or [
                tracked
                for tracked in loop.nits.values()
                if (tracked.status == "captured" if given.status == "adopted" else tracked.is_open)
            ]
            updates = [
                update
                for tracked in chosen
                if (
                    update := review.NitUpdated(tracked.nit_id, given.status, given.ref, given.note)
                )
                != turn.data_at(tracked.updated_seq or 0, review.NitUpdated)
            ]
            return updates or max(tracked.updated_seq or 0 for tracked in loop.nits.values())

        return turn.take(decide)
