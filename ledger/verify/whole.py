"""Verification of a whole chain: the walk, then the signatures that nothing vouches for."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import msgspec

from ledger.errors import BrokenChainError, LedgerError, UnsupportedError
from ledger.format.entry import SIGNING_PREFIX, Entry, Record, decode_header
from ledger.format.public_keys import signature_holds
from ledger.format.trust import Trust
from ledger.verify import entry_checks
from ledger.verify.chain import Position, Source, Walk
from ledger.verify.fast import FastWalk
from ledger.verify.workers import map_in_workers, worker_count

_STRIDE = 256
_MOST_WORKERS = 12  # For signatures. The walk can feed no more.
_Signed = tuple[int, bytes, bytes, bytes]  # A seq, a public key, a signature and a header.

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

    def fail(self, error: LedgerError) -> None:
        """Notes a fault that a comparison with something outside the chain has found."""
        self.error = error
        self.position = None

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
    walker: Callable[[Position], Walk] | None = None,
) -> Verified:
    """Verify `source` to its end, or as far as it is intact."""
    start = start or Position()
    walk = walker(start) if walker else FastWalk(source, start)
    error: LedgerError | None = None

    def pages() -> Iterator[list[Entry]]:
        nonlocal error
        entries: list[Entry] = []
        try:
            for _ in walk.run(entries if collect or every_signature else None):
                yield entries.copy()
                entries.clear()
        except (BrokenChainError, UnsupportedError) as fault:
            error = fault
            yield entries

    def signatures() -> Iterator[list[_Signed]]:
        for page in pages():
            if page and collect:
                collect(page)
            if progress:
                progress(walk.size)
            if every_signature:
                yield [_signed(entry, walk.trust) for entry in page]

    workers = worker_count(_MOST_WORKERS) if every_signature else 0
    bad_signatures = list(chain.from_iterable(map_in_workers(_bad_among, signatures(), workers)))
    if error is not None:
        error.seq = walk.size + 1
    error = _forged(source, walk) or error or _absent(walk)
    size = walk.size if error is None or error.seq is None else error.seq - 1
    del walk.leaves[32 * max(0, size - start.size) :]
    head = walk.leaves[-32:].hex() if walk.leaves else start.head
    position = Position(size, head, walk.trust, walk.newest_by_key, _versions(walk, start))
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
        position=None if error else position,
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


def _signed(entry: Entry, trust: Trust) -> _Signed:
    header, signature, _ = entry.record
    return entry.header.seq, trust.grants[entry.header.key].public_key, signature, header


def _bad_among(signatures: list[_Signed]) -> list[int]:
    return [
        seq
        for seq, public_key, signature, header in signatures
        if not signature_holds(public_key, signature, SIGNING_PREFIX + header)
    ]


def _forged(source: Source, walk: Walk) -> BrokenChainError | None:
    """Checks each key's newest signature, which vouches for all of its earlier entries."""
    failing = {
        key: decode_header(record[0]).seq
        for key, record in walk.unvouched.items()
        if not walk.trust.grants[key].signed(record)
    }
    if not failing:
        return None
    try:
        first = _first_unvouched(chain.from_iterable(source.pages()), failing, walk.trust)
    except ValueError:
        first = 1  # The source changed between the two passes, so nothing in it is known good.
    return entry_checks.bad_signature(first)


def _first_unvouched(records: Iterable[Record], newest: dict[str, int], trust: Trust) -> int:
    """Find the first entry that is neither signed nor vouched for.

    `newest` maps each key whose newest signature is bad to the seq of that entry. A good
    signature vouches for all before it, so checking one in 256 finds the block where trust ends.
    """
    blocks: dict[str, list[tuple[int, Record]]] = {key: [] for key in newest}
    first = min(newest.values())
    for seq, record in zip(range(1, max(newest.values()) + 1), records, strict=False):
        key = decode_header(record[0]).key
        if (block := blocks.get(key)) is None:
            continue
        block.append((seq, (record[0], record[1], b"")))
        if len(block) < _STRIDE and seq < newest[key]:
            continue
        if trust.grants[key].signed(record):
            block.clear()
            continue
        for earlier_seq, earlier in reversed(blocks.pop(key)):
            if trust.grants[key].signed(earlier):
                break
            first = min(first, earlier_seq)
    return first


def _absent(walk: Walk) -> BrokenChainError | None:
    """Finds absent data that no redaction accounts for. That can be judged only at the end."""
    if walk.size == 0:
        return BrokenChainError("there are no entries, not even entry 1", code="empty", seq=1)
    erased = [seq for seq in walk.erased if seq not in walk.trust.redactions]
    faults = [entry_checks.erased_silently(erased[0])] if erased else []
    if blob := walk.attachments.first_unexplained(walk.trust):
        faults.append(blob)
    return min(faults, key=lambda fault: fault.seq or 0, default=None)
