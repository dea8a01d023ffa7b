"""What an agent's hooks observe in one conversation. A skill call there is a `skill.call`."""

from typing import Any, Final

import msgspec

from ledger.vocabulary.base import Amount, Digest, Payload, Text

STREAM_PREFIX: Final = "session/"


class Cut(msgspec.Struct, gc=False):
    """The whole of a value that the event holds only in part, or not at all."""

    field: str
    size: int
    sha256: Digest


class _Observed(Payload):
    ROLES = frozenset({"runtime"})

    host: Text
    event: str | None = None  # The host's own name for it.
    cwd: str | None = None
    model: str | None = None
    agent_id: str | None = None  # Of a subagent.
    agent_type: str | None = None
    details: dict[str, Any] = {}  # The payload's other fields.
    cut: list[Cut] = []


class SessionStarted(_Observed):
    TYPE = "session.started"

    cause: str | None = None


class SessionEnded(_Observed):
    TYPE = "session.ended"

    cause: str | None = None


class Prompt(_Observed):
    TYPE = "session.prompt"

    text: str | None = None


class Reply(_Observed):
    TYPE = "session.reply"

    text: str | None = None


class _ToolCall(_Observed):
    tool: str | None = None
    call_id: str | None = None
    input: Any = None


class ToolRequested(_ToolCall):
    TYPE = "session.tool.requested"


class ToolFinished(_ToolCall):
    TYPE = "session.tool.finished"

    output: Any = None
    duration_ms: Amount | None = None


class ToolFailed(ToolFinished):
    TYPE = "session.tool.failed"

    reason: str | None = None


class SubagentStarted(_Observed):
    TYPE = "session.subagent.started"


class SubagentStopped(_Observed):
    TYPE = "session.subagent.stopped"

    text: str | None = None


class Other(_Observed):
    TYPE = "session.other"


class Unreadable(_Observed):
    """A payload that was not a JSON object. It marks the gap."""

    TYPE = "session.unreadable"

    text: str | None = None
