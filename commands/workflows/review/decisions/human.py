"""Decides the steps that hand a loop to a human, the human's answers, and how a loop ends."""

from typing import NamedTuple

from ledger.errors import InputError, RefusedError
from ledger.vocabulary import review
from ledger.vocabulary.base import Payload
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.decisions.situation import Decision, Situation
from loop_ledger.projections.cross.merge_gate import UNAUTHENTICATED, Objection
from loop_ledger.projections.loop import policy
from loop_ledger.projections.loop.guidance import next_of
from loop_ledger.projections.loop.rules import MERGE_WITHOUT_APPROVAL, TIMEOUT_WITHOUT_DRAIN
from loop_ledger.projections.loop.state import (
    AWAITING_REVIEW,
    CLOSED,
    ESCALATED,
    MERGED,
    NONE,
    PAUSED,
    TIMED_OUT,
    Loop,
)

SCOPE_REDUCED = "scope_reduced_by_human_direction"


def escalate(at: Situation, given: arguments.Escalate) -> Decision:
    loop = at.loop
    at.require_open()
    verdict = loop.last_verdict
    is_escalated = loop.state == ESCALATED
    reason = given.reason or (verdict.escalation if verdict and is_escalated else None)
    if reason is None:
        raise InputError("say why a human is needed. Pass --reason TEXT.")
    if policy.is_echo(reason) and not is_escalated:
        raise InputError("only a reviewer's feedback gives that reason. Reword --reason.")
    if is_escalated and (earlier := at.newest(review.Escalated)):
        seq, sent = earlier
        if _is_unanswered(loop, seq) and (sent.reason, sent.to) == (reason, given.notify):
            return seq
    to = at.dispatcher(given.notify)
    return [review.Escalated(to=to, parent_message_id=_stopped_at(loop), reason=reason)]


def _stopped_at(loop: Loop) -> str | None:
    """Return the message that a notice of a stop answers.

    Without one, an import could put the notice after a merge of the same second.
    """
    newest = loop.live[-1] if loop.live else loop.last_verdict
    return newest.message_id if newest else None


def _is_unanswered(loop: Loop, seq: int) -> bool:
    return all(step.state == ESCALATED for step in loop.timeline if step.seq >= seq)


def timeout(at: Situation, given: arguments.Timeout) -> Decision:
    if policy.is_echo(given.reason):
        raise InputError("only a reviewer's feedback gives that reason. Reword --reason.")
    loop = at.loop
    if not at.is_human:
        at.require_party("author")
    at.require_open()
    if loop.state == TIMED_OUT or (loop.halted and loop.timeline[-1].kind == "timeout"):
        return at.last_seq("timeout")
    if not loop.live:
        why = "the verdict has come, so there is no timeout"
        raise at.refuse(TIMEOUT_WITHOUT_DRAIN.id, why)
    to = at.dispatcher(given.notify)
    parent = _stopped_at(loop)
    return [review.TimedOut(to=to, parent_message_id=parent, reason=given.reason)]


def sanction(at: Situation, given: arguments.Sanction) -> Decision:
    loop = at.loop
    words = _words_of(given)
    _require_human(at, "a sanction")
    direction = f"{at.actor}, {at.time[:19]}Z: {words}"
    signed = review.Sanctioned(direction, given.restart, given.author, given.reviewer)
    parties = given.author or loop.author, given.reviewer or loop.reviewer
    is_replacing = parties != (loop.author, loop.reviewer)
    if (earlier := at.newest(review.Sanctioned)) and not is_replacing and not _awaits_human(loop):
        seq, before = earlier
        if before.human_direction.endswith(f"Z: {words}") and before.restart == given.restart:
            return seq
    if loop.state != CLOSED or loop.moved_to is not None:
        at.require_open()
    if loop.state in (AWAITING_REVIEW, PAUSED) and not is_replacing:
        raise at.refuse("not-stopped", "a round is under way")
    for name in filter(None, (given.author, given.reviewer)):
        at.require_known(name)
    if is_replacing and parties[0] == parties[1]:
        raise at.refuse("loop.wrong-actor", f"{parties[0]} cannot be both author and reviewer")
    _require_room(loop, given)
    return [signed]


def _awaits_human(loop: Loop) -> bool:
    return loop.state == CLOSED or next_of(loop).step in ("sanction", "escalate")


