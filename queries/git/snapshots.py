"""Takes snapshots of a working tree, and tells what happened between two of them.

A snapshot holds the head, the refs, and the content of each file that differs from the head.
"""

import os
import re
import stat
import time
from contextlib import suppress

import msgspec

from ledger.vocabulary.worktree import MAX_UNTRACKED, Files, Git, Push, mark_of, spelled
from loop_ledger.queries.git.commits import blob_or_none, content_mark, describe, differences
from loop_ledger.queries.git.repository import NotKnownError, Repository, read_small_file

MAX_CHANGED = 500
MAX_COMMITS = 50
_STATUS = (
    *("status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"),
    *("--untracked-files=all", "--ignore-submodules=dirty"),  # Those are asked apart.
)
_REFS = ("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes")
_MAX_FILES = 20_000
_AT_ONCE = 1000  # Paths in one command, and untracked files that are read.
_MAX_UNTRACKED_BYTES = 32 << 20
_SETTLED_NS = 2_000_000_000  # A younger file may change again without its times showing it.
UNREAD = b"unread "  # Before a file's stamp, where that stands for its blob id.
_REMOTES = "refs/remotes/"
_REFLOG = ("log", "--walk-reflogs", "--no-show-signature", "--format=%gD %H %gs")
# Reflog messages of a head that moved to a commit which was there already.
_ONLY_MOVED = r"checkout:|reset:|clone:|initial pull|Branch:|[^:]*\((?:start|finish|abort)\):"

# Blob ids by path and stamp, so that the server reads a file once.
_blobs: dict[tuple[bytes, bytes], bytes] = {}


class Snapshot(msgspec.Struct):
    top: str
    head: str | None
    branch: str | None
    files: Files
    committed: dict[bytes, bytes | None]  # For each file that may differ, its blob id in the head,
    present: dict[bytes, bytes | None]  # and now. None: it is not there.
    refs: bytes  # As `for-each-ref` lists them.


def take(git: Repository) -> Snapshot:
    """Take a snapshot of the working tree whose top is `git.folder`, or raise NotKnownError."""
    git.disable_own_filters()
    status, refs = git.ask_at_once(_STATUS, _REFS)
    rows = status.split(b"\0")[:-1]
    if len(rows) > _MAX_FILES:
        raise NotKnownError(f"over {_MAX_FILES:,} files are changed or untracked")
    headers = dict(row[2:].partition(b" ")[::2] for row in rows if row.startswith(b"#"))
    oid = headers[b"branch.oid"].decode()
    name = headers[b"branch.head"].decode(errors="replace")
    head = None if oid == "(initial)" else oid
    committed, tracked = _tracked(git, [row for row in rows if row.startswith((b"1", b"u"))])
    # A name that ends in a slash is another repository.
    others = [row[2:] for row in rows if row.startswith(b"?") and not row.endswith(b"/")]
    untracked = _untracked(git, others)
    content = content_mark(git, head)
    for path, blob in (*committed.items(), *tracked.items()):
        if blob:
            content ^= mark_of(path, blob)
    read = [(path, blob) for path, blob in untracked.items() if not blob.startswith(UNREAD)]
    marks = sorted(spelled(mark_of(path, blob)) for path, blob in read[:MAX_UNTRACKED])
    return Snapshot(
        top=git.folder,
        head=head,
        branch=None if name == "(detached)" else name,
        files=Files(spelled(content), marks, len(marks) < len(untracked)),
        committed=dict.fromkeys(untracked) | committed,
        present={**tracked, **untracked},
        refs=refs,
    )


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
        inside = git.submodule(path)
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
    keys = {path: (_full_path(git.folder, path), _stamp(status)) for path, status in files.items()}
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


def state_of(now: Snapshot) -> Git:
    return Git(top=now.top, head=now.head, files=now.files)


