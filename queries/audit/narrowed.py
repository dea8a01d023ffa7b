"""Judges a history that was read before again, for one stream or as of an earlier entry."""

from collections.abc import Sequence
from itertools import islice

import msgspec

from ledger.format.entry import Record
from ledger.store.layout import PAGE_SIZE
from ledger.verify.chain import Position
from ledger.verify.whole import Collect
from loop_ledger.projections.audit.period import Period
from loop_ledger.queries.audit.history import History
from loop_ledger.queries.audit.integrity import Integrity
from loop_ledger.queries.audit.sources import Source


def narrowed(history: History, stream: str | None, until: int | str | None) -> History:
    """Takes the history of a ledger or an export. What was recorded since is left out."""
    return History(_Reread(history, stream), period=Period(until=until)).require_stream()


class _Reread(Source):
    def __init__(self, history: History, stream: str | None) -> None:
        super().__init__(msgspec.structs.replace(history.source.checks, stream=stream))
        self._history = history

    def verify(self, start: Position, collect: Collect) -> Integrity:
        entries = self._history.entries(self._history.seqs_after(0))
        while page := list(islice(entries, PAGE_SIZE)):
            collect(page)
        return self._history.integrity

    def records(self, seqs: Sequence[int]) -> list[Record]:
        return self._history.source.records(seqs)

    def blob(self, digest: str) -> bytes | None:
        return self._history.source.blob(digest)
