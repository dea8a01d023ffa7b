"""Turns one payload into the events to record: mostly one, and none if it says nothing new.

A payload is joined to the earlier ones of its conversation, and to what git and the host's own
files say. What a conversation must remember is in one private file, which can always be deleted:
what was forgotten is then recorded as not known.
"""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256

import msgspec

from ledger.errors import StoreUnavailableError
from ledger.files.location import keys_folder
from ledger.store.lock import FileLock
from ledger.text import storable
from ledger.vocabulary import session
from loop_ledger.commands.masking.settings import Settings
from loop_ledger.commands.record import background
from loop_ledger.commands.record.hooks import git_activity, installation
from loop_ledger.commands.record.hooks.cleaning import clean, label
from loop_ledger.commands.record.hooks.payloads import HookCall, parse_payload
from loop_ledger.commands.record.hooks.spool import is_own_ledger
from loop_ledger.commands.record.hosts import HOST_NAMES, host_or_generic
from loop_ledger.commands.record.hosts.host import Host, ending_fields
from loop_ledger.commands.record.hosts.messages import Fields, HookMessage, Memory, RememberedCall
from loop_ledger.commands.record.observations import (
    Observation,
    digest_of,
    microseconds_of,
    stream_named,
)
from loop_ledger.projections.host_formats import is_guards
from loop_ledger.queries.git.remotes import identity_of, ignores_case

_MAX_CALLS = 200
_MAX_SNAPSHOTS = 32
_MAX_DELIVERIES = 8
_REPEAT_MICROSECONDS = 5_000_000
_LOCK_SECONDS = 2.0
_KEPT_SECONDS = 7 * 24 * 3600


def observe(
    raw: bytes,
    call: HookCall,
    settings: Settings,
    folder: str | None = None,
    *,
    may_look: bool = True,
) -> list[Observation]:
    """Return a payload's events, masked and cut, for the ledger in `folder`.

    Without `may_look`, no path that the payload names is opened.
    """
    _, events = observe_whole(raw, call, settings, folder, may_look=may_look)
    return cleaned(events, settings)


def cleaned(events: list[Observation], settings: Settings) -> list[Observation]:
    return [msgspec.structs.replace(event, data=clean(event.data, settings)) for event in events]


def observe_whole(
    raw: bytes,
    call: HookCall,
    settings: Settings,
    folder: str | None,
    *,
    may_look: bool = True,
    is_guarded: bool = False,
) -> tuple[HookMessage, list[Observation]]:
    """Return the parsed payload and its events, which must be `cleaned` before they are kept."""
    host = host_or_generic(call.host)
    message = parse_payload(raw, call, host)
    message.may_open_paths = may_look
    message.is_guarded = is_guarded
    sender = host.sender_of(message)
    if sender != host.name:
        host = host_or_generic(sender)
        if may_look and installation.installed_in(host, _project_of(message)):
            return message, []  # Its own hooks record this.
        message.data["host"] = sender
    memories = _memory_folder(folder) if folder and may_look else None
    conversation = _conversation_of(message, host, memories)
    # Without the host's name, since one host may run another's hooks.
    message.stream = stream_named(session.STREAM_PREFIX + label(conversation, settings))
    if message.kind is session.Unreadable:
        return message, [message.observation(message.kind, message.data, message.token)]
    if folder and memories and message.kind is session.SessionStarted:
        _forget_old(memories)
        installation.note_session_start(folder, call.host, _project_of(message))
    with _remembering(memories, conversation) as memory:
        is_remembered = memory.last_event is not None
        message.token = _first_token(raw, message, host, memory)
        try:
            events = _Observer(message, host, memory).events()
        except (OSError, ValueError, RecursionError):  # The payload is worth more than its context.
            events = [message.observation(message.kind, message.data, message.token)]
    message.missed_request &= is_remembered
    if folder and may_look:
        _queue_jobs(folder, message, events)
    return message, events


def _queue_jobs(folder: str, message: HookMessage, events: list[Observation]) -> None:
    if message.kind is session.SessionEnded:
        ended = {message.stream: message.transcript and storable(message.transcript)}
        background.queue(folder, background.IMPORT, msgspec.json.encode(ended))
    elif message.kind is session.SessionStarted:  # Earlier ones may have ended in silence.
        background.queue(folder, background.IMPORT)
    elif message.kind is session.Reply or any(_has_pushed(event) for event in events):
        background.queue(folder, background.PUSH)


def _has_pushed(event: Observation) -> bool:
    git = event.data.get("git")
    return isinstance(git, dict) and bool(git.get("pushed"))


def _project_of(message: HookMessage) -> str | None:
    cwd: str | None = message.data["cwd"]
    return git_activity.working_tree(cwd, None, []) or cwd


