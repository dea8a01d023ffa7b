"""The steps that hand a loop to a human, and the human's answers."""

from ledger.errors import InputError, RefusedError
from ledger.vocabulary import review
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.decisions.situation import Decision, Situation
from loop_ledger.projections.loop import policy
from loop_ledger.projections.loop.guidance import next_of
from loop_ledger.projections.loop.rules import TIMEOUT_WITHOUT_DRAIN
from loop_ledger.projections.loop.state import (
    AWAITING_REVIEW,
    CLOSED,
    ESCALATED,
    NONE,
    PAUSED,
    TIMED_OUT,
    Loop,
)


def escalate(at: Situation, given: arguments.Escalate) -> Decision:
    loop = at.loop
    at.require_open()
    verdict, is_escalated = loop.last_verdict, loop.state == ESCALATED
    reason = given.reason or (verdict.escalation if verdict and is_escalated else None)
    if reason is None:
        raise InputError("say why a human is needed. Pass --reason TEXT.")
    if policy.is_echo(reason) and not is_escalated:
        raise InputError("only a reviewer's feedback gives that reason. Reword --reason.")
    earlier = at.newest(review.Escalated)
    is_current = earlier and is_escalated and _is_unanswered(loop, earlier[0])
    if earlier and is_current and (earlier[1].reason, earlier[1].to) == (reason, given.notify):
        return earlier[0]
    to = at.dispatcher(given.notify)
    return [review.Escalated(to=to, parent_message_id=_stopped_at(loop), reason=reason)]


def _stopped_at(loop: Loop) -> str | None:
    """A notice's parent. Without one, an import could put it after a merge of the same second."""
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
    to, parent = at.dispatcher(given.notify), _stopped_at(loop)
    return [review.TimedOut(to=to, parent_message_id=parent, reason=given.reason)]


def sanction(at: Situation, given: arguments.Sanction) -> Decision:
    loop, words = at.loop, _words_of(given)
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
    """Peers read a standing grant out of free text, so the scope must not look like one."""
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
