"""Tells which place a path or a folder in a call stands for.

Replay has only the record to go by. The guard can ask the disk as well.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from loop_ledger.projections.session.paths import from_top
from loop_ledger.projections.session.shell.command import resolve_path
from loop_ledger.projections.session.state import Call

_TEMPORARY = re.compile(
    r"^(?:(?:/private)?(?:/tmp|/var/tmp|/var/folders/[^/]+/[^/]+/T)"
    r"|\$TMPDIR|\$\{TMPDIR[^}]*\}|\$\(mktemp[^)]*\))(?=/|$)"
)
_BRACES = re.compile(r"(?<!\$)\{([^{}]*,[^{}]*)\}")
_MOST_EXPANDED = 64


class Tree(NamedTuple):
    """What is known of a working tree, for telling where a push from it lands."""

    top: str
    branch: str | None
    settings: Mapping[str, str] = {}  # Git's.
    branches: Sequence[str] | None = None  # The local ones.


class Disk(Protocol):
    """Answers for the files as they are before a call. Its arguments are absolute, or from `~`."""

    def files_at(self, path: str, *, follows_link: bool) -> list[str]:
        """Return the real paths that a path or wildcard names, from the top of their own tree.

        One that lies in no working tree of the session's repository is absolute.
        """

    def tree_at(self, folder: str) -> Tree | None: ...


class Places:
    """Spells the paths of one call from the repository's top, unless they lie outside it."""

    def __init__(self, call: Call, top: str | None, disk: Disk | None = None) -> None:
        self.top = top
        self._call = call
        self._disk = disk
        self._cwd = call.where.cwd or top or ""

    def spelled(self, path: str) -> str:
        if path.startswith("$"):
            return path
        whole = from_top(path, self._cwd, self.top)
        if self.top and self._call.where.ignores_case:
            inside = f"{self.top.lower()}/"
            whole = whole[len(inside) :] if whole.lower().startswith(inside) else whole
        return "." if whole == self.top else whole

    def names_of(self, path: str, *, follows_link: bool = True) -> list[str]:
        """Return each name of what a word stands for: as it is written, and as it is on disk."""
        names = []
        for each in _expanded(path):
            names.append(self.spelled(each))
            if self._disk and "$" not in each:
                names += self._disk.files_at(self._absolute(each), follows_link=follows_link)
        return list(dict.fromkeys(names))

    def as_throwaway(self, name: str) -> str | None:
        """Spell from `/tmp` what lies in a temporary folder, apart from the project's own there."""
        path, is_temporary = _TEMPORARY.subn("/tmp", name)
        if not is_temporary:
            return None
        own = _TEMPORARY.sub("/tmp", self.top or self._cwd).split("/")[:3]
        is_projects = own[:2] == ["", "tmp"] and path.split("/")[:3] in (own, own[:2])
        return None if is_projects and not name.startswith("$") else path

    def tree_at(self, folder: str) -> Tree | None:
        if self._disk:
            return None if "$" in folder else self._disk.tree_at(self._absolute(folder))
        # The record tells of one tree. Any other folder may be another repository or worktree.
        call = self._call
        recorded = call.git_before and call.git_before.top
        whole = self._absolute(folder)
        is_at_start = whole in (self._cwd, self.top)
        is_known = whole == recorded or (is_at_start and f"{whole}/".startswith(recorded or ""))
        return Tree(recorded or "", call.where.branch) if is_known else None

    def _absolute(self, path: str) -> str:
        return resolve_path(self._cwd, path)


def _expanded(word: str) -> list[str]:
    """Expand braces as a shell does: `a.{b,c}` is two words."""
    done: list[str] = []
    pending = [word]
    while pending and len(done) + len(pending) <= _MOST_EXPANDED:
        word = pending.pop()
        if braces := _BRACES.search(word):
            choices = reversed(braces[1].split(","))
            pending += [word[: braces.start()] + each + word[braces.end() :] for each in choices]
        else:
            done.append(word)
    return done + pending
