"""Gathers what an author puts forward, and checks its place on the remote."""

from ledger.errors import InputError
from ledger.vocabulary.review import Requested
from loop_ledger.commands.workflows.review.decisions.offer import Offer
from loop_ledger.commands.workflows.review.github import PullRequest
from loop_ledger.commands.workflows.review.lookup import load_loops, loop_of
from loop_ledger.commands.workflows.review.turn import Turn
from loop_ledger.projections.loop.facts import task_list
from loop_ledger.queries.git.merges import fingerprint


def read_offer(
    turn: Turn, *, branch: str | None = None, base: str | None = None, task_id: str | None = None
) -> Offer:
    """The head is read once, so that the commit checked is the one recorded."""
    loop, git = turn.at.loop, turn.git
    if branch and loop.branch not in (None, branch):
        raise InputError(f"this loop is about the branch {loop.branch}. Leave out --branch.")
    branch = loop.branch or branch or git.current_branch()
    offer = Offer(branch=branch, head=git.authors_head(branch, turn.given.pr))
    offer.repo = loop.repo if loop.requests else turn.given.repo or git.repo
    last = turn.at.last_request
    offer.base = base or (last.base if last else None)
    if found := git.base(offer.base):
        offer.base, start = found
        offer.change = git.change(start, offer.head, since_fork=True)
        offer.fingerprint = fingerprint(offer.head, start)
        offer.subjects = git.subjects(start, offer.head)
    if loop.first_head:
        offer.since_round_1 = git.change(loop.first_head, offer.head)
    if loop.last_verdict and (reviewed := loop.last_verdict.head or loop.head):
        offer.since_verdict = git.change(reviewed, offer.head)
    if task_id := loop.task_id or task_id:
        _add_rest_of_task(turn, offer, task_id)
    return offer


def _add_rest_of_task(turn: Turn, offer: Offer, task_id: str) -> None:
    for loaded in load_loops(turn.history, task_list(task_id)):
        other = loop_of(loaded.audit)
        if other.stream == turn.stream or other.author != turn.at.actor:
            continue
        offer.task_budget = other.budget or offer.task_budget
        last = next(event for event in loaded.events if event.seq == other.requests[-1].seq)
        prefix = "" if other.repo == offer.repo else f"{other.repo}:"
        if asked := last.read(Requested):
            offer.task_paths.update(prefix + path for path in asked.changed_paths or ())


def require_offered(turn: Turn, offer: Offer, pull: PullRequest | None) -> None:
    turn.git.require_pushed(offer.branch, turn.given.pr, offer.head)
    if pull:
        pull.require(offer.branch, offer.head)