def _conversation_of(message: HookMessage, host: Host, memories: str | None) -> str:
    """Follow a subagent's parents up to the conversation, where the host names only one."""
    root = message.conversation or "unknown"
    agent = message.data.get("agent_id")
    if agent and host.names_only_parent:
        with _remembering(memories, root) as parent:
            root = parent.root or root
        with _remembering(memories, agent) as own:
            own.root = root
    return root


def _first_token(raw: bytes, message: HookMessage, host: Host, memory: Memory) -> str:
    """Give a payload that comes again its first token, so that its events get the same ids."""
    details = message.data["details"]
    # Hooks of different events may overlap. Only timestamps tell that from a call that is repeated.
    event = ascii(message.data["event"])[:100]
    stamp = ascii(details.get("timestamp"))[:100]
    if event != memory.last_event and stamp == memory.last_stamp:
        memory.deliveries = {}
    memory.last_event = event
    memory.last_stamp = stamp
    token = message.token
    digest = sha256(raw).hexdigest()[:16]
    first = memory.deliveries.get(digest, token)
    is_soon = abs(microseconds_of(token) - microseconds_of(first)) < _REPEAT_MICROSECONDS
    # Without one of these, the same bytes may well be another event.
    is_distinct = any(name in details for name in ("turn_id", "prompt_id", "timestamp"))
    can_tell = is_distinct or message.kind in (session.SessionStarted, session.SessionEnded)
    if is_soon and can_tell and host.name in HOST_NAMES:
        token = first
    memory.deliveries = dict([*memory.deliveries.items(), (digest, token)][-_MAX_DELIVERIES:])
    return token


class _Observer:
    """Makes the events of one payload, and brings its conversation's memory up to date."""

    def __init__(self, message: HookMessage, host: Host, memory: Memory) -> None:
        self._message = message
        self._host = host
        self._memory = memory
        self._shared = message.shared_fields()
        self._top: str | None = None  # The working tree that git is asked about.
        data = message.data
        if message.may_open_paths:
            host.locate_call(message)
            edited = data.get("paths") if data.get("kind") == "edit" else None
            self._top = git_activity.working_tree(data["cwd"], data.get("command"), edited or [])
        else:
            message.transcript = None

    def events(self) -> list[Observation]:
        own = self._own_events()
        events = [*self._host.late_events(self._message, self._memory), *own]
        if self._top and events:
            identity = identity_of(self._top) | {"ignores_case": ignores_case(self._top) or None}
            for event in events:
                event.data |= identity
        return events

    def _own_events(self) -> list[Observation]:
        if self._message.is_request:
            return [self._request()]
        if self._message.is_result:
            return self._result()
        parts = self._host.split_message(self._message, self._memory)
        return [self._other()] if parts is None else parts

    def _request(self) -> Observation:
        message = self._message
        data = message.data
        key = None if data["call_id"] else self._call_key()
        call = self._memory.find_call(self._call_id(), data["agent_id"])
        if call is None or not call.is_open:  # Some providers use an id again in the next turn.
            call = self._remember_call(key)
        if self._top and data["kind"] != "read":
            snapshot, data["git"] = git_activity.look(self._top)
            call.before = call.before or snapshot
            if data["kind"] == "other" and call.reported is None:
                call.reported = set()
        self._name_call(call)
        return message.observation(message.kind, data, message.id_of("request", call.id))

    def _result(self) -> list[Observation]:
        message = self._message
        if message.may_open_paths:
            self._host.complete_result(message)
        data = message.data
        call = self._requested_call()
        if call is None:
            message.missed_request = True
            call = self._remember_call(None)
        if call.before:
            self._top = call.before.top  # The command may have left it.
        if self._top and data["kind"] != "read":
            data["git"] = self._git_activity(self._top, call)
        call.close(message.token)
        call.is_settled = data["outcome"] != "unknown"
        call.task_id = data["task_id"]
        if call.task_id and call.reported is None:
            call.reported = git_activity.marks_in(data.get("git", {}))
        self._name_call(call)
        id = message.id_of_result(call.id, data["outcome"])
        events = [message.observation(message.kind, data, id)]
        if ending := self._host.read_poll(data["tool"], data["input"], data["output"]):
            events.append(self._task_end(self._shared | ending_fields(ending), "poll"))
        return events

    def _other(self) -> Observation:
        message = self._message
        data = message.data
        if message.kind is session.TaskEnded:
            return self._task_end(data, "notice")
        is_sent_back = message.kind is session.Notice and is_guards(data["text"])
        if message.kind is session.Prompt or data.get("typed") or is_sent_back:
            self._memory.turn_started = message.at
        if message.kind is session.Reply:
            self._host.complete_reply(message, self._memory)
        return message.observation(message.kind, data, message.token)

    def _task_end(self, data: Fields, how: str) -> Observation:
        for call in reversed(self._memory.calls):
            if call.task_id and call.task_id == data["task_id"]:
                data["call_id"] = data["call_id"] or call.id
                if call.before:
                    data["git"] = self._git_activity(call.before.top, call)
                call.task_id = None
                call.is_settled = True
                break
        return self._message.observation(session.TaskEnded, data, f"{self._message.token}-{how}")

    def _git_activity(self, top: str, call: RememberedCall) -> Fields:
        """What happened during a call, less what the calls inside it have reported."""
        data = self._message.data
        _, git = git_activity.look(top, call.before, data.get("command"), data.get("cwd"))
        git = git_activity.without(git, call.reported)
        marks = git_activity.marks_in(git)
        for other in self._memory.calls:
            if other is not call and other.reported is not None:
                other.reported |= marks
        return git

    def _requested_call(self) -> RememberedCall | None:
        """Find a result's call. With no id, it is the newest like it: an older one was denied."""
        message = self._message
        if message.data["call_id"]:
            return self._memory.find_call(self._call_id(), message.data["agent_id"])
        key = self._call_key()
        alike = [call for call in reversed(self._memory.calls) if call.key == key]
        repeated = [call for call in alike if call.closed_by == message.token]
        still_open = [call for call in alike if call.is_open]
        return next(iter(repeated + still_open), None)

    def _remember_call(self, key: str | None) -> RememberedCall:
        message = self._message
        call = RememberedCall(self._call_id(), message.at, message.data["tool"], self._agent(), key)
        self._memory.calls.append(call)
        return call

    def _agent(self) -> str | None:
        """The subagent that makes the call. One with no id is known by the call that it runs in."""
        data = self._message.data
        is_subagent_tool = self._host.is_subagent_tool
        if data["agent_id"] or is_subagent_tool(data["tool"]):
            return data["agent_id"] or None
        running = [c for c in self._memory.calls if c.is_open and is_subagent_tool(c.tool)]
        return running[-1].id if running else None

    def _name_call(self, call: RememberedCall) -> None:
        data = self._message.data
        data["call_id"] = call.id
        data["agent_id"] = call.id if self._host.is_subagent_tool(call.tool) else call.agent_id

    def _call_id(self) -> str:
        return storable(self._message.data["call_id"] or f"hook-{self._message.token}")

    def _call_key(self) -> str:
        data = self._message.data
        return digest_of(data["tool"], data["input"], data["agent_id"])[:12]


