"""The `loop.*` rules. Each function judges one input against the loop as it stood before it."""

import re
from collections.abc import Iterator
from datetime import datetime

from ledger.vocabulary import review
from loop_ledger.projections.loop import policy, state
from loop_ledger.projections.loop.inputs import ROUND_MESSAGES, Input, Inputs, file_of
from loop_ledger.projections.loop.state import Loop, Request, Verdict
from loop_ledger.projections.loop.transitions import (
    RequestPlan,
    gate_failure,
    loses_round,
    why_not_converging,
)
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import VIOLATION, WARNING, Problem, Rule

# Inputs that the loop ignores. `admission` raises these.
ID_COLLISION = Rule("loop.id-collision", VIOLATION)
"""Two different messages have one id. The later file name, or entry, is ignored."""
MESSAGE_MALFORMED = Rule("loop.message-malformed", VIOLATION)
"""A message's envelope is faulty, or a required field is missing or mistyped. It is ignored, unless
it is an imported request with a sound envelope, which gets defaults.
"""
WRONG_ACTOR = Rule("loop.wrong-actor", VIOLATION)
"""A request, `addressed` or verdict goes the wrong way or to its own sender; or the reviewer
pauses, times out, closes or records the head. It is ignored.
"""
AFTER_CLOSE = Rule("loop.after-close", WARNING)
"""A request, `addressed` or verdict comes after the loop has ended. It is ignored."""
VERDICT_ON_VOID_REQUEST = Rule("loop.verdict-on-void-request", WARNING)
"""A verdict answers a request that was replaced. It is ignored."""
VERDICT_WITHOUT_REQUEST = Rule("loop.verdict-without-request", VIOLATION)
"""A verdict answers no live request, and neither corrects the last one nor withdraws an approval.
It is ignored.
"""
ADDRESSED_UNEXPECTED = Rule("loop.addressed-unexpected", WARNING)
"""The author says `addressed`, and no feedback is waiting. It is ignored."""
TIMEOUT_WITHOUT_DRAIN = Rule("loop.timeout-without-drain", VIOLATION)
"""A timeout is called with no request waiting. It is ignored."""

# A message's place in its conversation.
THREAD_MISMATCH = Rule("loop.thread-mismatch", VIOLATION)
"""A review message is outside the loop's conversation. A replacement or a restart may change it."""
PARENT_MISMATCH = Rule("loop.parent-mismatch", WARNING)
"""A replacement does not reply to its target, an `addressed` to the feedback, or a later request to
the reviewer.
"""
ROUND_SEQUENCE = Rule("loop.round-sequence", VIOLATION)
"""A request skips or repeats a round, or another message names a round other than that of what it
answers.
"""

# Requests.
REQUEST_INCOMPLETE = Rule("loop.request-incomplete", WARNING)
"""A request leaves out its repository, round, cap, whole head, side effects or (in round 1)
artifact class; or a field's older name has another value.
"""
DUPLICATE_REQUEST = Rule("loop.duplicate-request", VIOLATION)
"""A round gets a second live request."""
SUPERSEDE_INVALID = Rule("loop.supersede-invalid", VIOLATION)
"""A replacement gives no reason, or replaces an unknown request."""
SUPERSEDE_WITHOUT_PAUSE = Rule("loop.supersede-without-pause", VIOLATION)
"""A replacement changes the head under a review that had started and was not paused."""
ROUND_ABANDONED = Rule("loop.round-abandoned", VIOLATION)
"""A round never gets its verdict, because a higher round was requested or the author pushed during
the review.
"""
ADDRESSED_MISSING = Rule("loop.addressed-missing", WARNING)
"""The next request comes with blocking feedback still unaddressed."""
POST_LGTM_PUSH = Rule("loop.post-lgtm-push", WARNING)
"""The head moves away from the approved commit."""

