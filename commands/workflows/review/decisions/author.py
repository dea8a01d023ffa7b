"""Decides the author's steps: requests, replies to feedback, and the care of nits."""

from msgspec.structs import replace

from ledger.errors import InputError, RefusedError
from ledger.format.times import parse_time
from ledger.text import counted
from ledger.vocabulary import review
from ledger.vocabulary.base import Payload
from ledger.vocabulary.review import Requested
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.decisions.situation import (
    Decision,
    Offer,
    Situation,
    add_fingerprint,
    pushed_after_lgtm,
)
from loop_ledger.projections.loop import policy
from loop_ledger.projections.loop.rules import (
    ADDRESSED_UNEXPECTED,
    POST_LGTM_PUSH,
    SUPERSEDE_INVALID,
)
from loop_ledger.projections.loop.state import (
    ADDRESSED,
    CLOSED,
    NONE,
    PAUSED,
    SANCTIONED,
    STALE_LGTM,
    Loop,
)
from loop_ledger.projections.model.findings import DISPUTED


def request(at: Situation, given: arguments.Request, offer: Offer, number: int) -> Decision:
    """Ask for the next round. `number` goes into the conversation's id, if this opens the loop."""
    loop = at.loop
    at.require_party("author")
    if given.to and loop.reviewer not in (None, given.to):
        why = f"the reviewer is {loop.reviewer} until a human runs `review sanction --reviewer`"
        raise at.refuse("loop.wrong-actor", why)
    last = at.last_request
    is_retargeted = last is not None and last.base not in (None, offer.base)
    if _was_requested(loop, offer.head) and not is_retargeted:
        return loop.requests[-1].seq
    if loop.state != NONE:
        at.require_open()
    if pushed_after_lgtm(loop, offer.head) and not given.reason:
        raise RefusedError(
            f"refused by {POST_LGTM_PUSH.id}: a push forfeits the approval. Give --reason: "
            "the fix is blocking, the reviewer will approve at once, or a human asked.",
            code=POST_LGTM_PUSH.id,
        )
    before = (
        _carried_over(at, given.pr) if loop.requests else _first_request(at, given, offer, number)
    )
    return [_with_measurements(loop, _next_request(loop, before, given, offer), offer)]


def _was_requested(loop: Loop, head: str) -> bool:
    """Say whether this is a retry, which must not open another round even after a verdict."""
    if not loop.requests or loop.requests[-1].head != head or loop.state == CLOSED:
        return False
    if loop.sanction and loop.sanction.restart:
        return False
    return bool(loop.live) or loop.state not in (ADDRESSED, SANCTIONED, STALE_LGTM)


def _next_request(
    loop: Loop, before: Requested, given: arguments.Request, offer: Offer
) -> Requested:
    restarts = loop.sanction is not None and loop.sanction.restart
    number = 1 if restarts else loop.round_for(offer.patch_id)
    effects = given.effect or before.side_effects or []
    if given.github and not given.effect and loop.state == NONE:
        effects = list(policy.EFFECTS)
    fresh = replace(
        before,
        parent_message_id=loop.last_verdict.message_id if loop.last_verdict else None,
        round=number,
        max_rounds=given.max_rounds or loop.cap,
        diff_summary=given.summary or "",
        max_turns_reviewer=given.max_turns or before.max_turns_reviewer or policy.DEFAULT_TURNS,
        max_runtime_s_reviewer=(
            given.max_runtime or before.max_runtime_s_reviewer or policy.DEFAULT_RUNTIME_S
        ),
        side_effects=list(dict.fromkeys([*policy.DEFAULT_EFFECTS, *effects])),
        artifact_class=given.artifact_class or before.artifact_class or "code",
        push_reason=given.reason,
        base=given.base or before.base,
        task_id=loop.task_id or given.task,
        expected_files_touched=given.files,
        estimated_minutes=given.minutes,
        work_started_at=parse_time(given.began) if given.began else None,
    )
    _carry_sanction(fresh, loop.sanction.direction if loop.sanction else "")
    return fresh


def _first_request(at: Situation, given: arguments.Request, offer: Offer, number: int) -> Requested:
    if (reviewer := given.to or at.loop.reviewer) is None:
        raise InputError("the first request names its reviewer. Pass --to NAME.")
    at.require_known(reviewer)
    return Requested(
        to=reviewer,
        conversation_id=f"conv-{at.time[:10].replace('-', '')}-{at.actor}-{number}",
        pr=given.pr,
        project=at.project or at.loop.project,
        repo=offer.repo,
        branch="",
        diff_summary="",
    )


