"""Rows that belong to no one workflow."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from ledger.format.trust import TRUST_STREAM, Trust
from ledger.vocabulary.common import ArchiveStored, MessageSent, SkillCall, VerdictGiven
from loop_ledger.projections.audit.briefs import encode_brief
from loop_ledger.projections.audit.judgement import found_under
from loop_ledger.projections.audit.streams import StreamAudit
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import Problem
from loop_ledger.queries.sql import schema
from loop_ledger.queries.sql.table import Row, Time


class _Call(msgspec.Struct, gc=False):
    """Untyped, so that one odd field in an imported call does not hide the call."""

    skill: Any = None
    ok: Any = None
    duration_ms: Any = None
    reason: Any = None
    model: Any = None
    cost_usd: Any = None


def time_of(event: Event) -> Time:
    return Time(event.occurred_at)


def opening(event: Event) -> tuple[int, str, Time]:
    """The three columns with which most tables begin."""
    return event.seq, event.stream, event.occurred_at  # type: ignore[return-value]


def span(events: list[Event]) -> tuple[int, str, int, Time, Time]:
    """The first seq, the stream, the last seq, and the earliest and latest time."""
    times = [event.occurred_at for event in events]
    return events[0].seq, events[0].stream, events[-1].seq, Time(min(times)), Time(max(times))


def stream_rows(audit: StreamAudit, events: list[Event]) -> Iterator[Row]:
    parts = [events]
    if audit.stream == TRUST_STREAM:  # It is audited together with its waivers.
        parts = [[e for e in events if e.stream == name] for name in {e.stream for e in events}]
    for part in parts:
        yield schema.Stream(*span(part), len(part), audit.clock)


def brief_rows(audit: StreamAudit) -> Iterator[Row]:
    if audit.facts or audit.waivers:
        yield schema.Brief(audit.stream, sorted(found_under(audit)), encode_brief(audit).decode())


def problem_rows(problems: list[Problem]) -> Iterator[Row]:
    for problem in problems:
        yield schema.Problem(
            problem.seq,
            problem.stream,
            Time(problem.at or ""),
            problem.rule,
            problem.severity,
            problem.message,
            problem.waived_by is not None,
            problem.waived_by,
            list(problem.evidence),
            problem.due,
        )


def key_rows(trust: Trust, events: list[Event]) -> Iterator[Row]:
    times = {event.seq: time_of(event) for event in events}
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
        seq, stream, at = opening(event)
        sender, role, ok = (
            event.sender,
            event.sender_role,
            call.ok if type(call.ok) is bool else None,
        )
        yield schema.SkillCall(
            seq, stream, at, sender, role, call.skill, ok, call.duration_ms, call.reason
        )
        if type(call.cost_usd) in (int, float):
            yield schema.Cost(seq, stream, at, event.type, sender, call.model, call.cost_usd)


def _message(event: Event) -> Iterator[Row]:
    if sent := event.read(MessageSent):
        to = [sent.to] if isinstance(sent.to, str) else sent.to
        yield schema.Message(*opening(event), event.type, event.sender, to, sent.kind, sent.subject)


def _verdict(event: Event) -> Iterator[Row]:
    if given := event.read(VerdictGiven):
        yield schema.Verdict(
            *opening(event), event.type, event.sender, given.verdict, given.subject, given.score
        )


def _archive(event: Event) -> Iterator[Row]:
    if stored := event.read(ArchiveStored):
        yield schema.Archive(*opening(event), event.type, event.sender, stored.path, stored.sha256)


OF_EVENT: dict[str, Callable[[Event], Iterator[Row]]] = {
    SkillCall.TYPE: _skill_call,
    MessageSent.TYPE: _message,
    VerdictGiven.TYPE: _verdict,
    ArchiveStored.TYPE: _archive,
}
