"""The author's steps that put a commit forward, or record where it is."""

import re
import secrets
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from ledger.errors import InputError
from ledger.vocabulary import review
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.decisions import replies, requests
from loop_ledger.commands.workflows.review.decisions.offer import Offer
from loop_ledger.commands.workflows.review.decisions.situation import Decision
from loop_ledger.commands.workflows.review.github import PullRequest
from loop_ledger.commands.workflows.review.offer import read_offer, require_offered
from loop_ledger.commands.workflows.review.status import Result
from loop_ledger.commands.workflows.review.turn import Turn
from loop_ledger.projections.loop import policy
from loop_ledger.projections.loop.state import FINAL, NONE


def request(turn: Turn, given: arguments.Request) -> Result:
    if unknown := [effect for effect in given.effect if effect not in policy.EFFECTS]:
        raise InputError(f"{unknown[0]} is no side effect. Use {', '.join(policy.EFFECTS)}.")
    if (
        given.repo
        and not turn.at.loop.requests
        and not re.fullmatch(r"[\w.][\w.-]*(?:/[\w.][\w.-]*)+", given.repo, re.ASCII)
    ):
        raise InputError(f"{given.repo} is no repository's name. Write --repo OWNER/NAME.")
    pull = turn.on_github() if given.github else None
    base = given.base
    if pull and not base and not turn.at.loop.requests:
        base = pull.view.base_ref_name
    offer = read_offer(turn, branch=given.branch, base=base, task_id=given.task)
    is_free = given.pr < 10**6 and all(other.state == NONE for other in turn.siblings)
    number = given.pr if is_free else secrets.randbelow(10**6)
    return _put_forward(turn, partial(requests.request, turn.at, given, number=number), offer, pull)


def supersede(turn: Turn, given: arguments.Supersede) -> Result:
    offer, loop = read_offer(turn, base=given.base), turn.at.loop
    has_started = False
    if turn.workspace and loop.live:
        asked = loop.live[-1].message_id
        has_started = turn.workspace.review_has_started(str(loop.reviewer), asked)
    decide = partial(requests.supersede, turn.at, given, has_started=has_started)
    return _put_forward(turn, decide, offer, turn.on_github() if given.github else None)


def addressed(turn: Turn, given: arguments.Addressed) -> Result:
    decide, offer = partial(replies.addressed, turn.at, given), read_offer(turn)
    return _put_forward(turn, decide, offer, turn.on_github() if given.github else None)


def _put_forward(
    turn: Turn, decide: Callable[[Offer], Decision], offer: Offer, pull: PullRequest | None
) -> Result:
    """A repeat posts too, in case the first run ended between its record and its post.

    The rules come first, so that a step can be judged before the push. Only then is the remote
    asked, which may show the branch to be on a fork.
    """
    plan = turn.judge(decide(offer))
    if plan.is_new and (fork := require_offered(turn, offer, pull)):
        plan = turn.judge(decide(replace(offer, head_repo=fork)))
    result = turn.record(plan)
    if pull and not turn.given.dry_run:
        step = next(step for step in turn.at.loop.timeline if step.seq == result["seq"])
        asked = turn.at.data_at(step.seq, review.Requested)
        verb = "requested again" if asked and asked.supersedes_message_id else step.kind
        with turn.after_record(result):
            pull.comment(f"Review loop: round {step.round} {verb} at {step.head}.")
    return result


def head(turn: Turn, given: arguments.Step) -> Result:
    loop = turn.at.loop
    live = None if loop.state in (*FINAL, NONE) else turn.live_head()
    return turn.record(turn.judge(replies.head(turn.at, live), is_fact=True))
