"""The guard's live folds: each session is folded once, then fed each new entry, signature checked.

No other reader keeps a fold. Any change of trust or of the team's rules drops all of them.
"""

import os
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Final

from msgspec.structs import replace

from ledger.chain import Chain
from ledger.errors import LedgerError, StoreUnavailableError
from ledger.format.entry import Entry
from ledger.store import DATABASE_FILE, url_of
from ledger.vocabulary.common import RULES_STREAM
from ledger.vocabulary.session import SentBack
from loop_ledger.projections.audit.admission import TrustFacts, admit
from loop_ledger.projections.audit.streams import erased_among, events_of
from loop_ledger.projections.audit.waivers import TRUST_WAIVERS
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.workflow import Stream
from loop_ledger.projections.session.fold import TYPES, SessionFold
from loop_ledger.projections.session.state import Call
from loop_ledger.projections.team.watch import Watch
from loop_ledger.queries.audit.stream import read_trust

MOST_SESSIONS: Final = 16
MOST_EVENTS: Final = 100_000  # Of all sessions together.
_OPENING = 12  # Entries that tell where a session works.
_PAGE = 200
_RECENT = 256


class _Runners(Watch):
    """Tells the fold of a team's own checks. Past calls are replay's to judge."""

    def ran(self, call: Call, fold: SessionFold) -> None:
        pass


class _SharedChain:
    """A chain that threads take turns to read."""

    def __init__(self, folder: str, wait: float) -> None:
        self.folder = folder
        self.wait = wait
        self._lock = threading.Lock()
        self._chain: Chain | None = None
        self._place: object = None
        self.openings = 0

    @contextmanager
    def reading(self) -> Iterator[Chain]:
        with _held(self._lock, self.wait):
            try:
                if self._chain is None or self._place != self._where():
                    self._close()
                    self._place = self._where()
                    self._chain = Chain(self.folder, wait=self.wait)
                    self.openings += 1
                yield self._chain
            except LedgerError:
                self._close()  # The next reader connects afresh.
                raise

    def close(self) -> None:
        if self._lock.acquire(blocking=False):
            self._close()
            self._lock.release()

    def _close(self) -> None:
        chain = self._chain
        self._chain = None
        if chain:
            chain.close()

    def _where(self) -> object:
        path = os.path.join(self.folder, DATABASE_FILE)
        return url_of(self.folder) or (os.path.exists(path) and os.stat(path).st_ino)


