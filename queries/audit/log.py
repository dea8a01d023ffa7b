"""Finds entries, for `ledger log` and `ledger show`."""

from array import array
from bisect import bisect_right
from collections import deque
from collections.abc import Generator, Iterator
from fnmatch import fnmatchcase

import msgspec

from ledger.chain import Chain
from ledger.errors import InputError
from ledger.format.attachments import attachments_in
from ledger.format.entry import Entry, Header
from ledger.verify.chain import Position
from ledger.verify.entry_checks import reread
from ledger.verify.whole import verify_chain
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
    elif not follow:
        yield from _verify_onward(chain, wanted, Position(), last, progress)
    else:
        position = Position()
        for _ in chain.store.changes():
            position = yield from _verify_onward(chain, wanted, position, last, progress)
            last = None


def _verify_onward(
    chain: Chain, wanted: Filter, start: Position, last: int | None, progress: Progress
) -> Generator[list[Entry], None, Position]:
    """Verify first, then read the matching entries again, a page at a time."""
    stored = chain.reader.stored
    found = array("q")

    def collect(entries: list[Entry]) -> None:
        found.extend(entry.header.seq for entry in entries if wanted.matches(entry.header))

    if start.size and start.size == stored.size():
        return start
    with progress("Verifying", stored.size()) as advance:
        verified = verify_chain(stored, collect=collect, start=start, progress=advance)
    end = bisect_right(found, verified.size)
    for at in range(0 if last is None else max(0, end - last), end, _PAGE):
        seqs = found[at : min(at + _PAGE, end)].tolist()
        yield [
            # Data may have been redacted since the verification. The reader would know of that.
            reread(record, seq, verified.trust, verified.hash_at(seq))
            if record[2] or seq in verified.trust.redactions
            else chain.reader.entries([seq])[0]
            for seq, record in zip(seqs, stored.records(seqs), strict=True)
        ]
    return verified.require_intact()


def read_entry(chain: Chain, seq: int) -> Entry:
    if not 1 <= seq <= (size := chain.reader.stored.size()):
        raise InputError(f"there is no entry {seq}. Choose one from 1 to {size}; see `ledger log`.")
    return chain.reader.entries([seq])[0]


def read_attachment(chain: Chain, entry: Entry, which: str | None) -> bytes:
    """The attachment with that name or hash. With no name, the only one."""
    seq = entry.header.seq
    listed = attachments_in(entry.data)
    if not listed:
        cause = "was redacted" if entry.data is None else "has no attachments"
        raise InputError(f"entry {seq} {cause}. `ledger show {seq}` prints what it holds.")
    chosen = {item.sha256 for item in listed if which in (None, item.name, item.sha256)}
    if len(chosen) != 1:
        names = ", ".join(f"{item.name} ({item.sha256})" for item in listed)
        raise InputError(f"pass --attachment the name or hash of exactly one of these: {names}.")
    if (content := chain.reader.attachment(entry, chosen.pop())) is None:
        raise InputError("that attachment was erased. See `ledger log --type ledger.redacted`.")
    return content


def _compare(header: Header, bound: int | str) -> int:
    if isinstance(bound, int):
        return header.seq - bound
    return (header.occurred_at > bound) - (header.occurred_at < bound)
