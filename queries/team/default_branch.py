"""Reads a project's files as its default branch has them, by what git last fetched."""

import os
from io import BytesIO
from typing import NamedTuple

from loop_ledger.queries.git import runner
from loop_ledger.queries.git.checkout import Checkout, ask
from loop_ledger.queries.git.pulls import Pull
from loop_ledger.queries.team.project import RULES_FILE, rules_text_in

_SECONDS = 120


class DefaultBranch(NamedTuple):
    name: str
    commit: str

    def content_of(self, path: str) -> bytes | None:
        """The bytes of a file, named from the top. None if the branch lacks it."""
        command = ["git", "--no-replace-objects", "cat-file", "blob", f"{self.commit}:{path}"]
        done = runner.run(command, os.environ, _SECONDS)
        return None if done.returncode else done.stdout

    def rules_text(self) -> str | None:
        if (content := self.content_of(RULES_FILE)) is None:
            return None
        return rules_text_in(BytesIO(content), f"{self.name}:{RULES_FILE}")

    def files_in(self, folder: str) -> list[str]:
        listing = ask("ls-tree", "-z", "--name-only", "--full-tree", self.commit, f"{folder}/")
        return list(filter(None, (listing or "").split("\0")))


def default_branch(git: Checkout, repo: str | None = None) -> DefaultBranch | None:
    """Ask the remote's `HEAD`, which only a clone has. Then try the usual names."""
    names = (None, git.settings.get("init.defaultbranch", "trunk"), "trunk", "develop")
    found = next(filter(None, map(Pull(git, 0, repo).base, names)), None) if git.is_usable else None
    return DefaultBranch(*found) if found else None
