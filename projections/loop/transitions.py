"""How each input changes a loop. Nothing here judges: a bad step is applied like a good one.

A request or a verdict is first read against the loop (`plan_request`, `read_verdict`), so that the
rules and the transition start from the same meaning.
"""

from typing import Any

import msgspec

from ledger.vocabulary import review
from loop_ledger.projections.loop import policy, state
from loop_ledger.projections.loop.inputs import Input, recipients
from loop_ledger.projections.loop.state import Budget, Loop, Request, Sanction, TrackedNit, Verdict


class RequestPlan(msgspec.Struct, gc=False):
    """What a request will do to the loop. A restart forgets the rounds and the last verdict."""

    request: Request
    replaces: Request | None  # A live request.
    restart: bool
    cap: int
    rounds_used: int  # Before it abandons any.
    abandons: list[Request]
    last_verdict: Verdict | None


def open_loop(loop: Loop, item: Input[review.Requested]) -> None:
    """Take the parties and the place from the first request."""
    data = item.data
    loop.author = item.sender
    loop.reviewer = recipients(data)[0]
    loop.project = data.project or loop.project
    loop.repo = data.repo or loop.repo
    loop.pr = data.pr
    loop.conversation = data.conversation_id
    loop.location = data.location
    earlier = data.continues
    if not (item.imported and earlier and data.supersedes_message_id):
        return
    # The loop moved here from another project. The request that was replaced is only there.
    loop.rounds_used = earlier.rounds_used
    loop.cap = earlier.cap
    is_live = earlier.live_round is not None
    stand_in = Request(
        seq=item.event.seq,
        at=item.event.occurred_at,
        message_id=data.supersedes_message_id,
        round=earlier.live_round or 0,
        max_rounds=earlier.cap,
        status="live" if is_live else "replaced",
    )
    loop.requests.append(stand_in)
    loop.live = [stand_in] if is_live else []


def declare_budget(loop: Loop, item: Input[review.Requested]) -> None:
    """Set the bounds that a request declares. Once set, only a human can move one."""
    data = item.data
    if data.expected_files_touched is None and data.estimated_minutes is None:
        return
    budget = loop.budget or Budget()
    if budget.files is None:
        budget.files = data.expected_files_touched
    if budget.minutes is None:
        budget.minutes = data.estimated_minutes
    if not budget.started_at:
        budget.started_at = policy.time_in(data.work_started_at) or item.event.occurred_at
    loop.budget = budget


def plan_request(loop: Loop, item: Input[review.Requested]) -> RequestPlan:
    data = item.data
    named = loop.request_named(data.supersedes_message_id)
    replaces = named if named and named.status == "live" else None
    direction = _human_direction(loop, item)
    if item.imported:
        may_restart = bool(direction) and loop.state in (state.ESCALATED, state.SANCTIONED)
    else:
        may_restart = loop.sanction is not None and loop.sanction.restart
        if replaces and not loop.halted:
            direction = direction or replaces.direction

    # Early releases of OACP have no `round`. Such a request is for the round that is due.
    due = 1 if may_restart else loop.rounds_used + 1
    if replaces:
        due = replaces.round
    number = _given_or(data.round, _given_or(data.review_round, due))
    restart = may_restart and number == 1 and replaces is None
    rounds_used = 0 if restart else loop.rounds_used
    max_rounds = _given_or(data.max_rounds, policy.DEFAULT_CAP)
    cap = loop.cap if rounds_used else min(max_rounds, policy.HIGHEST_CAP)
    request = Request(
        seq=item.event.seq,
        at=item.event.occurred_at,
        message_id=item.id,
        round=number,
        max_rounds=max_rounds,
        head=data.declared_head or data.requested_head,
        max_turns=_given_or(data.max_turns_reviewer, policy.DEFAULT_TURNS),
        max_runtime_s=_given_or(data.max_runtime_s_reviewer, policy.DEFAULT_RUNTIME_S),
        side_effects=policy.DEFAULT_EFFECTS if data.side_effects is None else data.side_effects,
        direction=direction,
        lines_since_round_1=data.lines_since_round_1,
        limit=max(cap, number, max_rounds) if direction else cap,
    )
    if not restart and number == loop.rounds_used and loop.repeats_approved(data.patch_id):
        request.repeats = True
        request.limit = max(request.limit, number)
    abandons = [] if replaces or restart else [r for r in loop.live if r.round < number]
    last_verdict = None if restart else loop.last_verdict
    return RequestPlan(request, replaces, restart, cap, rounds_used, abandons, last_verdict)


