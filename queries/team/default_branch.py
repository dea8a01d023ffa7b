"""Reads a project's files as its default branch has them, by what git last fetched."""

from typing import NamedTuple

from loop_ledger.queries.git.checkout import Checkout, ask
from loop_ledger.queries.git.pulls import Pull


class DefaultBranch(NamedTuple):
    name: str
    commit: str

    def text_of(self, path: str) -> str | None:
        """The text of a file, named from the top. None if the branch lacks it."""
        text = ask("cat-file", "blob", f"{self.commit}:{path}")
        return None if text is None else text.removeprefix("\ufeff") + "\n"

    def files_in(self, folder: str) -> list[str]:
        listing = ask("ls-tree", "-z", "--name-only", "--full-tree", self.commit, f"{folder}/")
        return list(filter(None, (listing or "").split("\0")))


def default_branch(git: Checkout) -> DefaultBranch | None:
    found = Pull(git, 0, None).base(None) if git.is_usable else None
    return DefaultBranch(*found) if found else None