class Followed:
    """The live fold of one session. Nothing of it is read until it is needed."""

    def __init__(self, stream: str, source: _SharedChain, facts: TrustFacts) -> None:
        self.stream = stream
        self.adoptions = facts.adoptions
        self.events: list[Event] = []
        self.sent_back: list[tuple[str, list[str]]] = []  # When, and for which kinds of claim.
        self._source = source
        self._facts = facts
        self._lock = threading.Lock()
        self._fold = SessionFold(stream, _Runners(self.adoptions))
        self._version = 0
        self._needs_refold = False
        self._recent_ids: deque[str] = deque(maxlen=_RECENT)
        self._ahead: dict[str, Event] = {}  # By id: folded before they were recorded.
        self._expected: deque[tuple[str, Event]] = deque(maxlen=_RECENT)

    def top(self) -> str | None:
        if self._version < _OPENING:
            with _held(self._lock, self._source.wait):
                self._catch_up(_OPENING)
        return self._fold.session.top

    def expect(self, events: Mapping[str, Event]) -> None:
        """When these ids are recorded with digests only, fold what the hook saw in their place."""
        self._expected.extend(events.items())

    def keep_up(self) -> None:
        if self._lock.acquire(blocking=False):
            try:
                self._catch_up()
            finally:
                self._lock.release()

    @contextmanager
    def up_to_date(self, unrecorded: Mapping[str, Event]) -> Iterator[SessionFold]:
        """Yields the fold of all that is recorded, and of these events, which soon will be."""
        with _held(self._lock, self._source.wait):
            self._catch_up()
            for event_id, event in unrecorded.items():
                if event_id not in self._recent_ids:
                    event.seq = self._fold.session.last_seq + 1
                    self._ahead[event_id] = event
                    self._take(event_id, event)
            self._refold_if_needed()
            yield self._fold

    def _catch_up(self, until: int | None = None) -> None:
        with self._source.reading() as chain:
            seqs = chain.reader.stored.seqs_of(self.stream, self._version)
        if until is not None:
            del seqs[max(until - self._version, 0) :]
        if len(self.events) + len(seqs) > MOST_EVENTS:
            raise StoreUnavailableError(f"the session has over {MOST_EVENTS:,} events")
        for start in range(0, len(seqs), _PAGE):
            with self._source.reading() as chain:
                entries = chain.reader.stream_part(
                    self.stream, self._version, seqs[start : start + _PAGE]
                )
            for entry, event in zip(entries, events_of(entries), strict=True):
                self._enter(entry, event)
                self._version += 1
        self._refold_if_needed()

    def _enter(self, entry: Entry, event: Event) -> None:
        event_id = entry.header.id
        is_runtimes = entry.role == "runtime"
        if is_runtimes and (ahead := self._ahead.pop(event_id, None)):
            ahead.seq = event.seq
            return
        if is_runtimes and entry.data:
            fuller = (seen for seen_id, seen in self._expected.copy() if seen_id == event_id)
            event.note = next(fuller, event).note
        is_sent_back = is_runtimes and event.type == SentBack.TYPE
        if is_sent_back and (sent := replace(event, raw=entry.data).read(SentBack)):
            self.sent_back.append((event.occurred_at, sent.claims))
        self._take(event_id, event)

    def _take(self, event_id: str, event: Event) -> None:
        self._recent_ids.append(event_id)
        self.events.append(event)
        if event.raw is None:
            self._needs_refold = True
        elif not self._needs_refold and admit([event], self._facts, []):
            self._needs_refold = not self._fold.take(event)

    def _refold_if_needed(self) -> None:
        if self._needs_refold:
            events = [event for event in self.events if event.type in TYPES]
            admitted = admit(events, self._facts, [])
            erased = erased_among(events, self._facts)
            stream = Stream(self.stream, admitted, None, erased)
            self._fold = SessionFold.of(stream, _Runners(self.adoptions))
            self._needs_refold = False


class Follower:
    """Keeps the live folds, for any number of threads. None waits over `wait` for another."""

    def __init__(self, folder: str, wait: float) -> None:
        self._source = _SharedChain(folder, wait)
        self._basis: object = None
        self._facts = TrustFacts()
        self._sessions: dict[str, Followed] = {}  # The one that was asked for last comes last.

    def follow(self, stream: str) -> Followed:
        with self._source.reading() as chain:
            if (basis := self._basis_of(chain)) != self._basis:
                self._sessions.clear()
                self._facts = read_trust(chain)
                self._basis = basis
            sessions = self._sessions
            followed = sessions.pop(stream, None) or Followed(stream, self._source, self._facts)
            room = MOST_EVENTS - len(followed.events)
            while len(sessions) >= MOST_SESSIONS or (
                sessions and sum(len(other.events) for other in sessions.values()) > room
            ):
                del sessions[next(iter(sessions))]
            sessions[stream] = followed
            return followed

    def forget(self, stream: str) -> None:
        with self._source.reading():
            self._sessions.pop(stream, None)

    def close(self) -> None:
        self._source.close()

    def _basis_of(self, chain: Chain) -> object:
        seqs_of = chain.reader.stored.seqs_of
        waivers = seqs_of(TRUST_WAIVERS) if self._facts.suspects else None
        trust = len(chain.reader.trust().entries)
        return self._source.openings, trust, seqs_of(RULES_STREAM), waivers


@contextmanager
def _held(lock: threading.Lock, wait: float) -> Iterator[None]:
    if not lock.acquire(timeout=wait):
        raise StoreUnavailableError("it took too long")
    try:
        yield
    finally:
        lock.release()
