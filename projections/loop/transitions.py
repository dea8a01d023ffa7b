"""How each input changes a loop. Nothing here judges: a bad step is applied like a good one."""

import msgspec

from ledger.vocabulary import review
from ledger.vocabulary.review import Addressed, Judgement, Lgtm, Requested
from loop_ledger.projections.loop import policy
from loop_ledger.projections.loop.inputs import Input, recipients
from loop_ledger.projections.loop.state import (
    ADDRESSED,
    APPROVED,
    AWAITING_REVIEW,
    CHANGES_REQUESTED,
    CLOSED,
    ESCALATED,
    MERGED,
    PAUSED,
    SANCTIONED,
    STALE_LGTM,
    TIMED_OUT,
    Budget,
    Loop,
    Request,
    Sanction,
    TrackedNit,
    Verdict,
)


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


def open_loop(loop: Loop, item: Input[review.Requested]) -> None:
    data = item.data
    loop.author, loop.reviewer = item.sender, recipients(data)[0]
    loop.project, loop.repo, loop.pr = data.project or loop.project, data.repo or loop.repo, data.pr
    loop.conversation, loop.location = data.conversation_id, data.location
    if item.imported and (earlier := data.continues) and data.supersedes_message_id:
        loop.rounds_used, loop.cap = earlier.rounds_used, earlier.cap
        event, number = item.event, earlier.live_round
        stand_in = Request(
            event.seq, event.occurred_at, data.supersedes_message_id, number or 0, None,
            earlier.cap, 0, 0, (), "", None, status="replaced" if number is None else "live",
        )  # fmt: skip
        loop.requests.append(stand_in)
        loop.live = [] if number is None else [stand_in]


def ask(loop: Loop, item: Input[review.Requested], move: Ask) -> None:
    data, request = item.data, move.request
    if move.restart:
        _end(loop, loop.live, "replaced")
        loop.rounds_used, loop.last_verdict, loop.breaker = 0, None, None
    if move.target:
        _end(loop, [move.target], "replaced")
    if move.abandons:
        _spend(loop, move.abandons, "abandoned")
    if move.restart or data.supersedes_message_id:
        loop.conversation = data.conversation_id or loop.conversation
    if not move.spent:
        loop.first_head, loop.first_lines = request.head, data.changed_lines
    if request.direction:
        loop.breaker = policy.breaker_in(request.direction) or loop.breaker
    if loop.sanction and (move.restart or not policy.is_standing(loop.sanction.direction)):
        loop.sanction = None
    if loop.last_verdict:
        loop.last_verdict.followed = True
    loop.requests.append(request)
    loop.live.append(request)
    loop.cap, loop.head, loop.state = move.cap, request.head or loop.head, AWAITING_REVIEW
    loop.branch, loop.task_id = data.branch or loop.branch, loop.task_id or data.task_id


def declare_budget(loop: Loop, item: Input[review.Requested]) -> None:
    """An author sets each bound once. After that, only a human can move it."""
    data = item.data
    if data.expected_files_touched is None and data.estimated_minutes is None:
        return
    budget = loop.budget = loop.budget or Budget()
    if budget.files is None:
        budget.files = data.expected_files_touched
    if budget.minutes is None:
        budget.minutes = data.estimated_minutes
    budget.started_at = (
        budget.started_at or policy.time_in(data.work_started_at) or item.event.occurred_at
    )


def answer(loop: Loop, item: Input[review.Judgement], request: Request, verdict: Verdict) -> None:
    _spend(loop, [live for live in loop.live if live.round == request.round], "answered")
    request.verdict = loop.last_verdict = verdict
    if verdict.approves:
        _capture_nits(loop, item.data, verdict)
    if loop.stop is not None or verdict.escalates:
        _halt(loop, ESCALATED)
    elif verdict.approves:
        _weigh_approval(loop)
    else:
        loop.state = CHANGES_REQUESTED


def correct(loop: Loop, item: Input[review.Judgement], verdict: Verdict) -> None:
    if verdict.approves:
        kept = {nit.nit_id for nit in item.data.nits}
        loop.nits = {id: n for id, n in loop.nits.items() if n.seq != verdict.seq or id in kept}
        _capture_nits(loop, item.data, verdict)
    elif type(data := item.data) is review.Feedback and not item.imported:
        # The reviewer has found more. A correction never makes the news better.
        if len(data.findings or ()) > len(verdict.findings):
            verdict.findings = data.findings or ()
            verdict.blocking_count = max(verdict.blocking_count or 0, data.blocking_count or 0)
        if data.escalation and data.escalation != verdict.escalation:
            verdict.escalation, verdict.escalates = data.escalation, True
            _halt(loop, ESCALATED)


def see_live_head(loop: Loop, verdict: review.Judgement) -> None:
    """A reviewer's word on the head can make an approval stale, and never the reverse."""
    if type(verdict) is review.Lgtm and verdict.live_head not in (None, verdict.validated_head):
        loop.head = verdict.live_head


