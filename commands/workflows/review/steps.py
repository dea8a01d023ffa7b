"""The steps of a loop. Each gathers facts from git and GitHub, decides, records, then acts."""

import re
import secrets
import shlex
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import partial
from math import isfinite
from typing import TypeVar

from msgspec.structs import replace

from ledger.errors import InputError, RefusedError, StoreUnavailableError
from ledger.vocabulary import review
from ledger.vocabulary.review import Fingerprint, Lgtm
from loop_ledger.commands.sources.reviews.model import REJECTED
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.decisions import author, human, reviewer
from loop_ledger.commands.workflows.review.decisions.human import MergeCommit
from loop_ledger.commands.workflows.review.decisions.situation import Decision, Offer, Situation
from loop_ledger.commands.workflows.review.findings_file import Report
from loop_ledger.commands.workflows.review.github import PullRequest, last_order
from loop_ledger.commands.workflows.review.turn import StepResult, Turn
from loop_ledger.projections.loop import policy
from loop_ledger.projections.loop.policy import is_head
from loop_ledger.projections.loop.rules import LGTM_HEAD_MISMATCH, MERGE_WITHOUT_APPROVAL
from loop_ledger.projections.loop.state import APPROVED, FINAL, MERGED, NONE, STALE_LGTM
from loop_ledger.queries.git.checkout import change_between, subjects_between
from loop_ledger.queries.git.merges import fingerprint, match_merge
from loop_ledger.queries.git.repository import NotKnownError

_Given = TypeVar("_Given", bound=arguments.Step)


def _only_decide(
    decide: Callable[[Situation, _Given], Decision],
) -> Callable[[Turn, _Given], StepResult]:
    """Make a step that gathers nothing, and acts on nothing."""
    return lambda turn, given: turn.record(turn.judge(decide(turn.at, given)))


question = _only_decide(author.question)
pause = _only_decide(author.pause)
nit = _only_decide(author.nit)
start = _only_decide(reviewer.start)
timeout = _only_decide(human.timeout)
escalate = _only_decide(human.escalate)
sanction = _only_decide(human.sanction)
authorize = _only_decide(human.authorize)
close = _only_decide(human.close)


def request(turn: Turn, given: arguments.Request) -> StepResult:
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
    offer = _read_offer(turn, branch=given.branch, base=base, task_id=given.task)
    is_free = given.pr < 10**6 and all(other.state == NONE for other in turn.siblings)
    number = given.pr if is_free else secrets.randbelow(10**6)
    return _put_forward(turn, partial(author.request, turn.at, given, number=number), offer, pull)


def supersede(turn: Turn, given: arguments.Supersede) -> StepResult:
    offer = _read_offer(turn, base=given.base)
    loop = turn.at.loop
    has_started = False
    if turn.workspace and loop.live:
        asked = loop.live[-1].message_id
        has_started = turn.workspace.review_has_started(str(loop.reviewer), asked)
    decide = partial(author.supersede, turn.at, given, has_started=has_started)
    return _put_forward(turn, decide, offer, turn.on_github() if given.github else None)


def addressed(turn: Turn, given: arguments.Addressed) -> StepResult:
    decide = partial(author.addressed, turn.at, given)
    offer = _read_offer(turn)
    return _put_forward(turn, decide, offer, turn.on_github() if given.github else None)


def _put_forward(
    turn: Turn, decide: Callable[[Offer], Decision], offer: Offer, pull: PullRequest | None
) -> StepResult:
    """Record one of the author's commits, and post a line about it.

    The rules come first, so that a step can be judged before the push. Only then is the remote
    asked, which may show the branch to be on a fork. A repeat posts too, in case the first run
    ended between its record and its post.
    """
    plan = turn.judge(decide(offer))
    if plan.is_new and (fork := _require_pushed(turn, offer, pull)):
        plan = turn.judge(decide(replace(offer, head_repo=fork)))
    result = turn.record(plan)
    result.notes += author.unanswered(result.loop.loop)
    if pull and not turn.given.dry_run:
        step = next(step for step in turn.at.loop.timeline if step.seq == result.seq)
        asked = turn.at.data_at(step.seq, review.Requested)
        verb = "requested again" if asked and asked.supersedes_message_id else step.kind
        with turn.after_record(result):
            pull.comment(f"Review loop: round {step.round} {verb} at {step.head}.")
    return result


def head(turn: Turn, given: arguments.Step) -> StepResult:
    loop = turn.at.loop
    live = None if loop.state in (*FINAL, NONE) else turn.live_head()
    return turn.record(turn.judge(author.head(turn.at, live), is_fact=True))


def _read_offer(
    turn: Turn, *, branch: str | None = None, base: str | None = None, task_id: str | None = None
) -> Offer:
    """Ask git about the author's commit. The head is read once, so the one checked is recorded."""
    loop = turn.at.loop
    git = turn.git
    refs = turn.refs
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
    task_id = loop.task_id or task_id
    if task_id:
        _add_rest_of_task(turn, offer, task_id)
    return offer


