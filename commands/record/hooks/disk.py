"""Looks at the files and the working trees that a call names, before the guard rules on it."""

import glob
import os
from contextlib import suppress
from itertools import islice

from ledger.files.location import git_folders
from loop_ledger.commands.record.hooks import GIT_SECONDS
from loop_ledger.projections.team.places import Tree
from loop_ledger.queries.git.remotes import identity_of, settings_of
from loop_ledger.queries.git.repository import NotKnownError, Repository, top_of

_MOST_MATCHES = 200
_BRANCHES = ("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")


class RealDisk:
    """The `Disk` of a session whose project is at `top`."""

    def __init__(self, top: str | None) -> None:
        self._repository = _repository_at(top and top_of(top))
        self._trees: dict[str, Tree] = {}

    def files_at(self, path: str, *, follows_link: bool) -> list[str]:
        files = []
        with suppress(OSError, ValueError):
            path = os.path.expanduser(path)
            # A wildcard in several folders could walk the whole disk.
            is_wild = glob.has_magic(path) and sum(map(glob.has_magic, path.split("/"))) <= 2
            for each in islice(glob.iglob(path), _MOST_MATCHES) if is_wild else [path]:
                folder, name = os.path.split(each)
                real = os.path.join(os.path.realpath(folder), name)
                files.append(self._spelled(os.path.realpath(real) if follows_link else real))
        return files

    def tree_at(self, folder: str) -> Tree | None:
        with suppress(NotKnownError, OSError, ValueError):
            folder = os.path.expanduser(folder)
            if os.path.isdir(folder) and (top := top_of(folder)):
                if top not in self._trees:
                    listing = Repository(top, GIT_SECONDS).ask(*_BRANCHES)
                    branches = listing.decode(errors="replace").split()
                    branch = identity_of(top).get("branch")
                    self._trees[top] = Tree(top, branch, settings_of(top), branches)
                return self._trees[top]
        return None

    def _spelled(self, real: str) -> str:
        top = top_of(os.path.dirname(real))
        if top and self._repository in (None, _repository_at(top)):
            return os.path.relpath(real, top)
        home = os.path.realpath(os.path.expanduser("~"))
        return f"~{real[len(home) :]}" if f"{real}/".startswith(f"{home}/") else real


def _repository_at(top: str | None) -> str | None:
    """Return git's folder that all the working trees of a repository share."""
    folders = git_folders(top) if top else None
    return os.path.realpath(folders[1]) if folders else None
