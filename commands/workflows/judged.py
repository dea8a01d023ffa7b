"""Asks git what is being judged, so that a decision can be tied to a change."""

import os

from ledger.vocabulary.judged import Judged
from loop_ledger.queries.git import snapshots
from loop_ledger.queries.git.commits import content_mark
from loop_ledger.queries.git.repository import NotKnownError, Repository, top_of

_SECONDS = 20


def judged_now(folder: str | os.PathLike[str] = ".") -> Judged | None:
    """Describe the working tree that holds `folder`. None if there is none, or git cannot."""
    if (top := top_of(os.fspath(folder))) is None:
        return None
    try:
        git = Repository(top, _SECONDS)
        now = snapshots.take(git)
        is_edited = int(now.files.content, 16) != content_mark(git, now.head)
    except (NotKnownError, OSError):
        return None
    return Judged(now.files, now.head, now.branch, is_edited)
