"""Verification of a whole chain: the walk, then the signatures that nothing vouches for."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import chain
from typing import Protocol

import msgspec

from ledger.errors import BrokenChainError, LedgerError, UnsupportedError
from ledger.format.entry import VERSION, Entry, Record, decode_header
from ledger.format.trust import Trust
from ledger.verify import entry_checks
from ledger.verify.chain import Position, Walk
from ledger.verify.fast import Digested, digest_page
from ledger.verify.signatures import EverySignature, first_unvouched

WORTH_A_FORK = 2000  # Entries.

# Receives entries page by page, before their signatures are checked. The caller must hold them
# back until the `Verified` arrives, then drop those past its size and the data that it redacts.
Collect = Callable[[list[Entry]], None]


class Source(Protocol):
    """A store or an export. It can be read more than once."""

    def pages(self, after: int = 0) -> Iterator[list[Record]]: ...

    def blob_size(self, digest: str) -> int | None:
        """None if the blob is absent. Raises BrokenChainError if it was altered."""


class Verified(msgspec.Struct, kw_only=True):
    """The intact part of a chain, and the error that ended it early, if any."""

    size: int
    head: str | None
    trust: Trust
    error: LedgerError | None = None
    bad_vouches: list[int] = []
    unerased: list[int] = []  # Entries that are redacted, and still have their data here.
    leaves: bytearray = bytearray()  # Hashes of the entries walked in this call, 32 bytes each.
    versions: dict[str, int] = {}  # Where each stream walked ends.
    newest_seqs: dict[str, int] = {}  # And each key.
    position: Position | None = None  # Where to go on from. None after an error.
    only_stream: str | None = None  # Set for the export of a single stream.
    entries_held: int | None = None  # Likewise: there, `size` is only the highest seq.

    def hash_at(self, seq: int) -> str:
        """The hash of an entry, in a chain verified from its start. Empty past its end."""
        return self.leaves[32 * (seq - 1) : 32 * seq].hex()

    def require_intact(self) -> Position:
        if self.error is not None:
            raise self.error
        assert self.position is not None
        return self.position


def verify_chain(
    source: Source,
    *,
    collect: Collect | None = None,
    every_signature: bool = False,
    start: Position | None = None,
    progress: Callable[[int], None] | None = None,
    may_fork: bool = False,
) -> Verified:
    """Verify `source` to its end, or as far as it is intact.

    `may_fork` reads a page ahead, so it is only for a store: in an export, order matters.
    """
    start = start or Position()
    walk = Walk(start, source.blob_size)
    signatures = EverySignature(walk.trust) if every_signature else None
    error: LedgerError | None = None
    try:
        for page, digested in _digested_pages(source, walk, may_fork and not every_signature):
            entries: list[Entry] | None = [] if collect or signatures else None
            error = _take(walk, page, digested, entries)
            if entries and signatures:
                signatures.take(entries)
            if entries and collect:
                collect(entries)
            if progress:
                progress(walk.size)
            if error:
                break
    except BrokenChainError as unreadable:
        error = unreadable
    finally:
        bad_signatures = signatures.finish() if signatures else []
    if error is not None:
        error.seq = walk.size + 1
    error = _forged(source, walk) or error or _absent(walk)
    size = walk.size if error is None or error.seq is None else error.seq - 1
    del walk.leaves[32 * max(0, size - start.size) :]
    head = walk.leaves[-32:].hex() if walk.leaves else start.head
    return Verified(
        size=size,
        head=head,
        trust=walk.trust.until(size) if error else walk.trust,
        error=error,
        bad_vouches=[seq for seq in bad_signatures if seq <= size],
        unerased=sorted(
            {seq for seq in walk.trust.redactions if start.size < seq <= size} - set(walk.erased)
        ),
        leaves=walk.leaves,
        versions=walk.versions,
        newest_seqs={key: decode_header(last[0]).seq for key, last in walk.unvouched.items()},
        position=None
        if error
        else Position(size, head, walk.trust, walk.newest_by_key, _versions(walk, start)),
    )


def _versions(walk: Walk, start: Position) -> Callable[[str], int]:
    """Look up stream versions without keeping the walk, or a chain of earlier walks, alive."""
    earlier = start.version_of
    if isinstance(earlier, _Versions):
        return _Versions(earlier.known | walk.versions, earlier.fallback)
    return _Versions(walk.versions, earlier)


class _Versions(msgspec.Struct):
    known: dict[str, int]
    fallback: Callable[[str], int]

    def __call__(self, stream: str) -> int:
        return self.known.get(stream) or self.fallback(stream)


def _digested_pages(
    source: Source, walk: Walk, may_fork: bool
) -> Iterator[tuple[list[Record], Digested]]:
    if may_fork:
        from ledger.verify.forks import Helpers

        helper = Helpers(digest_page, list[Record], Digested, 1)
        with closing(helper), suppress(LedgerError):  # It is met again below, in its turn.
            for page in source.pages(walk.size):
                yield from helper.submit(page)
    # The last page is always taken here, so that a redaction made meanwhile is still read.
    for page in source.pages(walk.size):
        yield page, digest_page(page)


def _take(
    walk: Walk, page: list[Record], digested: Digested, entries: list[Entry] | None
) -> LedgerError | None:
    before = walk.size
    try:
        walk.take(page, digested, entries)
    except UnsupportedError as error:
        if _only_looks_newer(page[walk.size - before], walk.trust):
            return entry_checks.bad_signature(walk.size + 1)
        return error
    except BrokenChainError as error:
        return error
    return None


def _only_looks_newer(record: Record, trust: Trust) -> bool:
    """Whether an entry that seems to need a later release is provably an altered or forged one."""
    as_version_1 = re.sub(rb'"v":\s*-?\d+', b'"v":%d' % VERSION, record[0])
    try:
        header = decode_header(as_version_1)
    except ValueError:
        return False
    if as_version_1 == record[0]:
        return header.key not in trust.grants or not trust.grants[header.key].signed(record)
    if header.seq == 1:
        try:
            (trust := Trust()).apply(header, entry_checks.checked_data(header, record[2]) or b"{}")
        except LedgerError:
            return False
    grant = trust.grants.get(header.key)
    return grant is not None and grant.signed((as_version_1, record[1], b""))


def _forged(source: Source, walk: Walk) -> BrokenChainError | None:
    failing = {
        key: decode_header(record[0]).seq
        for key, record in walk.unvouched.items()
        if not walk.trust.grants[key].signed(record)
    }
    if not failing:
        return None
    try:
        first = first_unvouched(chain.from_iterable(source.pages()), failing, walk.trust)
    except ValueError:
        first = 1  # The source changed between the two passes, so nothing in it is known good.
    return entry_checks.bad_signature(first)


def _absent(walk: Walk) -> BrokenChainError | None:
    """Absent data can be judged only at the end, since its redaction comes later."""
    if walk.size == 0:
        return BrokenChainError("there are no entries, not even entry 1", code="empty", seq=1)
    erased = (seq for seq in walk.erased if seq not in walk.trust.redactions)
    faults = [entry_checks.erased_silently(seq) for seq in [next(erased, 0)] if seq]
    if blob := walk.attachments.first_unexplained(walk.trust):
        faults.append(blob)
    return min(faults, key=lambda fault: fault.seq or 0, default=None)
