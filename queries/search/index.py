"""An index of the words in a ledger, which tells a search what entries it need not read.

Each full page of entries has two rows in `resume.db`, which never change: its words, and the
entries that hold each word. So the index is as private as the store, and is discarded with it
after a redaction. It only suggests entries: the search reads and checks each one itself.
"""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from string import ascii_letters, digits, punctuation
from typing import Final, NamedTuple, TypeVar
from zlib import crc32

import msgspec

from loop_ledger.queries.audit.connections import share_work
from loop_ledger.queries.audit.history import History
from loop_ledger.queries.audit.store import StoreFile, UnusableStoreError
from loop_ledger.queries.search.texts import texts_of

PAGE: Final = 1024
# A word is a run of letters, or a run of punctuation. Each table turns all else into spaces.
_LETTERS: Final = (ascii_letters + digits).encode() + bytes(range(128, 256))
_TABLES: Final = [
    bytes(byte if byte in kept else ord(" ") for byte in range(256))
    for kept in (_LETTERS, punctuation.encode())
]


class Place(NamedTuple):
    """An entry, in a form that sorts by time."""

    occurred_at: str
    seq: int


class _Words(msgspec.Struct, array_like=True):
    latest: str  # The latest time in the page.
    words: bytes  # Each stands between spaces.


class _Holders(msgspec.Struct, array_like=True):
    times: list[str]  # Of each entry.
    by_word: list[bytes]  # For each word, an array of positions in the page.


_Row = TypeVar("_Row", _Words, _Holders)


class Index:
    """Adds the pages that it lacks, if the folder can be written to."""

    def __init__(self, history: History, file: StoreFile) -> None:
        self._history = history
        self._file = file

    def look_up(self, folded: str, kind: str | None) -> tuple[Iterator[Place], list[int]]:
        """Returns the entries that may hold the text, newest first, and those not indexed."""
        patterns = _patterns_of(folded) + ([b" %s " % _kind_word(kind)] if kind else [])
        latest_by_page = {}
        unindexed: list[int] = []
        size = self._history.basis.size
        for page, row in self._words_by_page(size // PAGE):
            if row is None:
                unindexed += _seqs_in(page)
            elif all(pattern in row.words for pattern in patterns):
                latest_by_page[page] = row.latest
        unindexed += range(size // PAGE * PAGE + 1, size + 1)
        return self._newest_first(latest_by_page, patterns), unindexed

    def _words_by_page(self, pages: int) -> Iterator[tuple[int, _Words | None]]:
        missing = []
        for page in range(pages):
            row = self._read(_Words, page)
            if row is None and self._file.is_writable:
                missing.append(page)
            else:
                yield page, row
        if missing:
            self._add(missing)
            yield from ((page, self._read(_Words, page)) for page in missing)

    def _newest_first(
        self, latest_by_page: dict[int, str], patterns: list[bytes]
    ) -> Iterator[Place]:
        """Opens a page only when its turn may have come. An import can put old entries last."""
        waiting: list[Place] = []
        for page in sorted(latest_by_page, key=latest_by_page.__getitem__, reverse=True):
            while waiting and waiting[-1].occurred_at > latest_by_page[page]:
                yield waiting.pop()
            waiting += self._places_in(page, patterns)
            waiting.sort()
        yield from reversed(waiting)

    def _places_in(self, page: int, patterns: list[bytes]) -> list[Place]:
        seqs = _seqs_in(page)
        row = self._read(_Words, page)
        holders = self._read(_Holders, page)
        if row is None or holders is None:
            if self._file.is_writable:
                raise UnusableStoreError
            row, holders = self._rows_of(page)
        positions = set(range(PAGE))
        for pattern in patterns:
            arrays = [holders.by_word[number] for number in _words_with(pattern, row.words)]
            positions.intersection_update(array("H", b"".join(arrays)))
            if not positions:
                break
        return [Place(holders.times[at], seqs[at]) for at in positions]

    def _add(self, pages: list[int]) -> None:
        store = self._history.settle()
        store.load_hashes()
        checks = self._history.source.checks
        made = share_work(self._rows_of, pages, may_fork=checks.may_fork and len(pages) > 2)
        with closing(made), checks.progress("Indexing", len(pages)) as advance:
            for done, (page, rows) in enumerate(zip(pages, made, strict=True), 1):
                self._file.write(store.root, [self._packed(row, page) for row in rows])
                advance(done)

    def _rows_of(self, page: int) -> tuple[_Words, _Holders]:
        times = []
        holders: defaultdict[bytes, array[int]] = defaultdict(partial(array, "H"))
        for position, entry in enumerate(self._history.entries(_seqs_in(page))):
            times.append(entry.header.occurred_at)
            texts = list(texts_of(entry, self._history))
            distinct = " ".join({each.text for each in texts})
            words = set(b" ".join(_spaced(distinct.casefold())).split())
            words.update(_kind_word(kind) for kind in {each.kind for each in texts})
            for word in words:
                holders[word].append(position)
        by_word = [positions.tobytes() for positions in holders.values()]
        return _Words(max(times), b" %s " % b" ".join(holders)), _Holders(times, by_word)

    def _packed(self, row: _Words | _Holders, page: int) -> tuple[str, bytes]:
        name = _name_of(type(row), page)
        content = msgspec.msgpack.encode(row)
        return name, self._checksum(name, page, content) + content

    def _read(self, shape: type[_Row], page: int) -> _Row | None:
        name = _name_of(shape, page)
        try:
            saved = self._file.read(name)
        except UnusableStoreError:
            if self._file.is_writable:
                raise
            return None
        content = saved[4:]
        if saved[:4] != self._checksum(name, page, content):
            return None
        return msgspec.msgpack.decode(content, type=shape)

    def _checksum(self, name: str, page: int, content: bytes) -> bytes:
        """It also covers what the row was made from, so that a stale one fails it."""
        basis = self._history.basis
        made_from = name + basis.code + basis.trust + self._history.hash_at(_seqs_in(page)[-1])
        return crc32(content, crc32(made_from.encode())).to_bytes(4)


def _name_of(shape: type, page: int) -> str:
    return f"search{shape.__name__}/{page}"


def _seqs_in(page: int) -> range:
    return range(page * PAGE + 1, (page + 1) * PAGE + 1)


def _spaced(text: str) -> list[bytes]:
    """Returns the text with only its letters, and with only its punctuation."""
    encoded = text.encode(errors="surrogatepass")
    return [encoded.translate(table) for table in _TABLES]


def _kind_word(kind: str) -> bytes:
    """An entry that has a text of this kind is listed under this word, which no text can hold."""
    return b":" + kind.encode()


def _patterns_of(folded: str) -> list[bytes]:
    """Returns each word with the spaces beside it. The first and last may be parts of words."""
    patterns = set()
    for spaced in _spaced(folded):
        for word in re.finditer(rb"[^ ]+", spaced):
            patterns.add(spaced[max(word.start() - 1, 0) : word.end() + 1])
    return sorted(patterns, key=len, reverse=True)  # A long one is likely to be rare.


def _words_with(pattern: bytes, words: bytes) -> Iterator[int]:
    """Yields the number of each word in which the pattern is found."""
    spaces = 0
    counted_to = 0
    at = words.find(pattern)
    while at >= 0:
        spaces += words.count(b" ", counted_to, at + 1)
        counted_to = at + 1
        yield spaces - 1
        at = words.find(pattern, words.index(b" ", at + 1))
