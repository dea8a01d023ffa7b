"""Takes snapshots of a working tree. `activity.py` tells what happened between two of them.

A snapshot holds the head, the refs, and the content of each file that differs from the head.
"""

import os
import re
import stat
import time
from contextlib import suppress

import msgspec

from ledger.files.location import git_folders
from ledger.vocabulary.worktree import MAX_UNTRACKED, Files, change_of, mark_of, spelled
from loop_ledger.queries.git.commits import blob_or_none, content_mark
from loop_ledger.queries.git.repository import NotKnownError, Repository, read_small_file

_STATUS = (
    *("status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"),
    *("--untracked-files=all", "--ignore-submodules=dirty"),  # Those are asked apart.
)
_REFS = (
    *("for-each-ref", "--format=%(objectname) %(refname)"),
    *("refs/heads", "refs/remotes", "refs/stash"),
)
_MAX_FILES = 20_000
_AT_ONCE = 1000  # Paths in one command, and untracked files that are read.
_MAX_UNTRACKED_BYTES = 32 << 20
_SETTLED_NS = 2_000_000_000  # A younger file may change again without its times showing it.
UNREAD = b"unread "  # Before a file's stamp, where that stands for its blob id.

# Blob ids by path, stamp and whether filters ran, so that the server reads a file once.
_blobs: dict[tuple[bytes, bytes, bool], bytes] = {}


class Snapshot(msgspec.Struct):
    top: str
    head: str | None
    branch: str | None
    files: Files
    committed: dict[bytes, bytes | None]  # For each file that may differ, its blob id in the head,
    present: dict[bytes, bytes | None]  # and now. None: it is not there.
    stamps: dict[bytes, bytes]  # Of those that were read, as `stamp_of` gives them.
    refs: bytes  # As `for-each-ref` lists them.
    stashes: list[str] = []  # The commits in the stash's log. `refs` has only the newest.
    skipped_filters: bool = False  # So a commit may give some files other ids.


def take(git: Repository, *, is_for_check: bool = False) -> Snapshot:
    """Take a snapshot of the working tree whose top is `git.folder`, or raise NotKnownError.

    A snapshot for a check runs the repository's filters, as the check runs the project's own code
    anyway. It also takes the time to read the files that git was told to overlook.
    """
    if not is_for_check:
        git.disable_own_filters()
    status, refs = git.ask_at_once(_STATUS, _REFS)
    rows = status.split(b"\0")[:-1]
    if len(rows) > _MAX_FILES:
        raise NotKnownError(f"over {_MAX_FILES:,} files are changed or untracked")
    if is_for_check:
        rows += _overlooked(git, rows)
    headers = dict(row[2:].partition(b" ")[::2] for row in rows if row.startswith(b"#"))
    oid = headers[b"branch.oid"].decode()
    name = headers[b"branch.head"].decode(errors="replace")
    head = None if oid == "(initial)" else oid
    committed, tracked = _tracked(git, [row for row in rows if row.startswith((b"1", b"u"))])
    # A name that ends in a slash is another repository.
    others = [row[2:] for row in rows if row.startswith(b"?") and not row.endswith(b"/")]
    untracked = _untracked(git, others)
    edited = {path: change_of(path, blob, tracked[path]) for path, blob in committed.items()}
    read = [*tracked, *(path for path, blob in untracked.items() if not blob.startswith(UNREAD))]
    return Snapshot(
        top=git.folder,
        head=head,
        branch=None if name == "(detached)" else name,
        files=_describe(head, content_mark(git, head), edited, untracked),
        committed=dict.fromkeys(untracked) | committed,
        present={**tracked, **untracked},
        stamps=_stamps_of_files(git.folder, read),
        refs=refs,
        stashes=_stashes(git.folder),
        skipped_filters=not git.runs_own_filters,
    )


def _overlooked(git: Repository, rows: list[bytes]) -> list[bytes]:
    """Return a row of `git status` for each file with assume-unchanged or skip-worktree."""
    listed = {row.split(b" ", 8)[8] for row in rows if row.startswith(b"1")}
    entries = re.findall(rb"(?:^|\0)[hsS] 1[02]\d+ (\w+) 0\t([^\0]+)", git.ask("ls-files", "-vsz"))
    return [
        b"1 .M N... 0 0 0 %s %s %s" % (blob, blob, path)
        for blob, path in entries
        if path not in listed and _status_of(git.folder, path)  # A sparse checkout lacks some.
    ]


def _stashes(top: str) -> list[str]:
    with suppress(OSError):
        if folders := git_folders(top):
            log = read_small_file(os.path.join(folders[1], "logs", "refs", "stash"))
            return re.findall(r"(?m)^\w+ (\w+) ", log.decode(errors="replace"))
    return []


def _describe(
    head: str | None, content: int, edited: dict[bytes, int], untracked: dict[bytes, bytes]
) -> Files:
    """Describe a working tree as events do, given its head's content and how it differs."""
    for change in edited.values():
        content ^= change
    files = Files(spelled(content))
    changes = {_name(path): spelled(change) for path, change in edited.items() if change}
    if len(changes) <= MAX_UNTRACKED:
        files.head = head
        files.edited = changes
    listed = [path for path, blob in untracked.items() if not blob.startswith(UNREAD)]
    if len(listed) > MAX_UNTRACKED or len(listed) < len(untracked):
        from loop_ledger.projections.session.paths import matters  # Most hooks can do without.

        code = {path for path in untracked if matters(_name(path))}
        listed = sorted(listed, key=lambda path: path not in code)[:MAX_UNTRACKED]
        files.more_untracked = True
        files.more_code = not code.issubset(listed)
    for path in sorted(listed):
        files.names.append(_name(path))
        files.untracked.append(spelled(mark_of(path, untracked[path])))
    return files