# The cap on rounds, and a human's sanction to go past it.
CAP_RAISED = Rule("loop.cap-raised", VIOLATION)
"""Without a sanction, `max_rounds` is over 3, or grows after a round was spent."""
ROUND_PAST_CAP = Rule("loop.round-past-cap", VIOLATION)
"""Without a sanction, a round beyond the cap is requested."""
CONTINUED_AFTER_ESCALATION = Rule("loop.continued-after-escalation", VIOLATION)
"""Without a sanction, a request follows an escalation or a timeout."""
SANCTION_INCOMPLETE = Rule("loop.sanction-incomplete", WARNING)
"""Past the cap, `max_rounds` is below the round, a standing sanction has no breaker, or an imported
`addressed` and request quote the human differently.
"""
SANCTION_REUSED = Rule("loop.sanction-reused", VIOLATION)
"""Past the cap, an imported request quotes the one-round direction of an earlier round."""
BREAKER_PASSED = Rule("loop.breaker-passed", VIOLATION)
"""A request reaches the breaker round without both `continue until merged` and a later breaker."""
NOT_CONVERGING_IGNORED = Rule("loop.not-converging-ignored", WARNING)
"""A loop is not converging, and the next request has no sanction."""

# Budgets.
REVIEWER_OVER_BUDGET = Rule("loop.reviewer-over-budget", WARNING)
"""A verdict took more turns or seconds than allowed, and does not escalate for that."""
FILE_BUDGET_EXCEEDED = Rule("loop.file-budget-exceeded", VIOLATION)
"""The task changes more files than its budget."""
TIME_BUDGET_EXCEEDED = Rule("loop.time-budget-exceeded", WARNING)
"""With the round now requested, the task would outlast its budget."""

# Verdicts.
PACKET_INVALID = Rule("loop.packet-invalid", WARNING)
"""The findings are missing or ill-formed, or disagree with their summary or their message."""
ESCALATION_MISSING = Rule("loop.escalation-missing", WARNING)
"""Feedback in the last round allowed does not say that it escalates."""
NOT_CONVERGING = Rule("loop.not-converging", WARNING)
"""Blockers did not fall from one round to the next, or the fixes have reached 80% of the original
change's lines.
"""
LGTM_GATE_FAILED = Rule("loop.lgtm-gate-failed", VIOLATION)
"""An LGTM does not say pass and ready, or has an open blocker, a command that did not pass, or an
open finding with no nit. It counts as feedback.
"""
LGTM_HEAD_MISMATCH = Rule("loop.lgtm-head-mismatch", WARNING)
"""An LGTM names no commit, or not the loop's head. The loop's state becomes `stale_lgtm`."""
APPROVAL_WITHHELD = Rule("loop.approval-withheld", WARNING)
"""The reviewer approved here, but not on GitHub as asked."""
EFFECT_UNDECLARED = Rule("loop.effect-undeclared", VIOLATION)
"""The reviewer did something that the request's `side_effects` do not list."""
NIT_MALFORMED = Rule("loop.nit-malformed", WARNING)
"""A nit lacks a field, is not P2 or P3, or shares its id with another in the same verdict."""

# Merges and deadlines.
MERGE_WITHOUT_APPROVAL = Rule("loop.merge-without-approval", VIOLATION)
"""The loop was not approved at the merge, or another head was merged."""
MERGE_UNAUTHORIZED = Rule("loop.merge-unauthorized", VIOLATION)
"""An agent merged: the reviewer, or an author whom no human had authorized."""
REVIEW_OVERDUE = Rule("loop.review-overdue", WARNING)
"""The newest request has waited longer than the reviewer's runtime."""
NIT_UNTRACKED = Rule("loop.nit-untracked", WARNING)
"""A day after the merge, an open nit has no `tracking_ref`."""
NIT_OVERDUE = Rule("loop.nit-overdue", WARNING)
"""An open nit has had no update 14 days after the merge, or no decision after 30 or by its expiry.
"""

# OACP's message files.
UNVERIFIED_MESSAGE = Rule("loop.unverified-message", WARNING)
"""An OACP file is set aside because it is unsigned or unreadable, or its key is unknown or revoked.
"""
INVALID_SIGNATURE = Rule("loop.invalid-signature", VIOLATION)
"""An OACP file is set aside because its signature is bad, or it is over 1 MiB."""
UNVERIFIED_PROCESSED = Rule("loop.unverified-processed", VIOLATION)
"""The recipient archived a file that was set aside, or sent a review message in reply to it."""
COPY_MISMATCH = Rule("loop.copy-mismatch", VIOLATION)
"""The sender and the recipient hold different bytes under one name."""
ARCHIVED_EARLY = Rule("loop.archived-early", VIOLATION)
"""A request is archived while it awaits its verdict, or feedback before the next request. Not
judged while a file is held.
"""

