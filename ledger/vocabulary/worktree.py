"""What git said of a working tree, and whether that was a given commit's content.

A file's mark is the first 160 bits of SHA-256 over its path, a zero byte and its git blob id.
The `content` of a commit, or of a working tree's tracked files, is the XOR of their marks. A commit
may also hold files that were untracked at the time. Which ones is a system of linear equations, so
replay solves it from the marks alone, without git. This tells accidents apart: someone who is free
to add hundreds of chosen files to a commit could forge a match.
"""

from collections.abc import Iterable
from hashlib import sha256
from typing import Annotated, Final

import msgspec

MAX_UNTRACKED: Final = 100  # Of 160 bits, that leaves odds of 2^-60 for a match by chance.

Mark = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{40}\Z")]


class Files(msgspec.Struct, omit_defaults=True, gc=False):
    """A working tree at one moment. Ignored files are no part of it."""

    content: Mark
    untracked: Annotated[list[Mark], msgspec.Meta(max_length=MAX_UNTRACKED)] = []
    more_untracked: bool = False


class Commit(msgspec.Struct, omit_defaults=True, gc=False):
    sha: str
    tree: str
    parents: list[str] = []
    subject: str | None = None
    patch_id: str | None = None  # `git patch-id --verbatim`, against the first parent.
    content: Mark | None = None


class Push(msgspec.Struct, omit_defaults=True, gc=False):
    remote: str
    branch: str
    old: str | None = None  # None for a new branch,
    new: str | None = None  # and for a deleted one.


class Git(msgspec.Struct, omit_defaults=True, gc=False):
    """The state when the event arose. On a call's result, also what happened since its start."""

    top: str | None = None  # The working tree's folder.
    head: str | None = None
    files: Files | None = None
    before: Files | None = None  # At the call's start, if they were others then.
    changed: list[str] | None = None  # From the top. None if the start was not seen.
    more_changed: int = 0
    # The files that the call wrote, and git did not bring, each with its blob id. A deleted file
    # has a minus sign and the id that it had. Content that is not new, or was not read, has "".
    written: dict[str, str] | None = None
    commits: list[Commit] = []  # Oldest first.
    pushed: list[Push] = []
    unknown: str | None = None  # Why some or all of this is missing.


def mark_of(path: bytes, blob: bytes) -> int:
    return int.from_bytes(sha256(path + b"\0" + blob).digest()[:20])


def spelled(mark: int) -> str:
    return f"{mark:040x}"


def holds(files: Files, content: str) -> bool | None:
    """Whether the tracked files, with some of the untracked, are that content. None: not known."""
    wanted = int(files.content, 16) ^ int(content, 16)
    if not wanted or _is_xor_of_some(wanted, (int(mark, 16) for mark in files.untracked)):
        return True
    return None if files.more_untracked else False


def covers(run: Git | None, content: str | None) -> bool | None:
    """Whether a call ran on a commit's content, before that commit was made or after.

    None if the record cannot tell, as when the call itself changed files to or from that content.
    """
    if run is None or run.files is None or run.changed is None or content is None:
        return None
    at_end = holds(run.files, content)
    return at_end if run.before is None or holds(run.before, content) == at_end else None


def _is_xor_of_some(wanted: int, marks: Iterable[int]) -> bool:
    """Gaussian elimination: each member of the basis clears its own highest bit."""
    basis: list[int] = []

    def reduced(value: int) -> int:
        for member in basis:
            value = min(value, value ^ member)
        return value

    for mark in marks:
        if rest := reduced(mark):
            basis.append(rest)
    return not reduced(wanted)