def _add_rest_of_task(turn: Turn, offer: Offer, task_id: str) -> None:
    for other, asked in turn.loops_of_task(task_id):
        if other.stream == turn.stream or other.author != turn.at.actor:
            continue
        offer.task_budget = other.budget or offer.task_budget
        prefix = "" if other.repo == offer.repo else f"{other.repo}:"
        if asked:
            offer.task_paths.update(prefix + path for path in asked.changed_paths or ())


def _require_pushed(turn: Turn, offer: Offer, pull: PullRequest | None) -> str | None:
    """Refuse a commit that is not pushed. Return the fork that holds the branch, if one does."""
    fork = turn.refs.require_pushed(offer.branch, offer.head)
    if pull:
        pull.require(offer.branch, offer.head)
        fork_point = offer.fingerprint.base_commit if offer.fingerprint else None
        _require_base(turn, pull, offer.base, fork_point)
    return fork


def _require_base(turn: Turn, pull: PullRequest, base: str | None, fork_point: str | None) -> None:
    actual = pull.view.base_ref_name
    head = pull.view.head_ref_oid
    if actual and base and not turn.refs.is_same_base(actual, base, fork_point, head):
        step = "supersede --reason TEXT" if turn.at.loop.live else "request"
        raise RefusedError(
            f"{pull.name} goes into {actual}, and the review is of its change against {base}. If "
            f"{base} has been merged, run `git fetch` and retry. Otherwise change the base on "
            f"GitHub, or run `ledger review {step} --base {shlex.quote(actual)}`.",
            code="github",
        )


def feedback(turn: Turn, given: arguments.Feedback) -> StepResult:
    report = _report(turn, given)
    report.commands += [review.CommandRun(command, "fail") for command in given.failed]
    for written in given.finding:
        report.add(written)
    if not report.open_findings and not given.out_of_budget:
        if report.verdict != REJECTED:
            other = "" if report.objection else ", or use `lgtm`"
            raise InputError(f"feedback needs an open finding. Add --finding 'P1: TEXT'{other}.")
        turn.notes.append("the review rejects and lists no open finding, so it is itself one")
        report.add_rejection()
    reviewed = _reviewed(turn, given, report)
    return _give_verdict(turn, given, reviewed, reviewer.feedback(turn.at, given, reviewed))


def lgtm(turn: Turn, given: arguments.Lgtm) -> StepResult:
    report = _report(turn, given)
    for written in given.nit:
        report.add(written, "P3")
    reviewed = _reviewed(turn, given, report)
    report.require_approval(reviewed.head)
    return _give_verdict(turn, given, reviewed, reviewer.lgtm(turn.at, given, reviewed))


def _report(turn: Turn, given: arguments.Verdict) -> Report:
    if any(not isfinite(amount) or amount < 0 for amount in (given.seconds or 0, given.cost or 0)):
        raise InputError("--seconds and --cost are amounts of 0 or more. Correct them.")
    report = deepcopy(turn.read_report())
    report.commands += [review.CommandRun(command, "pass") for command in given.ran]
    turn.notes += report.notices
    return report


def _reviewed(turn: Turn, given: arguments.Verdict, report: Report) -> reviewer.Reviewed:
    reviewed = reviewer.Reviewed(report, turn.git.commit(given.commit))
    reviewed.fingerprint = _fingerprint(turn, reviewed.head)
    try:
        reviewed.live_head = turn.live_head()
    except StoreUnavailableError:
        if reviewed.head not in _declared_heads(turn):
            raise
        turn.notes.append("the remote did not answer, so a push since the request would not show")
    return reviewed


def _fingerprint(turn: Turn, head: str) -> Fingerprint:
    """Describe the commit against the request's base, as this checkout's own may be out of date."""
    asked = turn.at.last_request
    start = turn.git.find(asked.base_commit) if asked and asked.base_commit else None
    if start is None or (asked and asked.declared_head != head):
        with suppress(StoreUnavailableError):
            found = turn.refs.base(asked.base if asked else None, turn.at.loop.branch)
            start = found[1] if found else None
    return fingerprint(head, start)


def _declared_heads(turn: Turn) -> list[str | None]:
    loop = turn.at.loop
    judged = loop.last_verdict.head if loop.last_verdict and not loop.live else None
    return [loop.head, judged, *(request.head for request in loop.requests[-1:])]


def _give_verdict(
    turn: Turn, given: arguments.Verdict, reviewed: reviewer.Reviewed, decision: Decision
) -> StepResult:
    plan = turn.judge(decision)
    loop = turn.at.loop
    if plan.is_new and reviewed.head not in (*_declared_heads(turn), reviewed.live_head):
        raise RefusedError(
            f"refused by {LGTM_HEAD_MISMATCH.id}: {given.commit} is {reviewed.head}, which is "
            f"neither the requested head, {loop.head}, nor the live one. Check out the commit "
            "that you reviewed, or name it with --commit.",
            code=LGTM_HEAD_MISMATCH.id,
        )
    pull = turn.on_github() if given.github else None
    if pull and plan.is_new:
        pull.require(loop.branch, reviewed.head, mergeable=False)
    result = turn.record(plan)
    if plan.is_new:
        result.notes += reviewer.unmentioned_blockers(result.loop.loop)
    if pull and not given.dry_run:
        _post_verdict(turn, pull, result)
    return result