_FINDING_ID = re.compile(r"F-[0-9]+").fullmatch
_ALLOWED_BLOCKING = {"P0": (True,), "P1": (True,), "P2": (True, False), "P3": (False,)}
_RULE_OF_HELD_STATUS = {"invalid": INVALID_SIGNATURE, "verified": MESSAGE_MALFORMED}


def judge_request(
    loop: Loop, item: Input[review.Requested], plan: RequestPlan, senders: dict[str, str]
) -> Iterator[Problem]:
    """Judge whether a request is complete, comes at its proper place, and is within its limits."""
    data = item.data
    event = item.event
    request = plan.request
    if data.malformed:
        yield MESSAGE_MALFORMED.at(event, f"{item.id}: {data.malformed}; defaults are used")
    if missing := _missing_fields(data, request):
        yield REQUEST_INCOMPLETE.at(event, f"the request lacks {', '.join(missing)}")
    if data.supersedes_message_id:
        yield from _judge_replacement(loop, item, plan)
    elif not plan.restart:
        yield from _judge_conversation(loop, item)
    if plan.replaces is None:
        yield from _judge_new_round(loop, item, plan, senders)
    rivals = [r for r in loop.live if r.round == request.round and r is not plan.replaces]
    if rivals and not plan.restart:
        message = f"round {request.round} has a live request already, {rivals[0].message_id}"
        yield DUPLICATE_REQUEST.at(event, f"{message}; replace it, or wait for its verdict")
    last = plan.last_verdict
    if last and last.blocking_count and not last.followed and last.addressed_id is None:
        message = f"the feedback of round {last.round} had blockers, and was never addressed"
        yield ADDRESSED_MISSING.at(event, message)
    yield from _judge_push_after_approval(loop, event, request.head)
    if not request.direction:
        yield from _judge_unsanctioned(loop, event, plan)
    elif request.round > plan.cap and not request.repeats:
        yield from _judge_sanction(loop, item, plan)
    at_breaker = loop.breaker and request.round >= loop.breaker and not plan.restart
    if (
        at_breaker
        and not request.repeats
        and not policy.passes_breaker(request.direction, request.round)
    ):
        yield BREAKER_PASSED.at(
            event,
            f"round {request.round} reaches the breaker, round {loop.breaker}; that takes a "
            "human's words `continue until merged`, and a later breaker",
        )
    yield from _judge_file_budget(loop, event, data.files_touched)
    yield from _judge_time_budget(loop, event, request)


def _missing_fields(data: review.Requested, request: Request) -> list[str]:
    is_given = {
        "`repo`": data.repo,
        "`round`": data.round is not None or data.review_round is not None,
        "`max_rounds`": data.max_rounds is not None,
        "a full `declared_head`": policy.is_head(request.head),
        "`side_effects`": data.side_effects is not None,
        "`artifact_class`": data.artifact_class or request.round != 1,
        "a `review_round` that agrees": data.review_round in (None, request.round),
        "a `requested_head` that agrees": data.requested_head in (None, request.head),
    }
    return [field for field, given in is_given.items() if not given]


def _judge_replacement(
    loop: Loop, item: Input[review.Requested], plan: RequestPlan
) -> Iterator[Problem]:
    data = item.data
    event = item.event
    if not (data.supersede_reason or "").strip():
        yield SUPERSEDE_INVALID.at(event, "the replacement gives no `supersede_reason`")
    elif loop.request_named(data.supersedes_message_id) is None:
        yield SUPERSEDE_INVALID.at(event, f"{data.supersedes_message_id} is no known request")
    if (old := plan.replaces) is None:
        return
    if _has_parent_to_check(item) and data.parent_message_id != old.message_id:
        yield _wrong_parent(item, f"the request that it replaces, {old.message_id}")
    due = loop.round_for(data.patch_id) if old.repeats else old.round
    if plan.request.round != due:
        yield _wrong_round(event, plan.request.round, due)
    if old.started and not old.paused and plan.request.head != old.head:
        message = f"the review of {old.head} had started; pause it before changing the head"
        yield SUPERSEDE_WITHOUT_PAUSE.at(event, message)