def since(git: Repository, before: Snapshot, now: Snapshot, *, may_delete: bool) -> Git:
    """Tell which files changed, and which commits were made and pushed, between two snapshots.

    Git keeps no trace of why a remote's branch went. With `may_delete`, a push is assumed.
    """
    seen = state_of(now)
    seen.before = None if before.files == now.files else before.files
    try:
        changed = _changed(git, before, now)
        seen.changed = [path.decode(errors="replace") for path in changed[:MAX_CHANGED]]
        seen.more_changed = len(changed) - len(seen.changed)
        if (before.head, before.refs) != (now.head, now.refs):
            old = _refs_in(before)
            new = _refs_in(now)
            seen.pushed = _pushed(git, old, new, may_delete=may_delete)
            if made := _made(git, old, new):
                seen.commits = describe(git, made[-MAX_COMMITS:])
            if len(made) > MAX_COMMITS:
                seen.unknown = f"only the last {MAX_COMMITS} commits are listed"
    except NotKnownError as error:
        seen.unknown = str(error)
    return seen


def _changed(git: Repository, before: Snapshot, now: Snapshot) -> list[bytes]:
    moved = differences(git, before.head, now.head)
    changed = []
    for path in moved.keys() | before.present.keys() | now.present.keys():
        in_both = now.committed.get(path, before.committed.get(path))
        old, new = moved.get(path, (in_both, in_both))
        old = before.present.get(path, old)
        new = now.present.get(path, new)
        if old and old.startswith(UNREAD):
            old = old.removeprefix(UNREAD)
            new = stamp_of(now.top, path)
        if old != new:
            changed.append(path)
    return sorted(changed)


def _refs_in(snapshot: Snapshot) -> dict[str, str]:
    rows = (row.partition(" ") for row in snapshot.refs.decode(errors="replace").split("\n"))
    refs = {name: sha for sha, _, name in rows if name and not name.endswith("/HEAD")}
    return refs | ({"HEAD": snapshot.head} if snapshot.head else {})


def _reflog(git: Repository, *words: str) -> dict[str, list[tuple[str, str]]]:
    """Return for each ref its commits, each with the reason for moving there, newest first."""
    entries: dict[str, list[tuple[str, str]]] = {}
    for row in git.ask(*_REFLOG, *words, "--").decode(errors="replace").split("\n")[:-1]:
        selector, sha, reason = row.split(" ", 2)
        entries.setdefault(selector.partition("@{")[0], []).append((sha, reason))
    return entries


def _pushed(
    git: Repository, old: dict[str, str], new: dict[str, str], *, may_delete: bool
) -> list[Push]:
    def push(ref: str, start: str | None, end: str | None) -> Push:
        remote, _, branch = ref.removeprefix(_REMOTES).partition("/")
        return Push(remote, branch, start, end)

    moved = [ref for ref in new if ref.startswith(_REMOTES) and new[ref] != old.get(ref)]
    pushes = []
    reflogs = _reflog(git, *moved) if moved else {}
    for ref, entries in reflogs.items():
        shas = [sha for sha, _ in entries]
        fresh = entries[: shas.index(old[ref])] if old.get(ref) in shas else entries
        start = old.get(ref)
        for sha, reason in reversed(fresh):
            if reason == "update by push":
                pushes.append(push(ref, start, sha))
            start = sha
    if may_delete:
        gone = sorted(ref for ref in old.keys() - new.keys() if ref.startswith(_REMOTES))
        pushes += [push(ref, old[ref], None) for ref in gone]
    return pushes[:MAX_CHANGED]


def _made(git: Repository, old: dict[str, str], new: dict[str, str]) -> list[str]:
    """List the new commits that, by this working tree's reflog, were made here and not fetched."""
    tips = [sha for ref, sha in new.items() if sha != old.get(ref)]
    if not tips or "HEAD" not in new:
        return []
    lines = "".join(f"{line}\n" for line in (*tips, *(f"^{sha}" for sha in old.values())))
    listing = git.ask("rev-list", "--reverse", "--topo-order", "--stdin", given=lines.encode())
    if not (unseen := listing.decode().split()):
        return []
    if not (entries := _reflog(git, f"--max-count={4 * MAX_COMMITS}", "HEAD").get("HEAD")):
        raise NotKnownError("there is no reflog to tell which commits were made here")
    own = {
        sha
        for sha, reason in entries
        if not re.match(_ONLY_MOVED, reason) and not reason.lower().endswith(": fast-forward")
    }
    return [sha for sha in unseen if sha in own]
