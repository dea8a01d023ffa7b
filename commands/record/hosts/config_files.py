"""Reads and edits a host's settings files, and leaves all else in them as the user wrote it."""

import codecs
import json
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import msgspec

from ledger.errors import InputError
from ledger.files.atomic import write_whole
from ledger.files.encodings import read_utf8

KeyPath: TypeAlias = Sequence[str | int]

_MAX_SIZE = 16 << 20
_STRING = r'"(?:[^"\\]|\\.)*+"'
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_SEPARATORS = re.compile(r"[\s,:]*")
_decoder = json.JSONDecoder()


class SettingsError(InputError):
    """A host's settings cannot be used as they are."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}. Fix it; nothing was changed.")
        self.cause = cause


class FileChange(msgspec.Struct):
    """An edit that is worked out, and not yet saved."""

    path: str
    before: str
    after: str  # Empty if the file is to go.

    @property
    def is_needed(self) -> bool:
        return self.before != self.after

    def diff(self) -> list[str]:
        import difflib

        before = self.before.expandtabs(4).splitlines()
        after = self.after.expandtabs(4).splitlines()
        return list(difflib.unified_diff(before, after, self.path, self.path, n=1, lineterm=""))

    def save(self) -> None:
        """Write the file whole, with the mode and byte-order mark that it had."""
        if not self.is_needed:
            return
        real = os.path.realpath(self.path)  # Dotfiles are often links into a repository.
        if not self.after and not os.path.islink(self.path):
            os.unlink(real)
            return
        content = self.after.encode()
        if not content and self.path.endswith(".json"):
            content = b"{}\n"
        if not os.path.exists(real):
            os.makedirs(os.path.dirname(real), exist_ok=True)
            write_whole(real, content)
            return
        with open(real, "rb") as file:
            mode = os.fstat(file.fileno()).st_mode & 0o777
            if file.read(3) == codecs.BOM_UTF8:
                content = codecs.BOM_UTF8 + content
        write_whole(real, content, mode)
        os.chmod(real, mode)  # The umask may have taken some of it away.


def read_text(path: str) -> str:
    """The text of a settings file, which is empty if there is no such file."""
    try:
        with open(path, "rb") as file:
            return read_utf8(file, _MAX_SIZE, "it is too large").decode()
    except FileNotFoundError:
        return ""
    except (OSError, ValueError, InputError) as error:
        raise SettingsError(f"cannot read {path} ({error})") from None


def parse_json(path: str, text: str) -> "JsonDocument":
    """Parse the text of the settings at `path`."""
    try:
        document = JsonDocument(text if text.strip() else "{}\n")
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} is not valid JSON ({error})") from None
    if not isinstance(document.value, dict) or type(document.value.get("hooks", {})) is not dict:
        raise SettingsError(f"{path} and its `hooks` must be objects")
    return document


class _Member(msgspec.Struct):
    key: str | int
    start: int  # Of its key, in an object.
    value_start: int
    end: int


class JsonDocument:
    """JSON text that is edited in place, so that its comments, spacing and spelling stay.

    Raises ValueError unless the text is JSON, comments aside.
    """

    def __init__(self, text: str) -> None:
        self._load(text)
        found = re.search(r'^([ \t]+)"', text, re.MULTILINE)
        self._indent = found[1] if found else "  "
        self._newline = "\r\n" if "\r\n" in text else "\n"

    def prune(self, path: KeyPath) -> None:
        """Remove what is at `path`, with whatever held nothing else."""
        while len(path) > 1 and len(self.at(path[:-1])) == 1:
            path = path[:-1]
        self.remove(path)

    def at(self, path: KeyPath) -> Any:
        value = self.value
        for key in path:
            value = value[key]
        return value

    def text_unless_bare(self, bare: object) -> str:
        """The text, or nothing if it holds no more than `bare` and no comment."""
        return "" if self.value in ({}, bare) and self._bare == self.text else self.text

    def add(self, path: KeyPath, value: object, key: str | None = None) -> None:
        """Append to the array at `path`, or with a key to the object there."""
        start, end = self._span(path)
        members = list(self._members(start))
        margin = self._newline + self._indent * len(path)
        lines = json.dumps(value, indent=self._indent, ensure_ascii=False)
        if key is not None:
            lines = f"{json.dumps(key)}: {lines}"
        added = f"\n{lines}".replace("\n", margin + self._indent)
        filled = len(self.text[: end - 1].rstrip())  # After any comment on the last member.
        before = self.text[:filled]
        if members:
            comma_at = members[-1].end
            before = f"{before[:comma_at]},{before[comma_at:]}"
        elif "\n" not in self.text[filled:end]:
            added += margin
        self._load(before + added + self.text[filled:])

    def remove(self, path: KeyPath) -> None:
        start, end = self._span(path[:-1])
        members = list(self._members(start))
        member = [m for m in members if m.key == path[-1]][-1]
        text = self.text
        first = len(text[: member.start].rstrip())
        follows_comment = self._bare[first - 1] != text[first - 1]
        if follows_comment and "\n" not in text[member.end : end]:
            first = member.start  # The comment keeps the end of its line.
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
        self._bare = _STRING_OR_COMMENT.sub(_blank_comment, text)
        self.value: Any = json.loads(self._bare)
        self.text = text

    def _span(self, path: KeyPath) -> tuple[int, int]:
        start = self._skip(0)
        end = len(self._bare.rstrip())
        for key in path:
            member = [m for m in self._members(start) if m.key == key][-1]
            start = member.value_start
            end = member.end
        return start, end

    def _members(self, start: int) -> Iterator[_Member]:
        at = self._skip(start + 1)
        number = 0
        while self._bare[at] not in "]}":
            key: str | int = number
            value_start = at
            if self._bare[start] == "{":
                key, after_key = _decoder.raw_decode(self._bare, at)
                value_start = self._skip(after_key)
            end = _decoder.raw_decode(self._bare, value_start)[1]
            yield _Member(key, at, value_start, end)
            at = self._skip(end)
            number += 1

    def _skip(self, at: int) -> int:
        match = _SEPARATORS.match(self._bare, at)
        return match.end() if match else at


def _blank_comment(found: re.Match[str]) -> str:
    return found[0] if found[0].startswith('"') else re.sub(r"[^\n]", " ", found[0])