def _judge_new_round(
    loop: Loop, item: Input[review.Requested], plan: RequestPlan, senders: dict[str, str]
) -> Iterator[Problem]:
    number = plan.request.round
    rounds_used = plan.rounds_used
    if plan.abandons:
        lost = max(request.round for request in plan.abandons)
        message = f"round {number} was requested while round {lost} had no verdict"
        yield ROUND_ABANDONED.at(item.event, message)
        rounds_used = max(rounds_used, lost)
    if number != rounds_used + 1 and not plan.request.repeats:
        yield _wrong_round(item.event, number, rounds_used + 1)
    if plan.last_verdict and _has_parent_to_check(item):
        parent = item.data.parent_message_id or ""
        claimed = (held.sender for held in loop.held if held.message_id == parent)
        # The last verdict is the right parent even if a human has since replaced its reviewer.
        is_verdict = parent == plan.last_verdict.message_id
        if not is_verdict and (senders.get(parent) or next(claimed, None)) != loop.reviewer:
            yield _wrong_parent(item, f"a message from {loop.reviewer}")


def _judge_unsanctioned(loop: Loop, event: Event, plan: RequestPlan) -> Iterator[Problem]:
    request = plan.request
    most = plan.cap if plan.rounds_used else policy.HIGHEST_CAP
    if request.max_rounds > most:
        message = f"`max_rounds` is {request.max_rounds}; without a sanction the most is {most}"
        yield CAP_RAISED.at(event, message)
    if request.round > plan.cap and not request.repeats:
        message = f"round {request.round} is past the cap of {plan.cap}, and no human sanctioned it"
        yield ROUND_PAST_CAP.at(event, message)
    elif loop.halted:
        message = f"the loop is {loop.state}, and no human sanctioned going on"
        yield CONTINUED_AFTER_ESCALATION.at(event, message)
    last = plan.last_verdict
    if last and last.not_converging and not last.followed:
        message = "the loop was not converging, and no human decided its scope"
        yield NOT_CONVERGING_IGNORED.at(event, message)


def _judge_sanction(
    loop: Loop, item: Input[review.Requested], plan: RequestPlan
) -> Iterator[Problem]:
    event = item.event
    request = plan.request
    direction = request.direction
    is_standing = policy.is_standing(direction)
    last = plan.last_verdict
    addressed_differs = (
        last and last.addressed_id and not last.followed and last.addressed_direction != direction
    )
    if request.max_rounds < request.round:
        message = f"`max_rounds` is {request.max_rounds}, below the sanctioned round"
        yield SANCTION_INCOMPLETE.at(event, message)
    # A signed sanction stands by itself. Only an author's word needs to be on both messages.
    elif item.imported and addressed_differs:
        yield SANCTION_INCOMPLETE.at(event, "the addressed before it has another `human_direction`")
    elif is_standing and policy.breaker_in(direction) is None:
        yield SANCTION_INCOMPLETE.at(event, "the standing sanction names no breaker round")
    if item.imported and not is_standing:
        for earlier in loop.requests:
            if earlier.direction == direction and earlier.round < request.round:
                message = f"its `human_direction` was already spent on round {earlier.round}"
                yield SANCTION_REUSED.at(event, message)
                break


def _judge_file_budget(loop: Loop, event: Event, files: int | None) -> Iterator[Problem]:
    most = loop.budget.files if loop.budget else None
    if most is not None and files is not None and files > most:
        message = f"the task touches {files} files, of {most} allowed; a human must allow more"
        yield FILE_BUDGET_EXCEEDED.at(event, message)


def _judge_time_budget(loop: Loop, event: Event, request: Request) -> Iterator[Problem]:
    budget = loop.budget
    if budget is None or budget.minutes is None:
        return
    first_request = loop.requests[0] if loop.requests else request
    began = budget.started_at or first_request.at
    worked = datetime.fromisoformat(request.at) - datetime.fromisoformat(began)
    minutes = (worked.total_seconds() + request.max_runtime_s) / 60 + policy.CLOSE_OUT_MINUTES
    if minutes > budget.minutes:
        message = f"with this round the task takes {minutes:.0f} minutes, of {budget.minutes}"
        yield TIME_BUDGET_EXCEEDED.at(event, message)


