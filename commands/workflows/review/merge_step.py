"""`merge`: records the merge of the approved commit. With --github, also makes it."""

from ledger.errors import InputError, RefusedError
from ledger.vocabulary.review import Fingerprint, Lgtm
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.decisions import endings
from loop_ledger.commands.workflows.review.decisions.endings import MergeCommit
from loop_ledger.commands.workflows.review.decisions.situation import Situation
from loop_ledger.commands.workflows.review.github import PullRequest
from loop_ledger.commands.workflows.review.merge_orders import last_order
from loop_ledger.commands.workflows.review.offer import require_base
from loop_ledger.commands.workflows.review.status import Result
from loop_ledger.commands.workflows.review.turn import Turn
from loop_ledger.projections.loop.policy import is_head
from loop_ledger.projections.loop.rules import MERGE_WITHOUT_APPROVAL
from loop_ledger.projections.loop.state import APPROVED, MERGED, STALE_LGTM
from loop_ledger.queries.git.merges import match_merge
from loop_ledger.queries.git.repository import NotKnownError


def merge(turn: Turn, given: arguments.Merge) -> Result:
    loop, live, pull, made = turn.at.loop, None, None, MergeCommit()
    is_approved, order = loop.state in (APPROVED, STALE_LGTM), last_order(loop)
    if given.merge_commit:
        made = _compared(turn, turn.git.commit(given.merge_commit))
    if given.github and (is_approved or order or loop.state == MERGED) and not loop.merge_sha:
        pull = turn.on_github()
    is_merged = pull is not None and pull.view.state == "MERGED"
    if pull and is_merged:
        made = made if made.sha else _as_github_has_it(turn, pull)
        # An earlier run gave the order, and died or left it in a queue.
        if order and loop.state != MERGED and _may_report(turn, order.sender):
            return _record_as_made(turn, given, pull, made)
    if is_approved:
        live = pull.view.head_ref_oid if pull else _live_head(turn, made)
        # A push is a fact, and stays on the record even though it then stops the merge.
        if seen := endings.see_push(turn.at, live):
            turn.record(turn.judge(seen, is_fact=True))
    turn.hold_siblings()
    plan = turn.judge(endings.merge(turn.at, given, live, made, turn.judged.objections))
    if pull is None or live is None:
        return turn.record(plan)
    if not is_merged:
        pull.require(loop.branch, live)
    _require_reviewed_base(turn, pull)
    if is_merged or given.dry_run:
        return turn.record(plan)
    turn.record(turn.judge(endings.intend_merge(turn.at, live)))
    pull.merge(live, given.method)
    return _record_as_made(turn, given, pull, _as_github_has_it(turn, pull))


def _may_report(turn: Turn, ordered_by: str) -> bool:
    """Any other agent would go on record as the one who merged."""
    return turn.at.role != "agent" or turn.at.actor == ordered_by


def _record_as_made(
    turn: Turn, given: arguments.Merge, pull: PullRequest, made: MergeCommit
) -> Result:
    if turn.at.loop.state == MERGED:  # Another run was quicker.
        return turn.record(turn.judge(endings.merge(turn.at, given, None, made, [])))
    merged = endings.merged_by_host(turn.at, given, pull.view.head_ref_oid, made)
    return turn.record(turn.judge(merged, is_fact=True))


def _as_github_has_it(turn: Turn, pull: PullRequest) -> MergeCommit:
    """Its commit is seldom here yet, so it is believed if it had the approved head and base."""
    view, approved = pull.view, approved_change(turn.at)
    if view.merge_commit is None:
        return MergeCommit()
    try:
        _require_reviewed_base(turn, pull)
    except RefusedError:
        turn.notes.append(f"it went into {view.base_ref_name}, which is not the reviewed base")
        return MergeCommit(view.merge_commit.oid)
    is_approved = approved is not None and approved.sha == view.head_ref_oid
    return MergeCommit(view.merge_commit.oid, "host" if is_approved else None)


def _require_reviewed_base(turn: Turn, pull: PullRequest) -> None:
    if asked := turn.at.last_request:
        require_base(turn, pull, asked.base, asked.base_commit)


def _compared(turn: Turn, sha: str) -> MergeCommit:
    """Without an approval there is nothing to compare with, and the gate has its own say."""
    loop = turn.at.loop
    approved = approved_change(turn.at)
    if approved is None or loop.merge_sha is not None:
        return MergeCommit(sha)
    try:
        match = match_merge(sha, approved)
    except NotKnownError as error:
        raise InputError(
            f"{sha} cannot be compared: {error}. Run `git fetch`, and retry."
        ) from None
    if match is None:
        advice = "Name the commit that merged it, and nothing else, with --merge-commit."
        if turn.git.is_shallow:
            advice = "This clone is shallow: run `git fetch --unshallow`, and retry."
        elif turn.git.find(approved.sha) is None:
            advice += " If this is the one, fetch the approved commit, for a closer look."
        raise RefusedError(
            f"refused by {MERGE_WITHOUT_APPROVAL.id}: {sha} does not hold exactly the change "
            f"that was approved at {approved.sha}. {advice}",
            code=MERGE_WITHOUT_APPROVAL.id,
        )
    return MergeCommit(sha, match.by)


def approved_change(at: Situation) -> Fingerprint | None:
    """As the reviewer recorded it, or else the author."""
    verdict = at.loop.last_verdict
    if verdict is None or not verdict.approves or not is_head(head := verdict.head or ""):
        return None
    lgtm, asked = at.data_at(verdict.seq, Lgtm), at.last_request
    for said in (lgtm, asked if asked and asked.declared_head == head else None):
        if said and is_head(said.base_commit):
            return Fingerprint(head, said.tree, said.content, said.base_commit, said.patch_id)
    return Fingerprint(head)


def _live_head(turn: Turn, made: MergeCommit) -> str:
    loop = turn.at.loop
    if live := turn.live_head():
        return live
    if made.matched_by and loop.head:
        return loop.head
    raise InputError(
        f"the branch {loop.branch} is gone, so its head is not known. Restore it, or name the "
        "commit that merged it with --merge-commit."
    )
