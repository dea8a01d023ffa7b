"""Matches paths against patterns that are written as in `.gitignore`.

A gitignore library would not do. Here the path may be a shell's wildcard itself, as in
`cat ~/.aws/*`, or a folder that holds what the pattern names, as in `mv .codex off`. And an agent
chooses the path, so matching must not backtrack, as a regular expression can for seconds.
"""

import re
from fnmatch import fnmatchcase
from functools import lru_cache

import msgspec

_ANY_DEPTH = "**"
HOME = re.compile(r"^(\$HOME|\$\{HOME\}|/root|(\w:)?/(home|[Uu]sers)/[^/]+)(?=/|$)")


class Glob(msgspec.Struct, frozen=True):
    parts: tuple[str, ...]

    def matches(self, path: str) -> bool:
        """Tell whether it names a path, or a folder above. A path is from the top, or absolute."""
        return any(len(self.parts) in _reached(self.parts, form) for form in _forms(path))

    @property
    def is_anywhere(self) -> bool:
        return self.parts[0] == _ANY_DEPTH

    def in_lower_case(self) -> "Glob":
        return Glob(tuple(part.lower() for part in self.parts))

    def lies_in(self, folder: str) -> bool:
        """Tell whether it names something inside the folder, by that folder's own name."""
        reached = {at for form in _forms(folder) for at in _reached(self.parts, form)}
        if self.is_anywhere:
            return max(reached) > 1 and "*" not in self.parts[1]
        return bool(reached)


def parse_glob(text: str) -> Glob:
    """Raise ValueError, with the cause, for a text that could never match as its author meant."""
    if text.startswith("!"):
        raise ValueError("it starts with `!`; list exceptions under `except`")
    if "{" in text or "\\" in text:
        raise ValueError("it has a brace or a backslash; list each path, with `/` between folders")
    parts = [part for part in text.split("/") if part not in ("", ".")]
    if not text.strip() or not parts or ".." in parts:
        raise ValueError("it names no path from the repository's top")
    if "/" not in text.rstrip("/"):
        parts.insert(0, _ANY_DEPTH)
    elif text.startswith("/") and HOME.match(text):
        raise ValueError("it names one person's home; start it with `~/`")
    return Glob(tuple(parts))


@lru_cache(maxsize=4096)
def _forms(path: str) -> tuple[tuple[str, ...], ...]:
    """Split a path into names: as it is, and with a home folder spelled as `~`."""
    spellings = {path, HOME.sub("~", path)}
    return tuple(tuple(filter(None, spelling.split("/"))) for spelling in spellings)


def _reached(parts: tuple[str, ...], names: tuple[str, ...]) -> set[int]:
    """Return how many of the parts the names can have used up. Stop once they have used all."""
    states = _past_any_depth(parts, {0})
    for name in names:
        following = set()
        for at in states:
            if at == len(parts) or parts[at] == _ANY_DEPTH:
                following.add(at)
            elif _fits(name, parts[at], at > 0 and parts[at - 1] != _ANY_DEPTH):
                following.add(at + 1)
        states = _past_any_depth(parts, following)
        if not states or len(parts) in states:
            break
    return states


def _past_any_depth(parts: tuple[str, ...], states: set[int]) -> set[int]:
    for at, part in enumerate(parts):
        if part == _ANY_DEPTH and at in states:
            states.add(at + 1)
    return states


def _fits(name: str, part: str, is_in_named_folder: bool) -> bool:
    """Match one name, which may be a shell's wildcard, as in `cat .env*`."""
    if fnmatchcase(name, part):
        return True
    if is_in_named_folder and "*" in name:
        is_hidden = part.startswith(".") and not name.startswith(".")
        return not is_hidden and fnmatchcase(part, name)
    return "*" in name and part == name.strip("*")
