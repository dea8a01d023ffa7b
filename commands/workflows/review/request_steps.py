"""The author's steps that ask for a review: `request` and `supersede`."""

import re
import secrets

from msgspec.structs import replace

from ledger.errors import InputError, RefusedError
from ledger.format.times import parse_time
from ledger.vocabulary.base import HUMANS, Payload
from ledger.vocabulary.review import Requested, Started
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.offer import Offer
from loop_ledger.commands.workflows.review.status import Result, pushed_after_lgtm
from loop_ledger.commands.workflows.review.turn import Decision, Turn, open_turn
from loop_ledger.projections.loop import policy
from loop_ledger.projections.loop.rules.requests import POST_LGTM_PUSH, SUPERSEDE_INVALID
from loop_ledger.projections.loop.state import ADDRESSED, NONE, SANCTIONED, STALE_LGTM, Loop


def request(given: arguments.Request, actor: str) -> Result:
    """Ask for a review of the branch's head: round 1, or the next round."""
    if unknown := [effect for effect in given.effect if effect not in policy.EFFECTS]:
        raise InputError(f"{unknown[0]} is no side effect. Use {', '.join(policy.EFFECTS)}.")
    if given.repo and not re.fullmatch(r"[\w.][\w.-]*/[\w.][\w.-]*", given.repo, re.ASCII):
        raise InputError(f"{given.repo} is no repository's name. Write --repo OWNER/NAME.")
    with open_turn(given, actor) as turn:
        offer = Offer(turn, github=given.github)

        def decide(loop: Loop) -> Decision:
            turn.require_party(loop, loop.author, "author")
            if given.to and loop.reviewer not in (None, given.to):
                why = f"this loop's reviewer is {loop.reviewer}, and cannot change"
                raise turn.refuse(loop, "loop.wrong-actor", why)
            head = offer.look(loop, given.branch)
            if _was_requested(loop, head):
                return loop.requests[-1].seq
            if loop.state != NONE:
                turn.require_open(loop)
            if pushed_after_lgtm(loop, head) and not given.reason:
                raise RefusedError(
                    f"refused by {POST_LGTM_PUSH.id}: a push forfeits the approval. Give --reason: "
                    "the fix is blocking, the reviewer will approve at once, or a human asked.",
                    code=POST_LGTM_PUSH.id,
                )
            return [_next_request(turn, offer, loop, given)]

        return turn.take(decide, check=offer.check, act=offer.announce)


def _was_requested(loop: Loop, head: str) -> bool:
    """A retry must not open another round, even once the first try has had its verdict."""
    if not loop.requests or loop.requests[-1].head != head:
        return False
    if loop.sanction and loop.sanction.restart:
        return False
    return bool(loop.live) or loop.state not in (ADDRESSED, SANCTIONED, STALE_LGTM)


def _next_request(turn: Turn, offer: Offer, loop: Loop, given: arguments.Request) -> Requested:
    before = _continued(turn, loop, given)
    restarts = loop.sanction is not None and loop.sanction.restart
    number = 1 if restarts else loop.live[-1].round if loop.live else loop.rounds_used + 1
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
    return offer.measured(loop, fresh)


def _continued(turn: Turn, loop: Loop, given: arguments.Request) -> Requested:
    """What carries over from the last request, or else the opening of a loop."""
    if loop.state != NONE:
        return _lasting(turn, loop)
    if given.to is None:
        raise InputError("the first request names its reviewer. Pass --to NAME.")
    trust = turn.chain.reader.known_trust
    can_review = {g.name for g in trust.active.values() if g.role in HUMANS | {"agent"}}
    if given.to not in can_review and turn.workspace is None:
        raise InputError(
            f"{given.to} is no agent or human in this ledger. Check the name, or have the owner "
            f"run `ledger key add {given.to} --role agent`."
        )
    is_free = given.pr < 10**6 and all(other.state == NONE for other in turn.siblings)
    number = given.pr if is_free else secrets.randbelow(10**6)
    return Requested(
        to=given.to,
        conversation_id=f"conv-{turn.time[:10].replace('-', '')}-{turn.actor}-{number}",
        pr=given.pr,
        project=turn.project or loop.project,
        repo=given.repo or turn.git.repo,
        branch="",
        diff_summary="",
    )


def _lasting(turn: Turn, loop: Loop) -> Requested:
    blank = Requested(
        to=str(loop.reviewer), pr=turn.given.pr, project=loop.project, branch="", diff_summary=""
    )
    last = turn.data_at(loop.requests[-1].seq, Requested) or blank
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


def supersede(given: arguments.Supersede, actor: str) -> Result:
    """Replace the live request, with a new head or a mended body, at no cost in rounds."""
    with open_turn(given, actor) as turn:
        offer = Offer(turn, github=given.github)

        def decide(loop: Loop) -> Decision:
            turn.require_party(loop, loop.author, "author")
            head = offer.look(loop)
            last = turn.data_at(loop.requests[-1].seq, Requested) if loop.requests else None
            if last and loop.state != SANCTIONED and _is_same_replacement(last, given, head):
                return loop.requests[-1].seq
            turn.require_open(loop)
            if not loop.live or last is None:
                raise turn.refuse(loop, SUPERSEDE_INVALID.id, "no request is live")
            target, before = loop.live[-1], _lasting(turn, loop)
            fresh = replace(
                before,
                parent_message_id=target.message_id,
                supersedes_message_id=target.message_id,
                supersede_reason=given.reason,
                round=target.round,
                max_rounds=loop.cap,
                diff_summary=given.summary or (last.diff_summary if head == target.head else ""),
                side_effects=list(target.side_effects),
                artifact_class=given.artifact_class or before.artifact_class or "code",
                base=given.base or before.base,
            )
            inherited = "" if loop.halted else target.direction
            _carry_sanction(fresh, loop.sanction.direction if loop.sanction else inherited)
            seen: list[Payload] = []
            if turn.workspace and not target.started:
                has_started = turn.workspace.review_has_started(str(before.to), target.message_id)
                seen = [Started()] * has_started
            return [*seen, offer.measured(loop, fresh)]

        return turn.take(decide, check=offer.check, act=offer.announce)


def _is_same_replacement(last: Requested, given: arguments.Supersede, head: str) -> bool:
    return (
        (last.supersede_reason, last.declared_head) == (given.reason, head)
        and given.summary in (None, last.diff_summary)
        and given.artifact_class in (None, last.artifact_class)
        and given.base in (None, last.base)
    )
