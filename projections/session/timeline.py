"""Puts a session's notes in the order in which things happened, with each happening once.

Hooks and a transcript may both tell of one call or reply. Such twins are paired here.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from loop_ledger.projections.host_formats import JOINS_REPLIES, MAKES_UP_CALL_IDS
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.session import notes


class Item(NamedTuple):
    """An event with its note."""

    event: Event
    note: notes.EventNote

    @property
    def is_imported(self) -> bool:
        return self.event.role == "importer"

    @property
    def is_out_of_order(self) -> bool:
        return self.note.late or self.event.role == "importer"


def in_order(items: list[Item]) -> list[Item]:
    """Reorder items that come in the order of the ledger."""
    if not any(item.is_out_of_order for item in items):
        return items
    hooked = [item for item in items if not item.is_imported]
    if any(item.note.late for item in hooked):
        hooked.sort(key=_time)
    imported = sorted((item for item in items if item.is_imported), key=_time)
    if hooked and imported:
        return _merged(hooked, imported)
    return hooked or imported


def _time(item: Item) -> str:
    return item.event.occurred_at


def _merged(hooked: list[Item], imported: list[Item]) -> list[Item]:
    """Place what only the transcript has by its time, but between its neighbours there."""
    twins = dict(_twins(hooked, imported))
    for at, twin in twins.items():
        hooked[twin] = _better(hooked[twin], imported[at])
    limits = []  # For each imported item, last first: the position of the next twin in `hooked`.
    limit = len(hooked)
    for at in reversed(range(len(imported))):
        limit = twins.get(at, limit)
        limits.append(limit)
    merged = []
    taken = 0
    for at, item in enumerate(imported):
        limit = limits.pop()
        start = taken
        if at in twins:
            taken = max(taken, limit + 1)
        while taken < limit and _time(hooked[taken]) <= _time(item):
            taken += 1
        merged += hooked[start:taken]
        if at not in twins:
            merged.append(item)
    return merged + hooked[taken:]


def _better(hooked: Item, imported: Item) -> Item:
    """Prefer the hook's word, since an agent can edit its transcript. That only fills gaps."""
    own = hooked.note
    other = imported.note
    if isinstance(own, notes.ResultNote) and isinstance(other, notes.ResultNote):
        lacks_outcome = own.outcome == "unknown" and not own.background
        agrees = (own.outcome, own.exit_code) == (other.outcome, other.exit_code)
        if (lacks_outcome and other.outcome != "unknown") or (agrees and _tells_more(other, own)):
            asked = replace(other.asked, call_id=own.asked.call_id)
            return Item(imported.event, replace(other, where=own.where, git=own.git, asked=asked))
    elif isinstance(own, notes.SpeechNote) and _tells_more(other, own):
        return imported
    return hooked


def _tells_more(one: notes.EventNote, other: notes.EventNote) -> bool:
    return _has_content(one) and not _has_content(other)


def _has_content(note: notes.EventNote) -> bool:
    if isinstance(note, notes.RequestNote):
        return bool(note.asked.command or note.asked.paths)
    return isinstance(note, notes.SpeechNote) and bool(note.text)


def _twins(hooked: list[Item], imported: list[Item]) -> Iterator[tuple[int, int]]:
    """Yield the position in `imported`, and in `hooked`, of each thing that both tell."""
    # If only one side kept content, the order must do.
    is_blind = _lacks_content(hooked) != _lacks_content(imported)
    has_ids = all(_has_real_id(item.note) for item in hooked)
    places: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, items in enumerate((imported, hooked)):
        for at, item in enumerate(items):
            if key := _twin_key(item.note, has_ids=has_ids, is_blind=is_blind):
                places[key][side].append(at)
    for theirs, ours in places.values():
        if len(theirs) == len(ours):
            yield from zip(theirs, ours, strict=True)
        elif theirs and ours:
            their_times = [_seconds(imported[at]) for at in theirs]
            our_times = [_seconds(hooked[at]) for at in ours]
            for one, other in _nearest(their_times, our_times):
                yield theirs[one], ours[other]


def _has_real_id(note: notes.EventNote) -> bool:
    if not isinstance(note, notes.RequestNote) or note.where.host is None:
        return True
    call_id = note.asked.call_id
    is_made_up = call_id is None or call_id.startswith("hook-")
    return not is_made_up and note.where.host not in MAKES_UP_CALL_IDS


def _lacks_content(items: list[Item]) -> bool:
    return not any(_has_content(note) for _, note in items)


def _twin_key(note: notes.EventNote, *, has_ids: bool, is_blind: bool) -> Hashable:
    if isinstance(note, notes.RequestNote):
        asked = note.asked
        if has_ids:
            return type(note), asked.call_id
        return type(note), asked.tool, None if is_blind else asked.content
    if isinstance(note, notes.PromptNote):
        return notes.PromptNote, note.is_typed, None if is_blind else note.key
    if isinstance(note, notes.ReplyNote) and not note.interim:
        by_order = is_blind or note.where.host in JOINS_REPLIES
        return notes.ReplyNote, note.where.agent_id is None, None if by_order else note.key
    return None


def _seconds(item: Item) -> float:
    return datetime.fromisoformat(_time(item)).timestamp()


def _nearest(ones: list[float], others: list[float]) -> list[tuple[int, int]]:
    """Pair each time of the shorter list with a near one of the longer, keeping their order."""
    if len(ones) > len(others):
        return [(one, other) for other, one in _nearest(others, ones)]
    pairs = []
    at = 0
    for one, time in enumerate(ones):
        last = len(others) - len(ones) + one
        while at < last and abs(others[at + 1] - time) < abs(others[at] - time):
            at += 1
        pairs.append((one, at))
        at += 1
    return pairs