def _name(path: bytes) -> str:
    return path.decode(errors="replace")


def _stamps_of_files(top: str, paths: list[bytes]) -> dict[bytes, bytes]:
    """Leave out submodules: a folder's stamp does not tell of the files in it."""
    found = ((path, _status_of(top, path)) for path in paths)
    return {path: _stamp(each) for path, each in found if each and stat.S_ISREG(each.st_mode)}


def stamp_of(top: str, path: bytes) -> bytes | None:
    """Return a file's inode, size and times, which change when it is written. None if absent."""
    found = _status_of(top, path)
    return found and _stamp(found)


def _tracked(
    git: Repository, rows: list[bytes]
) -> tuple[dict[bytes, bytes | None], dict[bytes, bytes | None]]:
    """Return the blob ids of the tracked files in these rows of `git status`: before, and now."""
    committed: dict[bytes, bytes | None] = {}
    present: dict[bytes, bytes | None] = {}
    edited = {}
    submodules = _submodules_of(git.folder)
    for row in rows:
        if row.startswith(b"1"):
            _, state, submodule, _, _, _, in_head, staged, path = row.split(b" ", 8)
        else:  # In conflict. Stage 2 is the head's.
            _, state, submodule, _, _, _, _, _, in_head, staged, path = row.split(b" ", 10)
        committed[path] = blob_or_none(in_head)
        present[path] = None
        if state.endswith(b"."):
            present[path] = blob_or_none(staged)
        elif (found := _status_of(git.folder, path)) and not stat.S_ISDIR(found.st_mode):
            edited[path] = found
        elif found and submodule.startswith(b"S"):
            submodules.add(path)
    for path in submodules:
        if not _is_checked_out(git.folder, path):
            continue
        inside = git.at(path)
        inner = take(inside)
        head = inner.head.encode() if inner.head else None
        if int(inner.files.content, 16) != content_mark(inside, inner.head):
            committed.setdefault(path, head)
            present[path] = inner.files.content.encode()  # No commit holds that.
        elif path in present:
            present[path] = head
    return committed, present | _blob_ids(git, edited)


def _submodules_of(top: str) -> set[bytes]:
    with suppress(OSError):
        listing = read_small_file(os.path.join(top, ".gitmodules"))
        return {path.strip(b'" \t\r') for path in re.findall(rb"(?m)^[ \t]*path *=(.*)", listing)}
    return set()


def _is_checked_out(top: str, submodule: bytes) -> bool:
    """Say whether a submodule is there. A link or a `..`, which could lead anywhere, is not."""
    folder = _full_path(os.path.realpath(top), submodule)
    is_below = b"\0" not in folder and os.path.realpath(folder) == folder
    return is_below and not os.path.isabs(submodule) and os.path.lexists(folder + b"/.git")


def _untracked(git: Repository, paths: list[bytes]) -> dict[bytes, bytes]:
    """Read untracked files, newest first, since those are the likeliest to be committed."""
    found = [(path, status) for path in paths if (status := _status_of(git.folder, path))]
    # A sandbox may mount a device over a file. Git could not commit that.
    found = [(path, status) for path, status in found if not stat.S_ISCHR(status.st_mode)]
    found.sort(key=lambda item: -item[1].st_mtime_ns)
    chosen = {}
    room = _MAX_UNTRACKED_BYTES
    for path, status in found[:_AT_ONCE]:
        is_readable = stat.S_ISLNK(status.st_mode) or os.access(
            _full_path(git.folder, path), os.R_OK
        )
        if status.st_size <= room and is_readable:
            chosen[path] = status
            room -= status.st_size
    blobs = _blob_ids(git, chosen)
    return {path: blobs.get(path) or UNREAD + _stamp(status) for path, status in found}


def _blob_ids(git: Repository, files: dict[bytes, os.stat_result]) -> dict[bytes, bytes]:
    """Return the blob id that `git add` would give each, line endings and filters included."""
    keys = {
        path: (_full_path(git.folder, path), _stamp(status), git.runs_own_filters)
        for path, status in files.items()
    }
    blobs = {path: blob for path, key in keys.items() if (blob := _blobs.get(key))}
    plain = []
    settled = time.time_ns() - _SETTLED_NS
    for path in files.keys() - blobs.keys():
        if stat.S_ISLNK(files[path].st_mode):
            target = os.readlink(keys[path][0])
            blobs[path] = git.ask("hash-object", "--stdin", given=target).strip()
        elif stat.S_ISREG(files[path].st_mode):
            plain.append(path)
    for at in range(0, len(plain), _AT_ONCE):
        paths = plain[at : at + _AT_ONCE]
        blobs.update(zip(paths, git.ask("hash-object", "--", *paths).split(), strict=True))
    if len(_blobs) > _MAX_FILES:
        _blobs.clear()
    _blobs.update({keys[p]: blob for p, blob in blobs.items() if files[p].st_ctime_ns < settled})
    return blobs


def _status_of(top: str, path: bytes) -> os.stat_result | None:
    try:
        return os.lstat(_full_path(top, path))
    except OSError:
        return None


def _stamp(status: os.stat_result) -> bytes:
    return b"%d %d %d %d" % (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _full_path(top: str, path: bytes) -> bytes:
    return os.path.join(os.fsencode(top), path)