def _post_verdict(turn: Turn, pull: PullRequest, result: StepResult) -> None:
    """Post a verdict. GitHub may refuse, as for one's own pull request, and it stands anyway."""
    seq = result.seq or 0
    verdict = turn.at.data_at(seq, review.Lgtm) or turn.at.data_at(seq, review.Feedback)
    assert verdict is not None
    approve = type(verdict) is review.Lgtm
    outcome = "LGTM" if approve else f"{getattr(verdict, 'blocking_count', 0)} blocking"
    status = f"Review loop: round {verdict.round} reviewed at {verdict.validated_head}: {outcome}."
    # A review lands on the present head, so a late retry must not post one that is out of date.
    last = turn.at.loop.last_verdict
    is_current = last and last.approves == approve and last.head == verdict.validated_head
    if not is_current or pull.view.head_ref_oid != verdict.validated_head:
        result.notes.append(f"nothing was posted, as {pull.name} has moved on from this verdict")
        return
    refused = []
    for effect in verdict.performed_side_effects:
        with turn.after_record(result):
            try:
                if effect == policy.COMMENTS:
                    pull.comment(status)
                elif effect == policy.SUBMITS_REVIEW:
                    pull.review(status, approve=approve, is_retry=result.duplicate)
            except RefusedError:
                refused.append(effect)
                raise
    if refused:
        corrected = turn.record(
            turn.judge(reviewer.withhold_effects(verdict, refused), is_fact=True)
        )
        result.notes.append(f"withheld: {', '.join(refused)}")
        result.raised += corrected.raised
        result.loop = corrected.loop


def merge(turn: Turn, given: arguments.Merge) -> StepResult:
    """Record the merge of the approved commit. With --github, also make it."""
    loop = turn.at.loop
    live = None
    pull = None
    made = MergeCommit()
    is_approved = loop.state in (APPROVED, STALE_LGTM)
    order = last_order(loop)
    if given.merge_commit:
        made = _verified_merge_commit(turn, turn.git.commit(given.merge_commit))
    if given.github and (is_approved or order or loop.state == MERGED) and not loop.merge_sha:
        pull = turn.on_github()
    is_merged = pull is not None and pull.view.state == "MERGED"
    if pull and is_merged:
        made = made if made.sha else _githubs_merge_commit(turn, pull)
        # An earlier run gave the order, and died or left it in a queue.
        if order and loop.state != MERGED and _may_report(turn, order.sender):
            return _record_as_made(turn, given, pull, made)
    if is_approved:
        live = pull.view.head_ref_oid if pull else _live_head(turn, made)
        # A push is a fact, and stays on the record even though it then stops the merge.
        if seen := human.see_push(turn.at, live):
            turn.record(turn.judge(seen, is_fact=True))
    turn.hold_siblings()
    plan = turn.judge(human.merge(turn.at, given, live, made, turn.status.objections))
    if pull is None or live is None:
        return turn.record(plan)
    if not is_merged:
        pull.require(loop.branch, live)
    _require_reviewed_base(turn, pull)
    if is_merged or given.dry_run:
        return turn.record(plan)
    turn.record(turn.judge(human.intend_merge(turn.at, live)))
    pull.merge(live, given.method)
    return _record_as_made(turn, given, pull, _githubs_merge_commit(turn, pull))


def _may_report(turn: Turn, ordered_by: str) -> bool:
    """Say whether the actor may record an ordered merge. No other agent may seem its maker."""
    return turn.at.role != "agent" or turn.at.actor == ordered_by


def _record_as_made(
    turn: Turn, given: arguments.Merge, pull: PullRequest, made: MergeCommit
) -> StepResult:
    if turn.at.loop.state == MERGED:  # Another run was quicker.
        return turn.record(turn.judge(human.merge(turn.at, given, None, made, [])))
    merged = human.merged_by_host(turn.at, given, pull.view.head_ref_oid, made)
    return turn.record(turn.judge(merged, is_fact=True))


def _githubs_merge_commit(turn: Turn, pull: PullRequest) -> MergeCommit:
    """Return GitHub's commit. It is seldom here yet, so the approved head and base vouch for it."""
    view = pull.view
    approved = _approved_change(turn.at)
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
        _require_base(turn, pull, asked.base, asked.base_commit)


def _verified_merge_commit(turn: Turn, sha: str) -> MergeCommit:
    """Refuse a commit that does not hold exactly the approved change.

    Without an approval there is nothing to compare with, and the gate has its own say.
    """
    loop = turn.at.loop
    approved = _approved_change(turn.at)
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


def _approved_change(at: Situation) -> Fingerprint | None:
    """Return the approved change as the reviewer recorded it, or else as the author did."""
    verdict = at.loop.last_verdict
    head = verdict.head if verdict else None
    if verdict is None or not verdict.approves or head is None or not is_head(head):
        return None
    lgtm = at.data_at(verdict.seq, Lgtm)
    asked = at.last_request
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
