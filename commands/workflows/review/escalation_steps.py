"""The steps that hand a loop to a human, and the human's answers."""

from ledger.errors import InputError, RefusedError
from ledger.vocabulary import review
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.status import Result
from loop_ledger.commands.workflows.review.turn import Decision, Turn, open_turn
from loop_ledger.projections.loop import policy
from loop_ledger.projections.loop.guidance import next_of
from loop_ledger.projections.loop.rules.ignored import TIMEOUT_WITHOUT_DRAIN
from loop_ledger.projections.loop.state import (
    AWAITING_REVIEW,
    ESCALATED,
    NONE,
    PAUSED,
    TIMED_OUT,
    Loop,
)


def escalate(given: arguments.Escalate, actor: str) -> Result:
    """Stop the loop until a human decides."""
    with open_turn(given, actor) as turn:

        def decide(loop: Loop) -> Decision:
            turn.require_open(loop)
            verdict, is_escalated = loop.last_verdict, loop.state == ESCALATED
            reason = given.reason or (verdict.escalation if verdict and is_escalated else None)
            if reason is None:
                raise InputError("say why a human is needed. Pass --reason TEXT.")
            if policy.is_echo(reason) and not is_escalated:
                raise InputError("only a reviewer's feedback gives that reason. Reword --reason.")
            earlier = turn.newest(loop, review.Escalated)
            is_current = earlier and is_escalated and _is_unanswered(loop, earlier[0])
            if (
                earlier
                and is_current
                and (earlier[1].reason, earlier[1].to) == (reason, given.notify)
            ):
                return earlier[0]
            to = dispatcher(turn, given.notify)
            return [review.Escalated(to=to, parent_message_id=_stopped_at(loop), reason=reason)]

        return turn.take(decide)


def _stopped_at(loop: Loop) -> str | None:
    """A notice's parent. Without one, an import could put it after a merge of the same second."""
    newest = loop.live[-1] if loop.live else loop.last_verdict
    return newest.message_id if newest else None


def _is_unanswered(loop: Loop, seq: int) -> bool:
    return all(step.state == ESCALATED for step in loop.timeline if step.seq >= seq)


def dispatcher(turn: Turn, name: str | None) -> str | None:
    if name and turn.workspace is None:
        raise InputError("--notify sends an OACP message. Pass --oacp-dir, or leave it out.")
    return name


def timeout(given: arguments.Timeout, actor: str) -> Result:
    """Give up waiting for the verdict. One that has reached the inbox cancels this."""
    if policy.is_echo(given.reason):
        raise InputError("only a reviewer's feedback gives that reason. Reword --reason.")
    with open_turn(given, actor) as turn:

        def decide(loop: Loop) -> Decision:
            if not turn.is_human:
                turn.require_party(loop, loop.author, "author")
            turn.require_open(loop)
            if loop.state == TIMED_OUT:
                return next(step.seq for step in reversed(loop.timeline) if step.kind == "timeout")
            if not loop.live:
                why = "the verdict has come, so there is no timeout"
                raise turn.refuse(loop, TIMEOUT_WITHOUT_DRAIN.id, why)
            to, parent = dispatcher(turn, given.notify), _stopped_at(loop)
            return [review.TimedOut(to=to, parent_message_id=parent, reason=given.reason)]

        return turn.take(decide)


def sanction(given: arguments.Sanction, actor: str) -> Result:
    """As a human, let a stopped loop go on: for one round, up to a breaker, or afresh."""
    words = _words_of(given)
    with open_turn(given, actor) as turn:
        _require_human(turn, "a sanction")

        def decide(loop: Loop) -> Decision:
            if (earlier := turn.newest(loop, review.Sanctioned)) and not _awaits_human(loop):
                seq, signed = earlier
                if (
                    signed.human_direction.endswith(f"Z: {words}")
                    and signed.restart == given.restart
                ):
                    return seq
            turn.require_open(loop)
            if loop.state in (AWAITING_REVIEW, PAUSED):
                raise turn.refuse(loop, "not-stopped", "a round is under way")
            _require_room(loop, given)
            return [review.Sanctioned(f"{actor}, {turn.time[:19]}Z: {words}", given.restart)]

        return turn.take(decide)


def _awaits_human(loop: Loop) -> bool:
    upcoming = next_of(loop)
    return upcoming.step in ("sanction", "escalate")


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
    standing = f"; continue until {given.until}; breaker at round {given.breaker}"
    return given.scope.strip() + standing * bool(given.until)


def _require_room(loop: Loop, given: arguments.Sanction) -> None:
    number = loop.live[-1].round if loop.live else loop.rounds_used + 1
    if given.breaker is not None and given.breaker <= number:
        raise InputError(f"the next round is {number}. Set --breaker above that.")
    if loop.breaker and number >= loop.breaker and given.until != "merged" and not given.restart:
        raise RefusedError(
            f"refused by loop.breaker-passed: round {number} reaches the breaker. "
            "Add --until merged and a later --breaker, or close the loop.",
            code="loop.breaker-passed",
        )


def authorize(given: arguments.Authorize, actor: str) -> Result:
    """As a human, let the author merge, or raise the task's budget of files or minutes."""
    grant = review.Authorized(given.merge, given.files, given.minutes)
    if grant == review.Authorized():
        raise InputError("say what you allow. Pass --merge, --files N or --minutes N.")
    with open_turn(given, actor) as turn:
        _require_human(turn, "an authorization")

        def decide(loop: Loop) -> Decision:
            if (earlier := turn.newest(loop, review.Authorized)) and earlier[1] == grant:
                return earlier[0]
            if loop.state != NONE:
                turn.require_open(loop)
            return [grant]

        return turn.take(decide)


def _require_human(turn: Turn, what: str) -> None:
    if not turn.is_human:
        raise RefusedError(
            f"refused by trust.role-not-allowed: {what} needs a human's key, and {turn.actor} has "
            f"the role {turn.role}. Ask a human to run this.",
            code="role-not-allowed",
        )
