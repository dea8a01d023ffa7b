"""A stream's events, decoded once and put in the order in which they apply."""

import heapq
from bisect import bisect_left
from collections.abc import Sequence
from itertools import groupby
from math import inf
from typing import Any, Generic, TypeVar

import msgspec

from ledger.vocabulary import review
from ledger.vocabulary.base import HUMANS, Payload
from ledger.vocabulary.common import ArchiveStored
from ledger.vocabulary.review import (
    Addressed,
    CopiesDiffer,
    Held,
    Judgement,
    Message,
    Moved,
    Paused,
    Requested,
)
from loop_ledger.projections.model.event import Event

Data = TypeVar("Data", bound=Payload, covariant=True)

SHAPES: dict[str, type[Payload]] = {
    shape.TYPE: shape
    for shape in vars(review).values()
    if isinstance(shape, type) and issubclass(shape, Payload) and hasattr(shape, "TYPE")
}


class Input(msgspec.Struct, Generic[Data], gc=False):
    event: Event
    data: Data
    sender: str
    imported: bool
    id: str  # Its message id. An event without one goes by `seq-<seq>`.

    @property
    def by_human(self) -> bool:
        """Only a human's own key counts: an importer cannot speak for one."""
        return self.event.role in HUMANS


class ArchivedMessage(msgspec.Struct, gc=False):
    """The fields of `archive.stored` that a loop reads."""

    sha256: str | None = None
    message_id: str | None = None


class Inputs(msgspec.Struct, gc=False):
    ordered: list[Input[Any]] = []
    unreadable: list[Event] = []
    held: list[tuple[Event, Held]] = []
    mismatches: list[Event] = []
    archived: list[tuple[Event, ArchivedMessage]] = []
    senders: dict[str, str] = {}  # By message id.
    repeats_an_id: bool = False


def without_refiled(events: list[Event]) -> list[Event]:
    """Only what an importer recorded can be taken back, and only by an importer."""
    markers = [(e.seq, e.read(review.Refiled)) for e in events if e.type == review.Refiled.TYPE]
    if not markers:
        return events
    left = {seq for own_seq, marker in markers if marker for seq in (own_seq, marker.seq)}
    return [event for event in events if event.seq not in left or event.role != "importer"]


def read_inputs(events: list[Event]) -> Inputs:
    """An erased event keeps its place in the order, with a bare `Payload` as its data."""
    inputs = Inputs()
    imports = 0
    for event in events:
        if event.raw is None:
            inputs.ordered.append(Input(event, Payload(), event.actor, False, f"seq-{event.seq}"))
        elif event.type == ArchiveStored.TYPE:
            if archived := event.read(ArchivedMessage):
                inputs.archived.append((event, archived))
        elif (data := event.read(SHAPES[event.type])) is None:
            inputs.unreadable.append(event)
        elif type(data) is Held:
            inputs.held.append((event, data))
        elif type(data) is CopiesDiffer:
            inputs.mismatches.append(event)
        else:
            imported, sender = event.imported_from is not None, event.sender
            imports += imported
            id = getattr(data, "message_id", None) or f"seq-{event.seq}"
            if id in inputs.senders:
                if _is_imported_again(event, inputs.ordered):
                    continue
                inputs.repeats_an_id = True
            inputs.senders.setdefault(id, sender)
            inputs.ordered.append(Input(event, data, sender, imported, id))
    if imports > 1:
        inputs.ordered = _sorted_between_own_events(inputs.ordered)
    return inputs


def _is_imported_again(event: Event, earlier: list[Input[Any]]) -> bool:
    """Two importers may each record the same file. It is still one message."""
    digest = event.imported_from.sha256 if event.imported_from else None
    origins = (item.event.imported_from for item in earlier if item.event.type == event.type)
    return digest is not None and any(origin and origin.sha256 == digest for origin in origins)


def _sorted_between_own_events(inputs: list[Input[Any]]) -> list[Input[Any]]:
    """An import never slips a message in before an event that a command decided on."""
    ordered: list[Input[Any]] = []
    for imported, group in groupby(inputs, lambda item: item.imported):
        run = list(group)
        if imported and len(run) > 1:
            pairs = [(item.event.occurred_at, _as_message(item.data)) for item in run]
            run = [run[index] for index in replay_order(pairs)]
        ordered += run
    return ordered


def _as_message(data: Message | Moved) -> Message:
    return data if isinstance(data, Message) else Message()


def recipients(message: Message) -> list[str]:
    return [message.to] if isinstance(message.to, str) else message.to or []


def replay_order(messages: Sequence[tuple[str, Message]]) -> list[int]:
    """The indexes of (time, message) pairs, so that none comes before one that it refers to."""
    index_of = {m.message_id: i for i, (_, m) in enumerate(messages) if m.message_id}
    asked_at = sorted(at for at, m in messages if type(m) is Requested and not _supersedes(m))
    keys = []
    waits = [0] * len(messages)
    followers: dict[int, list[int]] = {}
    for index, (time, message) in enumerate(messages):
        parent = index_of.get(message.parent_message_id or "")
        number = _round(message)
        if number is None and parent is not None:
            number = _round(messages[parent][1])
        if number is None:
            number = 1 + bisect_left(asked_at, time) if type(message) is Requested else inf
        keys.append((time, number, _rank(message), message.message_id or "", index))
        for earlier in {parent, index_of.get(_supersedes(message) or "")}:
            if earlier is not None:
                waits[index] += 1
                followers.setdefault(earlier, []).append(index)
    ready = sorted(key for key in keys if not waits[key[-1]])
    smallest = iter(sorted(keys))
    taken: dict[int, None] = {}
    while len(taken) < len(keys):
        # With nothing ready, the rest wait on a cycle.
        index = (heapq.heappop(ready) if ready else next(smallest))[-1]
        if index not in taken:
            taken[index] = None
            for follower in followers.get(index, ()):
                waits[follower] -= 1
                if not waits[follower]:
                    heapq.heappush(ready, keys[follower])
    return list(taken)


def _round(message: Message) -> float | None:
    return getattr(message, "round", None)


def _supersedes(message: Message) -> str | None:
    return message.supersedes_message_id if type(message) is Requested else None


def _rank(message: Message) -> int:
    if type(message) is Requested:
        return 2 if message.supersedes_message_id else 0
    if isinstance(message, Judgement):
        return 3
    return 1 if type(message) is Paused else 4 if type(message) is Addressed else 5