def address(loop: Loop, item: Input[review.Addressed], feedback: Verdict) -> None:
    feedback.addressed_id, feedback.addressed_direction = item.id, direction_of(loop, item)
    loop.head = item.data.commit_sha
    if not loop.halted or feedback.addressed_direction:
        loop.state = ADDRESSED


def pause(loop: Loop, _: Input[review.Paused]) -> None:
    for request in loop.live:
        request.paused = True
    if loop.state == AWAITING_REVIEW:
        loop.state = PAUSED


def start(loop: Loop, _: Input[review.Started]) -> None:
    for request in loop.live:
        request.started = True


def abandoned_by(loop: Loop, head: str) -> list[Request]:
    """The requests whose round is lost if the branch turns out to be at `head`."""
    is_lost = loop.state == AWAITING_REVIEW and head != loop.head
    return loop.live if is_lost and any(request.started for request in loop.live) else []


def see_head(loop: Loop, item: Input[review.HeadSeen]) -> None:
    if lost := abandoned_by(loop, item.data.head):
        _spend(loop, lost, "abandoned")
        loop.state = ADDRESSED
    loop.head = item.data.head
    if loop.state in (APPROVED, STALE_LGTM):
        _weigh_approval(loop)


def escalate(loop: Loop, item: Input[review.Escalated] | Input[review.TimedOut]) -> None:
    """A late verdict ends a timeout, or an imported author's notice. It ends no other stop."""
    if policy.is_echo(item.data.reason):
        return
    if type(item.data) is review.Escalated and not item.imported:
        loop.stop = item.event.seq
    is_timeout = type(item.data) is review.TimedOut and loop.stop is None
    _halt(loop, TIMED_OUT if is_timeout else ESCALATED)


def sanction(loop: Loop, item: Input[review.Sanctioned]) -> None:
    data = item.data
    loop.sanction = Sanction(item.event.seq, data.human_direction, data.restart)
    parties = data.author or loop.author, data.reviewer or loop.reviewer
    if loop.state == CLOSED or parties != (loop.author, loop.reviewer):
        _end(loop, loop.live, "replaced")
    loop.state, loop.stop, (loop.author, loop.reviewer) = SANCTIONED, None, parties
    loop.ended, loop.resolution, loop.closed_by_human = None, None, False


def authorize(loop: Loop, item: Input[review.Authorized]) -> None:
    data, budget = item.data, loop.budget or Budget()
    loop.merges_pr = loop.merges_pr or data.merges_pr
    if data.expected_files_touched is not None:
        budget.files = data.expected_files_touched
    if data.estimated_minutes is not None:
        budget.minutes = data.estimated_minutes
    loop.budget = budget


def merge(loop: Loop, item: Input[review.Merged]) -> None:
    if loop.state != MERGED and item.data.head not in (None, loop.approved_head):
        loop.approved_head = None
    loop.state, loop.merge_sha = MERGED, item.data.merge_sha


def close(loop: Loop, item: Input[review.Closed]) -> None:
    loop.state, loop.resolution = CLOSED, item.data.resolution
    loop.closed_by_human = item.by_human


def move_away(loop: Loop, item: Input[review.Moved]) -> None:
    _end(loop, loop.live, "replaced")
    loop.state, loop.resolution, loop.moved_to = CLOSED, "moved", item.data.stream


def update_nit(loop: Loop, item: Input[review.NitUpdated]) -> None:
    nit, data = loop.nits[item.data.nit_id], item.data
    nit.status, nit.tracking_ref = data.status, data.tracking_ref or nit.tracking_ref
    nit.updated_seq, nit.updated_at = item.event.seq, item.event.occurred_at


def _weigh_approval(loop: Loop) -> None:
    validated = loop.last_verdict and loop.last_verdict.head
    if validated and validated == loop.head:
        loop.state, loop.approved_head = APPROVED, validated
    else:
        loop.state = STALE_LGTM


def _halt(loop: Loop, state: str) -> None:
    """A standing sanction ends here: the loop waits for a human to look again."""
    loop.state, loop.sanction = state, None


def _end(loop: Loop, requests: list[Request], status: str) -> None:
    for request in requests:
        request.status = status
    loop.live = [request for request in loop.live if request.status == "live"]


def _spend(loop: Loop, requests: list[Request], status: str) -> None:
    for request in requests:
        loop.rounds_used = max(loop.rounds_used, request.round)
    _end(loop, requests, status)


def _capture_nits(loop: Loop, lgtm: review.Judgement, verdict: Verdict) -> None:
    for nit in lgtm.nits:
        if not nit.nit_id:
            continue
        tracked = TrackedNit(
            verdict.seq, verdict.at, nit.nit_id, nit.tier, nit.summary, nit.owner,
            nit.next_action, nit.source, nit.tracking_ref, policy.time_in(nit.expires_at_utc),
        )  # fmt: skip
        if known := loop.nits.get(nit.nit_id):
            tracked.status, tracked.updated_seq = known.status, known.updated_seq
            tracked.updated_at = known.updated_at
            tracked.tracking_ref = nit.tracking_ref or known.tracking_ref
        loop.nits[nit.nit_id] = tracked