def judge_verdict(loop: Loop, item: Input[review.Judgement]) -> Iterator[Problem]:
    """Judge whether feedback or an LGTM holds together. This applies to a correction too."""
    data = item.data
    event = item.event
    yield from _judge_conversation(loop, item)
    if fault := _packet_fault(data):
        yield PACKET_INVALID.at(event, f"{data.findings_packet or 'the findings'}: {fault}")
    if fault := _nit_fault(data.nits):
        yield NIT_MALFORMED.at(event, fault)
    if type(data) is review.Lgtm:
        if fault := gate_failure(data):
            yield LGTM_GATE_FAILED.at(event, f"the LGTM fails the quality gate: {fault}")
        if policy.SUBMITS_REVIEW in data.withheld_side_effects:
            yield APPROVAL_WITHHELD.at(event, "the approval was not submitted on GitHub")


def _packet_fault(verdict: review.Judgement) -> str | None:
    """Say how a verdict's findings disagree with themselves, or with the verdict."""
    packet = verdict.packet
    if packet and packet.fault:
        return packet.fault
    if verdict.findings is None:
        return "it is missing" if verdict.findings_packet else None
    commands = verdict.commands_run or []
    if fault := _findings_fault(verdict.findings, commands):
        return fault
    still_open = [f for f in verdict.findings if f.status not in policy.RESOLVED]
    blocking = sum(finding.blocking for finding in still_open)
    others = len(still_open) - blocking
    claimed = getattr(verdict, "blocking_count", None)
    if claimed not in (None, blocking):
        return f"it has {blocking} blocking, and the message says {claimed}"
    if packet is None:
        return None
    if not commands:
        return "it lists no command that was run"
    if (packet.blocking_count, packet.non_blocking_count) != (blocking, others):
        return f"its summary miscounts {blocking} blocking and {others} other open findings"
    if packet.verdict not in ("pass", "fail"):
        return f"its verdict is {packet.verdict}; expected pass or fail"
    if packet.verdict == "pass" and (blocking or any(run.result != "pass" for run in commands)):
        return "it says pass, with an open blocker or a command that did not pass"
    if verdict.round not in (None, packet.round):
        return f"it is for round {packet.round}, and the message for round {verdict.round}"
    if verdict.validated_head not in (None, packet.reviewed_head):
        return f"it is for {packet.reviewed_head}, and the message for {verdict.validated_head}"
    return None


def _findings_fault(
    findings: list[review.Finding], commands: list[review.CommandRun]
) -> str | None:
    seen = set()
    for finding in findings:
        if not _FINDING_ID(finding.id) or finding.id in seen:
            return f"the finding id {finding.id} is repeated, or is not F-<digits>"
        if finding.severity not in _ALLOWED_BLOCKING:
            return f"the severity of {finding.id} is {finding.severity}; expected P0 to P3"
        if finding.blocking not in _ALLOWED_BLOCKING[finding.severity]:
            must = "must not" if finding.blocking else "must"
            return f"{finding.id} is {finding.severity}, which {must} block"
        seen.add(finding.id)
    for run in commands:
        if run.result not in ("pass", "fail", "warn"):
            return f"the result of `{run.command}` is {run.result}; expected pass, fail or warn"
    return None


def _nit_fault(nits: list[review.Nit]) -> str | None:
    seen = set()
    for number, nit in enumerate(nits, 1):
        for field in ("nit_id", "tier", "summary", "owner", "next_action"):
            if not getattr(nit, field):
                return f"nit {number} lacks `{field}`"
        if nit.tier not in ("P2", "P3"):
            return f"the tier of {nit.nit_id} is {nit.tier}; expected P2 or P3"
        if nit.nit_id in seen:
            return f"two nits have the id {nit.nit_id}"
        seen.add(nit.nit_id)
    return None


