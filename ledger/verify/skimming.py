"""A walk for a reader that wants no data. Helpers read the store, and hand back only headers.

Like `fast.py`, it never refuses an entry. From the first page that a helper could not skim whole,
the walk reads for itself.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Final

import msgspec

from ledger.errors import LedgerError
from ledger.format.entry import Entry, Record
from ledger.store.layout import PAGE_SIZE, StoredChain
from ledger.verify.chain import Position
from ledger.verify.fast import Digested, FastWalk, decode_headers, digest_page, screened_headers

_UNREAD: Final = b"unread"  # In place of a body. It is shorter than a salt, so its data is empty.


class Skim(msgspec.Struct, array_like=True):
    """A page whose headers passed the screen."""

    headers: list[bytes]
    signatures: list[bytes]
    digested: Digested


def skim(stored: StoredChain, after: int) -> Skim | None:
    """Of the `PAGE_SIZE` entries after that seq."""
    found = Skim([], [], Digested([], []))
    with suppress(LedgerError):  # The walk meets it again, in its turn.
        for page in stored.pages(after, PAGE_SIZE):
            if not page or not screened_headers(page):
                return None
            digested = digest_page(page)
            found.headers += [header for header, _, _ in page]
            found.signatures += [signature for _, signature, _ in page]
            found.digested.hashes += digested.hashes
            found.digested.digests += digested.digests
    return found if len(found.headers) == PAGE_SIZE else None


class SkimmingWalk(FastWalk):
    """`skims` are of the pages from `start` on, in order."""

    def __init__(self, stored: StoredChain, start: Position, skims: Iterable[Skim | None]) -> None:
        super().__init__(stored, start)
        self._stored, self._skims = stored, skims

    def run(self, entries: list[Entry] | None) -> Iterator[None]:
        for found in self._skims:
            if found is None:
                break
            page = [(*pair, _UNREAD) for pair in zip(found.headers, found.signatures, strict=True)]
            headers = decode_headers(b"\n".join(found.headers))
            self._take_screened(page, headers, found.digested, entries)
            yield
        yield from super().run(entries)

    def take(self, record: Record, entries: list[Entry] | None) -> None:
        if record[2] is _UNREAD:
            [record] = self._stored.records([self.size + 1])
        super().take(record, entries)
