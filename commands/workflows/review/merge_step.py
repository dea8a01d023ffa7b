"""`merge`: records the merge of the approved commit. With --github, also makes it."""

from ledger.errors import InputError
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.decisions import endings
from loop_ledger.commands.workflows.review.github import PullRequest
from loop_ledger.commands.workflows.review.status import Result
from loop_ledger.commands.workflows.review.turn import Turn
from loop_ledger.projections.loop.state import APPROVED, STALE_LGTM


def merge(turn: Turn, given: arguments.Merge) -> Result:
    loop, live, pull = turn.at.loop, None, None
    merge_sha = turn.git.commit(given.merge_commit) if given.merge_commit else None
    if loop.state in (APPROVED, STALE_LGTM):
        pull = PullRequest(loop.repo, loop.pr) if given.github else None
        live = pull.view.head_ref_oid if pull else _live_head(turn, merge_sha)
        # A push is a fact, and stays on the record even though it then stops the merge.
        if seen := endings.see_push(turn.at, live):
            turn.record(turn.judge(seen, is_fact=True))
    turn.hold_siblings()
    plan = turn.judge(endings.merge(turn.at, given, live, merge_sha, turn.judged.objections))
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
    merge_sha = pull.view.merge_commit.oid if pull.view.merge_commit else None
    return turn.record(turn.judge(endings.merge(turn.at, given, live, merge_sha, []), is_fact=True))


def _live_head(turn: Turn, merge_sha: str | None) -> str:
    loop, git = turn.at.loop, turn.git
    if live := git.live_head(loop.branch or "", turn.given.pr):
        return live
    if merge_sha and loop.head and git.contains(merge_sha, loop.head):
        return loop.head
    raise InputError(
        f"the branch {loop.branch} is gone, so its head is not known. Restore it, or name a "
        "merge that contains the approved commit with --merge-commit."
    )
