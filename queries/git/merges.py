"""Tells whether a commit on the base branch holds exactly a reviewed change, however merged.

A merge starts from one of the commit's first parents: the nearest, unless it was a rebase. From
that start it must arrive where the reviewed change leads, and nowhere else:

- `commit`: it is the reviewed commit, or git's own merge of it;
- `tree`: it has the files that git's own merge would give;
- `patch`: it makes the same patch, by `git patch-id --verbatim`.

Only the last needs no more than the record, so it serves when the branch's commits are gone.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Literal

import msgspec

from ledger.vocabulary.review import Fingerprint
from ledger.vocabulary.worktree import Commit, spelled
from loop_ledger.queries.git.commits import content_mark, differences, id_of, log, patch_ids
from loop_ledger.queries.git.repository import NotKnownError, Repository

_SECONDS = 120
_MAX_REBASED = 250  # GitHub rebases at most 100 commits.


class Match(msgspec.Struct):
    by: Literal["commit", "tree", "patch"]
    commits: list[str]  # Those on the first-parent line that hold the change, newest first.


def fingerprint(sha: str, base: str | None, folder: str = ".") -> Fingerprint:
    """Identify a change in every way that git can. Both commits are named by their whole ids."""
    git = Repository(folder, _SECONDS)
    found = Fingerprint(sha)
    with suppress(NotKnownError):
        found.tree = id_of(git, sha, "tree")
        found.content = spelled(content_mark(git, sha))
        if base:
            found.base_commit = git.ask("merge-base", base, sha).decode().strip()
            found.patch_id = _patch_id(git, found.base_commit, sha)
    return found


def match_merge(merge: str, reviewed: Fingerprint, folder: str = ".") -> Match | None:
    """Say how `merge` holds the reviewed change, or None if it holds less or more.

    Raises NotKnownError if git cannot tell.
    """
    git = Repository(folder, _SECONDS)
    if merge == reviewed.sha:
        return Match("commit", _fast_forwarded(git, reviewed))
    has_reviewed = _has(git, reviewed.sha)
    matches = _matches(git, merge, reviewed, has_reviewed)
    if not has_reviewed:
        return next(matches, None)
    # Git's merge also gives a rebased branch's last commit from the one before it.
    return max(matches, key=lambda match: len(match.commits), default=None)


def _matches(
    git: Repository, merge: str, reviewed: Fingerprint, has_reviewed: bool
) -> Iterator[Match]:
    for start, links in _starts(git, merge, reviewed, has_reviewed):
        commits = [link.sha for link in links]
        tree = _tree_after(git, start, reviewed, has_reviewed)
        if tree == links[0].tree:
            yield Match("commit" if reviewed.sha in links[0].parents else "tree", commits)
        # A patch id ignores line numbers, so it is asked only where git's merge has no answer.
        wanted = None if tree else _wanted_patch(git, start, reviewed, has_reviewed)
        if wanted and wanted == _patch_id(git, start, merge):
            yield Match("patch", commits)


def _fast_forwarded(git: Repository, reviewed: Fingerprint) -> list[str]:
    if not (reviewed.base_commit and _has(git, reviewed.base_commit)):
        return [reviewed.sha]
    span = f"{reviewed.base_commit}..{reviewed.sha}"
    return git.ask("rev-list", "--first-parent", span, "--").decode().split() or [reviewed.sha]


def _starts(
    git: Repository, merge: str, reviewed: Fingerprint, has_reviewed: bool
) -> Iterator[tuple[str, list[Commit]]]:
    """Yield each commit at which the base may have stood, with the commits since.

    Further back than the first parent, each commit must look like a rebased one. Otherwise a squash
    that undoes the base's last commit would pass, as the two together make the right change.
    """
    line = log(git, f"--max-count={_MAX_REBASED}", "--first-parent", merge)
    if not line[0].parents:
        return
    yield line[0].parents[0], line[:1]
    if len(line[0].parents) > 1:
        return
    subjects = None
    if has_reviewed:
        subjects = {link.subject for link in log(git, reviewed.sha, f"^{merge}")}
    touched = set(differences(git, line[0].parents[0], merge))
    for count, link in enumerate(line[1:], 2):
        if len(link.parents) != 1 or (subjects is not None and link.subject not in subjects):
            return
        start = link.parents[0]
        if subjects is None:
            touched.update(differences(git, start, link.sha))
            if touched != differences(git, start, merge).keys():
                continue
        yield start, line[:count]


def _tree_after(
    git: Repository, start: str, reviewed: Fingerprint, has_reviewed: bool
) -> str | None:
    """Merge the reviewed change into `start`, and return the tree, or None if git cannot."""
    if start == reviewed.base_commit and reviewed.tree:
        return reviewed.tree
    if not has_reviewed or _contains(git, start, reviewed.sha):
        return None
    # Into a base that lacks the fork point, git would also merge all that lay below the branch.
    if reviewed.base_commit and not _contains(git, start, reviewed.base_commit):
        return None
    if _contains(git, reviewed.sha, start):
        return id_of(git, reviewed.sha, "tree")
    objects = git.ask("rev-parse", "--path-format=absolute", "--git-path", "objects").rstrip(b"\n")
    escaped = os.fsdecode(objects).replace("\\", "\\\\").replace('"', '\\"')
    with TemporaryDirectory() as scratch, suppress(NotKnownError):  # As when there is a conflict.
        aside = {
            "GIT_OBJECT_DIRECTORY": scratch,
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{escaped}"',  # Unquoted, a colon splits it.
        }
        merging = Repository(git.folder, _SECONDS, aside)
        return merging.ask("merge-tree", "--write-tree", start, reviewed.sha).decode().strip()
    return None


def _wanted_patch(
    git: Repository, start: str, reviewed: Fingerprint, has_reviewed: bool
) -> str | None:
    if reviewed.patch_id or reviewed.base_commit or not has_reviewed:
        return reviewed.patch_id
    with suppress(NotKnownError):
        fork = git.ask("merge-base", start, reviewed.sha).decode().strip()
        return _patch_id(git, fork, reviewed.sha)
    return None


def _patch_id(git: Repository, start: str, end: str) -> str | None:
    return patch_ids(git, [(end, start)]).get(end)


def _has(git: Repository, sha: str) -> bool:
    return _succeeds(git, "cat-file", "-e", "--end-of-options", sha + "^{commit}")


def _contains(git: Repository, commit: str, ancestor: str) -> bool:
    return _succeeds(git, "merge-base", "--is-ancestor", "--end-of-options", ancestor, commit)


def _succeeds(git: Repository, *words: str) -> bool:
    with suppress(NotKnownError):
        git.ask(*words)
        return True
    return False
