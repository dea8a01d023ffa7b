"""Verification of a whole chain: the walk, then the signatures that nothing vouches for."""

from collections.abc import Callable
from itertools import chain

import msgspec

from ledger.errors import BrokenChainError, LedgerError, UnsupportedError
from ledger.format.entry import Entry, decode_header
from ledger.format.trust import Trust
from ledger.verify import entry_checks
from ledger.verify.chain import Position, Source, Walk
from ledger.verify.fast import FastWalk
from ledger.verify.signatures import EverySignature, first_unvouched

WORTH_A_FORK = 2000  # Entries.

# Receives entries page by page, before their signatures are checked. The caller must hold them
# back until the `Verified` arrives, then drop those past its size and the data that it redacts.
Collect = Callable[[list[Entry]], None]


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
        """The hash of an entry that this verification walked. Empty for any other."""
        start = len(self.leaves) - 32 * (self.size - seq + 1)
        return self.leaves[start : start + 32].hex() if start >= 0 else ""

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
    walker: Callable[[Position], Walk] | None = None,
) -> Verified:
    """Verify `source` to its end, or as far as it is intact.

    `may_fork` reads a page ahead, so it is only for a store: in an export, order matters.
    """
    start = start or Position()
    may_fork = may_fork and not every_signature
    walk = walker(start) if walker else FastWalk(source, start, may_fork=may_fork)
    signatures = EverySignature(walk.trust) if every_signature else None
    entries: list[Entry] = []
    steps = walk.run(entries if collect or signatures else None)
    error: LedgerError | None = None
    try:
        while error is None:
            try:
                next(steps)
            except StopIteration:
                break
            except (BrokenChainError, UnsupportedError) as fault:
                error = fault
            if entries and signatures:
                signatures.take(entries)
            if entries and collect:
                collect(entries.copy())
            entries.clear()
            if progress:
                progress(walk.size)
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
