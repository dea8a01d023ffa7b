"""Turns the audit of one stream into rows. Nothing here judges: the folds have done that."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec.structs import asdict, astuple

from ledger.format.trust import TRUST_STREAM, Trust
from ledger.vocabulary import review
from ledger.vocabulary.common import ArchiveStored, MessageSent, SkillCall, VerdictGiven
from ledger.vocabulary.gate import GateReview
from ledger.vocabulary.judged import Judged
from loop_ledger.projections.audit.streams import StreamAudit
from loop_ledger.projections.cycle import findings as run_findings
from loop_ledger.projections.cycle.effectiveness import effectiveness
from loop_ledger.projections.cycle.facts import approvers, state_of
from loop_ledger.projections.cycle.findings import Written
from loop_ledger.projections.cycle.state import RESOLVED, Cycle, Run
from loop_ledger.projections.cycle.summary import verdict_word
from loop_ledger.projections.loop import findings as loop_findings
from loop_ledger.projections.loop.guidance import next_of
from loop_ledger.projections.loop.inputs import SHAPES
from loop_ledger.projections.loop.state import Loop, Request, Verdict
from loop_ledger.projections.model.decided import PASSED
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.findings import Life, convergence_status
from loop_ledger.projections.self_review.state import GateRun
from loop_ledger.projections.session.state import Call, Session
from loop_ledger.queries.sql import schema
from loop_ledger.queries.sql.table import Row, Time


def rows_of(audit: StreamAudit, events: list[Event], trust: Trust) -> Iterator[Row]:
    """Yields a stream's rows in every table but `events` and `problems`."""
    yield from _stream_rows(events)
    if audit.stream == TRUST_STREAM:
        yield from _key_rows(trust)
    for event in events:
        if event.raw and (rows := _OF_EVENT.get(event.type)):
            yield from rows(event)
    for workflow, state in audit.states.items():
        yield from _OF_STATE[workflow](state, events)


class _Call(msgspec.Struct, gc=False):
    """Untyped, so that one odd field in an imported call does not hide the call."""

    skill: Any = None
    ok: Any = None
    duration_ms: Any = None
    reason: Any = None
    model: Any = None
    cost_usd: Any = None


def _opening(event: Event) -> tuple[int, str, Time]:
    """Returns the three columns with which most tables begin."""
    return event.seq, event.stream, event.occurred_at  # type: ignore[return-value]


def _span(events: list[Event]) -> tuple[int, str, int, Time, Time]:
    """Returns the first seq, the stream, the last seq, and the earliest and latest time."""
    times = [event.occurred_at for event in events]
    return events[0].seq, events[0].stream, events[-1].seq, Time(min(times)), Time(max(times))


def _stream_rows(events: list[Event]) -> Iterator[Row]:
    """Yields one row, or two for the trust stream, which is folded together with its waivers."""
    for name in dict.fromkeys(event.stream for event in events):
        own = [event for event in events if event.stream == name]
        yield schema.Stream(*_span(own), len(own))


def _key_rows(trust: Trust) -> Iterator[Row]:
    times = {header.seq: Time(header.occurred_at) for header, _ in trust.entries}
    for grant in trust.grants.values():
        yield schema.Key(
            grant.granted_seq,
            TRUST_STREAM,
            times[grant.granted_seq],
            grant.key,
            grant.name,
            grant.role,
            grant.revoked_seq,
            times.get(grant.revoked_seq or 0),
            grant.revoke_reason,
            grant.suspect_since,
        )


def _skill_call(event: Event) -> Iterator[Row]:
    if (call := event.read(_Call)) and type(call.skill) is str:
        seq, stream, at = _opening(event)
        sender = event.sender
        ok = call.ok if type(call.ok) is bool else None
        yield schema.SkillCall(
            seq,
            stream,
            at,
            sender,
            event.sender_role,
            call.skill,
            ok,
            call.duration_ms,
            call.reason,
        )
        if type(call.cost_usd) in (int, float):
            yield schema.Cost(seq, stream, at, event.type, sender, call.model, call.cost_usd)


def _message(event: Event) -> Iterator[Row]:
    if sent := event.read(MessageSent):
        to = [sent.to] if isinstance(sent.to, str) else sent.to
        yield schema.Message(
            *_opening(event), event.type, event.sender, to, sent.kind, sent.subject
        )


def _verdict(event: Event) -> Iterator[Row]:
    if given := event.read(VerdictGiven):
        yield schema.Verdict(
            *_opening(event), event.type, event.sender, given.verdict, given.subject, given.score
        )


def _archive(event: Event) -> Iterator[Row]:
    if stored := event.read(ArchiveStored):
        yield schema.Archive(*_opening(event), event.type, event.sender, stored.path, stored.sha256)


