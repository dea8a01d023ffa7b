"""`request` and `supersede`."""

from msgspec.structs import replace

from ledger.errors import InputError, RefusedError
from ledger.format.times import parse_time
from ledger.text import counted
from ledger.vocabulary.base import Payload
from ledger.vocabulary.review import Requested, Started
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.decisions.offer import Offer, add_fingerprint
from loop_ledger.commands.workflows.review.decisions.situation import Decision, Situation
from loop_ledger.commands.workflows.review.ways_on import pushed_after_lgtm
from loop_ledger.projections.loop import policy
from loop_ledger.projections.loop.rules import POST_LGTM_PUSH, SUPERSEDE_INVALID
from loop_ledger.projections.loop.state import (
    ADDRESSED,
    CLOSED,
    NONE,
    PAUSED,
    SANCTIONED,
    STALE_LGTM,
    Loop,
)


def request(at: Situation, given: arguments.Request, offer: Offer, number: int) -> Decision:
    """`number` goes into the conversation's id, if this opens the loop."""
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
    before = _lasting(at, given.pr) if loop.requests else _opening(at, given, offer, number)
    return [_measured(loop, _next_request(loop, before, given), offer)]


def _was_requested(loop: Loop, head: str) -> bool:
    """A retry must not open another round, even once the first try has had its verdict."""
    if not loop.requests or loop.requests[-1].head != head or loop.state == CLOSED:
        return False
    if loop.sanction and loop.sanction.restart:
        return False
    return bool(loop.live) or loop.state not in (ADDRESSED, SANCTIONED, STALE_LGTM)


def _next_request(loop: Loop, before: Requested, given: arguments.Request) -> Requested:
    restarts = loop.sanction is not None and loop.sanction.restart
    number = 1 if restarts else loop.next_round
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


def _opening(at: Situation, given: arguments.Request, offer: Offer, number: int) -> Requested:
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


def _lasting(at: Situation, pr: int) -> Requested:
    """What carries over from the last request."""
    loop = at.loop
    blank = Requested(
        to=str(loop.reviewer), pr=pr, project=loop.project, branch="", diff_summary=""
    )
    last = at.last_request or blank
    kept = (
        "max_turns_reviewer",
        "max_runtime_s_reviewer",
        "side_effects",
        "artifact_class",
        "base",
    )
    fields = {name: getattr(last, name) for name in kept}
    return replace(blank, repo=loop.repo, task_id=loop.task_id, **fields)


def _carry_sanction(asked: Requested, direction: str) -> None:
    """Peers read the human's words from the request. Replay reads the signed sanction instead."""
    if direction:
        asked.human_direction = direction
        needed = (asked.round or 1) + policy.is_standing(direction)
        asked.max_rounds = max(asked.max_rounds or 0, needed)


def _measured(loop: Loop, asked: Requested, offer: Offer) -> Requested:
    change = offer.require_change()
    lines = sum(change.values())
    asked.base, asked.branch, asked.declared_head = offer.base, offer.branch, offer.head
    asked.location, asked.head_repo = offer.location, offer.head_repo
    add_fingerprint(asked, offer.fingerprint)
    asked.changed_lines, asked.files_touched = lines, offer.files_touched()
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
            asked.estimated_minutes, asked.work_started_at = budget.minutes, budget.started_at
    return asked


def supersede(
    at: Situation, given: arguments.Supersede, offer: Offer, has_started: bool
) -> Decision:
    """`has_started` is what the reviewer's OACP folder shows."""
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
    target, before = loop.live[-1], _lasting(at, given.pr)
    fresh = replace(
        before,
        parent_message_id=target.message_id,
        supersedes_message_id=target.message_id,
        supersede_reason=given.reason,
        round=target.round,
        max_rounds=loop.cap,
        diff_summary=given.summary or (last.diff_summary if last and head == target.head else ""),
        side_effects=list(target.side_effects),
        artifact_class=given.artifact_class or before.artifact_class or "code",
        base=given.base or before.base,
    )
    inherited = "" if loop.halted else target.direction
    _carry_sanction(fresh, loop.sanction.direction if loop.sanction else inherited)
    seen: list[Payload] = [Started()] if has_started and not target.started else []
    return [*seen, _measured(loop, fresh, offer)]


def _is_same_replacement(last: Requested, given: arguments.Supersede, offer: Offer) -> bool:
    return (
        (last.supersede_reason, last.declared_head) == (given.reason, offer.head)
        and given.summary in (None, last.diff_summary)
        and given.artifact_class in (None, last.artifact_class)
        and last.base in (None, offer.base)
    )
