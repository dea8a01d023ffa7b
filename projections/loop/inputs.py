"""Decodes the events of a loop's stream, and puts them in the order in which they apply."""

import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from math import inf
from typing import Any, Generic, TypeVar

import msgspec

from ledger.vocabulary import review
from ledger.vocabulary.base import HUMANS, Payload
from ledger.vocabulary.common import ArchiveStored
from ledger.vocabulary.review import Message
from loop_ledger.projections.loop.state import HeldMessage
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.upgrades import read_older_verdict

Data = TypeVar("Data", bound=Payload, covariant=True)

SHAPES: dict[str, type[Payload]] = {
    shape.TYPE: shape
    for shape in vars(review).values()
    if isinstance(shape, type) and issubclass(shape, Payload) and hasattr(shape, "TYPE")
}
# The four messages of a round. Each must go from one party of the loop to the other.
ROUND_MESSAGES = (review.Requested, review.Feedback, review.Lgtm, review.Addressed)


class Input(msgspec.Struct, Generic[Data], gc=False):
    """An event with its decoded data."""

    event: Event
    data: Data
    sender: str
    imported: bool
    id: str  # Its message id. An event without one goes by `seq-<seq>`.

    @property
    def by_human(self) -> bool:
        """Whether a human's own key signed it. An importer cannot speak for a human."""
        return self.event.role in HUMANS


class ArchiveFields(msgspec.Struct, gc=False):
    """The fields of `archive.stored` that a loop reads."""

    sha256: str | None = None
    message_id: str | None = None


class Inputs(msgspec.Struct, gc=False):
    """A stream's events, sorted by what the fold does with them."""

    ordered: list[Input[Any]] = []  # Those that may change the loop.
    unreadable: list[Event] = []
    held: list[tuple[Event, review.Held]] = []
    mismatches: list[Event] = []
    archived: list[tuple[Event, ArchiveFields]] = []
    senders: dict[str, str] = {}  # By message id.
    repeats_an_id: bool = False


def without_refiled(events: list[Event]) -> list[Event]:
    """Drop the imported events that an importer has since recorded in another stream."""
    dropped = set()
    for event in events:
        if event.type == review.Refiled.TYPE and (marker := event.read(review.Refiled)):
            dropped |= {event.seq, marker.seq}
    return [event for event in events if event.seq not in dropped or event.role != "importer"]


def read_inputs(events: list[Event]) -> Inputs:
    """Decode the events. An erased one keeps its place, with a bare `Payload` as its data."""
    inputs = Inputs()
    for event in events:
        if event.raw is None:
            inputs.ordered.append(Input(event, Payload(), event.actor, False, f"seq-{event.seq}"))
        elif event.type == ArchiveStored.TYPE:
            if archived := event.read(ArchiveFields):
                inputs.archived.append((event, archived))
        elif (data := _read(event)) is None:
            inputs.unreadable.append(event)
        elif type(data) is review.Held:
            inputs.held.append((event, data))
        elif type(data) is review.CopiesDiffer:
            inputs.mismatches.append(event)
        else:
            id = getattr(data, "message_id", None) or f"seq-{event.seq}"
            if id in inputs.senders:
                if _is_imported_again(event, inputs.ordered):
                    continue
                inputs.repeats_an_id = True
            item = Input(event, data, event.sender, event.imported_from is not None, id)
            inputs.senders.setdefault(id, item.sender)
            inputs.ordered.append(item)
    inputs.ordered = _with_imports_sorted(inputs.ordered)
    return inputs


def _read(event: Event) -> Payload | None:
    shape = SHAPES[event.type]
    return event.read(shape) or read_older_verdict(event, shape)


def held_messages(inputs: Inputs) -> list[HeldMessage]:
    """List the files still held. One is released once the same bytes are accepted."""
    accepted_at = {file_of(item.event): item.event.seq for item in inputs.ordered if item.imported}
    messages = []
    for event, held in inputs.held:
        file, sha256 = file_of(event)
        if accepted_at.get((file, sha256), 0) < event.seq:
            message = HeldMessage(
                seq=event.seq,
                at=event.occurred_at,
                status=held.status,
                file=file,
                sha256=sha256,
                message_id=held.message_id,
                kind=held.kind,
                sender=event.imported_from.sender if event.imported_from else None,
                to=held.to,
            )
            messages.append(message)
    return messages


def file_of(event: Event) -> tuple[str | None, str | None]:
    """Give the name and digest of the file that an event was imported from."""
    origin = event.imported_from
    return (origin.source, origin.sha256) if origin else (None, None)


def recipients(message: Message) -> list[str]:
    return [message.to] if isinstance(message.to, str) else message.to or []


def _is_imported_again(event: Event, earlier: list[Input[Any]]) -> bool:
    """Whether another importer has recorded the same file. It is still one message."""
    _, digest = file_of(event)
    digests = (file_of(item.event)[1] for item in earlier if item.event.type == event.type)
    return digest is not None and digest in digests


def _with_imports_sorted(inputs: list[Input[Any]]) -> list[Input[Any]]:
    """Sort each unbroken run of imports. None slips in before an event that a command decided."""
    ordered: list[Input[Any]] = []
    for imported, group in groupby(inputs, lambda item: item.imported):
        run = list(group)
        if imported and len(run) > 1:
            messages = [
                (item.event.occurred_at, item.data if isinstance(item.data, Message) else Message())
                for item in run
            ]
            run = [run[index] for index in replay_order(messages)]
        ordered += run
    return ordered


def replay_order(messages: Sequence[tuple[str, Message]]) -> list[int]:
    """Order imported (time, message) pairs, and return their indexes.

    No message comes before one that it refers to. Otherwise they go by time and, since times are
    whole seconds and often tie, by round and by their place in a round.
    """
    index_of = {m.message_id: i for i, (_, m) in enumerate(messages) if m.message_id}
    request_times = sorted(
        time for time, m in messages if type(m) is review.Requested and not _replaced_id(m)
    )
    keys = []  # Each ends with the message's index.
    waits_for = [0] * len(messages)
    followers: defaultdict[int, list[int]] = defaultdict(list)
    for index, (time, message) in enumerate(messages):
        parent = index_of.get(message.parent_message_id or "")
        number = getattr(message, "round", None)
        if number is None and parent is not None:
            number = getattr(messages[parent][1], "round", None)
        if number is None:
            is_request = type(message) is review.Requested
            number = 1 + bisect_left(request_times, time) if is_request else inf
        keys.append((time, number, _place_in_round(message), message.message_id or "", index))
        for earlier in {parent, index_of.get(_replaced_id(message) or "")}:
            if earlier is not None:
                waits_for[index] += 1
                followers[earlier].append(index)

    ready = sorted(key for key in keys if not waits_for[key[-1]])
    smallest = iter(sorted(keys))
    placed: dict[int, None] = {}
    while len(placed) < len(keys):
        # With nothing ready, the rest refer to each other in a circle.
        *_, index = heapq.heappop(ready) if ready else next(smallest)
        if index in placed:
            continue
        placed[index] = None
        for follower in followers[index]:
            waits_for[follower] -= 1
            if not waits_for[follower]:
                heapq.heappush(ready, keys[follower])
    return list(placed)


def _replaced_id(message: Message) -> str | None:
    return message.supersedes_message_id if type(message) is review.Requested else None


def _place_in_round(message: Message) -> int:
    match message:
        case review.Requested() if not message.supersedes_message_id:
            return 0
        case review.Paused():
            return 1
        case review.Requested():
            return 2
        case review.Judgement():
            return 3
        case review.Addressed():
            return 4
    return 5
