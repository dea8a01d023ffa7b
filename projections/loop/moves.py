"""What a request or a verdict means for a loop. Rules and transitions both start from this."""

import msgspec

from ledger.vocabulary.review import Addressed, Judgement, Lgtm, Requested
from loop_ledger.projections.loop import policy
from loop_ledger.projections.loop.inputs import Input
from loop_ledger.projections.loop.state import ESCALATED, SANCTIONED, Loop, Request, Verdict


class Ask(msgspec.Struct, gc=False):
    """A request, read against the loop as it stood."""

    request: Request
    target: Request | None  # The live request that it replaces.
    restart: bool
    cap: int
    spent: int  # Rounds, before it abandons any.
    abandons: list[Request]
    previous: Verdict | None


def read_request(loop: Loop, item: Input[Requested]) -> Ask:
    data, event = item.data, item.event
    target = loop.request_named(data.supersedes_message_id)
    target = target if target and target.status == "live" else None
    direction = direction_of(loop, item)
    if item.imported:
        restart = bool(direction) and loop.state in (ESCALATED, SANCTIONED)
    else:
        restart = loop.sanction is not None and loop.sanction.restart
        direction = direction or (target.direction if target and not loop.halted else "")
    # Early releases of OACP have no `round`. Such a request is for the round that is due.
    due = 1 if restart else loop.rounds_used + 1
    if target is not None:
        due = target.round
    number = _first(data.round, _first(data.review_round, due))
    restart = restart and number == 1 and target is None
    request = Request(
        event.seq,
        event.occurred_at,
        item.id,
        number,
        data.declared_head or data.requested_head,
        _first(data.max_rounds, policy.DEFAULT_CAP),
        _first(data.max_turns_reviewer, policy.DEFAULT_TURNS),
        _first(data.max_runtime_s_reviewer, policy.DEFAULT_RUNTIME_S),
        policy.DEFAULT_EFFECTS if data.side_effects is None else data.side_effects,
        direction,
        data.lines_since_round_1,
    )
    spent = 0 if restart else loop.rounds_used
    cap = loop.cap if spent else min(request.max_rounds, policy.HIGHEST_CAP)
    request.limit = max(cap, number, request.max_rounds) if direction else cap
    abandons = [] if target or restart else [r for r in loop.live if r.round < number]
    previous = None if restart else loop.last_verdict
    return Ask(request, target, restart, cap, spent, abandons, previous)


def direction_of(loop: Loop, item: Input[Requested] | Input[Addressed]) -> str:
    """The human's direction behind a message. An author's word counts only in an import."""
    if item.imported and loop.stop is None:
        return (item.data.human_direction or "").strip()
    return loop.sanction.direction if loop.sanction else ""


def request_answered(loop: Loop, verdict: Judgement) -> Request | None:
    """The request that a verdict is about, whether or not that is still live."""
    if is_withdrawal(loop, verdict):
        return next(request for request in loop.requests if request.verdict is loop.last_verdict)
    return loop.request_named(verdict.parent_message_id) or (loop.live[-1] if loop.live else None)


def is_correction(loop: Loop, verdict: Judgement) -> bool:
    last = loop.last_verdict
    if last is None or loop.live or is_withdrawal(loop, verdict):
        return False
    return last.kind == kind_of(verdict) and last.head == verdict.validated_head


def is_withdrawal(loop: Loop, verdict: Judgement) -> bool:
    """Bad news after an approval. It needs no request, and takes the approval's place."""
    last = loop.last_verdict
    if last is None or loop.live or not last.approves:
        return False
    return type(verdict) is not Lgtm or gate_failure(verdict) is not None


def kind_of(verdict: Judgement) -> str:
    return "lgtm" if type(verdict) is Lgtm else "feedback"


def gate_failure(lgtm: Lgtm) -> str | None:
    """Why an LGTM does not pass the quality gate."""
    if lgtm.quality_gate_result != "pass" or not lgtm.merge_ready:
        return "it is not `pass` with `merge_ready: true`"
    for finding in lgtm.findings or ():
        if finding.status in policy.RESOLVED:
            continue
        if finding.blocking or finding.severity == "P0":
            return f"the blocking finding {finding.id} is unresolved"
        if not any(nit.source == finding.id for nit in lgtm.nits):
            return f"the open finding {finding.id} is the source of no nit"
    for run in lgtm.commands_run or ():
        if run.result != "pass":
            return f"the command `{run.command}` did not pass"
    return None


def read_verdict(loop: Loop, item: Input[Judgement], request: Request) -> Verdict:
    data, event = item.data, item.event
    verdict = Verdict(
        event.seq,
        event.occurred_at,
        item.id,
        kind_of(data),
        request.round,
        data.validated_head,
        type(data) is Lgtm and gate_failure(data) is None,
        getattr(data, "blocking_count", None),
        getattr(data, "escalation", None) or None,
        data.findings or (),
        data.telemetry,
        item.imported,
    )
    if verdict.kind == "feedback":
        verdict.escalates = verdict.escalation is not None or request.round >= request.limit
        verdict.not_converging = stall(loop, verdict, request) is not None
    return verdict


def stall(loop: Loop, feedback: Verdict, request: Request) -> str | None:
    """The sign, if there is one, that more rounds of the same will not end the loop."""
    last, now = loop.last_verdict, feedback.blocking_count
    if (
        last is not None
        and last.round == feedback.round - 1
        and policy.BUDGET_EXCEEDED not in (last.escalation, feedback.escalation)
        and 0 < (last.blocking_count or 0) <= (now or 0)
    ):
        return f"round {last.round} had {last.blocking_count} blocking, and this one has {now}"
    since, original = request.lines_since_round_1, loop.first_lines
    if since and original and since * 100 >= original * policy.REWRITE_PERCENT:
        return f"the fixes changed {since} lines, against {original} in the original change"
    return None


def _first(value: int | None, otherwise: int) -> int:
    return otherwise if value is None else value
