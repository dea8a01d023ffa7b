"""Finds a text in the verified history, and gives the newest hits with their context."""

import heapq
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate, islice
from operator import attrgetter
from typing import Final

import msgspec

from ledger.errors import InputError
from ledger.format.entry import Entry
from ledger.vocabulary.session import ToolRequested
from loop_ledger.queries.audit.history import History
from loop_ledger.queries.origins import Histories
from loop_ledger.queries.search.index import Index, Place
from loop_ledger.queries.search.texts import Text, is_observed, texts_of
from loop_ledger.queries.sessions import session_named

KINDS: Final = ("prompt", "reply", "command", "input", "output", "finding", "attachment", "other")
DEFAULT_LIMIT: Final = 20
_CONTEXT: Final = 120  # Characters on each side of a match.
_BLOCK: Final = 1 << 16


class Hit(msgspec.Struct, omit_defaults=True):
    """The first match in one entry."""

    seq: int
    occurred_at: str
    stream: str
    type: str
    actor: str
    kind: str  # One of KINDS.
    field: str  # The field of the data that holds it, or the attachment's name.
    before: str
    match: str
    after: str
    ledger: str | None = None  # Its name in a team.


class Found(msgspec.Struct):
    """What `ledger search --json` prints."""

    hits: list[Hit]  # Newest first, by when they occurred.
    limit: int
    more: bool  # The limit left older hits out.


def search(
    histories: Histories,
    text: str,
    *,
    kind: str | None = None,
    session: str | None = None,
    limit: int = DEFAULT_LIMIT,
) -> Found:
    """Finds `text` as it is written, whatever its case. `session` is an id, or its start."""
    if not text.strip():
        raise InputError("the text to find is empty. Give a word or a phrase.")
    if kind is not None and kind not in KINDS:
        raise InputError(f"there is no kind of text {kind!r}. Choose from {', '.join(KINDS)}.")
    if limit < 1:
        raise InputError(f"the limit is {limit}. Give 1 or more.")
    stream = None if session is None else session_named(histories, session).account.stream
    searches = [
        _Search(history, ledger, text.casefold(), kind).hits(stream)
        for ledger, history in histories.items()
    ]
    newest_first = heapq.merge(*searches, key=attrgetter("occurred_at"), reverse=True)
    hits = list(islice(newest_first, limit + 1))
    return Found(hits[:limit], limit, more=len(hits) > limit)


class _Search(msgspec.Struct):
    """One search in one history."""

    history: History
    ledger: str | None
    folded: str
    kind: str | None

    def hits(self, stream: str | None) -> Iterator[Hit]:
        repeats = _Repeats()
        for entry in self.history.entries(place.seq for place in self._candidates(stream)):
            if (text := self._matching_text(entry)) and not repeats.is_repeat(entry, text):
                yield self._hit(entry, text)

    def _candidates(self, stream: str | None) -> Iterable[Place]:
        """Returns the entries that may match, newest first."""
        file = self.history.settle().file
        if file is None or stream is not None:
            return self._scan(self.history.seqs_after(0, stream))
        suggested, unindexed = Index(self.history, file).look_up(self.folded, self.kind)
        return heapq.merge(suggested, self._scan(unindexed), reverse=True)

    def _scan(self, seqs: Iterable[int]) -> list[Place]:
        headers = (each.header for each in self.history.entries(seqs) if self._matching_text(each))
        return sorted((Place(header.occurred_at, header.seq) for header in headers), reverse=True)

    def _matching_text(self, entry: Entry) -> Text | None:
        for each in texts_of(entry, self.history):
            if self.kind in (None, each.kind) and self.folded in each.text.casefold():
                return each
        return None

    def _hit(self, entry: Entry, found: Text) -> Hit:
        header = entry.header
        start, end = _span_of(self.folded, found.text)
        return Hit(
            seq=header.seq,
            occurred_at=header.occurred_at,
            stream=header.stream,
            type=header.type,
            actor=header.actor,
            kind=found.kind,
            field=found.field,
            before=found.text[max(start - _CONTEXT, 0) : start],
            match=found.text[start:end],
            after=found.text[end : end + _CONTEXT],
            ledger=self.ledger,
        )


class _Repeats:
    """A call's request and result both hold its command, and a transcript repeats the hooks.

    So a text is a hit in a session as many times as the fullest of these four records has it.
    """

    def __init__(self) -> None:
        self._counts: defaultdict[tuple[str, str, int], Counter[tuple[str, bool]]]
        self._counts = defaultdict(Counter)

    def is_repeat(self, entry: Entry, found: Text) -> bool:
        if not is_observed(entry):
            return False
        counts = self._counts[entry.header.stream, found.kind, hash(found.text)]
        shown = max(counts.values(), default=0)
        record = (entry.role, entry.header.type == ToolRequested.TYPE)
        counts[record] += 1
        return counts[record] <= shown


def _span_of(folded: str, text: str) -> tuple[int, int]:
    """Finds the first match. Folding makes some letters longer, as ß becomes ss."""
    start = text.casefold().index(folded)
    return _letter_at(text, start), _letter_at(text, start + len(folded) - 1) + 1


def _letter_at(text: str, offset: int) -> int:
    """Says which letter of `text` an offset in its folded form comes from."""
    start = 0
    while (length := len(text[start : start + _BLOCK].casefold())) <= offset:
        start += _BLOCK
        offset -= length
    ends = accumulate(len(letter.casefold()) for letter in text[start : start + offset + 1])
    return start + bisect_right(list(ends), offset)
