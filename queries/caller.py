"""Finds the agent's tool call, if any, that this process runs in.

Only calls that hooks recorded in the ledger at hand count. So a test suite that an agent starts is
not taken for the agent when it writes to a scratch ledger.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from ledger.errors import BrokenChainError
from ledger.format.entry import Entry
from ledger.format.times import now
from ledger.verify.entry_checks import open_entry
from ledger.verify.reader import Reader
from ledger.vocabulary import session
from loop_ledger.projections.host_formats import PRESENCE_VARIABLES, SESSION_VARIABLES
from loop_ledger.projections.model.moments import OPEN_ENTRIES, OPEN_SECONDS, shifted
from loop_ledger.projections.session.declared import checks_asked_by
from loop_ledger.projections.session.shell import read_line

_JUST_NOW = 100  # Entries. Each costs a signature check, and a check should start at once.
_RESULTS = (session.ToolFinished.TYPE, session.ToolFailed.TYPE, session.TaskEnded.TYPE)
_TURN_ENDS = (session.Prompt.TYPE, session.Reply.TYPE, session.SubagentStopped.TYPE)


class _Observed(msgspec.Struct):
    """The fields of a session's event that tell whether a call is running, and what it does."""

    host: str = ""
    agent_id: str | None = None
    call_id: str | None = None
    task_id: str | None = None
    tool: str | None = None
    command: str | None = None
    input: msgspec.Raw = msgspec.Raw(b"{}")
    background: bool = False
    interim: bool = False


class _Call(msgspec.Struct):
    entry: Entry
    observed: _Observed


def call_that_writes(
    reader: Reader, event_type: str, signer: str, *, is_for_another: bool
) -> Entry | None:
    """Return the entry of the running call that is writing this event.

    `is_for_another` says that this process is a server, whose environment tells nothing.
    """
    calls = _running_calls(reader)
    if not is_for_another:
        for call in calls:
            if _is_in_session_of(call):
                return call.entry
        if _is_a_persons_terminal():  # They may be typing what they just denied an agent.
            return None
    oldest = shifted(now(), -OPEN_SECONDS)
    for call in calls:
        if call.entry.header.recorded_at > oldest and _writes(call.observed, event_type, signer):
            return call.entry
    return None


class Caller(msgspec.Struct):
    stream: str
    agent_id: str | None = None


def session_at_work(reader: Reader) -> Caller | None:
    """Return the session whose call is running this `ledger check`."""
    if _is_a_persons_terminal():
        return None
    calls = _running_calls(reader, _JUST_NOW)[::-1]
    oldest = shifted(now(), -OPEN_SECONDS)
    own = [call for call in calls if _is_in_session_of(call)]
    named = [
        call
        for call in own or calls
        if call.entry.header.recorded_at > oldest and _runs_checks(call.observed)
    ]
    for call in named or own:
        return Caller(call.entry.header.stream, call.observed.agent_id)
    # Other agents may have recorded much since the call began.
    ids = filter(None, map(os.environ.get, SESSION_VARIABLES))
    streams = (session.STREAM_PREFIX + session_id for session_id in ids)
    return next((Caller(stream) for stream in streams if reader.stored.seqs_of(stream)), None)


def _runs_checks(call: _Observed) -> bool:
    commands = read_line(call.command).commands if call.command else ()
    return any(checks_asked_by(command) is not None for command in commands)


def _is_in_session_of(call: _Call) -> bool:
    if call.observed.host in PRESENCE_VARIABLES:
        return PRESENCE_VARIABLES[call.observed.host] in os.environ
    session_id = call.entry.header.stream.removeprefix(session.STREAM_PREFIX)
    return session_id in map(os.environ.get, SESSION_VARIABLES)


def _is_a_persons_terminal() -> bool:
    variables = (*SESSION_VARIABLES, *PRESENCE_VARIABLES.values())
    is_under_a_host = any(name in os.environ for name in variables)
    return not is_under_a_host and (os.isatty(0) or os.isatty(2))


def _writes(call: _Observed, event_type: str, signer: str) -> bool:
    """Whether the call's command or MCP tool takes this step, or starts this very program."""
    from loop_ledger.projections.session.fact_builder import step_of_tool, steps_in  # It is slow.

    commands = read_line(call.command).commands if call.command else ()
    own_arguments = sys.orig_argv[1:]
    if own_arguments and any(list(command.arguments) == own_arguments for command in commands):
        return True
    steps = [*steps_in(commands), step_of_tool(call.tool, bytes(call.input).decode())]
    return any(
        step and event_type.startswith(step.writes) and step.signer in (None, signer)
        for step in steps
    )


def _running_calls(reader: Reader, entries: int = OPEN_ENTRIES) -> list[_Call]:
    running: dict[str, list[_Call]] = {}  # By stream.
    for entry, observed in _recent_observations(reader, entries):
        calls = running.setdefault(entry.header.stream, [])
        calls[:] = [call for call in calls if not _ends(call.observed, entry, observed)]
        if entry.header.type == session.ToolRequested.TYPE or observed.background:
            calls.append(_Call(entry, observed))
    return [call for calls in running.values() for call in calls]


def _ends(call: _Observed, entry: Entry, observed: _Observed) -> bool:
    event_type = entry.header.type
    if event_type in _RESULTS:
        if observed.call_id is None and observed.task_id is not None:
            return observed.task_id == call.task_id
        return observed.call_id == call.call_id
    if event_type in _TURN_ENDS:  # A turn that went on without the result never ran the call.
        return not observed.interim and not call.background and observed.agent_id == call.agent_id
    return event_type == session.SessionEnded.TYPE


def _recent_observations(reader: Reader, entries: int) -> Iterator[tuple[Entry, _Observed]]:
    """A damaged entry is passed over, or a human could not waive what it raises."""
    size = reader.stored.size()
    seqs = list(range(max(1, size - entries), size + 1))
    trust = reader.trust()
    for seq, record in zip(seqs, reader.stored.records(seqs), strict=True):
        with suppress(BrokenChainError, msgspec.DecodeError):
            entry = open_entry(record, seq, trust)
            if entry.role == "runtime" and entry.header.stream.startswith(session.STREAM_PREFIX):
                yield entry, msgspec.json.decode(entry.data or b"{}", type=_Observed)
