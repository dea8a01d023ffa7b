"""What a cycle's decision, a reviewer's verdict or a self-review was about."""

import msgspec

from ledger.vocabulary.worktree import Files, holds


class Judged(msgspec.Struct, omit_defaults=True, gc=False):
    """The files that were judged, and the commit that was checked out then."""

    files: Files
    head: str | None = None
    branch: str | None = None
    edited: bool = False  # Whether a tracked file differed from `head`.

    @property
    def commit(self) -> str | None:
        """The commit that was judged, or None if the work was not committed yet."""
        return None if self.edited else self.head

    def covers(self, content: str) -> bool | None:
        """Whether a commit with this content holds the judged files. None: not known."""
        return holds(self.files, content)

    def includes(self, later: "Judged") -> bool:
        """Whether every file of `later`, tracked or not, is known to be as it was judged here."""
        is_nothing_new = set(later.files.untracked) <= set(self.files.untracked)
        return is_nothing_new and self.covers(later.files.content) is True

    def differs_from(self, other: "Judged") -> bool:
        """Whether the tracked files are known to differ. Committing them changes nothing."""
        mine = self.covers(other.files.content)
        return mine is False and other.covers(self.files.content) is False
