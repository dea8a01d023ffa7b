"""The `loop.*` rules, by topic. Each judges an input against the loop as it stood before it."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from ledger.vocabulary import review
from ledger.vocabulary.review import (
    Addressed,
    CommandRun,
    Finding,
    HeadSeen,
    Judgement,
    Lgtm,
    Merged,
    Message,
    Nit,
    Packet,
    Requested,
)
from loop_ledger.projections.loop.inputs import Input, Inputs, recipients
from loop_ledger.projections.loop.policy import (
    BUDGET_EXCEEDED,
    CLOSE_OUT_MINUTES,
    DAY,
    HIGHEST_CAP,
    RESOLVED,
    SUBMITS_REVIEW,
    breaker_in,
    is_echo,
    is_head,
    is_standing,
    later,
    passes_breaker,
)
from loop_ledger.projections.loop.state import (
    ADDRESSED,
    APPROVED,
    AWAITING_REVIEW,
    CHANGES_REQUESTED,
    CLOSED,
    FINAL,
    MERGED,
    NONE,
    STALE_LGTM,
    HeldMessage,
    Loop,
    Request,
    Verdict,
)
from loop_ledger.projections.loop.transitions import (
    Ask,
    abandoned_by,
    gate_failure,
    is_correction,
    is_withdrawal,
    request_answered,
    stall,
)
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import VIOLATION, WARNING, Problem, Rule
from loop_ledger.projections.model.workflow import NOT_A_PARTICIPANT

ID_COLLISION = Rule("loop.id-collision", VIOLATION)
MESSAGE_MALFORMED = Rule("loop.message-malformed", VIOLATION)
WRONG_ACTOR = Rule("loop.wrong-actor", VIOLATION)
AFTER_CLOSE = Rule("loop.after-close", WARNING)
VERDICT_ON_VOID_REQUEST = Rule("loop.verdict-on-void-request", WARNING)
VERDICT_WITHOUT_REQUEST = Rule("loop.verdict-without-request", VIOLATION)
ADDRESSED_UNEXPECTED = Rule("loop.addressed-unexpected", WARNING)
TIMEOUT_WITHOUT_DRAIN = Rule("loop.timeout-without-drain", VIOLATION)

REVIEW_MESSAGES = (review.Requested, review.Feedback, review.Lgtm, review.Addressed)
_NOTICES = (review.Paused, review.Escalated, review.TimedOut, review.Merged)
# Were the reviewer to record the head, they could turn any commit into the approved one.
_NOT_THE_REVIEWERS = (review.Paused, review.TimedOut, review.Closed, review.HeadSeen)
_TALK = (review.Question, review.Note)


def unreadable(event: Event) -> Problem:
    message = f"this {event.type} has missing or mistyped fields; it is ignored"
    return MESSAGE_MALFORMED.at(event, message)


def id_collisions(inputs: Inputs) -> dict[int, str]:
    """What each loser of a shared id collides with, by seq. Of two files the later name loses."""
    holders: dict[str, Event] = {}
    losers = {}
    for item in sorted(inputs.ordered, key=lambda item: item.event.seq):
        first, second = holders.setdefault(item.id, item.event), item.event
        if first is second:
            continue
        if first.imported_from and second.imported_from and _name(second) < _name(first):
            first, second = second, first
            holders[item.id] = first
        losers[second.seq] = _name(first)
    return losers


def _name(event: Event) -> str:
    return (event.imported_from and event.imported_from.source) or f"entry {event.seq}"


def objection(loop: Loop, item: Input[Any], collisions: dict[int, str]) -> Problem | None:
    data, event = item.data, item.event
    if isinstance(data, review.Message):
        if other := collisions.get(event.seq) or data.collides_with:
            return _ignored(ID_COLLISION, event, f"its id {item.id} is that of {other}")
        if data.malformed and type(data) is not review.Requested:
            return _ignored(MESSAGE_MALFORMED, event, f"{item.id}: {data.malformed}")
    if type(data) not in REVIEW_MESSAGES:
        return _objection_to_other(loop, item)
    if type(data) is review.Requested and loop.author and loop.pr not in (0, data.pr):
        return _ignored(MESSAGE_MALFORMED, event, f"it names PR {data.pr} in the loop of {loop.pr}")
    if fault := _misdirection(loop, item):
        return _ignored(WRONG_ACTOR, event, fault)
    if loop.state in FINAL:
        return _ignored(AFTER_CLOSE, event, f"this {event.type} came after it was {loop.state}")
    if isinstance(data, review.Judgement):
        request = request_answered(loop, data)
        if request and request.status == "replaced":
            fault = f"it answers {request.message_id}, which was replaced"
            return _ignored(VERDICT_ON_VOID_REQUEST, event, fault)
        is_asked = request is not None and request.status == "live"
        if not (is_asked or is_correction(loop, data) or _withdraws(loop, item)):
            return _ignored(VERDICT_WITHOUT_REQUEST, event, "no live request awaits this verdict")
    elif type(data) is review.Addressed and not loop.owes_addressed:
        return _ignored(ADDRESSED_UNEXPECTED, event, "no feedback is waiting to be addressed")
    return None


def _withdraws(loop: Loop, item: Input[review.Judgement]) -> bool:
    """A file that was written before the approval, and only read late, is not the newer word."""
    approved_at = loop.last_verdict.at[:19] if loop.last_verdict else ""
    is_older = item.imported and item.event.occurred_at < approved_at
    return is_withdrawal(loop, item.data) and not is_older


def _misdirection(loop: Loop, item: Input[review.Message]) -> str | None:
    sender, event = item.sender, item.event
    if event.role == "importer" and not (event.imported_from and event.imported_from.sender):
        return "an importer wrote it, and names no original sender"
    to = recipients(item.data)
    if loop.author is None:
        if type(item.data) is review.Requested and (not to or sender in to):
            return f"{sender} must ask someone else for the review"
        return None
    is_verdict = isinstance(item.data, review.Judgement)
    source, target = (loop.reviewer, loop.author) if is_verdict else (loop.author, loop.reviewer)
    if sender != source or (to and target not in to):
        went = f"came from {sender}" + f" to {', '.join(to)}" * bool(to)
        return f"this {event.type} {went}, and must go from {source} to {target}"
    return None


def _objection_to_other(loop: Loop, item: Input[Any]) -> Problem | None:
    shape, event = type(item.data), item.event
    if event.role == "agent" and loop.author is not None:
        if item.sender not in (loop.author, loop.reviewer):
            fault = f"{item.sender} wrote {event.type} in the loop of {loop.author}"
            return _ignored(NOT_A_PARTICIPANT, event, f"{fault} and {loop.reviewer}")
        if item.sender == loop.reviewer and shape in _NOT_THE_REVIEWERS:
            return _ignored(WRONG_ACTOR, event, f"{event.type} is for the author or a human")
    if shape is review.TimedOut and not loop.live and not is_echo(item.data.reason):
        is_the_authors = not item.imported or loop.author in (None, item.sender)
        if is_the_authors and loop.state not in FINAL:
            return _ignored(TIMEOUT_WITHOUT_DRAIN, event, "no request is waiting for a verdict")
    return None


def is_idle(loop: Loop, item: Input[Any]) -> bool:
    """Whether an input breaks no rule, yet has nothing to act on."""
    shape = type(item.data)
    if shape in REVIEW_MESSAGES or shape in _TALK:
        return False
    if shape is review.NitUpdated:
        return item.data.nit_id not in loop.nits
    if shape in _NOTICES and item.imported and loop.author not in (None, item.sender):
        return True
    if shape is review.Merged:  # A second one may name the merge commit.
        return loop.state == MERGED and (loop.merge_sha is not None or not item.data.merge_sha)
    if shape is review.Sanctioned and loop.state == CLOSED:  # It reopens the loop.
        return loop.moved_to is not None
    if shape is review.Closed and loop.state == CLOSED:  # A human may confirm the author's word.
        return loop.closed_by_human or loop.moved_to is not None or not item.by_human
    return loop.state in FINAL or (loop.state == NONE and shape is not review.Authorized)


def _ignored(rule: Rule, event: Event, fault: str) -> Problem:
    return rule.at(event, f"{fault}; it is ignored")


THREAD_MISMATCH = Rule("loop.thread-mismatch", VIOLATION)
PARENT_MISMATCH = Rule("loop.parent-mismatch", WARNING)
ROUND_SEQUENCE = Rule("loop.round-sequence", VIOLATION)

# An event of our own may leave out its conversation and parent: its stream says where it belongs.


def judge_conversation(loop: Loop, item: Input[Message]) -> Iterator[Problem]:
    named = item.data.conversation_id
    if named != loop.conversation and (named or item.imported):
        message = f"its conversation is {named or 'missing'}; the loop's is {loop.conversation}"
        yield THREAD_MISMATCH.at(item.event, message)


def names_parent(item: Input[Message]) -> bool:
    return item.imported or item.data.parent_message_id is not None


def wrong_parent(item: Input[Message], expected: str) -> Problem:
    named = item.data.parent_message_id or "missing"
    return PARENT_MISMATCH.at(item.event, f"its parent is {named}; expected {expected}")


def wrong_round(item: Input[Message], found: int, expected: int) -> Problem:
    return ROUND_SEQUENCE.at(item.event, f"it is for round {found}; expected round {expected}")


REQUEST_INCOMPLETE = Rule("loop.request-incomplete", WARNING)
DUPLICATE_REQUEST = Rule("loop.duplicate-request", VIOLATION)
SUPERSEDE_INVALID = Rule("loop.supersede-invalid", VIOLATION)
SUPERSEDE_WITHOUT_PAUSE = Rule("loop.supersede-without-pause", VIOLATION)
ROUND_ABANDONED = Rule("loop.round-abandoned", VIOLATION)
ADDRESSED_MISSING = Rule("loop.addressed-missing", WARNING)
POST_LGTM_PUSH = Rule("loop.post-lgtm-push", WARNING)


def judge_request(
    loop: Loop, item: Input[Requested], move: Ask, senders: dict[str, str]
) -> Iterator[Problem]:
    data, event, request = item.data, item.event, move.request
    if data.malformed:
        yield MESSAGE_MALFORMED.at(event, f"{item.id}: {data.malformed}; defaults are used")
    if gaps := _gaps(data, move):
        yield REQUEST_INCOMPLETE.at(event, f"the request lacks {', '.join(gaps)}")
    if data.supersedes_message_id:
        yield from _judge_replacement(loop, item, move)
    elif not move.restart:
        yield from judge_conversation(loop, item)
    if move.target is None:
        yield from _judge_plain(loop, item, move, senders)
    for live in () if move.restart else loop.live:
        if live.round == request.round and live is not move.target:
            message = f"round {live.round} has a live request already, {live.message_id}"
            yield DUPLICATE_REQUEST.at(event, f"{message}; replace it, or wait for its verdict")
            break
    last = move.previous
    if last and last.blocking_count and not last.followed and last.addressed_id is None:
        message = f"the feedback of round {last.round} had blockers, and was never addressed"
        yield ADDRESSED_MISSING.at(event, message)
    if loop.state == APPROVED and request.head not in (None, loop.approved_head):
        message = f"the head moved to {request.head} after {loop.approved_head} was approved"
        yield POST_LGTM_PUSH.at(event, message)


def _gaps(data: Requested, move: Ask) -> list[str]:
    checks = (
        (data.repo, "`repo`"),
        (data.round is not None or data.review_round is not None, "`round`"),
        (data.max_rounds is not None, "`max_rounds`"),
        (is_head(move.request.head), "a full `declared_head`"),
        (data.side_effects is not None, "`side_effects`"),
        (data.artifact_class or move.request.round != 1, "`artifact_class`"),
        (data.review_round in (None, move.request.round), "a `review_round` that agrees"),
        (data.requested_head in (None, move.request.head), "a `requested_head` that agrees"),
    )
    return [what for holds, what in checks if not holds]


def _judge_replacement(loop: Loop, item: Input[Requested], move: Ask) -> Iterator[Problem]:
    data, event, target = item.data, item.event, move.target
    if not (data.supersede_reason or "").strip():
        yield SUPERSEDE_INVALID.at(event, "the replacement gives no `supersede_reason`")
    elif loop.request_named(data.supersedes_message_id) is None:
        yield SUPERSEDE_INVALID.at(event, f"{data.supersedes_message_id} is no known request")
    if target is None:
        return
    if names_parent(item) and data.parent_message_id != target.message_id:
        yield wrong_parent(item, f"the request that it replaces, {target.message_id}")
    if move.request.round != target.round:
        yield wrong_round(item, move.request.round, target.round)
    if target.started and not target.paused and move.request.head != target.head:
        message = f"the review of {target.head} had started; pause it before changing the head"
        yield SUPERSEDE_WITHOUT_PAUSE.at(event, message)


def _judge_plain(
    loop: Loop, item: Input[Requested], move: Ask, senders: dict[str, str]
) -> Iterator[Problem]:
    number, spent = move.request.round, move.spent
    if move.abandons:
        lost = max(request.round for request in move.abandons)
        message = f"round {number} was requested while round {lost} had no verdict"
        yield ROUND_ABANDONED.at(item.event, message)
        spent = max(spent, lost)
    if number != spent + 1:
        yield wrong_round(item, number, spent + 1)
    if move.previous and names_parent(item):
        parent = item.data.parent_message_id or ""
        claimed = (held.sender for held in loop.held if held.message_id == parent)
        if (senders.get(parent) or next(claimed, None)) != loop.reviewer:
            yield wrong_parent(item, f"a message from {loop.reviewer}")


CAP_RAISED = Rule("loop.cap-raised", VIOLATION)
ROUND_PAST_CAP = Rule("loop.round-past-cap", VIOLATION)
CONTINUED_AFTER_ESCALATION = Rule("loop.continued-after-escalation", VIOLATION)
SANCTION_INCOMPLETE = Rule("loop.sanction-incomplete", WARNING)
SANCTION_REUSED = Rule("loop.sanction-reused", VIOLATION)
BREAKER_PASSED = Rule("loop.breaker-passed", VIOLATION)
NOT_CONVERGING_IGNORED = Rule("loop.not-converging-ignored", WARNING)


def judge_cap(loop: Loop, item: Input[Requested], move: Ask) -> Iterator[Problem]:
    request = move.request
    if not request.direction:
        yield from _judge_unsanctioned(loop, item, move)
    elif request.round > move.cap:
        yield from _judge_sanction(loop, item, move)
    at_breaker = loop.breaker and request.round >= loop.breaker and not move.restart
    if at_breaker and not passes_breaker(request.direction, request.round):
        yield BREAKER_PASSED.at(
            item.event,
            f"round {request.round} reaches the breaker, round {loop.breaker}; that takes a "
            "human's words `continue until merged`, and a later breaker",
        )


def _judge_unsanctioned(loop: Loop, item: Input[Requested], move: Ask) -> Iterator[Problem]:
    event, request, cap = item.event, move.request, move.cap
    if request.max_rounds > (most := cap if move.spent else HIGHEST_CAP):
        message = f"`max_rounds` is {request.max_rounds}; without a sanction the most is {most}"
        yield CAP_RAISED.at(event, message)
    if request.round > cap:
        message = f"round {request.round} is past the cap of {cap}, and no human sanctioned it"
        yield ROUND_PAST_CAP.at(event, message)
    elif loop.halted:
        message = f"the loop is {loop.state}, and no human sanctioned going on"
        yield CONTINUED_AFTER_ESCALATION.at(event, message)
    if (last := move.previous) and last.not_converging and not last.followed:
        message = "the loop was not converging, and no human decided its scope"
        yield NOT_CONVERGING_IGNORED.at(event, message)


def _judge_sanction(loop: Loop, item: Input[Requested], move: Ask) -> Iterator[Problem]:
    event, request, last = item.event, move.request, move.previous
    direction, standing = request.direction, is_standing(request.direction)
    follows_addressed = last and last.addressed_id and not last.followed
    if request.max_rounds < request.round:
        message = f"`max_rounds` is {request.max_rounds}, below the sanctioned round"
        yield SANCTION_INCOMPLETE.at(event, message)
    # A signed sanction stands by itself. Only an author's word needs to be on both messages.
    elif item.imported and last and follows_addressed and last.addressed_direction != direction:
        yield SANCTION_INCOMPLETE.at(event, "the addressed before it has another `human_direction`")
    elif standing and breaker_in(direction) is None:
        yield SANCTION_INCOMPLETE.at(event, "the standing sanction names no breaker round")
    if item.imported and not standing:
        for earlier in loop.requests:
            if earlier.direction == direction and earlier.round < request.round:
                message = f"its `human_direction` was already spent on round {earlier.round}"
                yield SANCTION_REUSED.at(event, message)
                break


ESCALATION_MISSING = Rule("loop.escalation-missing", WARNING)
NOT_CONVERGING = Rule("loop.not-converging", WARNING)
LGTM_GATE_FAILED = Rule("loop.lgtm-gate-failed", VIOLATION)
LGTM_HEAD_MISMATCH = Rule("loop.lgtm-head-mismatch", WARNING)
APPROVAL_WITHHELD = Rule("loop.approval-withheld", WARNING)
EFFECT_UNDECLARED = Rule("loop.effect-undeclared", VIOLATION)
NIT_MALFORMED = Rule("loop.nit-malformed", WARNING)


def judge_content(loop: Loop, item: Input[Judgement]) -> Iterator[Problem]:
    """What holds for every verdict, a correction included."""
    data, event = item.data, item.event
    yield from judge_conversation(loop, item)
    if fault := packet_fault(data):
        yield PACKET_INVALID.at(event, f"{data.findings_packet or 'the findings'}: {fault}")
    if data.nits and (fault := _nit_fault(data.nits)):
        yield NIT_MALFORMED.at(event, fault)
    if type(data) is Lgtm:
        if fault := gate_failure(data):
            yield LGTM_GATE_FAILED.at(event, f"the LGTM fails the quality gate: {fault}")
        if SUBMITS_REVIEW in data.withheld_side_effects:
            yield APPROVAL_WITHHELD.at(event, "the approval was not submitted on GitHub")


def judge_answer(
    loop: Loop, item: Input[Judgement], request: Request, verdict: Verdict
) -> Iterator[Problem]:
    data, event = item.data, item.event
    if data.round is not None and data.round != request.round:
        yield wrong_round(item, data.round, request.round)
    if verdict.escalates and verdict.escalation is None:
        message = f"round {request.round} reaches the limit of {request.limit}, with no escalation"
        yield ESCALATION_MISSING.at(event, message)
    if verdict.not_converging:
        yield NOT_CONVERGING.at(event, f"{stall(loop, verdict, request)}; a human should decide")
    if verdict.kind == "lgtm" and (verdict.head is None or verdict.head != loop.head):
        message = f"the LGTM is for {verdict.head or 'no named commit'}; the head is {loop.head}"
        yield LGTM_HEAD_MISMATCH.at(event, message)
    for effect in data.performed_side_effects:
        if effect not in request.side_effects:
            yield EFFECT_UNDECLARED.at(event, f"the request does not declare {effect}")


def judge_addressed(loop: Loop, item: Input[Addressed], feedback: Verdict) -> Iterator[Problem]:
    yield from judge_conversation(loop, item)
    if names_parent(item) and item.data.parent_message_id != feedback.message_id:
        yield wrong_parent(item, f"the feedback, {feedback.message_id}")
    if item.data.round != feedback.round:
        yield wrong_round(item, item.data.round, feedback.round)


def _nit_fault(nits: list[Nit]) -> str | None:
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


PACKET_INVALID = Rule("loop.packet-invalid", WARNING)

_FINDING_ID = re.compile(r"F-[0-9]+").fullmatch
_MAY_BLOCK = {"P0": (True,), "P1": (True,), "P2": (True, False), "P3": (False,)}


def packet_fault(verdict: Judgement) -> str | None:
    packet, findings = verdict.packet, verdict.findings
    if packet and packet.fault:
        return packet.fault
    if findings is None:
        return "it is missing" if verdict.findings_packet else None
    if fault := findings_fault(findings, verdict.commands_run or []):
        return fault
    blocks = [finding.blocking for finding in findings if finding.status not in RESOLVED]
    claimed = getattr(verdict, "blocking_count", None)
    if claimed not in (None, blocking := sum(blocks)):
        return f"it has {blocking} blocking, and the message says {claimed}"
    return _summary_fault(verdict, packet, blocking, len(blocks) - blocking) if packet else None


def findings_fault(findings: list[Finding], commands: list[CommandRun]) -> str | None:
    seen = set()
    for finding in findings:
        if not _FINDING_ID(finding.id) or finding.id in seen:
            return f"the finding id {finding.id} is repeated, or is not F-<digits>"
        if finding.severity not in _MAY_BLOCK:
            return f"the severity of {finding.id} is {finding.severity}; expected P0 to P3"
        if finding.blocking not in _MAY_BLOCK[finding.severity]:
            must = "must not" if finding.blocking else "must"
            return f"{finding.id} is {finding.severity}, which {must} block"
        seen.add(finding.id)
    for run in commands:
        if run.result not in ("pass", "fail", "warn"):
            return f"the result of `{run.command}` is {run.result}; expected pass, fail or warn"
    return None


def _summary_fault(verdict: Judgement, packet: Packet, blocking: int, others: int) -> str | None:
    if not verdict.commands_run:
        return "it lists no command that was run"
    if (packet.blocking_count, packet.non_blocking_count) != (blocking, others):
        return f"its summary miscounts {blocking} blocking and {others} other open findings"
    if packet.verdict not in ("pass", "fail"):
        return f"its verdict is {packet.verdict}; expected pass or fail"
    if packet.verdict == "pass" and (
        blocking or any(run.result != "pass" for run in verdict.commands_run)
    ):
        return "it says pass, with an open blocker or a command that did not pass"
    if verdict.round not in (None, packet.round):
        return f"it is for round {packet.round}, and the message for round {verdict.round}"
    if verdict.validated_head not in (None, packet.reviewed_head):
        return f"it is for {packet.reviewed_head}, and the message for {verdict.validated_head}"
    return None


REVIEWER_OVER_BUDGET = Rule("loop.reviewer-over-budget", WARNING)
FILE_BUDGET_EXCEEDED = Rule("loop.file-budget-exceeded", VIOLATION)
TIME_BUDGET_EXCEEDED = Rule("loop.time-budget-exceeded", WARNING)


def judge_reviewer(item: Input[Judgement], request: Request, verdict: Verdict) -> Iterator[Problem]:
    if (used := verdict.telemetry) is None or verdict.escalation == BUDGET_EXCEEDED:
        return
    if (used.turns or 0) > request.max_turns:
        message = f"the review took {used.turns} turns, of {request.max_turns} allowed"
        yield REVIEWER_OVER_BUDGET.at(item.event, message)
    elif (used.wall_time_s or 0) > request.max_runtime_s:
        message = f"the review took {used.wall_time_s:g} s, of {request.max_runtime_s} allowed"
        yield REVIEWER_OVER_BUDGET.at(item.event, message)


def judge_files(loop: Loop, item: Input[Requested] | Input[Addressed]) -> Iterator[Problem]:
    bound, count = loop.budget.files if loop.budget else None, item.data.files_touched
    if bound is not None and count is not None and count > bound:
        message = f"the task touches {count} files, of {bound} allowed; a human must allow more"
        yield FILE_BUDGET_EXCEEDED.at(item.event, message)


def judge_time(loop: Loop, item: Input[Requested], request: Request) -> Iterator[Problem]:
    if (budget := loop.budget) is None or budget.minutes is None:
        return
    began = budget.started_at or (loop.requests[0].at if loop.requests else request.at)
    worked = datetime.fromisoformat(request.at) - datetime.fromisoformat(began)
    minutes = (worked.total_seconds() + request.max_runtime_s) / 60 + CLOSE_OUT_MINUTES
    if minutes > budget.minutes:
        message = f"with this round the task takes {minutes:.0f} minutes, of {budget.minutes}"
        yield TIME_BUDGET_EXCEEDED.at(item.event, message)


MERGE_WITHOUT_APPROVAL = Rule("loop.merge-without-approval", VIOLATION)
MERGE_UNAUTHORIZED = Rule("loop.merge-unauthorized", VIOLATION)
REVIEW_OVERDUE = Rule("loop.review-overdue", WARNING)
NIT_UNTRACKED = Rule("loop.nit-untracked", WARNING)
NIT_OVERDUE = Rule("loop.nit-overdue", WARNING)


def judge_other(loop: Loop, item: Input[Any]) -> Iterator[Problem]:
    if type(item.data) is Merged and loop.state != MERGED:
        yield from _judge_merge(loop, item)
    elif type(item.data) is HeadSeen:
        head = item.data.head
        if loop.state == APPROVED and head != loop.approved_head:
            message = f"the head moved to {head} after {loop.approved_head} was approved"
            yield POST_LGTM_PUSH.at(item.event, message)
        if abandoned_by(loop, head):
            message = f"the head moved to {head} while {loop.head} was under review"
            yield ROUND_ABANDONED.at(item.event, message)


def _judge_merge(loop: Loop, item: Input[Merged]) -> Iterator[Problem]:
    event, head = item.event, item.data.head or loop.head
    if loop.state not in (APPROVED, STALE_LGTM):
        yield MERGE_WITHOUT_APPROVAL.at(event, f"the loop is {loop.state}, not approved")
    elif loop.state == STALE_LGTM or head != loop.approved_head:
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


def judge_waiting(loop: Loop) -> Iterator[Problem]:
    """The time rules. Each holds only once some loop has an input later than its `due`."""

    def due(rule: Rule, seq: int, time: str, message: str) -> Problem:
        return Problem(rule.id, rule.severity, loop.stream, seq, message, due=time)

    if loop.state == AWAITING_REVIEW:
        request = loop.live[-1]
        message = f"round {request.round} had no verdict within {request.max_runtime_s} seconds"
        yield due(REVIEW_OVERDUE, request.seq, later(request.at, request.max_runtime_s), message)
    if loop.state != MERGED or (merge := loop.ended) is None:
        return
    for nit in loop.nits.values():
        if not nit.is_open:
            continue
        if not nit.tracking_ref:
            message = f"{nit.nit_id} has no `tracking_ref` 24 hours after the merge"
            yield due(NIT_UNTRACKED, merge.seq, later(merge.at, DAY), message)
        days, owed = (30, "decision") if (nit.updated_seq or 0) > merge.seq else (14, "update")
        deadline = later(merge.at, days * DAY)
        if nit.expires_at and nit.expires_at < deadline:
            deadline, owed = nit.expires_at, "decision"
        yield due(NIT_OVERDUE, merge.seq, deadline, f"{nit.nit_id} had no {owed} by {deadline}")


UNVERIFIED_MESSAGE = Rule("loop.unverified-message", WARNING)
INVALID_SIGNATURE = Rule("loop.invalid-signature", VIOLATION)
UNVERIFIED_PROCESSED = Rule("loop.unverified-processed", VIOLATION)
COPY_MISMATCH = Rule("loop.copy-mismatch", VIOLATION)
ARCHIVED_EARLY = Rule("loop.archived-early", VIOLATION)

_RULE_OF_STATUS = {"invalid": INVALID_SIGNATURE, "verified": MESSAGE_MALFORMED}


def still_held(inputs: Inputs) -> list[HeldMessage]:
    """A held file is released if the same bytes are accepted later, as once its key is pinned."""
    if not inputs.held:
        return []
    accepted = {_file_of(item.event): item.event.seq for item in inputs.ordered if item.imported}
    return [
        HeldMessage(
            event.seq, event.occurred_at, held.status, *_file_of(event), held.message_id,
            held.kind, event.imported_from.sender if event.imported_from else None, held.to,
        )
        for event, held in inputs.held
        if accepted.get(_file_of(event), 0) < event.seq
    ]  # fmt: skip


def _file_of(event: Event) -> tuple[str | None, str | None]:
    origin = event.imported_from
    return (origin.source, origin.sha256) if origin else (None, None)


def judge_message_files(loop: Loop, inputs: Inputs) -> Iterator[Problem]:
    for event in inputs.mismatches:
        message = f"the recipient's copy of {_file_of(event)[0]} differs from the sender's"
        yield COPY_MISMATCH.at(event, message)
    if loop.held:
        yield from _judge_held(loop, inputs)
    elif inputs.archived:
        yield from _judge_archive(loop, inputs)


def _judge_held(loop: Loop, inputs: Inputs) -> Iterator[Problem]:
    events = {event.seq: (event, held.reason) for event, held in inputs.held}
    archived = {stored.sha256 for event, stored in inputs.archived if _counts(loop, event)}
    # A held file may only have borrowed the id of the true parent. But nobody can make one up.
    asked = {request.message_id for request in loop.requests}
    replies = {
        (parent, item.sender)
        for item in inputs.ordered
        if type(item.data) in REVIEW_MESSAGES
        and inputs.senders.get(parent := item.data.parent_message_id, item.sender) == item.sender
        and not (parent in asked and getattr(item.data, "supersedes_message_id", None) == parent)
    }
    for held in loop.held:
        event, reason = events[held.seq]
        rule = _RULE_OF_STATUS.get(held.status, UNVERIFIED_MESSAGE)
        why = f" ({reason})" if reason else ""
        yield rule.at(event, f"{held.file} is {held.status}{why}; it is held and changes nothing")
        if held.sha256 and held.sha256 in archived:
            yield UNVERIFIED_PROCESSED.at(event, f"{held.file} was held, yet it is in the archive")
        elif held.message_id and (held.message_id, held.to) in replies:
            yield UNVERIFIED_PROCESSED.at(event, f"{held.file} was held, yet {held.to} replied")


def _judge_archive(loop: Loop, inputs: Inputs) -> Iterator[Problem]:
    pending = {}
    if loop.state == AWAITING_REVIEW:
        pending = {request.message_id: "its verdict" for request in loop.live}
    elif loop.state in (CHANGES_REQUESTED, ADDRESSED):
        verdict = loop.last_verdict
        if verdict and not verdict.approves and not verdict.escalates:
            pending = {verdict.message_id: "the next request"}
    for event, stored in inputs.archived if pending else ():
        if _counts(loop, event) and (owed := pending.pop(stored.message_id or "", None)):
            yield ARCHIVED_EARLY.at(event, f"{stored.message_id} was archived before {owed}")


def _counts(loop: Loop, event: Event) -> bool:
    return event.role != "agent" or event.actor in (loop.author, loop.reviewer)
