"""An order to merge that GitHub has queued outlives its run, and must not outlive the approval."""

from ledger.errors import InputError, RefusedError, StoreUnavailableError
from loop_ledger.commands.workflows.review.github import PullRequest
from loop_ledger.commands.workflows.review.status import Judged
from loop_ledger.projections.loop.state import APPROVED, MERGED, Loop, Step
from loop_ledger.queries.git.checkout import Checkout

_NONE_TO_DISABLE = "can't disable auto-merge"


def last_order(loop: Loop) -> Step | None:
    return next((step for step in reversed(loop.timeline) if step.kind == "merging"), None)


def call_off_if_held(judged: Judged, git: Checkout, typed_repo: str | None) -> str | None:
    """Returns what to tell the user. GitHub does not say whether an order stands, so ask anyway."""
    loop = judged.loop
    may_merge = loop.state == APPROVED and not judged.objections
    if may_merge or loop.state == MERGED or last_order(loop) is None:
        return None
    try:
        pull = PullRequest(git, loop.repo, loop.pr or 0, typed_repo)
        if pull.view.state == "MERGED":
            return (
                f"GitHub has merged {pull.name}. Record that with `ledger review merge --github`."
            )
        if pull.view.state != "OPEN":
            return None
        pull.call_off_merge()
    except StoreUnavailableError as error:
        message = f"the loop is {loop.state}, and auto-merge may still be on: {error.message}"
        raise StoreUnavailableError(message, code=error.code) from None
    except (RefusedError, InputError) as error:
        if _NONE_TO_DISABLE in error.message.lower():
            return None
        return f"GitHub may still merge this: {error.message} Call the merge off there."
    return f"Auto-merge is now off for {pull.name}."