def _carried_over(at: Situation, pr: int) -> Requested:
    """Return a request that has only what lasts from round to round."""
    loop = at.loop
    carried = Requested(
        to=str(loop.reviewer),
        pr=pr,
        project=loop.project,
        repo=loop.repo,
        task_id=loop.task_id,
        branch="",
        diff_summary="",
    )
    if last := at.last_request:
        carried.max_turns_reviewer = last.max_turns_reviewer
        carried.max_runtime_s_reviewer = last.max_runtime_s_reviewer
        carried.side_effects = last.side_effects
        carried.artifact_class = last.artifact_class
        carried.base = last.base
    return carried


def _carry_sanction(asked: Requested, direction: str) -> None:
    """Copy the human's words into the request, for OACP peers. Replay reads the signed sanction."""
    if direction:
        asked.human_direction = direction
        needed = asked.round or 1
        if policy.is_standing(direction):
            needed += 1
        asked.max_rounds = max(asked.max_rounds or 0, needed)


def _with_measurements(loop: Loop, asked: Requested, offer: Offer) -> Requested:
    """Fill in the commit, its size and the task's budget."""
    change = offer.require_change()
    lines = sum(change.values())
    asked.base = offer.base
    asked.branch = offer.branch
    asked.declared_head = offer.head
    asked.location = offer.location
    asked.head_repo = offer.head_repo
    add_fingerprint(asked, offer.fingerprint)
    asked.changed_lines = lines
    asked.files_touched = offer.files_touched()
    size = f"{counted(len(change), 'file')}, {counted(lines, 'line')} changed"
    asked.diff_summary = asked.diff_summary or f"{offer.subjects}\n{size}".strip()
    if asked.round != 1 and offer.since_round_1:
        # What a merge or a rebase brought in from the base is not the author's doing.
        asked.lines_since_round_1 = sum(offer.since_round_1.get(path, 0) for path in change)
    asked.changed_paths = list(change) if asked.task_id else None
    if (budget := offer.task_budget) and loop.state == NONE:
        if budget.files is not None:
            asked.expected_files_touched = budget.files
        if budget.minutes is not None:
            asked.estimated_minutes = budget.minutes
            asked.work_started_at = budget.started_at
    return asked


def supersede(
    at: Situation, given: arguments.Supersede, offer: Offer, has_started: bool
) -> Decision:
    """Replace the live request. `has_started` is what the reviewer's OACP folder shows."""
    loop = at.loop
    at.require_party("author")
    head = offer.head
    last = at.last_request
    is_owed = loop.state in (SANCTIONED, PAUSED)
    if last and not is_owed and _is_same_replacement(last, given, offer):
        return loop.requests[-1].seq
    at.require_open()
    if not loop.live:
        raise at.refuse(SUPERSEDE_INVALID.id, "no request is live")
    target = loop.live[-1]
    before = _carried_over(at, given.pr)
    fresh = replace(
        before,
        parent_message_id=target.message_id,
        supersedes_message_id=target.message_id,
        supersede_reason=given.reason,
        round=loop.round_for(offer.patch_id),
        max_rounds=loop.cap,
        diff_summary=given.summary or (last.diff_summary if last and head == target.head else ""),
        side_effects=list(target.side_effects),
        artifact_class=given.artifact_class or before.artifact_class or "code",
        base=given.base or before.base,
    )
    inherited = "" if loop.halted else target.direction
    _carry_sanction(fresh, loop.sanction.direction if loop.sanction else inherited)
    seen: list[Payload] = [review.Started()] if has_started and not target.started else []
    return [*seen, _with_measurements(loop, fresh, offer)]


def _is_same_replacement(last: Requested, given: arguments.Supersede, offer: Offer) -> bool:
    return (
        (last.supersede_reason, last.declared_head) == (given.reason, offer.head)
        and given.summary in (None, last.diff_summary)
        and given.artifact_class in (None, last.artifact_class)
        and last.base in (None, offer.base)
    )


