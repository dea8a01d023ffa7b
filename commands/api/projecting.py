"""Runs a user's `eventsourcing` projection over the verified events.

The projection commits each event's effects together with its tracking row, which holds the seq. A
tracking row holds nothing but one growing number, so the history is named by further rows, the
anchors. Each holds a seq, and 31 bits of that entry's hash. They move before any event is handed
over, so they never lie before the position, and each stands alone, so a crash may part them.
"""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Final

from eventsourcing.persistence import IntegrityError, PersistenceError, Tracking, TrackingRecorder
from eventsourcing.projection import Projection

from ledger.chain import Chain
from ledger.errors import BrokenChainError, RefusedError, StoreUnavailableError
from ledger.format.entry import entry_hash
from ledger.format.trust import REDACTED
from loop_ledger.commands.api.arguments import require, texts_of
from loop_ledger.commands.api.events import event_of
from loop_ledger.queries.audit.feed import Feed

_ANCHORS: Final = range(3)
_BITS: Final = 31  # A tracking row holds 63, which leaves 32 for the seq.


def project(
    chain: Chain, projection: Projection[Any], *, follow: bool, goes_on: Callable[[], bool]
) -> int:
    require("projection", projection, Projection, "an eventsourcing.projection.Projection")
    require("projection.view", projection.view, TrackingRecorder, "a tracking recorder")
    name = projection.name
    is_wanted = _filter_of(texts_of("projection.topics", projection.topics))
    process = projection.process_event
    saved = _SavedPosition(projection.view, name)
    handed = saved.require_start_of(chain)
    feed = Feed(chain, handed)
    for entries in feed.follow() if follow else itertools.chain(feed.catch_up(), [[]]):
        if wanted := [entry for entry in entries if is_wanted(entry.header.type)]:
            saved.anchor_at(wanted[-1].header.seq, wanted[-1].hash)
            for entry in wanted:
                process(event_of(entry), Tracking(name, entry.header.seq))
            handed = wanted[-1].header.seq
        if not entries and handed < feed.size:
            handed = saved.skip(handed, feed.size, feed.head)
        if not goes_on():
            break
    return feed.size


def _filter_of(topics: list[str]) -> Callable[[str], bool]:
    """Redactions pass whatever the topics are, so that a view can erase too."""
    patterns = [*topics, REDACTED] if topics else ["*"]
    return lru_cache(4096)(lambda type: any(fnmatchcase(type, each) for each in patterns))


class _SavedPosition:
    """What a view's tracking rows say of the history that it was made from."""

    def __init__(self, view: TrackingRecorder, name: str) -> None:
        self._view = view
        self._name = name

    def require_start_of(self, chain: Chain) -> int:
        """Return the position, unless the ledger does not extend what the view was made from."""
        position = self._read(self._name)
        stored = chain.reader.stored
        anchors = [self._read(self._anchor_name(number)) for number in _ANCHORS]
        for number, anchor in enumerate(anchors):
            seq = anchor >> _BITS
            if not position <= seq <= stored.size():
                raise self._changed(position)
            if seq and _anchor(number, seq, entry_hash(stored.records([seq])[0])) != anchor:
                raise self._changed(position)
        if 0 < position < (furthest := max(anchors) >> _BITS):  # As after a crash.
            for _ in Feed(chain, position).catch_up(until=furthest):
                pass  # It raises unless the entry at the position leads to the anchors.
        return position

    def anchor_at(self, seq: int, hash: str) -> None:
        for number in _ANCHORS:
            name = self._anchor_name(number)
            if self._read(name) >> _BITS < seq:
                self._write(name, _anchor(number, seq, hash))

    def skip(self, handed: int, seq: int, hash: str) -> int:
        """Move past events of other topics, unless the view has yet to commit one. Say where to."""
        if self._read(self._name) != handed:
            return handed
        self.anchor_at(seq, hash)
        self._write(self._name, seq)
        return seq

    def _anchor_name(self, number: int) -> str:
        return f"{self._name}/anchor-{number}"

    def _read(self, name: str) -> int:
        with self._translating_errors():
            return self._view.max_tracking_id(name) or 0

    def _write(self, name: str, value: int) -> None:
        with self._translating_errors():
            self._view.insert_tracking(Tracking(name, value))

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except IntegrityError as error:
            message = f"another process is running the projection {self._name}. Run only one."
            raise RefusedError(message, code="conflict") from error
        except PersistenceError as error:
            raise StoreUnavailableError(
                f"cannot use the view of {self._name} ({error}). Check its database, and that "
                "`view.create_table()` was called."
            ) from error

    def _changed(self, position: int) -> BrokenChainError:
        return BrokenChainError(
            f"the view of {self._name} was made from {position:,} entries of a history that this "
            "ledger does not extend: it was cut, rewritten or replaced. Run `ledger verify`, and "
            "build the view again from empty.",
            code="history-changed",
        )


def _anchor(number: int, seq: int, hash: str) -> int:
    part = int(hash[8 * number : 8 * number + 8], 16) % (1 << _BITS)
    return seq << _BITS | part
