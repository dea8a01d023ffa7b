"""Gathers what an author puts forward, and checks its place on the remote."""

import shlex

from ledger.errors import InputError, RefusedError
from ledger.vocabulary.review import Requested
from loop_ledger.commands.workflows.review.decisions.offer import Offer
from loop_ledger.commands.workflows.review.github import PullRequest
from loop_ledger.commands.workflows.review.lookup import load_loops, loop_of
from loop_ledger.commands.workflows.review.turn import Turn
from loop_ledger.projections.loop.facts import task_list
from loop_ledger.queries.git.checkout import change_between, subjects_between
from loop_ledger.queries.git.merges import fingerprint


def read_offer(
    turn: Turn, *, branch: str | None = None, base: str | None = None, task_id: str | None = None
) -> Offer:
    """The head is read once, so that the commit checked is the one recorded."""
    loop, git, refs = turn.at.loop, turn.git, turn.refs
    if branch and loop.branch not in (None, branch):
        raise InputError(f"this loop is about the branch {loop.branch}. Leave out --branch.")
    branch = loop.branch or branch or git.current_branch()
    offer = Offer(branch=branch, head=refs.authors_head(branch))
    offer.repo = loop.repo if loop.requests else turn.repo
    offer.location = refs.home.location if refs.home else None
    last = turn.at.last_request
    offer.base = base or (last.base if last else None)
    if found := refs.base(offer.base, branch):
        offer.base, start = found
        offer.fingerprint = fingerprint(offer.head, start)
        if fork_point := offer.fingerprint.base_commit:
            offer.change = change_between(fork_point, offer.head)
        offer.subjects = subjects_between(start, offer.head)
    offer.is_shallow = offer.change is None and git.is_shallow
    if loop.first_head:
        offer.since_round_1 = change_between(loop.first_head, offer.head)
    if loop.last_verdict and (reviewed := loop.last_verdict.head or loop.head):
        offer.since_verdict = change_between(reviewed, offer.head)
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


def require_offered(turn: Turn, offer: Offer, pull: PullRequest | None) -> str | None:
    """Returns the fork that holds the branch, if one does."""
    fork = turn.refs.require_pushed(offer.branch, offer.head)
    if pull:
        pull.require(offer.branch, offer.head)
        fork_point = offer.fingerprint.base_commit if offer.fingerprint else None
        require_base(turn, pull, offer.base, fork_point)
    return fork


def require_base(turn: Turn, pull: PullRequest, base: str | None, fork_point: str | None) -> None:
    actual, head = pull.view.base_ref_name, pull.view.head_ref_oid
    if actual and base and not turn.refs.is_same_base(actual, base, fork_point, head):
        step = "supersede --reason TEXT" if turn.at.loop.live else "request"
        raise RefusedError(
            f"{pull.name} goes into {actual}, and the review is of its change against {base}. If "
            f"{base} has been merged, run `git fetch` and retry. Otherwise change the base on "
            f"GitHub, or run `ledger review {step} --base {shlex.quote(actual)}`.",
            code="github",
        )