def _given_or(value: int | None, default: int) -> int:
    return default if value is None else value


def _human_direction(loop: Loop, item: Input[review.Requested] | Input[review.Addressed]) -> str:
    """Give the human's direction behind a message. An author's word counts only in an import."""
    if item.imported and loop.stop is None:
        return (item.data.human_direction or "").strip()
    return loop.sanction.direction if loop.sanction else ""


def apply_request(loop: Loop, data: review.Requested, plan: RequestPlan) -> None:
    request = plan.request
    if plan.restart:
        _end_requests(loop, loop.live, "replaced")
        loop.rounds_used = 0
        loop.last_verdict = None
        loop.breaker = None
    if plan.replaces:
        _end_requests(loop, [plan.replaces], "replaced")
    if plan.abandons:
        _use_up_rounds(loop, plan.abandons, "abandoned")
    if plan.restart or data.supersedes_message_id:
        loop.conversation = data.conversation_id or loop.conversation
    if not plan.rounds_used:
        loop.first_head = request.head
        loop.first_lines = data.changed_lines
    if request.direction:
        loop.breaker = policy.breaker_in(request.direction) or loop.breaker
    if loop.sanction and (plan.restart or not policy.is_standing(loop.sanction.direction)):
        loop.sanction = None
    if loop.last_verdict:
        loop.last_verdict.followed = True
    loop.requests.append(request)
    loop.live.append(request)
    loop.state = state.AWAITING_REVIEW
    loop.cap = plan.cap
    loop.head = request.head or loop.head
    loop.branch = data.branch or loop.branch
    loop.task_id = loop.task_id or data.task_id


def request_answered(loop: Loop, verdict: review.Judgement) -> Request | None:
    """Find the request that a verdict is about, whether or not that is still live."""
    if is_withdrawal(loop, verdict):
        return next(request for request in loop.requests if request.verdict is loop.last_verdict)
    newest = loop.live[-1] if loop.live else None
    return loop.request_named(verdict.parent_message_id) or newest


def is_correction(loop: Loop, verdict: review.Judgement) -> bool:
    """Whether a verdict amends the last one: the same kind, on the same head, with none asked."""
    last = loop.last_verdict
    if last is None or loop.live or is_withdrawal(loop, verdict):
        return False
    return last.kind == _kind_of(verdict) and last.head == verdict.validated_head


def is_withdrawal(loop: Loop, verdict: review.Judgement) -> bool:
    """Whether a verdict takes back an approval. That needs no request."""
    last = loop.last_verdict
    if last is None or loop.live or not last.approves:
        return False
    return not _approves(verdict)


def _kind_of(verdict: review.Judgement) -> str:
    return "lgtm" if type(verdict) is review.Lgtm else "feedback"


def _approves(verdict: review.Judgement) -> bool:
    return type(verdict) is review.Lgtm and gate_failure(verdict) is None


def gate_failure(lgtm: review.Lgtm) -> str | None:
    """Say why an LGTM does not pass the quality gate."""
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


def read_verdict(loop: Loop, item: Input[review.Judgement], request: Request) -> Verdict:
    data = item.data
    verdict = Verdict(
        seq=item.event.seq,
        at=item.event.occurred_at,
        message_id=item.id,
        kind=_kind_of(data),
        round=request.round,
        head=data.validated_head,
        approves=_approves(data),
        blocking_count=getattr(data, "blocking_count", None),
        escalation=getattr(data, "escalation", None) or None,
        findings=data.findings or (),
        telemetry=data.telemetry,
        patch_id=data.patch_id,
        imported=item.imported,
    )
    if verdict.kind == "feedback":
        verdict.escalates = verdict.escalation is not None or request.round >= request.limit
        verdict.not_converging = why_not_converging(loop, verdict, request) is not None
    return verdict


