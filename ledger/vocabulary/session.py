"""Hooks and imported transcripts record a conversation in the stream `session/<id>`.

A skill there is a `skill.call`. The calls that release 0.1 recorded may have only `tool`, `input`,
`output` and `reason`, from which readers derive the rest.
"""

from typing import Annotated, Any, Final

import msgspec

from ledger.vocabulary.base import Amount, Digest, Payload, Text
from ledger.vocabulary.worktree import Git

STREAM_PREFIX: Final = "session/"

Count = Annotated[int, msgspec.Meta(ge=0)]


class Cut(msgspec.Struct, gc=False):
    """The size and digest of a value that the event holds only in part, or not at all."""

    field: str
    size: int
    sha256: Digest


class _Observed(Payload):
    """The fields of every event of a session."""

    ROLES = frozenset({"runtime", "importer"})

    host: Text
    event: str | None = None  # The host's own name for the event.
    cwd: str | None = None
    model: str | None = None
    agent_id: str | None = None  # The subagent in which it happened.
    agent_type: str | None = None
    person: str | None = None  # Git's `user.email`.
    acting_as: str | None = None  # The agent that LEDGER_AS names.
    repo: str | None = None
    branch: str | None = None
    ignores_case: bool = False  # Git's `core.ignorecase`.
    late: bool = False  # It waited to be recorded, so its `seq` does not say when it happened.
    details: dict[str, Any] = {}  # The payload's other fields.
    cut: list[Cut] = []


class SessionStarted(_Observed):
    """A conversation began or resumed."""

    TYPE = "session.started"

    cause: str | None = None


class SessionEnded(_Observed):
    """A conversation ended."""

    TYPE = "session.ended"

    cause: str | None = None


class Prompt(_Observed):
    """A person sent a prompt."""

    TYPE = "session.prompt"

    text: str | None = None


class Notice(_Observed):
    """The model got a prompt that no person typed, such as a subagent's task."""

    TYPE = "session.notice"

    text: str | None = None


class Reply(_Observed):
    """The agent finished a turn with this message."""

    TYPE = "session.reply"

    text: str | None = None
    interim: bool = False  # Said between calls, and not at the end of a turn.


class Usage(_Observed):
    """Tokens that no other event counts, so a session's total is the sum."""

    TYPE = "session.usage"

    request_id: str | None = None
    input_tokens: Count = 0  # Without the cache.
    cache_read_tokens: Count = 0
    cache_write_tokens: Count = 0
    output_tokens: Count = 0  # With reasoning.


class _ToolCall(_Observed):
    """The fields of a tool call."""

    tool: str | None = None
    # Joins a request to its result. One that the hook made starts with `hook-`.
    call_id: str | None = None
    input: Any = None  # As the host gave it.
    kind: str | None = None  # `shell`, `read`, `edit` or `other`.
    command: str | None = None
    paths: list[str] = []  # As the tool was given them: absolute, or from `cwd`.
    git: Git | None = None


class ToolRequested(_ToolCall):
    """A tool is about to run. A refused call may have nothing after it."""

    TYPE = "session.tool.requested"

    allowed_by: int | None = None  # The `call.allowed` by which the guard let it pass.


class ToolFinished(_ToolCall):
    """A call returned, and is not known to have failed."""

    TYPE = "session.tool.finished"

    output: Any = None
    output_tail: str | None = None  # The end of what a command printed, if `output` lost it.
    duration_ms: Amount | None = None
    outcome: str | None = None  # `ok`, `failed`, `denied` or `unknown`.
    exit_code: int | None = None
    background: bool = False  # The call only started. A `session.task.ended` may tell how it ended.
    task_id: str | None = None  # The host's name for a background call.


class ToolFailed(ToolFinished):
    """A call failed or was denied."""

    TYPE = "session.tool.failed"

    reason: str | None = None
    denied_by: list[str] = []  # The rules for which the guard denied it.
    call_digest: Digest | None = None  # What a human's `call.allowed` names a denied call by.


class TaskEnded(_Observed):
    """The end of a background call: the one with this `call_id`, or else this `task_id`."""

    TYPE = "session.task.ended"

    call_id: str | None = None
    task_id: str | None = None
    outcome: str | None = None
    exit_code: int | None = None
    text: str | None = None  # The host's notice, or what the command printed.
    output_tail: str | None = None
    git: Git | None = None


class SubagentStarted(_Observed):
    """A subagent began."""

    TYPE = "session.subagent.started"


class SubagentStopped(_Observed):
    """A subagent finished with this message."""

    TYPE = "session.subagent.stopped"

    text: str | None = None


class SentBack(_Observed):
    """The guard did not let the agent stop."""

    TYPE = "session.guard.returned"

    claims: list[str] = []  # The kinds of the claims that it was sent back for.
    text: str | None = None  # What the agent was told.


class Unguarded(_Observed):
    """A call or a stop went ahead, though the guard could not judge it."""

    TYPE = "session.guard.failed"

    cause: str | None = None
    call_id: str | None = None


class Other(_Observed):
    """The host sent an event of another kind."""

    TYPE = "session.other"


class Unreadable(_Observed):
    """Marks a gap: a payload that was no JSON object or was over 64 MiB, or a lost event."""

    TYPE = "session.unreadable"

    text: str | None = None
