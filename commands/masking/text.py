"""A text prepared for quick searches."""

import re
import string
from functools import cache

Span = tuple[int, int]

_IN_WORD = (string.ascii_letters + string.digits + "_-").encode()
_OUTLINE = bytes(ord("w" if byte in _IN_WORD else " ") for byte in range(256))
_MAX_NAME = 80
_MAX_LOOK_BACK = 300


class Text:
    """`lowered` and `outline` have one byte for each character, so positions carry over."""

    __slots__ = ("lowered", "outline", "whole")

    def __init__(self, whole: str) -> None:
        plain = whole.encode("ascii", "replace")
        self.whole = whole
        self.lowered = plain.lower()
        self.outline = plain.translate(_OUTLINE)  # `w` for what a word is made of, else a space.

    def word_at(self, at: int) -> Span:
        earliest = max(0, at - _MAX_NAME)
        start = self.outline.rfind(b" ", earliest, at) + 1
        end = self.outline.find(b" ", at, at + _MAX_NAME)
        return max(start, earliest), end if end >= 0 else min(at + _MAX_NAME, len(self.whole))

    def line_before(self, at: int) -> str:
        """A line that ends in a backslash goes on, as in a shell."""
        before = self.whole[max(0, at - _MAX_LOOK_BACK) : at]
        return before.replace("\\\n", " ").rpartition("\n")[2]


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)
