"""Describes sessions to the rulebook: how to fold one, and how replay tells of it."""

from collections import Counter

from ledger.text import counted
from loop_ledger.projections.model.workflow import Workflow
from loop_ledger.projections.session.fold import TYPES, fold
from loop_ledger.projections.session.notes import condense
from loop_ledger.projections.session.state import Session


def summarize(session: Session) -> dict[str, object]:
    """Return a session's item in `replay --json`. It has one size, however long the session."""
    return {
        "stream": session.stream,
        "host": session.host,
        "started_at": session.started_at,
        "prompts": len(session.prompts),
        "tool_calls": len(session.calls),
        "claims": len(session.claims),
    }


def describe(session: Session) -> list[str]:
    parts = [counted(len(session.prompts), "prompt"), counted(len(session.calls), "call")]
    if findings := Counter(claim.finding for claim in session.claims if not claim.interim):
        parts.append("claims: " + ", ".join(f"{n:,} {name}" for name, n in findings.items()))
    return [f"{session.stream}: {session.host or 'unknown host'}, {', '.join(parts)}"]


WORKFLOW = Workflow(
    "sessions",
    "Sessions",
    TYPES,
    fold,
    summarize,
    describe,
    bridges=lambda _event: True,
    condense=condense,
    lists=lambda session: session.is_conversation,
    most_listed=5,
)