def addressed(at: Situation, given: arguments.Addressed, offer: Offer) -> Decision:
    loop = at.loop
    at.require_party("author")
    head = offer.head
    feedback = loop.last_verdict
    if (earlier := at.newest(review.Addressed)) and earlier[1].commit_sha == head:
        # With no push, new feedback is answered at the same head, and perhaps in the same words.
        is_for_older = feedback is not None and earlier[0] < feedback.seq
        if not (loop.owes_addressed and is_for_older):
            return earlier[0]
    at.require_open()
    if feedback is None or not loop.owes_addressed or loop.live:
        raise at.refuse(ADDRESSED_UNEXPECTED.id, "no feedback is waiting for this")
    for finding in given.finding:
        _require_open_finding(loop, finding)
    has_budget = loop.budget is not None and loop.budget.files is not None
    undisputed = [id for id, each in loop.pending_findings.items() if each.disposition != DISPUTED]
    message = review.Addressed(
        to=loop.reviewer,
        parent_message_id=feedback.message_id,
        commit_sha=head,
        changes_summary=given.summary,
        round=feedback.round,
        touched_files=list(offer.since_verdict or ()),
        addressed_finding_ids=given.finding or undisputed,
        human_direction=loop.sanction.direction if loop.sanction else None,
        files_touched=offer.files_touched() if has_budget else None,
    )
    add_fingerprint(message, offer.fingerprint)
    return [message]


def unanswered(loop: Loop) -> list[str]:
    """Warn of each blocking finding that the next round would find as it was."""
    warnings = []
    for id, tracked in loop.pending_findings.items():
        if not tracked.latest.blocking or tracked.disposition == DISPUTED:
            continue
        name = f"{id} ({tracked.latest.severity})"
        if not tracked.is_claimed_fixed:
            warnings.append(f"{name} blocks, and is neither listed as fixed nor disputed")
        elif tracked.reports[-1][0].head == loop.head:
            warnings.append(f"{name} is listed as fixed, in the very commit that it was found in")
    return warnings


def question(at: Situation, given: arguments.Question) -> Decision:
    loop = at.loop
    for seq, asked in _questions(at):
        if (asked.finding_id, asked.body) == (given.finding, given.text):
            return seq
    at.require_open()
    if loop.last_verdict is None or loop.last_verdict.approves:
        raise at.refuse("no-feedback", "there is no feedback to dispute")
    _require_open_finding(loop, given.finding)
    message = review.Question(
        to=loop.reviewer if at.actor == loop.author else loop.author,
        parent_message_id=loop.last_verdict.message_id,
        finding_id=given.finding,
        body=given.text,
    )
    return [message]


def _questions(at: Situation) -> list[tuple[int, review.Question]]:
    """Return this actor's questions on the last feedback, each with its seq."""
    loop = at.loop
    about = loop.last_verdict.message_id if loop.last_verdict else None
    return [
        (step.seq, asked)
        for step in loop.timeline
        if step.sender == at.actor
        and (asked := at.data_at(step.seq, review.Question))
        and asked.parent_message_id == about
    ]


def _require_open_finding(loop: Loop, finding_id: str) -> None:
    known = loop.pending_findings
    if known and finding_id not in known:
        raise InputError(f"{finding_id} is no open finding. Use one of {', '.join(known)}.")


def pause(at: Situation, given: arguments.Pause) -> Decision:
    loop = at.loop
    at.require_party("author")
    at.require_open()
    if not loop.live:
        raise at.refuse("no-request", "no request is live")
    if loop.live[-1].paused:
        return at.last_seq("paused")
    parent = loop.live[-1].message_id
    return [review.Paused(to=loop.reviewer, parent_message_id=parent, reason=given.reason)]


def head(at: Situation, live: str | None) -> Decision:
    loop = at.loop
    if not at.is_human and at.role != "runtime":
        at.require_party("author")
    at.require_open()
    if live is None:
        raise InputError(f"the remote has no branch {loop.branch}. Push it, or close the loop.")
    named_at = [step.seq for step in loop.timeline if step.head == live]
    return named_at[-1] if named_at and live == loop.head else [review.HeadSeen(live)]


def nit(at: Situation, given: arguments.Nit) -> Decision:
    if given.status in ("tracked", "task") and not given.ref:
        raise InputError(f"a nit that is {given.status} has a reference. Pass --ref TEXT.")
    loop = at.loop
    if not loop.nits:
        raise InputError("this loop has no nits. `ledger review status` shows what it has.")
    if unknown := [id for id in given.nit if id not in loop.nits]:
        raise InputError(f"there is no nit {unknown[0]}. Use one of {', '.join(loop.nits)}.")
    chosen = [loop.nits[id] for id in dict.fromkeys(given.nit)] or [
        tracked
        for tracked in loop.nits.values()
        if (tracked.status == "captured" if given.status == "adopted" else tracked.is_open)
    ]
    updates = []
    for tracked in chosen:
        update = review.NitUpdated(tracked.nit_id, given.status, given.ref, given.note)
        if update != at.data_at(tracked.updated_seq or 0, review.NitUpdated):
            updates.append(update)
    return updates or max(tracked.updated_seq or 0 for tracked in loop.nits.values())
