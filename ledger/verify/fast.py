"""Every shortcut of the walk in `chain.py`. None of them ever refuses an entry.

A page is screened whole, in columns, which keeps the loops in C. The common entry of a screened
page is settled inline. Whatever is new, rare or wrong goes to `Walk.take`, which accepts it or
names the fault. For a reader that wants only headers, workers can read and hash the pages.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from hashlib import sha256
from typing import Final

import msgspec

from ledger.errors import LedgerError
from ledger.format.attachments import ATTACHMENTS_FIELD
from ledger.format.entry import (
    MAX_LABEL_LENGTH,
    MAX_NESTING,
    SALT_SIZE,
    VERSION,
    Entry,
    Header,
    Record,
    is_label,
)
from ledger.format.jsondata import is_stored_form, mentions
from ledger.format.trust import TRUST_STREAM, TRUST_TYPES
from ledger.store.layout import PAGE_SIZE, StoredChain
from ledger.verify.chain import Position, Source, Walk

_decode_headers = msgspec.json.Decoder(Header).decode_lines
_encode_headers = msgspec.json.Encoder().encode_lines
_encode = msgspec.json.Encoder().encode
_decode_two_levels = msgspec.json.Decoder(
    dict[str, dict[str, msgspec.Raw] | list[msgspec.Raw] | str | int | float | bool | None]
).decode
_reformat = msgspec.json.format
_ALL_BUT_OPENERS = bytes(set(range(256)) - set(b"[{\n"))
_LARGE = 1500  # Bytes.
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"000000000")
_TIME_SHAPE = b"0000-00-00T00:00:00.000000Z "
_PRINTABLE_ASCII = bytes(range(32, 127))
_UNREAD: Final = b"unread"  # In place of a body. It is shorter than a salt, so its data is empty.


class Digested(msgspec.Struct, array_like=True):
    """The costly half of the work on a page, which needs no header decoded."""

    hashes: list[str]
    # Of each body. None unless its data is a compact object that lists no attachments.
    digests: list[str | None]


class FastWalk(Walk):
    def __init__(self, source: Source, start: Position) -> None:
        super().__init__(source, start)
        self._plain_types: set[str] = set()

    def run(self, entries: list[Entry] | None) -> Iterator[None]:
        for page in self.source.pages(self.size):
            if headers := screened_headers(page):
                self._take_screened(page, headers, digest_page(page), entries)
            else:
                for record in page:
                    self.take(record, entries)
            yield

    def _take_screened(
        self,
        page: list[Record],
        headers: list[Header],
        digested: Digested,
        entries: list[Entry] | None,
    ) -> None:
        """Takes a page whose headers passed the screen. This loop sets every reader's speed."""
        seq = self.size
        head = self.head
        active = self.trust.active
        newest = self.newest_by_key
        unvouched = self.unvouched
        versions = self.versions
        plain_types = self._plain_types
        settled: list[str] = []
        for record, header, hash, digest in zip(
            page, headers, digested.hashes, digested.digests, strict=True
        ):
            seq += 1
            key = header.key
            stream = header.stream
            if (
                header.seq == seq
                and header.prev == head
                and header.digest == digest
                and (grant := active.get(key)) is not None
                and grant.name == header.actor
                and header.own == newest.get(key)
                and header.version - 1 == (versions.get(stream) or self._first_sight(stream))
                and header.type in plain_types
                and stream != TRUST_STREAM
            ):
                head = newest[key] = hash
                unvouched[key] = record
                versions[stream] = header.version
                settled.append(hash)
                if entries is not None:
                    entries.append(Entry(header, hash, grant.role, record[2][SALT_SIZE:], record))
            else:
                self._advance(settled)
                self.take(record, entries)
                if header.type not in TRUST_TYPES and self.head == hash:
                    plain_types.add(header.type)
                head = self.head
        self._advance(settled)

    def _first_sight(self, stream: str) -> int | None:
        return self.earlier_version(stream) if is_label(stream) else None

    def _advance(self, settled: list[str]) -> None:
        if settled:
            self.size += len(settled)
            self.head = settled[-1]
            self.leaves += bytes.fromhex("".join(settled))
            settled.clear()


class Skim(msgspec.Struct, array_like=True):
    """A page without its bodies, whose headers passed the screen."""

    headers: list[bytes]
    signatures: list[bytes]
    digested: Digested


