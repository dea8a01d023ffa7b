"""A session's notes in the order in which things happened, with each happening once."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from loop_ledger.projections.model.event import Event
from loop_ledger.projections.session import notes

# A hook there makes up a call's id, so the transcript's is another.
_HOSTS_WITHOUT_IDS = ("gemini", "copilot")


class Moment(NamedTuple):
    event: Event
    note: notes.Note

    @property
    def is_imported(self) -> bool:
        return self.event.role == "importer"

    @property
    def is_out_of_order(self) -> bool:
        return self.note.late or self.event.role == "importer"


def in_order(moments: list[Moment]) -> list[Moment]:
    """`moments` come in the order of the ledger."""
    if not any(moment.is_out_of_order for moment in moments):
        return moments
    hooked = [moment for moment in moments if not moment.is_imported]
    if any(moment.note.late for moment in hooked):
        hooked.sort(key=_time)
    imported = sorted((moment for moment in moments if moment.is_imported), key=_time)
    return _joined(hooked, imported) if hooked and imported else hooked or imported


def _time(moment: Moment) -> str:
    return moment.event.occurred_at


def _joined(hooked: list[Moment], imported: list[Moment]) -> list[Moment]:
    """What only the transcript has goes by its time, but stays between its neighbours there."""
    twins = dict(_twins(hooked, imported))
    for at, twin in twins.items():
        hooked[twin] = _better(hooked[twin], imported[at])
    limits, limit = [], len(hooked)
    for at in reversed(range(len(imported))):
        limit = twins.get(at, limit)
        limits.append(limit)
    joined, taken = [], 0
    for at, moment in enumerate(imported):
        limit, start = limits.pop(), taken
        if at in twins:
            taken = max(taken, limit + 1)
        while taken < limit and _time(hooked[taken]) <= _time(moment):
            taken += 1
        joined += hooked[start:taken]
        if at not in twins:
            joined.append(moment)
    return joined + hooked[taken:]


def _better(hooked: Moment, imported: Moment) -> Moment:
    """A hook's word stands, since an agent can edit its transcript. That only fills gaps."""
    own, other = hooked.note, imported.note
    if isinstance(own, notes.Result) and isinstance(other, notes.Result):
        lacks_outcome = own.outcome == "unknown" and not own.background
        agrees = (own.outcome, own.exit_code) == (other.outcome, other.exit_code)
        if (lacks_outcome and other.outcome != "unknown") or (agrees and _tells_more(other, own)):
            asked = replace(other.asked, call_id=own.asked.call_id)
            return Moment(imported.event, replace(other, where=own.where, git=own.git, asked=asked))
    elif isinstance(own, notes.Words) and _tells_more(other, own):
        return imported
    return hooked


def _tells_more(one: notes.Note, other: notes.Note) -> bool:
    return _has_content(one) and not _has_content(other)


def _has_content(note: notes.Note) -> bool:
    if isinstance(note, notes.Request):
        return bool(note.asked.command or note.asked.paths)
    return isinstance(note, notes.Words) and bool(note.text)


def _twins(hooked: list[Moment], imported: list[Moment]) -> Iterator[tuple[int, int]]:
    """The place in `imported`, and in `hooked`, of each thing that both tell."""
    # If only one side kept content, the order must do.
    is_blind = _lacks_content(hooked) != _lacks_content(imported)
    has_ids = all(_has_real_id(moment.note) for moment in hooked)
    places: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, moments in enumerate((imported, hooked)):
        for at, moment in enumerate(moments):
            if key := _key(moment.note, has_ids=has_ids, is_blind=is_blind):
                places[key][side].append(at)
    for theirs, ours in places.values():
        if len(theirs) == len(ours):
            yield from zip(theirs, ours, strict=True)
        elif theirs and ours:
            times = [_seconds(imported[at]) for at in theirs], [_seconds(hooked[at]) for at in ours]
            yield from ((theirs[one], ours[other]) for one, other in _nearest(*times))


def _has_real_id(note: notes.Note) -> bool:
    if not isinstance(note, notes.Request) or note.where.host is None:
        return True
    call_id = note.asked.call_id
    is_made_up = call_id is None or call_id.startswith("hook-")
    return not is_made_up and note.where.host not in _HOSTS_WITHOUT_IDS


def _lacks_content(moments: list[Moment]) -> bool:
    return not any(_has_content(note) for _, note in moments)


def _key(note: notes.Note, *, has_ids: bool, is_blind: bool) -> Hashable:
    if isinstance(note, notes.Request):
        asked = note.asked
        if has_ids:
            return type(note), asked.call_id
        return type(note), asked.tool, None if is_blind else asked.content
    if isinstance(note, notes.Prompt):
        return notes.Prompt, note.is_typed, None if is_blind else note.key
    if isinstance(note, notes.Reply) and not note.interim:
        # Gemini's hook joins all the text of a turn.
        by_order = is_blind or note.where.host == "gemini"
        return notes.Reply, note.where.agent_id is None, None if by_order else note.key
    return None


def _seconds(moment: Moment) -> float:
    return datetime.fromisoformat(_time(moment)).timestamp()


def _nearest(ones: list[float], others: list[float]) -> list[tuple[int, int]]:
    """Pair each time of the shorter list with a near one of the longer, keeping their order."""
    if len(ones) > len(others):
        return [(one, other) for other, one in _nearest(others, ones)]
    pairs, at = [], 0
    for one, time in enumerate(ones):
        last = len(others) - len(ones) + one
        while at < last and abs(others[at + 1] - time) < abs(others[at] - time):
            at += 1
        pairs.append((one, at))
        at += 1
    return pairs
