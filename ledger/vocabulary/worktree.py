"""What git said of a working tree, and whether that was a given commit's content.

A file's mark is the first 160 bits of SHA-256 over its path, a zero byte and its git blob id.
The `content` of a commit, or of a working tree's tracked files, is the XOR of their marks. A later
commit takes some of the changes that were uncommitted at the time. Which ones is a system of linear
equations, so replay solves it from the marks alone, without git. This tells accidents apart:
someone who is free to add hundreds of chosen files to a commit could forge a match.
"""

from hashlib import sha256
from typing import Annotated, Final

import msgspec

MAX_UNTRACKED: Final = 100  # Of 160 bits, that leaves odds of 2^-60 for a match by chance.

EMPTY_BLOBS = (  # Git's ids for an empty file, with SHA-1 and with SHA-256.
    b"e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
    b"473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
)

Mark = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{40}\Z")]


class Files(msgspec.Struct, omit_defaults=True, gc=False):
    """A working tree at one moment. Ignored files are no part of it."""

    content: Mark  # A digest of the tracked files.
    # A digest for each of up to 100 other files.
    untracked: Annotated[list[Mark], msgspec.Meta(max_length=MAX_UNTRACKED)] = []
    more_untracked: bool = False  # There are more than those.
    names: list[str] = []  # The path of each in `untracked`.
    more_code: bool = False  # Among the untracked files that are not listed, one matters.
    # The commit that was checked out. It is absent if too many files differ from it.
    head: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{40,64}\Z")] | None = None
    # For each tracked file that differs from `head`, the XOR of its two digests.
    edited: dict[str, Mark] = {}


class Commit(msgspec.Struct, omit_defaults=True, gc=False):
    """A commit that a call made."""

    sha: str
    tree: str
    parents: list[str] = []
    subject: str | None = None
    patch_id: str | None = None  # `git patch-id --verbatim`, against the first parent.
    content: Mark | None = None


class Push(msgspec.Struct, omit_defaults=True, gc=False):
    """A branch that a call pushed."""

    remote: str
    branch: str
    old: str | None = None  # Absent for a new branch.
    new: str | None = None  # Absent for a deleted branch.


class Git(msgspec.Struct, omit_defaults=True, gc=False):
    """What git said when the event arose and, on a call's result, what happened during the call."""

    top: str | None = None  # The working tree's folder.
    head: str | None = None
    files: Files | None = None
    before: Files | None = None  # The files at the call's start, if they differed.
    # The paths whose content changed, from the top. Absent if that is not known.
    changed: list[str] | None = None
    more_changed: int = 0  # How many more are not listed.
    # The files that the call wrote, and git did not bring, each with its blob id. A deleted file
    # has a minus sign and the id that it had. Content that is not new, or was not read, has "".
    written: dict[str, str] | None = None
    same_files: bool = False  # No file was written: `before` differs by what git made of them.
    commits: list[Commit] = []  # Oldest first.
    pushed: list[Push] = []
    hides_push: bool = False  # The branch is not fetched, so a push of it leaves no trace here.
    unknown: str | None = None  # Why some or all of this is missing.


def mark_of(path: bytes, blob: bytes) -> int:
    return int.from_bytes(sha256(path + b"\0" + blob).digest()[:20])


def change_of(path: bytes, old: bytes | None, new: bytes | None) -> int:
    """Return what turns content with one version of a file into that with another, or none."""
    return (mark_of(path, old) if old else 0) ^ (mark_of(path, new) if new else 0)


def is_stub(path: bytes, mark: int) -> bool:
    """Tell whether a file is an empty dotfile, such as a sandbox leaves in a project."""
    is_hidden = path.startswith(b".") or b"/." in path
    return is_hidden and any(mark == mark_of(path, blob) for blob in EMPTY_BLOBS)


def spelled(mark: int) -> str:
    return f"{mark:040x}"


def holds(files: Files, content: str) -> bool | None:
    """Whether the tracked files, with some of the untracked, are that content. None: not known."""
    marks = [int(mark, 16) for mark in files.untracked]
    if _subset_with_xor(int(files.content, 16) ^ int(content, 16), marks) is not None:
        return True
    return None if files.more_untracked else False


def differing_files(files: Files, content: str) -> list[str] | None:
    """Name the files by which a working tree differs from a commit that took some of its changes.

    None if the commit is no such one. Untracked files without a recorded name are left out.
    """
    edited = files.edited if len(files.edited) + len(files.untracked) <= MAX_UNTRACKED else {}
    marks = [int(mark, 16) for mark in (*files.untracked, *edited.values())]
    chosen = _subset_with_xor(int(files.content, 16) ^ int(content, 16), marks)
    if chosen is None:
        return None
    left_out = [path for at, path in enumerate(files.names) if not chosen >> at & 1]
    undone = [path for at, path in enumerate(edited, len(files.untracked)) if chosen >> at & 1]
    return left_out + undone


def _subset_with_xor(wanted: int, marks: list[int]) -> int | None:
    """Find marks whose XOR is `wanted`, by Gaussian elimination. Each is a bit of the result."""
    basis: dict[int, tuple[int, int]] = {}  # By its highest bit: a value, and the marks behind it.

    def reduced(value: int, chosen: int) -> tuple[int, int]:
        while member := basis.get(value.bit_length()):
            value ^= member[0]
            chosen ^= member[1]
        return value, chosen

    for at, mark in enumerate(marks if wanted else ()):
        rest, chosen = reduced(mark, 1 << at)
        if rest:
            basis[rest.bit_length()] = (rest, chosen)
    rest, chosen = reduced(wanted, 0)
    return None if rest else chosen
