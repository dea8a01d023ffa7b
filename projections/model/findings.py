"""The life of a finding, in a review loop or a findings cycle, and how one is recognised again."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Final

import msgspec

OPEN: Final = "open"
FIXED: Final = "fixed"
DISPUTED: Final = "disputed"
WITHDRAWN: Final = "withdrawn"
NIT: Final = "nit"

NEAR: Final = 25  # Lines by which the fixes of a round commonly move code.
_WORDS = re.compile(r"\w+").findall
_FILLERS = frozenset(
    _WORDS("a an and are as at be by for from in is it its not of on or still that the to with")
)


class Life(msgspec.Struct, kw_only=True, gc=False):
    """One finding, from the entry that raised it to the one that closed it. A cycle is a round."""

    seq: int
    at: str
    id: str
    severity: str  # The gravest that it has had.
    blocking: bool  # Whether it ever blocked the merge.
    file: str | None
    line: int | None  # The latest.
    title: str  # As first worded.
    body: str  # Its whole text, in every wording.
    reviewer: str  # Who raised it.
    first_round: int
    last_round: int  # The last that reported it.
    disposition: str
    closed_seq: int | None
    closed_at: str | None
    closed_commit: str | None  # The one that was reviewed then.


class Progress(msgspec.Struct, gc=False):
    """What a round of a loop left standing, in a cycle's terms, and what it changed."""

    critical: int  # Those that block.
    warning: int
    info: int  # The P3s.
    resolved: int
    new: int
    persistent: int

    @property
    def score(self) -> float:
        return convergence_score(self.resolved, self.new, self.persistent)


def convergence_score(resolved: int, new: int, persistent: int) -> float:
    if moved := resolved + new:
        return round(resolved / moved, 2)
    return 0.0 if persistent else 1.0


def convergence_status(score: float) -> str:
    if score > 0.8:
        return "converging"
    if score >= 0.5:
        return "stalling"
    return "diverging" if score > 0 else "stuck"


def whole_text(title: str, body: str | None, **labelled: str | None) -> str:
    """Join what a reviewer wrote about a finding, and leave out what is said twice."""
    text = body if body and title in body else "\n".join(filter(None, (title, body)))
    for label, part in labelled.items():
        if part and part not in text:
            text += f"\n{label}: {part}"
    return text


def every_wording(texts: Iterable[tuple[int, str]], unit: str) -> str:
    """Join a finding's first text and each later one that adds to it, given with their rounds."""
    whole = ""
    for number, text in texts:
        if text not in whole:
            whole += f"\n\n{unit} {number}: {text}" if whole else text
    return whole


class WordIndex:
    """Compares a set of words with many others, without going through every pair."""

    def __init__(self, sets: Iterable[set[str]] = ()) -> None:
        self._sizes: list[int] = []
        self._places_of_word: defaultdict[str, list[int]] = defaultdict(list)
        for words in sets:
            self.add(words)

    def add(self, words: set[str]) -> None:
        for word in words:
            self._places_of_word[word].append(len(self._sizes))
        self._sizes.append(len(words))

    def overlaps(self, words: set[str]) -> dict[int, float]:
        """Map the place of each set that shares a word to the Jaccard index of the two."""
        counts = Counter(chain.from_iterable(self._places_of_word[word] for word in words))
        return {
            place: shared / (len(words) + self._sizes[place] - shared)
            for place, shared in counts.items()
        }


def words_of(title: str) -> set[str]:
    return set(_WORDS(title.casefold())) - _FILLERS or {title}


class Mention(msgspec.Struct, gc=False):
    """What one review says of a finding, as far as it tells that finding from others."""

    file: str | None
    line: int | None
    title: str

    @property
    def words(self) -> set[str]:
        return words_of(self.title)

    def may_be(self, other: "Mention") -> bool:
        """Whether nothing speaks against a reviewer's word that the two are one finding."""
        if self.file and other.file and self.file != other.file:
            return False
        is_elsewhere = None not in (self.line, other.line) and self.line != other.line
        return not is_elsewhere or bool(self.words & other.words)


def recognise(earlier: Sequence[Mention], mentions: Sequence[Mention]) -> dict[int, int]:
    """Map the place of each mention that repeats an earlier finding to the place of that finding.

    The likest pairs go first, and nothing is in two pairs.
    """
    index = WordIndex(old.words for old in earlier)
    matches = []
    for position, new in enumerate(mentions):
        for place, overlap in index.overlaps(new.words).items():
            old = earlier[place]
            if old.file and new.file and old.file != new.file:
                continue
            distance = NEAR if old.line is None or new.line is None else abs(old.line - new.line)
            if overlap >= _overlap_needed(distance):
                matches.append((-overlap, distance, place, position))
    pairs: dict[int, int] = {}
    taken = set()
    for *_, place, position in sorted(matches):
        if position not in pairs and place not in taken:
            pairs[position] = place
            taken.add(place)
    return pairs


def _overlap_needed(distance: int) -> float:
    if distance == 0:
        return 0.25
    return 0.5 if distance <= NEAR else 2 / 3
