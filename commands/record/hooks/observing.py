"""Turns one payload into the events to record: mostly one, and none if it says nothing new."""

from hashlib import sha256

import msgspec

from ledger.vocabulary import session
from loop_ledger.commands.masking.settings import Settings
from loop_ledger.commands.record.hooks import expected
from loop_ledger.commands.record.hooks.cleaning import clean, label
from loop_ledger.commands.record.hooks.conversation import Conversation
from loop_ledger.commands.record.hooks.delivery import Delivery, Sighting
from loop_ledger.commands.record.hooks.hosts import HOSTS, host_named
from loop_ledger.commands.record.hooks.memory import Memory, folder_for, forget_old, remembering
from loop_ledger.commands.record.hooks.observations import Observation, stream_named, time_of
from loop_ledger.commands.record.hooks.payloads import Source, read_payload
from loop_ledger.commands.record.hooks.watching import working_tree

_DOUBLING_HOSTS = [host.name for host in HOSTS if host.runs_both]
_REPEAT_MICROSECONDS = 5_000_000
_MAX_DELIVERIES = 8


class Sighted(msgspec.Struct):
    stream: str
    delivery: Delivery
    sightings: list[Sighting]

    def observations(
        self, settings: Settings, sightings: list[Sighting] | None = None
    ) -> list[Observation]:
        return [
            Observation(s.kind.TYPE, self.stream, s.id, s.at, clean(s.data, settings))
            for s in sightings or self.sightings
        ]


def observe(
    raw: bytes,
    source: Source,
    settings: Settings,
    folder: str | None = None,
    *,
    may_look: bool = True,
) -> list[Observation]:
    """`folder` is the ledger's. Without `may_look`, no path that the payload names is opened."""
    return sight(raw, source, settings, folder, may_look=may_look).observations(settings)


def sight(
    raw: bytes,
    source: Source,
    settings: Settings,
    folder: str | None,
    *,
    may_look: bool,
    awaits_reply: bool = False,
) -> Sighted:
    """What `observe` finds, before it is cleaned."""
    delivery = read_payload(raw, source)
    delivery.awaits_reply = awaits_reply
    if _is_copilots_own(delivery):
        if may_look and expected.installed_in(host_named("copilot"), _project_of(delivery)):
            return Sighted("", delivery, [])
        delivery.data["host"] = "copilot"
    kept = folder_for(folder) if folder and may_look else None
    conversation = _root_of(delivery, kept)
    # Without the host's name: Copilot and Cursor also run Claude Code's hooks.
    stream = stream_named(session.STREAM_PREFIX + label(conversation, settings))
    if delivery.kind is session.Unreadable:
        unread = Sighting(delivery.kind, delivery.data, source.token, time_of(source.token))
        return Sighted(stream, delivery, [unread])
    if folder and kept and delivery.kind is session.SessionStarted:
        forget_old(kept)
        expected.note_a_start(folder, source.host, _project_of(delivery))
    with remembering(kept, conversation) as memory:
        delivery.is_remembered = memory.last_event is not None
        token = _first_token(raw, source.token, delivery, memory)
        try:
            found = Conversation(delivery, token, memory, may_look=may_look).sightings()
        except (OSError, ValueError, RecursionError):  # The payload is worth more than its context.
            found = [Sighting(delivery.kind, delivery.data, token, time_of(token))]
    return Sighted(stream, delivery, found)


def _first_token(raw: bytes, token: str, delivery: Delivery, memory: Memory) -> str:
    """A payload that comes again takes its first token, and so gives events with the same ids."""
    # Hooks of different events may overlap. Only timestamps tell that from a call that is repeated.
    event = ascii(delivery.data["event"])[:100]
    stamp = ascii(delivery.data["details"].get("timestamp"))[:100]
    if event != memory.last_event and stamp == memory.last_stamp:
        memory.deliveries = {}
    memory.last_event, memory.last_stamp = event, stamp
    digest = sha256(raw).hexdigest()[:16]
    first = memory.deliveries.get(digest, token)
    is_soon = abs(int(token[:14], 16) - int(first[:14], 16)) < _REPEAT_MICROSECONDS
    # Without one of these, the same bytes may well be another event.
    is_distinct = {"turn_id", "timestamp"} & delivery.data["details"].keys()
    can_tell = is_distinct or delivery.kind in (session.SessionStarted, session.SessionEnded)
    if is_soon and can_tell and delivery.data["host"] in _DOUBLING_HOSTS:
        token = first
    memory.deliveries = dict([*memory.deliveries.items(), (digest, token)][-_MAX_DELIVERIES:])
    return token


def _root_of(delivery: Delivery, kept: str | None) -> str:
    """Copilot names only a subagent's parent, which may be a subagent too."""
    root, agent = delivery.conversation or "unknown", delivery.data.get("agent_id")
    if agent and delivery.data["host"] == "copilot":
        with remembering(kept, root) as parent:
            root = parent.root or root
        with remembering(kept, agent) as own:
            own.root = root
    return root


def _is_copilots_own(delivery: Delivery) -> bool:
    """Copilot also runs a project's Claude Code hooks. Claude Code sends no `timestamp`."""
    is_stamped = "timestamp" in delivery.data.get("details", ())
    return (
        delivery.data["host"] == "claude-code" and is_stamped and not delivery.data.get("call_id")
    )


def _project_of(delivery: Delivery) -> str | None:
    cwd: str | None = delivery.data["cwd"]
    return working_tree(cwd, None, []) or cwd
