"""When things happened, as far as the record tells. An entry may be recorded long after."""

from datetime import datetime, timedelta
from typing import Final

import msgspec

from ledger.format.times import stored_form
from loop_ledger.projections.model.event import Event

# A call that has no result yet is taken to be running for this long, and for this many entries.
OPEN_SECONDS: Final = 600
OPEN_ENTRIES: Final = 1000


class Moment(msgspec.Struct, array_like=True, frozen=True, gc=False):
    seq: int
    at: str
    late: bool = False  # It was imported, or waited to be recorded.

    def precedes(self, other: "Moment") -> bool:
        """Surely so. Clocks differ and writers wait, so time and `seq` must agree if both count."""
        if self.late or other.late:
            return self.at < other.at
        return self.seq < other.seq and self.at <= other.at


class Span(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """From a call's request to its result."""

    start: Moment
    end: Moment | None

    @property
    def seq(self) -> int:
        """The entry that tells most about it."""
        return (self.end or self.start).seq

    def holds(self, entry: Moment) -> bool:
        """Whether the call could have written it. They share a clock, so the time tells."""
        start = self.start
        end = self.end
        if end is None:
            is_near = entry.seq - start.seq <= OPEN_ENTRIES
            return is_near and start.at < entry.at <= shifted(start.at, OPEN_SECONDS)
        is_in_order = not (start.late or end.late) and start.seq < entry.seq < end.seq
        return start.at < entry.at < end.at or (is_in_order and start.at <= entry.at <= end.at)

    def lies_between(self, first: Moment, last: Moment | None) -> bool:
        return first.precedes(self.start) and (
            last is None or (self.end or self.start).precedes(last)
        )

    def overlaps(self, first: Moment, last: Moment | None) -> bool:
        is_after = last is not None and last.precedes(self.start)
        return not (is_after or (self.end or self.start).precedes(first))


def moment_of(event: Event) -> Moment:
    """A signer may claim any `occurred_at`, so only an importer's counts."""
    if event.imported_from:
        return Moment(event.seq, event.occurred_at, late=True)
    return Moment(event.seq, event.recorded_at or event.occurred_at)


def shifted(time: str, seconds: float) -> str:
    try:
        return stored_form(datetime.fromisoformat(time) + timedelta(seconds=seconds))
    except OverflowError:
        return time
