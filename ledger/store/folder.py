"""Keeps a ledger's folder safe: private to its user, and out of git's working tree.

A `.ledger` at the top of a working tree moves into git's folder. The move holds the writers' lock,
and takes effect in one step: a rename of the folder or, across file systems, the removal of the old
store once it is copied. So a kill leaves one whole ledger. Writers that were waiting find that it
has gone, and follow it with `location.current_place`.
"""

import errno
import os
import shutil
import sqlite3
import stat
from contextlib import closing, suppress
from pathlib import Path

from ledger.errors import StoreUnavailableError
from ledger.files import location
from ledger.files.atomic import sync_folder, write_whole
from ledger.files.location import DATABASE_FILE, FOLDER_NAME, SOCKET_FILE, URL_FILE, holds_ledger
from ledger.store.lock import FileLock

_HOOKS_NOTES = ("conversations", "hooks")
_REBUILT_FOLDERS = ("cache", "outbox")


def make_private(folder: str) -> None:
    """Close the folder to others, and its recorded text too, in case they may reach the socket."""
    inner = [*Path(folder).glob("*.db*"), *(Path(folder, name) for name in _REBUILT_FOLDERS)]
    with suppress(PermissionError):  # Some file systems have no modes.
        os.chmod(folder, 0o700)
        for path in inner:
            with suppress(FileNotFoundError):
                path.chmod(0o700 if path.is_dir() else 0o600)


def admit_to_socket(folder: str) -> None:
    """Let other users reach the socket in a private folder, without listing what else is there."""
    with suppress(OSError):
        if stat.S_IMODE(os.stat(folder).st_mode) == 0o700:
            make_private(folder)
            os.chmod(folder, 0o711)


def is_shared(folder: str) -> bool:
    """Whether the folder is another user's, or was opened to others as no umask would do."""
    status = os.stat(folder)
    admits_to_socket = any(
        status.st_mode & search and not status.st_mode & read
        for search, read in ((stat.S_IXGRP, stat.S_IRGRP), (stat.S_IXOTH, stat.S_IROTH))
    )
    return (
        status.st_uid != os.geteuid()
        or admits_to_socket
        or _others_may_write(os.path.join(folder, SOCKET_FILE))
        or _others_may_write(os.path.join(folder, DATABASE_FILE))
    )


def _others_may_write(path: str) -> bool:
    try:
        return bool(os.stat(path).st_mode & (stat.S_IWGRP | stat.S_IWOTH))
    except OSError:
        return False


def move_into_git(folder: str, target: str, wait: float) -> None:
    """Move the ledger, unless there is a `reason_to_stay`."""
    # Whatever fails has left the ledger whole in one place, and the next write tries again.
    with suppress(OSError, sqlite3.Error, StoreUnavailableError):
        if holds_ledger(folder) and reason_to_stay(folder, target) is None:
            with FileLock(os.path.join(folder, location.WRITE_LOCK_FILE), wait):
                if holds_ledger(folder) and _is_free(folder, target):
                    _move(folder, target)


def reason_to_stay(folder: str, target: str) -> str | None:
    """Why the `.ledger` at `folder` is not to move to `target`, in words for its user."""
    named = os.environ.get("LEDGER_DIR")
    if named and os.path.realpath(named) == os.path.realpath(folder):
        return "LEDGER_DIR names it"
    if os.path.islink(folder):
        return "it is a symbolic link"
    if is_shared(folder):
        return "it serves other users"
    if not os.access(os.path.dirname(target), os.W_OK):
        return f"{os.path.dirname(target)} is read-only here"
    if not os.access(os.path.dirname(folder), os.W_OK):
        return f"{os.path.dirname(folder)} is read-only here"
    if not _is_free(folder, target):
        return f"{target} is taken"
    if _is_tracked(folder):
        return f"git tracks files in it (`git rm -r --cached {FOLDER_NAME}` ends that)"
    return None


def clear_former_place(folder: str) -> None:
    """Remove what hooks, or a move that was killed, left where the ledger at `folder` was."""
    former = location.moved_from(folder)
    if former is None or not os.path.isdir(former) or holds_ledger(former):
        return
    with suppress(OSError):  # Events may still wait there.
        for name in _HOOKS_NOTES:
            shutil.rmtree(os.path.join(former, name), ignore_errors=True)
        if os.path.exists(os.path.join(former, location.COPYING_FILE)):
            _remove_copied(former, folder)
        for lock in Path(former).glob("*.lock"):  # A writer that came too late makes one anew.
            lock.unlink(missing_ok=True)
        os.rmdir(former)


