"""The signature checks of a whole-chain verification."""

import os
from collections.abc import Iterable
from contextlib import closing

from ledger.format.entry import SIGNING_PREFIX, Entry, Record, decode_header
from ledger.format.public_keys import signature_holds
from ledger.format.trust import Trust

_STRIDE = 256
_MOST_HELPERS = 12  # The walk can feed no more.
_Claim = tuple[int, bytes, bytes, bytes]  # A seq, a public key, a signature and a header.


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
    """Checks every signature on all cores, while the walk goes on."""

    def __init__(self, trust: Trust) -> None:
        from ledger.verify.forks import Helpers

        self._trust = trust
        most = min(os.cpu_count() or 1, _MOST_HELPERS)
        self._helpers = Helpers(_bad_among, list[_Claim], list[int], most)
        self._bad: list[int] = []

    def take(self, entries: list[Entry]) -> None:
        grants = self._trust.grants
        claims = [
            (e.header.seq, grants[e.header.key].public_key, e.record[1], e.record[0])
            for e in entries
        ]
        self._bad += [seq for _, bad in self._helpers.submit(claims) for seq in bad]

    def finish(self) -> list[int]:
        with closing(self._helpers):
            return sorted(self._bad + [seq for _, bad in self._helpers.finish() for seq in bad])


def _bad_among(claims: list[_Claim]) -> list[int]:
    return [
        seq
        for seq, public_key, signature, header in claims
        if not signature_holds(public_key, signature, SIGNING_PREFIX + header)
    ]
