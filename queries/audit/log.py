"""Finds entries, for `ledger log` and `ledger show`."""

from collections import deque
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase

import msgspec

from ledger.chain import Chain
from ledger.errors import InputError, LedgerError
from ledger.format.attachments import attachments_in
from ledger.format.entry import Entry, Header
from loop_ledger.queries.audit.feed import Feed
from loop_ledger.queries.progress import Progress

_PAGE = 100


class Filter(msgspec.Struct):
    stream: str | None = None
    type: str | None = None
    actor: str | None = None
    since: int | str | None = None  # A seq, or a time to compare with `occurred_at`.
    until: int | str | None = None

    def matches(self, header: Header) -> bool:
        return (
            self.stream in (None, header.stream)
            and self.actor in (None, header.actor)
            and (self.type is None or fnmatchcase(header.type, self.type))
            and (self.since is None or _compare(header, self.since) >= 0)
            and (self.until is None or _compare(header, self.until) <= 0)
        )


def read_log(
    chain: Chain, wanted: Filter, *, last: int | None, follow: bool, progress: Progress
) -> Iterator[list[Entry]]:
    """Yield matching entries, never before they are verified."""
    if not follow and wanted.stream is not None:
        entries = chain.reader.stream(wanted.stream)
        yield list(deque((entry for entry in entries if wanted.matches(entry.header)), last))
    elif not follow and last is not None and wanted == Filter():
        size = chain.reader.stored.size()
        for first in range(max(1, size - last + 1), size + 1, _PAGE):
            yield chain.reader.entries(range(first, min(first + _PAGE, size + 1)))
    else:
        yield from _verified_log(chain, wanted, last, follow, progress)


def _verified_log(
    chain: Chain, wanted: Filter, last: int | None, follow: bool, progress: Progress
) -> Iterator[list[Entry]]:
    def matching(entries: list[Entry]) -> list[Entry]:
        return [entry for entry in entries if wanted.matches(entry.header)]

    feed = Feed(chain)
    if last is not None:
        newest: deque[Entry] = deque(maxlen=last)
        try:
            with progress("Verifying", chain.reader.stored.size()) as advance:
                for entries in feed.catch_up():
                    newest += matching(entries)
                    advance(feed.size)
        except LedgerError:
            yield list(newest)
            raise
        yield list(newest)
    yield from filter(None, map(matching, feed.follow() if follow else feed.catch_up()))


def read_entry(chain: Chain, seq: int) -> Entry:
    if not 1 <= seq <= (size := chain.reader.stored.size()):
        raise InputError(f"there is no entry {seq}. Choose one from 1 to {size}; see `ledger log`.")
    return chain.reader.entries([seq])[0]


def read_attachment(
    entry: Entry, which: str | None, content_of: Callable[[Entry, str], bytes | None]
) -> bytes:
    """The attachment with that name or hash. With no name, the only one."""
    seq = entry.header.seq
    listed = attachments_in(entry.data)
    if not listed:
        cause = "was redacted" if entry.data is None else "has no attachments"
        raise InputError(f"entry {seq} {cause}. `ledger show {seq}` prints what it holds.")
    chosen = {item.sha256 for item in listed if which in (None, item.name, item.sha256)}
    if len(chosen) != 1:
        names = ", ".join(f"{item.name} ({item.sha256})" for item in listed)
        raise InputError(f"give the attachment's name or hash, exactly one of these: {names}.")
    if (content := content_of(entry, chosen.pop())) is None:
        raise InputError("that attachment was erased. See `ledger log --type ledger.redacted`.")
    return content


def _compare(header: Header, bound: int | str) -> int:
    if isinstance(bound, int):
        return header.seq - bound
    return (header.occurred_at > bound) - (header.occurred_at < bound)
