"""Edits a JSON settings file in place, so that its comments, spacing and spelling stay.

Gemini's settings may hold comments, and loading and dumping any file would reformat it.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import msgspec

Path: TypeAlias = Sequence[str | int]

_STRING = r'"(?:[^"\\]|\\.)*+"'
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_SEPARATORS = re.compile(r"[\s,:]*")
_decoder = json.JSONDecoder()


class _Member(msgspec.Struct):
    key: str | int
    start: int  # Of its key, in an object.
    value_start: int
    end: int


class Document:
    """Raises ValueError unless `text` is JSON, comments aside."""

    def __init__(self, text: str) -> None:
        self._load(text)
        found = re.search(r'^([ \t]+)"', text, re.MULTILINE)
        self._indent = found[1] if found else "  "
        self._newline = "\r\n" if "\r\n" in text else "\n"

    def add(self, path: Path, value: object, key: str | None = None) -> None:
        """Append to the array at `path`, or with a key to the object there."""
        start, end = self._span(path)
        members = list(self._members(start))
        margin = self._newline + self._indent * len(path)
        lines = json.dumps(value, indent=self._indent, ensure_ascii=False)
        lines = "\n" + ("" if key is None else f"{json.dumps(key)}: ") + lines
        added = lines.replace("\n", margin + self._indent)
        filled = len(self.text[: end - 1].rstrip())  # After any comment on the last member.
        closing = "" if "\n" in self.text[filled:end] or members else margin
        comma_at = members[-1].end if members else filled
        before = self.text[:comma_at] + ("," if members else "") + self.text[comma_at:filled]
        self._load(before + added + closing + self.text[filled:])

    def remove(self, path: Path) -> None:
        start, end = self._span(path[:-1])
        members = list(self._members(start))
        member = [m for m in members if m.key == path[-1]][-1]
        text, first = self.text, len(self.text[: member.start].rstrip())
        if self._bare[first - 1] != text[first - 1] and member is members[-1]:
            first = first if "\n" in text[member.end : end] else member.start  # After a comment.
        if member is not members[-1]:
            comma = self._bare.index(",", member.end)
            following = len(text) - len(text[comma + 1 :].lstrip())
            self._load(text[: member.start] + text[member.end : comma] + text[following:])
        elif len(members) > 1:
            comma = self._bare.index(",", members[-2].end)
            self._load(text[:comma] + text[comma + 1 : first] + text[member.end :])
        else:
            inside = text[start + 1 : first] + text[member.end : end - 1]
            self._load(text[: start + 1] + (inside if inside.strip() else "") + text[end - 1 :])

    def _load(self, text: str) -> None:
        # Comments become spaces, so that every offset holds in both texts.
        self._bare = _STRING_OR_COMMENT.sub(
            lambda m: m[0] if m[0][0] == '"' else re.sub(r"[^\n]", " ", m[0]), text
        )
        self.value: Any = json.loads(self._bare)
        self.text = text

    def _span(self, path: Path) -> tuple[int, int]:
        start, end = self._skip(0), len(self._bare.rstrip())
        for key in path:
            member = [m for m in self._members(start) if m.key == key][-1]
            start, end = member.value_start, member.end
        return start, end

    def _members(self, start: int) -> Iterator[_Member]:
        at, number = self._skip(start + 1), 0
        while self._bare[at] not in "]}":
            key: str | int = number
            value_start = at
            if self._bare[start] == "{":
                key, after_key = _decoder.raw_decode(self._bare, at)
                value_start = self._skip(after_key)
            end = _decoder.raw_decode(self._bare, value_start)[1]
            yield _Member(key, at, value_start, end)
            at, number = self._skip(end), number + 1

    def _skip(self, at: int) -> int:
        match = _SEPARATORS.match(self._bare, at)
        return match.end() if match else at
