"""The author's steps that put a commit forward, or record where it is."""

import re
import secrets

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
    if given.repo and not re.fullmatch(r"[\w.][\w.-]*/[\w.][\w.-]*", given.repo, re.ASCII):
        raise InputError(f"{given.repo} is no repository's name. Write --repo OWNER/NAME.")
    offer = read_offer(turn, branch=given.branch, base=given.base, task_id=given.task)
    is_free = given.pr < 10**6 and all(other.state == NONE for other in turn.siblings)
    number = given.pr if is_free else secrets.randbelow(10**6)
    return _put_forward(turn, requests.request(turn.at, given, offer, number), offer, given.github)


def supersede(turn: Turn, given: arguments.Supersede) -> Result:
    offer, loop = read_offer(turn, base=given.base), turn.at.loop
    has_started = False
    if turn.workspace and loop.live:
        asked = loop.live[-1].message_id
        has_started = turn.workspace.review_has_started(str(loop.reviewer), asked)
    decision = requests.supersede(turn.at, given, offer, has_started)
    return _put_forward(turn, decision, offer, given.github)


def addressed(turn: Turn, given: arguments.Addressed) -> Result:
    offer = read_offer(turn)
    return _put_forward(turn, replies.addressed(turn.at, given, offer), offer, given.github)


def _put_forward(turn: Turn, decision: Decision, offer: Offer, github: bool) -> Result:
    """A repeat posts too, in case the first run ended between its record and its post."""
    plan = turn.judge(decision)
    pull = PullRequest(offer.repo, turn.given.pr) if github else None
    if plan.is_new:
        require_offered(turn, offer, pull)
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
    live = None if loop.state in (*FINAL, NONE) else turn.git.live_head(loop.branch or "", given.pr)
    return turn.record(turn.judge(replies.head(turn.at, live), is_fact=True))