def _memory_folder(ledger: str) -> str:
    return os.path.join(ledger if is_own_ledger(ledger) else keys_folder(), "conversations")


@contextmanager
def _remembering(folder: str | None, conversation: str) -> Iterator[Memory]:
    """Lock, load and then save a conversation's memory. If the file cannot be had, go without."""
    with ExitStack() as stack:
        descriptor = None
        memory = Memory()
        with suppress(OSError, StoreUnavailableError, msgspec.DecodeError):
            if folder:
                descriptor = _open_locked(folder, conversation, stack)
                saved = os.pread(descriptor, os.fstat(descriptor).st_size, 0)
                memory = msgspec.msgpack.decode(saved, type=Memory)
        yield memory
        _trim(memory)
        with suppress(OSError, UnicodeEncodeError):
            if descriptor is not None:
                size = os.pwrite(descriptor, msgspec.msgpack.encode(memory), 0)
                os.ftruncate(descriptor, size)


def _open_locked(folder: str, conversation: str, stack: ExitStack) -> int:
    os.makedirs(folder, 0o700, exist_ok=True)
    path = os.path.join(folder, sha256(conversation.encode(errors="replace")).hexdigest()[:32])
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    stack.callback(os.close, descriptor)
    stack.enter_context(FileLock(path, _LOCK_SECONDS))
    return descriptor


def _trim(memory: Memory) -> None:
    """Keep the newest calls, and the snapshots of those that may yet get a result, or one again."""
    del memory.calls[:-_MAX_CALLS]
    repeatable = set(memory.deliveries.values())
    room = _MAX_SNAPSHOTS
    for call in reversed(memory.calls):
        is_needed = call.is_open or call.task_id or call.closed_by in repeatable
        if call.before and is_needed and room:
            room -= 1
        else:
            call.before = call.reported = None


def _forget_old(folder: str) -> None:
    with suppress(OSError), os.scandir(folder) as files:
        for file in files:
            if time.time() - file.stat().st_mtime > _KEPT_SECONDS:
                os.unlink(file.path)