def why_not_converging(loop: Loop, feedback: Verdict, request: Request) -> str | None:
    """Give the sign, if there is one, that more rounds of the same will not end the loop."""
    last = loop.last_verdict
    blocking = feedback.blocking_count
    if (
        last is not None
        and last.round == feedback.round - 1
        and policy.BUDGET_EXCEEDED not in (last.escalation, feedback.escalation)
        and 0 < (last.blocking_count or 0) <= (blocking or 0)
    ):
        return f"round {last.round} had {last.blocking_count} blocking, and this one has {blocking}"
    changed = request.lines_since_round_1
    original = loop.first_lines
    if changed and original and changed * 100 >= original * policy.REWRITE_PERCENT:
        return f"the fixes changed {changed} lines, against {original} in the original change"
    return None


def note_live_head(loop: Loop, verdict: review.Judgement) -> None:
    """Take a reviewer's word that the head has moved. It can only make their approval stale."""
    if type(verdict) is review.Lgtm and verdict.live_head not in (None, verdict.validated_head):
        loop.head = verdict.live_head


def apply_verdict(loop: Loop, data: review.Judgement, request: Request, verdict: Verdict) -> None:
    _use_up_rounds(loop, [live for live in loop.live if live.round == request.round], "answered")
    request.verdict = verdict
    loop.last_verdict = verdict
    if verdict.approves:
        _capture_nits(loop, data, verdict)
    if loop.stop is not None or verdict.escalates:
        _halt(loop, state.ESCALATED)
    elif verdict.approves:
        _approve_if_current(loop)
    else:
        loop.state = state.CHANGES_REQUESTED


def apply_correction(loop: Loop, item: Input[review.Judgement], verdict: Verdict) -> None:
    """Replace an LGTM's nits, or add to feedback. A correction never makes feedback milder."""
    data = item.data
    if verdict.approves:
        kept = {nit.nit_id for nit in data.nits}
        loop.nits = {id: n for id, n in loop.nits.items() if n.seq != verdict.seq or id in kept}
        _capture_nits(loop, data, verdict)
    elif type(data) is review.Feedback and not item.imported:
        if data.findings and len(data.findings) > len(verdict.findings):
            verdict.findings = data.findings
            verdict.blocking_count = max(verdict.blocking_count or 0, data.blocking_count or 0)
        if data.escalation and data.escalation != verdict.escalation:
            verdict.escalation = data.escalation
            verdict.escalates = True
            _halt(loop, state.ESCALATED)


def _capture_nits(loop: Loop, lgtm: review.Judgement, verdict: Verdict) -> None:
    for nit in lgtm.nits:
        if not nit.nit_id:
            continue
        tracked = TrackedNit(
            seq=verdict.seq,
            at=verdict.at,
            nit_id=nit.nit_id,
            tier=nit.tier,
            summary=nit.summary,
            owner=nit.owner,
            source=nit.source,
            tracking_ref=nit.tracking_ref,
            expires_at=policy.time_in(nit.expires_at_utc),
        )
        if known := loop.nits.get(nit.nit_id):
            tracked.status = known.status
            tracked.updated_seq = known.updated_seq
            tracked.updated_at = known.updated_at
            tracked.tracking_ref = nit.tracking_ref or known.tracking_ref
        loop.nits[nit.nit_id] = tracked


def apply_addressed(loop: Loop, item: Input[review.Addressed], feedback: Verdict) -> None:
    feedback.addressed_id = item.id
    feedback.addressed_direction = _human_direction(loop, item)
    loop.head = item.data.commit_sha
    if not loop.halted or feedback.addressed_direction:
        loop.state = state.ADDRESSED


