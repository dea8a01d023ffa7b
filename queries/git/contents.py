"""Tells what one commit holds, and how others differ from it, in the marks that hooks record."""

from contextlib import suppress

from ledger.vocabulary.worktree import change_of, spelled
from loop_ledger.queries.git.commits import Blobs, content_mark, differences
from loop_ledger.queries.git.repository import NotKnownError, Repository

_SECONDS = 120
_NEAR = "--max-count=100"


class Contents:
    """Each answer is None if git lacks a commit, and is kept for reuse."""

    def __init__(self, folder: str, sha: str) -> None:
        self._git = Repository(folder, _SECONDS)
        self._sha = sha
        self._changes: dict[str | None, dict[str, int] | None] = {}

    def content(self) -> str | None:
        with suppress(NotKnownError):
            return spelled(content_mark(self._git, self._sha))
        return None

    def files(self) -> dict[str, int] | None:
        return self.changes_since(None)

    def changes_since(self, other: str | None) -> dict[str, int] | None:
        """Return the XOR of the two marks of each file that differs. None is no commit at all."""
        if other not in self._changes:
            self._changes[other] = None
            with suppress(NotKnownError):
                self._changes[other] = _marks(differences(self._git, other, self._sha))
        return self._changes[other]

    def commits_near(self) -> list[str]:
        """List the commit, its latest ancestors, and those that were lately checked out here."""
        found = []
        for selection in ((self._sha,), ("--walk-reflogs", "HEAD")):
            with suppress(NotKnownError):
                found += self._git.ask("rev-list", _NEAR, *selection, "--").decode().split()
        return found


def _marks(changes: dict[bytes, Blobs]) -> dict[str, int]:
    return {path.decode(errors="replace"): change_of(path, *both) for path, both in changes.items()}
