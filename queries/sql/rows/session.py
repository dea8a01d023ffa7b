"""Rows of sessions."""

from collections.abc import Iterator

from msgspec.structs import astuple

from loop_ledger.projections.model.event import Event
from loop_ledger.projections.session.state import Call, Session
from loop_ledger.queries.sql import session_schema as schema
from loop_ledger.queries.sql.rows.common import span
from loop_ledger.queries.sql.table import Row, Time


def rows(session: Session, events: list[Event]) -> Iterator[Row]:
    stream = session.stream
    if session.is_conversation:
        yield schema.Session(
            *span(events),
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
        for path in call.changed:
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