def _gate_rows(run: GateRun, events: list[Event]) -> Iterator[Row]:
    calls = (call for calls in run.calls.values() for call in calls)
    judged = run.judged
    yield schema.Gate(
        *_span(events),
        run.run_id,
        run.tier,
        run.cap,
        run.last_round,
        run.outcome,
        next((call.asked_by for call in calls if call.asked_by), None),
        *_about(judged[-1] if judged else None, passed=run.has_passed and len(judged) == 1),
    )
    for given in run.reviews.values():
        yield schema.SelfReview(
            *_opening(given.event),
            run.run_id,
            given.round,
            given.persona,
            given.event.sender,
            given.score,
            given.severity,
            given.passes,
        )


def _about(judged: Judged | None, *, passed: bool) -> tuple[str | None, str | None, str | None]:
    """Returns the approved commit, and the head and content that were judged."""
    if judged is None:
        return None, None, None
    return judged.commit if passed else None, judged.head, judged.files.content


def _life_rows(table: type[schema.ReviewFinding], stream: str, lives: list[Life]) -> Iterator[Row]:
    for life in lives:
        fields = asdict(life)
        yield table(stream=stream, occurred_at=fields.pop("at"), **fields)


def _gate_verdict(event: Event) -> Iterator[Row]:
    if given := event.read(GateReview):
        yield schema.Verdict(
            *_opening(event),
            event.type,
            event.sender,
            given.severity,
            given.persona,
            given.score,
        )


class _Envelope(msgspec.Struct, gc=False):
    to: str | list[str] | None = None
    subject: str | None = None
    telemetry: review.Telemetry | None = None


def _loop_rows(loop: Loop, events: list[Event]) -> Iterator[Row]:
    upcoming = next_of(loop)
    yield schema.Loop(
        *_span(events),
        loop.project,
        loop.repo,
        loop.pr,
        loop.author,
        loop.reviewer,
        loop.state,
        Time(loop.since) if loop.since else None,
        loop.rounds_used,
        loop.cap,
        loop.head,
        upcoming.owed_by,
        upcoming.action,
    )
    senders = {step.seq: step.sender for step in loop.timeline}
    for request in loop.rounds:
        yield _round(loop, request)
        # One verdict can answer several requests of a round.
        if (given := request.verdict) and (sender := senders.pop(given.seq, None)):
            start = given.seq, loop.stream, Time(given.at), f"review.{given.kind}"
            yield schema.Verdict(*start, sender, _word(given), given.head, None)
    yield from _life_rows(schema.ReviewFinding, loop.stream, loop_findings.lives(loop))
    for nit in loop.nits.values():
        yield schema.Nit(
            nit.seq,
            loop.stream,
            Time(nit.at),
            nit.nit_id,
            nit.tier,
            nit.summary,
            nit.owner,
            nit.status,
            nit.is_open,
            nit.tracking_ref,
            nit.updated_seq,
        )


def _word(verdict: Verdict) -> str:
    return "approved" if verdict.approves else "changes_requested"


def _round(loop: Loop, request: Request) -> schema.Round:
    verdict = request.verdict
    progress = verdict.progress if verdict else None
    score = progress.score if progress and request.round > 1 else None
    return schema.Round(
        request.seq,
        loop.stream,
        Time(request.at),
        request.round,
        request.head,
        request.status,
        bool(request.direction),
        verdict.seq if verdict else None,
        Time(verdict.at) if verdict else None,
        _word(verdict) if verdict else None,
        verdict.blocking_count if verdict else None,
        verdict.escalation if verdict else None,
        progress.critical if progress else None,
        progress.warning if progress else None,
        progress.info if progress else None,
        progress.resolved if progress else None,
        progress.new if progress else None,
        score,
        None if score is None else convergence_status(score),
    )


def _review_message(event: Event) -> Iterator[Row]:
    if (sent := event.read(_Envelope)) is None:
        return
    start = (*_opening(event), event.type)
    sender = event.sender
    to = [sent.to] if isinstance(sent.to, str) else sent.to or []
    yield schema.Message(*start, sender, to, event.type.removeprefix("review."), sent.subject)
    if sent.telemetry and (cost := sent.telemetry.est_cost_usd) is not None:
        yield schema.Cost(*start, sender, sent.telemetry.model, cost)