def judge_answer(
    loop: Loop, item: Input[review.Judgement], request: Request, verdict: Verdict
) -> Iterator[Problem]:
    """Judge whether a verdict fits the request that it answers."""
    data = item.data
    event = item.event
    if data.round is not None and data.round != request.round:
        yield _wrong_round(event, data.round, request.round)
    if verdict.escalates and verdict.escalation is None:
        message = f"round {request.round} reaches the limit of {request.limit}, with no escalation"
        yield ESCALATION_MISSING.at(event, message)
    if verdict.not_converging:
        reason = why_not_converging(loop, verdict, request)
        yield NOT_CONVERGING.at(event, f"{reason}; a human should decide")
    if verdict.kind == "lgtm" and (verdict.head is None or verdict.head != loop.head):
        message = f"the LGTM is for {verdict.head or 'no named commit'}; the head is {loop.head}"
        yield LGTM_HEAD_MISMATCH.at(event, message)
    for effect in data.performed_side_effects:
        if effect not in request.side_effects:
            yield EFFECT_UNDECLARED.at(event, f"the request does not declare {effect}")
    used = verdict.telemetry
    if used is None or verdict.escalation == policy.BUDGET_EXCEEDED:
        return
    if (used.turns or 0) > request.max_turns:
        message = f"the review took {used.turns} turns, of {request.max_turns} allowed"
        yield REVIEWER_OVER_BUDGET.at(event, message)
    elif (used.wall_time_s or 0) > request.max_runtime_s:
        message = f"the review took {used.wall_time_s:g} s, of {request.max_runtime_s} allowed"
        yield REVIEWER_OVER_BUDGET.at(event, message)


def judge_addressed(
    loop: Loop, item: Input[review.Addressed], feedback: Verdict
) -> Iterator[Problem]:
    yield from _judge_conversation(loop, item)
    if _has_parent_to_check(item) and item.data.parent_message_id != feedback.message_id:
        yield _wrong_parent(item, f"the feedback, {feedback.message_id}")
    if item.data.round != feedback.round:
        yield _wrong_round(item.event, item.data.round, feedback.round)
    yield from _judge_file_budget(loop, item.event, item.data.files_touched)


def _judge_conversation(loop: Loop, item: Input[review.Message]) -> Iterator[Problem]:
    """Judge a message's conversation id. One of our own may omit it, since it has a stream."""
    named = item.data.conversation_id
    if named != loop.conversation and (named or item.imported):
        message = f"its conversation is {named or 'missing'}; the loop's is {loop.conversation}"
        yield THREAD_MISMATCH.at(item.event, message)


def _has_parent_to_check(item: Input[review.Message]) -> bool:
    """Whether a message names a parent or, being imported, has to."""
    return item.imported or item.data.parent_message_id is not None


def _wrong_parent(item: Input[review.Message], expected: str) -> Problem:
    named = item.data.parent_message_id or "missing"
    return PARENT_MISMATCH.at(item.event, f"its parent is {named}; expected {expected}")


def _wrong_round(event: Event, found: int, expected: int) -> Problem:
    return ROUND_SEQUENCE.at(event, f"it is for round {found}; expected round {expected}")


def judge_head(loop: Loop, item: Input[review.HeadSeen]) -> Iterator[Problem]:
    head = item.data.head
    yield from _judge_push_after_approval(loop, item.event, head)
    if loses_round(loop, head):
        message = f"the head moved to {head} while {loop.head} was under review"
        yield ROUND_ABANDONED.at(item.event, message)


def _judge_push_after_approval(loop: Loop, event: Event, head: str | None) -> Iterator[Problem]:
    if loop.state == state.APPROVED and head not in (None, loop.approved_head):
        message = f"the head moved to {head} after {loop.approved_head} was approved"
        yield POST_LGTM_PUSH.at(event, message)


def judge_merge(loop: Loop, item: Input[review.Merged]) -> Iterator[Problem]:
    event = item.event
    head = item.data.head or loop.head
    if loop.state not in (state.APPROVED, state.STALE_LGTM):
        yield MERGE_WITHOUT_APPROVAL.at(event, f"the loop is {loop.state}, not approved")
    elif loop.state == state.STALE_LGTM or head != loop.approved_head:
        validated = (loop.last_verdict and loop.last_verdict.head) or "no named commit"
        actual = head if head != validated else loop.head
        message = f"the approval is for {validated}, and the head is {actual}"
        yield MERGE_WITHOUT_APPROVAL.at(event, message)
    if event.role != "agent":
        return
    if item.sender == loop.reviewer:
        yield MERGE_UNAUTHORIZED.at(event, f"{item.sender} is the reviewer, who may not merge")
    elif not loop.merges_pr:
        yield MERGE_UNAUTHORIZED.at(event, f"no human has authorized {item.sender} to merge")