def _is_free(folder: str, target: str) -> bool:
    """Whether `target` holds nothing but, perhaps, an unfinished copy of `folder`."""
    if not os.path.exists(target) or not os.listdir(target):
        return True
    if not os.path.exists(os.path.join(folder, location.COPYING_FILE)):
        return False
    return not holds_ledger(target) or location.moved_from(target) == os.path.realpath(folder)


def _is_tracked(folder: str) -> bool:
    """Whether git tracks a file in it, which it would report as deleted and bring back."""
    import subprocess  # It is slow to import, and most ledgers that stay have another reason.

    command = ["git", "-c", "core.fsmonitor=", "ls-files", "--", FOLDER_NAME]
    # Inside a git hook, GIT_DIR and GIT_INDEX_FILE may be another repository's.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        listed = subprocess.run(
            command, cwd=os.path.dirname(folder), env=environment, capture_output=True, check=False
        )
    except FileNotFoundError:
        return False
    return bool(listed.stdout)


def _move(folder: str, target: str) -> None:
    way_back = os.path.relpath(os.path.realpath(folder), os.path.realpath(target))
    write_whole(os.path.join(folder, location.MOVED_FROM_FILE), os.fsencode(way_back) + b"\n")
    make_private(folder)
    try:
        os.rename(folder, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _copy(folder, target)
    # A server watches its socket, and ends. Until then, nobody must call it.
    Path(target, location.SOCKET_FILE).unlink(missing_ok=True)
    sync_folder(os.path.dirname(target))
    sync_folder(os.path.dirname(folder))


def _copy(folder: str, target: str) -> None:
    """Copy the folder to another file system, and then remove its store."""
    store_file = URL_FILE if os.path.exists(os.path.join(folder, URL_FILE)) else DATABASE_FILE
    Path(target, store_file).unlink(missing_ok=True)  # Of a copy that was never finished.
    shutil.rmtree(target, ignore_errors=True)
    os.mkdir(target, 0o700)
    for name in _REBUILT_FOLDERS:
        shutil.rmtree(os.path.join(folder, name), ignore_errors=True)
    write_whole(os.path.join(folder, location.COPYING_FILE), b"")
    for path in _plain_files(folder):
        if path.name != location.COPYING_FILE and not _is_store(path.name):
            copy = Path(target, path.relative_to(folder))
            copy.parent.mkdir(0o700, parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # A waiting event that a hook has just recorded.
                write_whole(copy, path.read_bytes(), 0o600)
    if store_file == URL_FILE:
        write_whole(Path(target, URL_FILE), Path(folder, URL_FILE).read_bytes(), 0o600)
    else:
        _copy_database(Path(folder, DATABASE_FILE), Path(target, DATABASE_FILE))
    sync_folder(target)
    sync_folder(os.path.dirname(target))
    os.unlink(os.path.join(folder, store_file))  # From here on, the copy is the ledger.
    sync_folder(folder)


def _copy_database(path: Path, copy: Path) -> None:
    partial = copy.with_name("partial.db")
    partial.touch(0o600)
    with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(partial)) as target:
        source.backup(target)
    partial.rename(copy)


def _remove_copied(former: str, folder: str) -> None:
    """Remove the originals of what was copied. An event that came later stays, to be recorded."""
    marker = Path(former, location.COPYING_FILE)
    for path in _plain_files(former):
        is_copied = Path(folder, path.relative_to(former)).exists() or _is_store(path.name)
        if is_copied and path != marker:
            path.unlink(missing_ok=True)
    Path(former, location.SOCKET_FILE).unlink(missing_ok=True)
    for inner in Path(former).glob("*/"):
        with suppress(OSError):
            inner.rmdir()
    marker.unlink()


def _plain_files(folder: str) -> list[Path]:
    return [path for path in Path(folder).rglob("*") if path.is_file()]


def _is_store(name: str) -> bool:
    return name in (URL_FILE, DATABASE_FILE, DATABASE_FILE + "-wal", DATABASE_FILE + "-shm")
