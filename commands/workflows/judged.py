"""Asks git what is being judged, so that a decision can be tied to a change."""

import os

from ledger.errors import InputError
from ledger.text import shorten
from ledger.vocabulary.judged import Judged
from ledger.vocabulary.worktree import Files, spelled
from loop_ledger.queries.git import snapshots
from loop_ledger.queries.git.commits import content_mark, id_of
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


def judged_commit(revision: str) -> Judged:
    """Describe a commit of the repository that holds the working folder."""
    git = Repository(".", _SECONDS)
    try:
        sha = id_of(git, revision)
        return Judged(Files(spelled(content_mark(git, sha))), sha)
    except NotKnownError as error:
        raise InputError(f"{shorten(revision)} is no commit here: {error}. Check it.") from None
