"""The signature checks of a whole-chain verification."""

import os
from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ledger.format import Entry, Record, decode_header
from ledger.trust import Trust

if TYPE_CHECKING:
    from concurrent.futures import Future

_STRIDE = 256


def first_unvouched(records: Iterable[Record], newest: dict[str, int], trust: Trust) -> int:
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


class EverySignature:
    """Checks every signature on all cores, while the walk goes on. OpenSSL releases the GIL."""

    def __init__(self, trust: Trust) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self._trust = trust
        self._workers = os.cpu_count() or 1
        self._pool = ThreadPoolExecutor(self._workers)
        self._pending: deque[Future[list[int]]] = deque()
        self._bad: list[int] = []

    def take(self, entries: list[Entry]) -> None:
        self._pending.append(self._pool.submit(self._bad_among, entries))
        if len(self._pending) > 2 * self._workers:
            self._bad += self._pending.popleft().result()

    def finish(self) -> list[int]:
        with self._pool:
            return self._bad + [seq for future in self._pending for seq in future.result()]

    def _bad_among(self, entries: list[Entry]) -> list[int]:
        grants = self._trust.grants
        return [e.header.seq for e in entries if not grants[e.header.key].signed(e.record)]
