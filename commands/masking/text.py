"""Prepares a text for quick searches, and finds where a value in it ends."""

import re
import string
from functools import cache

MASK = "[masked]"
Span = tuple[int, int]

_IN_WORD = (string.ascii_letters + string.digits + "_-").encode()
_OUTLINE = bytes(ord("w" if byte in _IN_WORD else " ") for byte in range(256))
_MAX_NAME = 80
_MAX_LOOK_BACK = 300

QUOTE = r"""\\{0,7}["'`]"""
# What ends a command, a URL's parameter or a part of a connection string.
_OPERATOR = r"&&|\|\||[;|&](?:\s|\Z|[\w.-]{1,64}+[= ])|\$\(|\\{1,16}+[nr]|\x1b|\\u001b"
WORD = rf"""(?:(?!{_OPERATOR}|{QUOTE}|[,)}}\]]{{1,64}}+(?:[\s;]|\Z))\S)++"""
REST_OF_LINE = rf"{WORD}(?: ++(?![#<>]|\d>){WORD})*+"
_OPENING = (
    r"""(?:[bfruEN$@]{1,2}(?=\\*["']))?"""
    r"""(?P<quote>(?P<escapes>\\{0,7})(?P<mark>["'`])(?:(?:(?P=escapes)(?P=mark)){2})?)"""
)
_MAX_QUOTED = 8000

_REFERENCE = (
    r"\$(?:[A-Z_][A-Z0-9_]*|[a-z_]+|\d|env:\w+|\{[\w.]+(?::?\?.*|:?-)?\}?)|\$?\{\{.*|%\w+%|%s"
    r"|[#$]?\{[A-Za-z_.]+\}?|<[A-Za-z_ -]+>|\[masked\]?|[*.…?]+|op://.*"
)
_KEYWORD = (
    r"(?i:true|false|yes|no|on|off|null|none|nil|undefined|read|write|inherit|include|omit"
    r"|same-origin|required|optional|enabled|disabled|bearer|basic)"
)
_PATH = (
    r"[A-Za-z]:[/\\].*|/(?:Users|home)/.*|(?:~|\.{0,2})/[a-z0-9_./-]*"
    r"|[a-z_./-]+(?:/|\.(?:ya?ml|json|toml|env|txt|log|conf|pem|py|[jt]s))"
)
_HARMLESS = rf"{_REFERENCE}|{_KEYWORD}|{_PATH}|\W{{1,3}}"


class Text:
    """A text with two copies that are quick to search.

    `lowered` and `outline` have one byte for each character, so positions carry over.
    """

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
        """Return the line up to here. One that ends in a backslash goes on, as in a shell."""
        before = self.whole[max(0, at - _MAX_LOOK_BACK) : at]
        return before.replace("\\\n", " ").rpartition("\n")[2]


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


def is_harmless(value: str) -> bool:
    """Whether it is a keyword or a path, or only says where the secret is."""
    return len(value) < 200 and compiled(_HARMLESS).fullmatch(value) is not None


def looks_made_up(value: str) -> bool:
    """Whether it is one word that reads neither as language nor as a name in a program."""
    if (
        len(value) < 6
        or " " in value
        or compiled(r"[A-Z]+(?:_[A-Z0-9]+)+|\w+://.*").fullmatch(value)
    ):
        return False
    return any(map(str.isdigit, value)) and any(map(str.isalpha, value))


def is_quoted(text: Text, at: int) -> bool:
    return compiled(_OPENING).match(text.whole, at) is not None


def value_at(text: Text, at: int, bare: str = WORD) -> Span | None:
    """Find the string or word that starts here, without its quotes, unless it is harmless."""
    span = _quoted(text, at) if is_quoted(text, at) else _bare(text, at, bare)
    if span is None:
        return None
    start, end = span
    if default := compiled(r"\$\{\w{1,80}+(?::?[-=]|:(?!\?))([^}\s$]{1,200}+)").match(
        text.whole, start
    ):
        start, end = default.span(1)
    return None if is_harmless(text.whole[start : min(end, start + 200)]) else (start, end)


def _bare(text: Text, at: int, pattern: str) -> Span | None:
    found = compiled(pattern).match(text.whole, at)
    return found.span() if found else None


def _quoted(text: Text, at: int) -> Span | None:
    whole = text.whole
    opening = compiled(_OPENING).match(whole, at)
    assert opening
    quote = opening["quote"]
    start = opening.end()
    is_triple = quote.count(opening["mark"]) == 3
    if not is_triple and _closes_a_string(text, quote, start):
        return None
    if quote == "`" and whole[at - 1 : at] == "=" and whole[at - 2 : at - 1] != " ":
        return None  # A shell runs this.
    escaped = quote.replace("\\", "\\\\")
    inside = r"[\s\S]" if is_triple else r"[^\n]"
    skipped = rf"{opening['escapes'] * 4}\\\\|{opening['escapes'] * 2}\\{escaped}"
    body = compiled(rf"(?:{skipped}|(?!{escaped}){inside}){{0,{_MAX_QUOTED}}}+").match(whole, start)
    assert body
    end = body.end()
    if not whole.startswith(quote, end):
        return _bare(text, start, REST_OF_LINE)
    if not quote.endswith("'") and (command := whole.find("$(", start, end)) >= 0:
        end = command
    return (start, end) if start < end else None


def _closes_a_string(text: Text, quote: str, after: int) -> bool:
    """Whether this quote ends a string that began earlier, as in `grep "password:" config`."""
    following = text.whole[after : after + 1]
    if following.isspace():
        return True
    is_inside = text.line_before(after).count(quote) % 2 == 0
    return is_inside and following in ";|&),+]}>.*/:"
