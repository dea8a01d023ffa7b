"""Which streams have grown since some entry. It only says where to look: nothing is verified."""

from collections.abc import Iterator

import msgspec

from ledger.format.entry import read_header
from ledger.store.layout import StoredChain
from ledger.vocabulary.session import STREAM_PREFIX

_SHORT_TAIL = 2000
_PAGE = 200


class Change(msgspec.Struct):
    last_seq: int = 0
    types: set[str] = set()


def changes_after(stored: StoredChain, after: int, size: int) -> dict[str, Change]:
    changes: dict[str, Change] = {}
    seqs = sorted(_telling_seqs(stored, after, size))
    for start in range(0, len(seqs), _PAGE):
        page = seqs[start : start + _PAGE]
        for seq, record in zip(page, stored.records(page), strict=True):
            header = read_header(record[0], seq)
            change = changes.setdefault(header.stream, Change())
            change.last_seq = seq
            change.types.add(header.type)
    return changes


def _telling_seqs(stored: StoredChain, after: int, size: int) -> Iterator[int]:
    """Sessions are most of a ledger's bytes, so in a long tail their last entries must do."""
    if size - after <= _SHORT_TAIL:
        yield from range(after + 1, size + 1)
        return
    for stream, last in stored.stream_ends().items():
        if last > after and stream.startswith(STREAM_PREFIX):
            yield last
        elif last > after:
            yield from (seq for seq in stored.seqs_of(stream) if seq > after)
