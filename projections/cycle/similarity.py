"""Finds the findings of one file and category that are similar to another.

Two are similar if the Jaccard index of their words is at least 1/2, or 1/4 on the same line.
Comparing each pair is slow for a thousand findings, so a set of findings is an integer with one
bit for each, and one pass over a description counts the words that it shares with all of them.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from loop_ledger.projections.cycle.state import Finding

_WORDS = re.compile(r"[a-z0-9]{3,}").findall


class SimilarityIndex:
    def __init__(self) -> None:
        self._words: list[set[str]] = []
        self._with_word: defaultdict[str, int] = defaultdict(int)
        self._with_size: defaultdict[int, int] = defaultdict(int)
        self._on_line: defaultdict[int | None, int] = defaultdict(int)

    def add(self, finding: Finding) -> None:
        bit = 1 << len(self._words)
        self._words.append(words := _words_of(finding))
        for word in words:
            self._with_word[word] |= bit
        self._with_size[len(words)] |= bit
        if finding.line is not None:
            self._on_line[finding.line] |= bit

    def similar(self, finding: Finding) -> Iterator[tuple[int, float]]:
        """The place and Jaccard index of each similar finding, in the order they were added."""
        words, same_line = _words_of(finding), self._on_line.get(finding.line, 0)
        digits, found = self._count_shared(words), 0
        for size, of_size in self._with_size.items():
            # An index of 1/2 takes a third of the two sizes together, and one of 1/4 a fifth.
            both = len(words) + size
            found |= _at_least(-(-both // 3), digits, of_size)
            found |= _at_least(-(-both // 5), digits, of_size & same_line)
        while found:
            place = (found & -found).bit_length() - 1
            found &= found - 1
            other = self._words[place]
            yield place, len(words & other) / len(words | other) if words else 1.0

    def _count_shared(self, words: set[str]) -> list[int]:
        """Every finding's count in binary: item k is the set whose count has digit k."""
        digits: list[int] = []
        for word in words:
            carry, place = self._with_word.get(word, 0), 0
            while carry:
                if place == len(digits):
                    digits.append(0)
                digits[place], carry = digits[place] ^ carry, digits[place] & carry
                place += 1
        return digits


def _at_least(count: int, digits: list[int], among: int) -> int:
    if not among or count >> len(digits):
        return 0
    enough = among
    for place, digit in enumerate(digits):
        enough = enough & digit if count >> place & 1 else enough | digit
    return enough & among


def _words_of(finding: Finding) -> set[str]:
    return set(_WORDS(finding.description.lower()))