def _run_rows(run: Run, events: list[Event]) -> Iterator[Row]:
    outcome = state_of(run)
    judged = run.cycles[-1].recorded.judged if run.cycles else None
    yield schema.Run(
        *_span(events),
        run.run_id,
        run.task,
        run.workflow,
        run.status,
        len(run.cycles),
        run.max_cycles,
        run.cost_usd,
        run.budget_usd,
        outcome,
        approvers(run.cycles[-1]) if outcome == PASSED else [],
        *_about(judged, passed=outcome == PASSED),
    )
    written = [run_findings.written_in(cycle) for cycle in run.cycles]
    yield from _life_rows(schema.RunFinding, run.stream, run_findings.lives(run, written))
    newest: dict[str, Written] = {}
    for cycle, texts in zip(run.cycles, written, strict=True):
        newest |= texts
        yield _cycle(run, cycle)
        yield from _findings(run, cycle, newest)
    for _, verdict in run.verdicts:
        event = verdict.event
        word = verdict_word(verdict)
        yield schema.Verdict(*_opening(event), event.type, event.sender, word, verdict.role, None)
    for cost in run.costs:
        if cost.usd is not None:
            spender = cost.role or cost.event.sender
            yield schema.Cost(*_opening(cost.event), cost.event.type, spender, cost.model, cost.usd)
    for role, score in effectiveness(run).items():
        spent = sum(cost.usd or 0.0 for cost in run.costs if cost.role == role)
        start = _opening(run.completed or run.last)
        yield schema.ReviewerScore(*start, run.run_id, role, spent, **asdict(score))


def _cycle(run: Run, cycle: Cycle) -> schema.Cycle:
    derived = cycle.derived
    counts = derived.counts
    score = derived.convergence
    return schema.Cycle(
        *_opening(cycle.event),
        run.run_id,
        cycle.number,
        counts["critical"],
        counts["warning"],
        counts["info"],
        score.convergence_score if score else None,
        score.status if score else None,
        score.resolved if score else None,
        score.new if score else None,
        score.persistent if score else None,
        [trigger.code for trigger in derived.triggers],
        derived.exit_condition,
        derived.decision,
        cycle.recorded_decision,
    )


def _findings(run: Run, cycle: Cycle, written: dict[str, Written]) -> Iterator[Row]:
    start = _opening(cycle.event)
    for findings, is_gone in ((cycle.derived.findings, False), (cycle.derived.resolved, True)):
        for finding in findings:
            yield schema.CycleFinding(
                *start,
                run.run_id,
                cycle.number,
                finding.id,
                RESOLVED if is_gone else finding.life,
                not is_gone and cycle is run.cycles[-1],
                finding.cycles_open,
                finding.severity,
                finding.file,
                finding.line,
                finding.category,
                finding.source,
                finding.routes_to,
                finding.description,
                written[finding.id].original_severity,
            )


def _session_rows(session: Session, events: list[Event]) -> Iterator[Row]:
    stream = session.stream
    if session.is_conversation:
        yield schema.Session(
            *_span(events),
            session.host,
            session.person,
            session.repo,
            session.model,
            session.branch,
            session.hooked,
            session.imported,
            session.prompts[0].text if session.prompts else None,
            len(session.prompts),
            len(session.calls),
            *(astuple(session.tokens) if session.tokens else (None, None, None, None)),
        )
    for call in session.calls:
        yield _call_row(call, stream)
        for path in call.written:
            yield schema.FileChange(*_end_of(call, stream), path, call.is_seen_by_git)
        for check in call.checks:
            yield schema.Check(*_end_of(call, stream), check.kind, check.command, check.result)
    for commit in session.commits:
        where = commit.call.where
        place = (where.repo or session.repo, where.branch)
        yield schema.Commit(*_end_of(commit.call, stream), *place, commit.sha, commit.subject)
    for claim in session.claims:
        yield schema.Claim(
            claim.seq,
            stream,
            Time(claim.at),
            claim.agent_id,
            claim.interim,
            claim.kind,
            claim.text,
            claim.finding,
            claim.evidence[0] if claim.evidence else None,
            claim.message,
        )


def _call_row(call: Call, stream: str) -> Row:
    return schema.ToolCall(
        call.seq,
        stream,
        Time(call.at),
        call.result_seq,
        Time(call.result_at) if call.result_at else None,
        call.where.agent_id,
        call.tool,
        call.kind,
        call.command,
        list(call.paths),
        call.outcome,
        call.exit_code,
        call.where.repo,
        call.where.branch,
        call.hooked,
    )


def _end_of(call: Call, stream: str) -> tuple[int, str, Time]:
    return call.result_seq or call.seq, stream, Time(call.result_at or call.at)


_OF_STATE: dict[str, Callable[[Any, list[Event]], Iterator[Row]]] = {
    "gates": _gate_rows,
    "loops": _loop_rows,
    "runs": _run_rows,
    "sessions": _session_rows,
}
_OF_EVENT: dict[str, Callable[[Event], Iterator[Row]]] = {
    SkillCall.TYPE: _skill_call,
    MessageSent.TYPE: _message,
    VerdictGiven.TYPE: _verdict,
    ArchiveStored.TYPE: _archive,
    GateReview.TYPE: _gate_verdict,
    **{
        name: _review_message for name, shape in SHAPES.items() if issubclass(shape, review.Message)
    },
}
