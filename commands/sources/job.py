"""Runs importers against one ledger, writes their events in batches, and reports on them."""

import math
from collections.abc import Callable, Container, Iterable, Sequence
from hashlib import sha256
from pathlib import Path

import msgspec

from ledger.chain import Chain
from ledger.format.entry import Entry
from ledger.store.layout import id_index
from ledger.text import counted, storable
from ledger.write.drafts import Draft
from loop_ledger.commands.terminal.progress import progress

_FLUSH_EVENTS = 2000
_FLUSH_BYTES = 32 << 20


class Importer(msgspec.Struct, frozen=True):
    description: str  # What to point `ledger import` at.
    unit: str  # What one place is, such as "self-review chain".
    # The places at or below a path that hold this format. The given files need not be opened.
    find: Callable[[Path, Container[Path]], list[Path]]
    run: Callable[["ImportJob", Path], None]  # Imports one place.


class ImportReport(msgspec.Struct):
    places: dict[str, int] = {}  # By unit.
    added: int = 0
    notices: list[tuple[str, str]] = []  # A source's name, and what is wrong with it.
    next_step: str = "Run `ledger replay` to audit them."

    def summary(self) -> dict[str, object]:
        notices = [{"source": source, "message": message} for source, message in self.notices]
        return {"added": self.added, "notices": notices}

    def lines(self) -> list[str]:
        read = " and ".join(counted(count, unit) for unit, count in self.places.items())
        added = f"added {counted(self.added, 'event')}" if self.added else "nothing is new"
        return [f"Read {read}: {added}. {self.next_step}"]


class ImportJob:
    def __init__(self, chain: Chain, *, trust_unsigned: bool = False) -> None:
        self.chain = chain
        self.trust_unsigned = trust_unsigned
        self.actor = chain.name_with_role("importer")
        self.report = ImportReport()
        self._pending: list[Draft] = []
        self._pending_ids: set[str | None] = set()
        self._pending_bytes = 0

    def run(self, importer: Importer, places: list[Path]) -> None:
        with progress("Importing", len(places)) as advance:
            for done, place in enumerate(places, 1):
                importer.run(self, place)
                advance(done)
        self.flush()
        self.report.places[importer.unit] = len(places)

    def recorded(self, stream: str) -> list[Entry]:
        """Return the entries of `stream`. Redacted ones are there, with their ids and no data."""
        if any(draft.stream == stream for draft in self._pending):
            self.flush()
        return self.chain.reader.stream(stream)

    def unrecorded(self, ids: Iterable[str]) -> list[str]:
        """Return the ids that no importer has used in any stream. A redacted entry keeps its id."""
        ids = [id for id in ids if id not in self._pending_ids]
        grants = self.chain.reader.known_trust.grants.values()
        names = {grant.name for grant in grants if grant.role == "importer"}
        indexes = {id_index(name, id): id for name in names for id in ids}
        used = {indexes[index] for index in self.chain.store.newest(indexes)} if ids else set()
        return [id for id in ids if id not in used]

    def add(self, drafts: Sequence[Draft]) -> None:
        """Queue drafts, signed as `self.actor`, that were shown to be new."""
        self._pending += drafts
        self._pending_ids.update(draft.id for draft in drafts)
        self._pending_bytes += sum(len(draft.data) for draft in drafts)
        self._pending_bytes += sum(len(blob) for draft in drafts for _, blob in draft.blobs)
        if len(self._pending) >= _FLUSH_EVENTS or self._pending_bytes > _FLUSH_BYTES:
            self.flush()

    def flush(self) -> None:
        for receipts in self.chain.writer.append_batch(self._pending):
            self.report.added += sum(not receipt.duplicate for receipt in receipts)
        self._pending = []
        self._pending_ids = set()
        self._pending_bytes = 0

    def notice(self, source: str, message: str) -> None:
        self.report.notices.append((source, message))


def position_id(*position: object) -> str:
    """Make an event id from a place in the source.

    An id made from content would let a redacted entry come back once its source changed.
    """
    text = "\0".join(map(str, position)).encode(errors="surrogatepass")
    return "import-" + sha256(text).hexdigest()[:32]


def storable_json(value: object) -> object:
    """Replace what data cannot hold: lone surrogates, NaN and infinity."""
    match value:
        case dict():
            return {storable(key): storable_json(item) for key, item in value.items()}
        case list():
            return [storable_json(item) for item in value]
        case str():
            return storable(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
