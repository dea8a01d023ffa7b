"""What must happen next in a loop, and who owes it."""

from typing import NamedTuple

from loop_ledger.projections.loop import state
from loop_ledger.projections.loop.policy import ROUNDS_EXCEEDED, passes_breaker
from loop_ledger.projections.loop.state import Loop


class Next(NamedTuple):
    owed_by: str | None  # author, reviewer or human.
    action: str | None
    step: str | None  # The subcommand of `ledger review` that takes it.


def next_of(loop: Loop) -> Next:
    verdict = loop.last_verdict
    match loop.state:
        case state.NONE if loop.pr is not None:
            return Next("author", "request round 1", "request")
        case state.AWAITING_REVIEW:
            request = loop.live[-1]
            action = f"give one verdict on round {request.round}"
            if request.round > request.limit:
                action = f"answer round {request.round} with feedback that has {ROUNDS_EXCEEDED}"
            return Next("reviewer", action, "feedback")
        case state.PAUSED:
            return Next("author", "push once, then send the replacement", "supersede")
        case state.CHANGES_REQUESTED if verdict and verdict.not_converging:
            return Next("human", "decide the scope, as the loop is not converging", "sanction")
        case state.CHANGES_REQUESTED:
            return Next("author", "fix the findings, push, and send addressed", "addressed")
        case state.ESCALATED | state.TIMED_OUT:
            return Next("human", "sanction another round, reduce the scope, or close", "sanction")
        case state.ADDRESSED | state.SANCTIONED | state.STALE_LGTM:
            return _next_request(loop)
        case state.APPROVED:
            owed_by = "author" if loop.merges_pr else "human"
            return Next(owed_by, f"merge exactly {loop.approved_head}", "merge")
        case state.MERGED if any(n.is_open and not n.tracking_ref for n in loop.nits.values()):
            return Next(None, "track the open nits", "nit")
    return Next(None, None, None)


def _needs_sanction(loop: Loop) -> bool:
    """Whether the next round is past the cap or a breaker, and no human has sanctioned it."""
    number = loop.rounds_used + 1
    verdict = loop.last_verdict
    direction = loop.sanction.direction if loop.sanction else ""
    if verdict and not verdict.followed:
        direction = direction or verdict.addressed_direction
    if loop.breaker and number >= loop.breaker:
        return not passes_breaker(direction, number)
    return number > loop.cap and not direction


def _next_request(loop: Loop) -> Next:
    number = loop.rounds_used + 1
    if loop.sanction and loop.sanction.restart:
        return Next("author", "request round 1 of the reworked scope", "request")
    if loop.live:
        return Next("author", f"replace the request of round {loop.live[-1].round}", "supersede")
    if loop.state == state.SANCTIONED and loop.owes_addressed:
        return Next("author", f"send addressed, then request round {number}", "addressed")
    if _needs_sanction(loop):
        action = f"ask a human to sanction round {number}"
        if loop.state == state.STALE_LGTM and loop.last_verdict and loop.last_verdict.patch_id:
            action += ", or request again if the patch is unchanged"
        return Next("author", action, "escalate")
    where = " at the live head" if loop.state == state.STALE_LGTM else ""
    return Next("author", f"request round {number}{where}", "request")
