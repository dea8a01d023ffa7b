"""Links a new entry to the ends of the chain, and signs it.

The store's indexes say where those ends are. They are not believed: what they point to is checked.
"""

import os
import time
from collections.abc import Iterable
from hashlib import sha256

import msgspec

from ledger.format.entry import (
    SALT_SIZE,
    SIGNING_PREFIX,
    VERSION,
    Header,
    Record,
    encode_header,
    entry_hash,
    read_header,
)
from ledger.format.trust import TRUST_STREAM, Grant
from ledger.keys import Signer
from ledger.store import layout
from ledger.store.base import Newest, Row
from ledger.store.layout import ENTRIES, bad_index, key_index, stream_index
from ledger.verify import entry_checks
from ledger.verify.reader import Reader
from ledger.write.drafts import Draft

_TRUST_INDEX = stream_index(TRUST_STREAM)
_MAX_REMEMBERED = 50_000


class Ends(msgspec.Struct):
    """What the next entry links to: the head, and the ends of the streams and keys looked up."""

    size: int = 0
    head: str | None = None
    versions: dict[str, int] = {}
    newest_by_key: dict[str, str | None] = {}


def new_id() -> str:
    """A random id that starts with the time, so that the id index grows at one end."""
    return f"{time.time_ns() // 1000:014x}{os.urandom(9).hex()}"


def seal(draft: Draft, id: str, signer: Signer, ends: Ends, now: str) -> tuple[Header, Record]:
    """Sign `draft` as the next entry, and move `ends` past it."""
    key = signer.grant.key
    stream = draft.stream
    body = os.urandom(SALT_SIZE) + draft.data
    header = Header(
        actor=draft.actor,
        digest=sha256(body).hexdigest(),
        id=id,
        key=key,
        occurred_at=draft.occurred_at or now,
        own=ends.newest_by_key[key],
        prev=ends.head,
        recorded_at=now,
        seq=ends.size + 1,
        stream=stream,
        type=draft.type,
        v=VERSION,
        version=ends.versions[stream] + 1,
    )
    raw = encode_header(header)
    signature = signer.private_key.sign(SIGNING_PREFIX + raw)
    ends.size = header.seq
    ends.versions[stream] = header.version
    ends.head = sha256(b"\0" + raw + signature).hexdigest()
    ends.newest_by_key[key] = ends.head
    return header, (raw, signature, body)


class EndFinder:
    """Finds the `Ends` for one writer's commits.

    For each commit, call `indexes_for`, then `find` with their newest rows, then `remember`.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._written: Newest = {}  # A row that we wrote ourselves needs no check.
        self._is_alone = False  # Whether nobody else wrote between our last two commits.
        self._left: Ends | None = None  # The ends as we left them. They hold if the head is ours.

    def indexes_for(self, streams: Iterable[str], grants: Iterable[Grant]) -> list[str]:
        keys = [grant.key for grant in grants]
        if (left := self._left) is None:
            return [ENTRIES, _TRUST_INDEX, *map(stream_index, streams), *map(key_index, keys)]
        return [
            ENTRIES,
            *[stream_index(stream) for stream in streams if stream not in left.versions],
            *[key_index(key) for key in keys if key not in left.newest_by_key],
        ]

    def find(self, rows: Newest, streams: Iterable[str], grants: Iterable[Grant]) -> Ends | None:
        """Return the ends, or None to start again: trust has moved, or more rows are needed."""
        ends = self._left
        self._left = None
        head = rows.get(ENTRIES, (0, b""))
        size, state = head
        self._is_alone = head == self._written.get(ENTRIES)
        if ends is None:
            if self._trust_has_moved(rows):
                return None
            record = layout.unpack(state)
            read_header(record[0], size)
            ends = Ends(size, entry_hash(record))
        elif not self._is_alone:
            return None
        streams = [stream for stream in streams if stream not in ends.versions]
        grants = [grant for grant in grants if grant.key not in ends.newest_by_key]
        if streams or grants:
            self._add(ends, rows, streams, grants)
        return ends

    def remember(self, rows: list[Row], ends: Ends) -> None:
        """Take note of a commit, and of the ends that it left."""
        if len(self._written) > _MAX_REMEMBERED:
            self._written.clear()
        elif self._is_alone and TRUST_STREAM not in ends.versions:
            self._left = ends
        for index, version, state in rows:
            if not index.startswith("id/"):
                self._written[index] = (version, state)

    def _trust_has_moved(self, rows: Newest) -> bool:
        """Whether there are new trust entries. They are then read, and keys must be chosen anew."""
        known = len(self._reader.known_trust.entries)
        if (version := rows.get(_TRUST_INDEX, (0, b""))[0]) < known:
            raise bad_index("it has lost trust entries")
        if version > known:
            self._reader.trust()
        return version > known

    def _add(self, ends: Ends, rows: Newest, streams: list[str], grants: list[Grant]) -> None:
        size = ends.size
        doubted_streams: list[tuple[int, str]] = []
        doubted_keys: list[tuple[int, Grant]] = []
        for stream in streams:
            index = stream_index(stream)
            row = rows.get(index)
            ends.versions[stream] = row[0] if row else 0
            if row and (row != self._written.get(index) or row[0] > size):
                doubted_streams.append((layout.seqs_in(row[1])[-1], stream))
        for grant in grants:
            index = key_index(grant.key)
            row = rows.get(index)
            ends.newest_by_key[grant.key] = row[1].decode(errors="replace") if row else None
            if row and (row != self._written.get(index) or row[0] > size):
                doubted_keys.append((row[0], grant))
        if seqs := [seq for seq, _ in (*doubted_streams, *doubted_keys)]:
            records = {size: layout.unpack(rows[ENTRIES][1])}
            others = [seq for seq in seqs if seq != size]
            records.update(zip(others, self._reader.stored.records(others), strict=True))
            for seq, stream in doubted_streams:
                _check_stream_end(records[seq], seq, stream, ends.versions[stream])
            for seq, grant in doubted_keys:
                _check_key_end(records[seq], seq, grant, ends.newest_by_key[grant.key])


def _check_stream_end(record: Record, seq: int, stream: str, version: int) -> None:
    header = read_header(record[0], seq)
    if (header.stream, header.version) != (stream, version):
        raise bad_index(f"the index of the stream {stream} points at another entry")


def _check_key_end(record: Record, seq: int, grant: Grant, listed_hash: str | None) -> None:
    # Our next signature will vouch for this entry, so it had better be ours.
    if not grant.signed(record):
        raise entry_checks.bad_signature(seq)
    read_header(record[0], seq)
    if entry_hash(record) != listed_hash:
        raise bad_index(f"the index of the key of {grant.name} points at another entry")