def skim(stored: StoredChain, after: int) -> Skim | None:
    """Reads and hashes the `PAGE_SIZE` entries after that seq. None if anything is amiss."""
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
    """Walks the `skims` of the pages from `start` on, and gives entries without their data.

    From the first page that could not be skimmed, it reads for itself.
    """

    def __init__(self, stored: StoredChain, start: Position, skims: Iterable[Skim | None]) -> None:
        super().__init__(stored, start)
        self._stored = stored
        self._skims = skims

    def run(self, entries: list[Entry] | None) -> Iterator[None]:
        for found in self._skims:
            if found is None:
                break
            page = [(*pair, _UNREAD) for pair in zip(found.headers, found.signatures, strict=True)]
            headers = _decode_headers(b"\n".join(found.headers))
            self._take_screened(page, headers, found.digested, entries)
            yield
        yield from super().run(entries)

    def take(self, record: Record, entries: list[Entry] | None) -> None:
        if record[2] is _UNREAD:
            [record] = self._stored.records([self.size + 1])
        super().take(record, entries)


def digest_page(page: list[Record]) -> Digested:
    hashes = [sha256(b"\0" + header + signature).hexdigest() for header, signature, _ in page]
    bodies = [body for _, _, body in page]
    if max(map(len, bodies), default=0) <= _LARGE and _are_plain(bodies):
        return Digested(hashes, [sha256(body).hexdigest() for body in bodies])
    return Digested(
        hashes, [sha256(b).hexdigest() if _is_plain(b[SALT_SIZE:]) else None for b in bodies]
    )


def _are_plain(bodies: list[bytes]) -> bool:
    """For small data, a call for each entry costs more than the checks themselves."""
    data = [body[SALT_SIZE:] for body in bodies]
    joined = b"\n".join(data)
    if not all(data) or mentions(joined, ATTACHMENTS_FIELD):
        return False
    if max(map(len, joined.translate(None, _ALL_BUT_OPENERS).split(b"\n"))) > MAX_NESTING:
        return False
    try:
        if not joined.isascii():
            joined.decode()
        return [_reformat(item, indent=-1) for item in data if item[0] == 123] == data  # 123 is {.
    except (ValueError, RecursionError):
        return False


def _is_plain(data: bytes) -> bool:
    if len(data) > _LARGE and _is_plain_in_one_pass(data):
        return True
    return is_stored_form(data) and not mentions(data, ATTACHMENTS_FIELD)


def _is_plain_in_one_pass(data: bytes) -> bool:
    """Large data is mostly text two levels down, as in a tool's input and output. One decoding
    that passes over that text shows its syntax, spacing, depth and fields."""
    try:
        if not data.isascii():
            data.decode()
        fields = _decode_two_levels(data)
    except (ValueError, RecursionError):
        return False
    if "_attachments" in fields or _encode(fields) != data:
        return False
    deeper = []
    for value in fields.values():
        if type(value) is dict:
            deeper += [raw for raw in value.values() if memoryview(raw)[0] in b"[{"]
        elif type(value) is list:
            deeper += [raw for raw in value if memoryview(raw)[0] in b"[{"]
    return not deeper or is_stored_form(b'{"":%s}' % _encode(deeper))  # Two levels down again.


def screened_headers(page: list[Record]) -> list[Header] | None:
    """The page's headers, if each is canonical, with a valid `v`, `id` and times."""
    text = b"\n".join([record[0] for record in page]) + b"\n"
    with suppress(ValueError, RecursionError):
        headers: list[Header] = _decode_headers(text)
        if (
            len(headers) == len(page)
            and _encode_headers(headers) == text
            and {header.v for header in headers} == {VERSION}
            and _are_ids([header.id for header in headers])
            and _are_times([header.recorded_at for header in headers])
            and _are_times([h.occurred_at for h in headers if h.occurred_at != h.recorded_at])
        ):
            return headers
    return None


def _are_ids(ids: list[str]) -> bool:
    text = "".join(ids)
    is_printable = not text.encode().translate(None, _PRINTABLE_ASCII) or text.isprintable()
    return is_printable and all(ids) and max(map(len, ids)) <= MAX_LABEL_LENGTH


def _are_times(times: list[str]) -> bool:
    text = " ".join([*times, ""]).encode()
    return (
        text.translate(_DIGITS_TO_ZERO) == _TIME_SHAPE * len(times)
        and b"T24" not in text
        and all(map(datetime.fromisoformat, times))
    )