def apply_other(loop: Loop, item: Input[Any]) -> None:
    """Apply any input but the four messages of a round."""
    match data := item.data:
        case review.Started():
            for request in loop.live:
                request.started = True
        case review.Paused():
            for request in loop.live:
                request.paused = True
            if loop.state == state.AWAITING_REVIEW:
                loop.state = state.PAUSED
        case review.HeadSeen():
            _move_head(loop, data.head)
        case review.Escalated() | review.TimedOut() if not policy.is_echo(data.reason):
            # A late verdict ends a timeout, or an imported author's notice. It ends no other stop.
            if type(data) is review.Escalated and not item.imported:
                loop.stop = item.event.seq
            is_timeout = type(data) is review.TimedOut and loop.stop is None
            _halt(loop, state.TIMED_OUT if is_timeout else state.ESCALATED)
        case review.Sanctioned():
            _sanction(loop, item)
        case review.Authorized():
            _authorize(loop, data)
        case review.Merged():
            if loop.state != state.MERGED and data.head not in (None, loop.approved_head):
                loop.approved_head = None
            loop.state = state.MERGED
            loop.merge_sha = data.merge_sha
        case review.Closed():
            loop.state = state.CLOSED
            loop.closed_by_human = item.by_human
        case review.Moved():
            _end_requests(loop, loop.live, "replaced")
            loop.state = state.CLOSED
            loop.moved_to = data.stream
        case review.NitUpdated():
            nit = loop.nits[data.nit_id]
            nit.status = data.status
            nit.tracking_ref = data.tracking_ref or nit.tracking_ref
            nit.updated_seq = item.event.seq
            nit.updated_at = item.event.occurred_at


def loses_round(loop: Loop, head: str) -> bool:
    """Whether a started review is lost if the branch turns out to be at `head`."""
    has_moved = loop.state == state.AWAITING_REVIEW and head != loop.head
    return has_moved and any(request.started for request in loop.live)


def _move_head(loop: Loop, head: str) -> None:
    if loses_round(loop, head):
        _use_up_rounds(loop, loop.live, "abandoned")
        loop.state = state.ADDRESSED
    loop.head = head
    if loop.state in (state.APPROVED, state.STALE_LGTM):
        _approve_if_current(loop)


def _sanction(loop: Loop, item: Input[review.Sanctioned]) -> None:
    data = item.data
    author = data.author or loop.author
    reviewer = data.reviewer or loop.reviewer
    if loop.state == state.CLOSED or (author, reviewer) != (loop.author, loop.reviewer):
        _end_requests(loop, loop.live, "replaced")
    loop.author = author
    loop.reviewer = reviewer
    loop.sanction = Sanction(data.human_direction, data.restart)
    loop.state = state.SANCTIONED
    loop.stop = None
    loop.ended = None
    loop.closed_by_human = False


def _authorize(loop: Loop, data: review.Authorized) -> None:
    loop.merges_pr = loop.merges_pr or data.merges_pr
    loop.budget = loop.budget or Budget()
    if data.expected_files_touched is not None:
        loop.budget.files = data.expected_files_touched
    if data.estimated_minutes is not None:
        loop.budget.minutes = data.estimated_minutes


def apply_redaction(loop: Loop, seq: int) -> None:
    """Stop the loop for a human, since an event that carried its state has been erased."""
    loop.approved_head = None
    loop.closed_by_human = False
    loop.sanction = None
    loop.stop = seq
    if loop.state not in state.FINAL:
        loop.state = state.ESCALATED


def _approve_if_current(loop: Loop) -> None:
    validated = loop.last_verdict and loop.last_verdict.head
    if validated and validated == loop.head:
        loop.state = state.APPROVED
        loop.approved_head = validated
    else:
        loop.state = state.STALE_LGTM


def _halt(loop: Loop, halted_state: str) -> None:
    """Make the loop wait for a human. That ends even a standing sanction."""
    loop.state = halted_state
    loop.sanction = None


def _end_requests(loop: Loop, requests: list[Request], status: str) -> None:
    for request in requests:
        request.status = status
    loop.live = [request for request in loop.live if request.status == "live"]


def _use_up_rounds(loop: Loop, requests: list[Request], status: str) -> None:
    for request in requests:
        loop.rounds_used = max(loop.rounds_used, request.round)
    _end_requests(loop, requests, status)