def _words_of(given: arguments.Sanction) -> str:
    """Return a sanction's text. Peers read a standing grant out of it, so the scope must not look
    like one.
    """
    if policy.is_standing(given.scope) or policy.breaker_in(given.scope) is not None:
        raise InputError(
            "--scope reads as a standing sanction. Say that with --until and --breaker."
        )
    if (given.until is None) != (given.breaker is None):
        raise InputError("a standing sanction needs both --until and --breaker. Give both.")
    if given.until and given.restart:
        raise InputError("a restart has a fresh cap of its own. Leave out --until and --breaker.")
    if given.until is None:
        return given.scope.strip()
    return f"{given.scope.strip()}; continue until {given.until}; breaker at round {given.breaker}"


def _require_room(loop: Loop, given: arguments.Sanction) -> None:
    number = loop.next_round
    if given.breaker is not None and given.breaker <= number:
        raise InputError(f"the next round is {number}. Set --breaker above that.")
    if loop.breaker and number >= loop.breaker and given.until != "merged" and not given.restart:
        raise RefusedError(
            f"refused by loop.breaker-passed: round {number} reaches the breaker. "
            "Add --until merged and a later --breaker, or close the loop.",
            code="loop.breaker-passed",
        )


def authorize(at: Situation, given: arguments.Authorize) -> Decision:
    grant = review.Authorized(given.merge, given.files, given.minutes)
    if grant == review.Authorized():
        raise InputError("say what you allow. Pass --merge, --files N or --minutes N.")
    _require_human(at, "an authorization")
    loop = at.loop
    if (earlier := at.newest(review.Authorized)) and earlier[1] == grant:
        return earlier[0]
    if loop.state != NONE:
        at.require_open()
    return [grant]


def _require_human(at: Situation, what: str) -> None:
    if not at.is_human:
        raise RefusedError(
            f"refused by trust.role-not-allowed: {what} needs a human's key, and {at.actor} has "
            f"the role {at.role}. Ask a human to run this.",
            code="role-not-allowed",
        )


class MergeCommit(NamedTuple):
    sha: str | None = None
    matched_by: str | None = None


def see_push(at: Situation, live: str) -> Decision:
    """Record the live head, if it has moved and the actor may say so."""
    may_record = at.role != "agent" or at.actor == at.loop.author
    return [review.HeadSeen(live)] if may_record and live != at.loop.head else []


def merge(
    at: Situation,
    given: arguments.Merge,
    live: str | None,
    made: MergeCommit,
    objections: list[Objection],
) -> Decision:
    loop = at.loop
    if loop.state == MERGED and loop.ended:
        if made.sha in (None, loop.merge_sha):
            return loop.ended.seq
        if loop.merge_sha is not None:
            raise InputError(f"this merge is recorded as {loop.merge_sha}. Check --merge-commit.")
        return [
            review.Merged(head=loop.approved_head, merge_sha=made.sha, matched_by=made.matched_by)
        ]
    at.require_open()
    if objections:
        reasons = "; ".join(f"{each.rule.id}: {each.message}" for each in objections)
        raise RefusedError(f"refused by {reasons}. {at.advice}", code=_code_of(objections[0]))
    is_unseen = live and live != loop.head and at.actor != loop.reviewer
    seen: list[Payload] = [review.HeadSeen(str(live))] if is_unseen else []
    to = at.dispatcher(given.notify)
    return [*seen, review.Merged(to=to, head=live, merge_sha=made.sha, matched_by=made.matched_by)]


def _code_of(objection: Objection) -> str:
    """Return a refusal's error code. Two are not the gate's rule, and callers use them."""
    if objection.cause:
        return objection.cause.rule
    return MERGE_WITHOUT_APPROVAL.id if objection.rule is UNAUTHENTICATED else objection.rule.id


def merged_by_host(at: Situation, given: arguments.Merge, head: str, made: MergeCommit) -> Decision:
    """Report a merge that GitHub has made, whatever has become of the loop since the order."""
    to = at.dispatcher(given.notify)
    return [review.Merged(to=to, head=head, merge_sha=made.sha, matched_by=made.matched_by)]


def intend_merge(at: Situation, head: str) -> Decision:
    """Record that GitHub is about to be asked for the merge."""
    last = at.loop.timeline[-1]
    return last.seq if (last.kind, last.head) == ("merging", head) else [review.Merging(head)]


def close(at: Situation, given: arguments.Close) -> Decision:
    loop = at.loop
    if not at.is_human:
        at.require_party("author")
    if loop.state != CLOSED:
        at.require_open()
    elif loop.closed_by_human or loop.moved_to or not at.is_human:
        return at.last_seq("closed", "moved")
    if given.scope_reduced and not at.is_human and loop.sanction is None:
        raise at.refuse("role-not-allowed", "only a human reduces the scope")
    return [review.Closed(SCOPE_REDUCED if given.scope_reduced else "abandoned", given.reason)]
