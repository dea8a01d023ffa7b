"""`merge`: records the merge of the approved commit. With --github, also makes it."""

from ledger.errors import InputError, RefusedError
from ledger.vocabulary.review import Lgtm
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.decisions import endings
from loop_ledger.commands.workflows.review.decisions.endings import MergeCommit
from loop_ledger.commands.workflows.review.decisions.situation import Situation
from loop_ledger.commands.workflows.review.github import PullRequest
from loop_ledger.commands.workflows.review.status import Result
from loop_ledger.commands.workflows.review.turn import Turn
from loop_ledger.projections.loop.policy import is_head
from loop_ledger.projections.loop.rules.endings import MERGE_WITHOUT_APPROVAL
from loop_ledger.projections.loop.state import APPROVED, STALE_LGTM
from loop_ledger.queries.git.asking import NotKnownError
from loop_ledger.queries.git.merges import Fingerprint, match_merge


def merge(turn: Turn, given: arguments.Merge) -> Result:
    loop, live, pull = turn.at.loop, None, None
    made = (
        _compared(turn, turn.git.commit(given.merge_commit))
        if given.merge_commit
        else MergeCommit()
    )
    if loop.state in (APPROVED, STALE_LGTM):
        pull = PullRequest(loop.repo, loop.pr) if given.github else None
        live = pull.view.head_ref_oid if pull else _live_head(turn, made)
        # A push is a fact, and stays on the record even though it then stops the merge.
        if seen := endings.see_push(turn.at, live):
            turn.record(turn.judge(seen, is_fact=True))
    turn.hold_siblings()
    plan = turn.judge(endings.merge(turn.at, given, live, made, turn.judged.objections))
    if pull is None or live is None:
        return turn.record(plan)
    is_merged = pull.view.state == "MERGED"  # As when an earlier run merged it, and died.
    if not is_merged:
        pull.require(loop.branch, live)
    if given.dry_run:
        return turn.record(plan)
    if not is_merged:
        turn.record(turn.judge(endings.intend_merge(turn.at, live)))
        pull.merge(live, given.method)
    made = (
        MergeCommit(pull.view.merge_commit.oid, "host") if pull.view.merge_commit else MergeCommit()
    )
    return turn.record(turn.judge(endings.merge(turn.at, given, live, made, []), is_fact=True))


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
    if live := turn.git.live_head(loop.branch or "", turn.given.pr):
        return live
    if made.matched_by and loop.head:
        return loop.head
    raise InputError(
        f"the branch {loop.branch} is gone, so its head is not known. Restore it, or name the "
        "commit that merged it with --merge-commit."
    )