def judge_deadlines(loop: Loop) -> Iterator[Problem]:
    """Give what will fall overdue. Each problem holds once some loop has a later input."""

    def overdue(rule: Rule, seq: int, due: str, message: str) -> Problem:
        return Problem(rule.id, rule.severity, loop.stream, seq, message, due=due)

    if loop.state == state.AWAITING_REVIEW:
        request = loop.live[-1]
        due = policy.later(request.at, request.max_runtime_s)
        message = f"round {request.round} had no verdict within {request.max_runtime_s} seconds"
        yield overdue(REVIEW_OVERDUE, request.seq, due, message)
    merge = loop.ended
    if loop.state != state.MERGED or merge is None:
        return
    for nit in loop.nits.values():
        if not nit.is_open:
            continue
        if not nit.tracking_ref:
            message = f"{nit.nit_id} has no `tracking_ref` 24 hours after the merge"
            yield overdue(NIT_UNTRACKED, merge.seq, policy.later(merge.at, policy.DAY), message)
        owed = "decision" if (nit.updated_seq or 0) > merge.seq else "update"
        due = policy.later(merge.at, policy.NIT_DAYS[owed] * policy.DAY)
        if nit.expires_at and nit.expires_at < due:
            owed = "decision"
            due = nit.expires_at
        yield overdue(NIT_OVERDUE, merge.seq, due, f"{nit.nit_id} had no {owed} by {due}")


def judge_message_files(loop: Loop, inputs: Inputs) -> Iterator[Problem]:
    """Judge the files that were held or archived, or whose copies differ, at the loop's end."""
    for event in inputs.mismatches:
        message = f"the recipient's copy of {file_of(event)[0]} differs from the sender's"
        yield COPY_MISMATCH.at(event, message)
    archived = [
        (event, stored)
        for event, stored in inputs.archived
        if event.role != "agent" or event.actor in (loop.author, loop.reviewer)
    ]
    if loop.held:
        yield from _judge_held(loop, inputs, {stored.sha256 for _, stored in archived})
    elif archived:
        awaited = _awaited_replies(loop)
        for event, stored in archived:
            if reply := awaited.pop(stored.message_id or "", None):
                yield ARCHIVED_EARLY.at(event, f"{stored.message_id} was archived before {reply}")


def _judge_held(loop: Loop, inputs: Inputs, archived_digests: set[str | None]) -> Iterator[Problem]:
    by_seq = {event.seq: (event, held.reason) for event, held in inputs.held}
    replies = _replies(loop, inputs)
    for held in loop.held:
        event, reason = by_seq[held.seq]
        rule = _RULE_OF_HELD_STATUS.get(held.status, UNVERIFIED_MESSAGE)
        why = f" ({reason})" if reason else ""
        yield rule.at(event, f"{held.file} is {held.status}{why}; it is held and changes nothing")
        if held.sha256 and held.sha256 in archived_digests:
            yield UNVERIFIED_PROCESSED.at(event, f"{held.file} was held, yet it is in the archive")
        elif held.message_id and (held.message_id, held.to) in replies:
            yield UNVERIFIED_PROCESSED.at(event, f"{held.file} was held, yet {held.to} replied")


def _replies(loop: Loop, inputs: Inputs) -> set[tuple[str | None, str | None]]:
    """Give the parent id and sender of each message whose parent is no accepted message.

    A held file may only have borrowed the id of an accepted one, so a reply to that proves nothing.
    """
    request_ids = {request.message_id for request in loop.requests}
    replies: set[tuple[str | None, str | None]] = set()
    for item in inputs.ordered:
        if type(item.data) not in ROUND_MESSAGES:
            continue
        parent = item.data.parent_message_id
        answers_other_party = inputs.senders.get(parent, item.sender) != item.sender
        replaced = getattr(item.data, "supersedes_message_id", None)
        if not answers_other_party and not (parent in request_ids and parent == replaced):
            replies.add((parent, item.sender))
    return replies


def _awaited_replies(loop: Loop) -> dict[str, str]:
    """Map the id of each message that must stay in its inbox to what it is waiting for."""
    if loop.state == state.AWAITING_REVIEW:
        return {request.message_id: "its verdict" for request in loop.live}
    verdict = loop.last_verdict
    is_being_fixed = loop.state in (state.CHANGES_REQUESTED, state.ADDRESSED)
    if is_being_fixed and verdict and not verdict.approves and not verdict.escalates:
        return {verdict.message_id: "the next request"}
    return {}
