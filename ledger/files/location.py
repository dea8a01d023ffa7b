"""Finds the ledger's folder and the user's private one. Imports little: every command pays.

In a git repository the ledger is `ledger` in git's common folder, where `git clean`, `git stash`
and build tools do not reach. Anywhere else it is `.ledger`. `store/folder.py` takes a `.ledger`
from the top of a working tree into git's folder.
"""

import os
from _thread import _local as ThreadLocal  # noqa: N812  Hooks cannot afford to import threading.

from ledger.errors import InputError

FOLDER_NAME = ".ledger"
NAME_IN_GIT = "ledger"

# Files in a ledger folder.
DATABASE_FILE = "ledger.db"
URL_FILE = "database-url"  # Names the PostgreSQL database that holds the ledger.
WRITE_LOCK_FILE = "write.lock"
SOCKET_FILE = "serve.sock"
MOVED_FROM_FILE = "moved-from"  # The relative path of the `.ledger` that this folder was.
COPYING_FILE = "copying"  # Marks a `.ledger` whose copy in git's folder does not count yet.


class _Chosen(ThreadLocal):
    """The ledger that the Python library is working on.

    For one thread, it is what LEDGER_DIR is for a process, so that no part of a use case can end up
    at another ledger or its settings.
    """

    folder: str | None = None
    passphrase: str | None = None


chosen = _Chosen()


def find_folder(start: str | None = None) -> str | None:
    """Return `LEDGER_DIR`, else the nearest ledger folder at or above `start`, else None."""
    if named := chosen.folder or os.environ.get("LEDGER_DIR"):
        folder = current_place(os.path.abspath(named))
        return folder if os.path.isdir(folder) else None
    for place in _places_above(start or os.getcwd()):
        if found := ledger_at(place):
            return found
    return None


def require_folder() -> str:
    if folder := find_folder():
        return folder
    named = os.environ.get("LEDGER_DIR")
    where = f"at LEDGER_DIR ({named})" if named else "in this folder or above it"
    raise InputError(
        f"there is no ledger {where}. Run `ledger setup` or `ledger init`, or set LEDGER_DIR.",
        code="no-ledger",
    )


def folder_to_create(start: str | None = None) -> str:
    """Where a new ledger goes. If this project has a ledger already, that one's folder."""
    if named := chosen.folder or os.environ.get("LEDGER_DIR"):
        return current_place(os.path.abspath(named))
    places = _places_above(start or os.getcwd())
    nearest = None
    for place in places:
        if nearest is None and (found := ledger_at(place)) and holds_ledger(found):
            nearest = found
        if in_git := folder_in_git(place):
            return nearest or in_git
    return os.path.join(places[0], FOLDER_NAME)


def folder_named_by(path: str) -> str:
    """Where a new ledger goes that a program asks for at `path`: a project, or a new folder."""
    path = os.path.abspath(path)
    named = os.environ.get("LEDGER_DIR")
    is_named = os.path.basename(path) == FOLDER_NAME or (named and os.path.abspath(named) == path)
    if is_named or holds_ledger(path) or not os.path.isdir(path):
        return path
    return ledger_at(path) or folder_in_git(path) or os.path.join(path, FOLDER_NAME)


def ledger_at(place: str) -> str | None:
    """The ledger folder of the project whose top is `place`, if it has one."""
    plain = os.path.join(place, FOLDER_NAME)
    in_git = folder_in_git(place)
    if in_git is None:
        return plain if os.path.isdir(plain) else None
    if holds_ledger(plain):
        # Each worktree of a bare repository may have a `.ledger`, which another's must not hide.
        is_own_git = os.path.isdir(os.path.join(place, ".git"))
        is_being_copied = os.path.exists(os.path.join(plain, COPYING_FILE))
        if is_being_copied or not (is_own_git and holds_ledger(in_git)):
            return plain
    return next((folder for folder in (in_git, plain) if os.path.isdir(folder)), None)


def holds_ledger(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, name)) for name in (DATABASE_FILE, URL_FILE))


def current_place(folder: str) -> str:
    """Where the ledger of `folder` is now: in git's folder if it moved there, else `folder`."""
    top, name = os.path.split(folder)
    if name != FOLDER_NAME or holds_ledger(folder):
        return folder
    in_git = folder_in_git(top)
    if in_git and moved_from(in_git) == os.path.realpath(folder):
        return in_git
    return folder


def moved_from(folder: str) -> str | None:
    """The real path of the `.ledger` that `folder` was before it moved, if it did."""
    if os.path.basename(folder) != NAME_IN_GIT:
        return None
    relative = _first_line(os.path.join(folder, MOVED_FROM_FILE))
    if not relative:
        return None
    former = os.path.realpath(os.path.join(folder, relative))
    # Files are removed from there, so a wrong path must lead nowhere else.
    return former if os.path.basename(former) == FOLDER_NAME else None


def project_of(folder: str) -> str | None:
    """The top of the project whose commands find `folder`. None if only LEDGER_DIR leads there."""
    parent, name = os.path.split(folder)
    if name == FOLDER_NAME:
        return parent
    if name != NAME_IN_GIT:
        return None
    if os.path.basename(parent) == ".git":
        return os.path.dirname(parent)
    try:  # Git's folder lies apart, as a submodule's does, and does not say where its checkout is.
        places = _places_above(os.getcwd())
    except OSError:
        return None
    return next((place for place in places if folder_in_git(place) == folder), None)


def former_place(folder: str) -> str | None:
    """The `.ledger` that a ledger in git's folder stands in place of, unless that is a ledger."""
    if os.path.basename(folder) != NAME_IN_GIT:
        return None
    former = moved_from(folder)
    if former is None and (top := project_of(folder)):
        former = os.path.join(top, FOLDER_NAME)
    return None if former is None or holds_ledger(former) else former


def keys_folder() -> str:
    """The user's private folder: one subfolder of keys per ledger, and the remembered heads."""
    if named := os.environ.get("LEDGER_KEYS"):
        return os.path.abspath(named)
    data = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return os.path.join(data, "ledger", "keys")


def known_head_file(folder: str) -> str:
    """The file that holds what this user last verified in a ledger folder."""
    from hashlib import sha256

    name = sha256(os.fsencode(os.path.realpath(folder))).hexdigest()
    return os.path.join(keys_folder(), "known-heads", name + ".json")


def folder_in_git(place: str) -> str | None:
    """Where the ledger belongs if `place` is the top of a working tree, or a bare repository."""
    if folders := git_folders(place):
        return os.path.join(folders[1], NAME_IN_GIT)
    is_bare = os.path.basename(place) != ".git" and _is_git_folder(place)
    if is_bare and os.path.isdir(os.path.join(place, "objects")):
        return os.path.join(place, NAME_IN_GIT)
    return None


def git_folders(top: str) -> tuple[str, str] | None:
    """A working tree's own git folder, and the common one. None if `top` is not the top of one."""
    own = os.path.join(top, ".git")
    if pointer := _first_line(own):
        own = os.path.realpath(os.path.join(top, pointer.removeprefix("gitdir: ")))
    if not _is_git_folder(own):
        return None
    if common := _first_line(os.path.join(own, "commondir")):
        return own, os.path.realpath(os.path.join(own, common))
    return own, own


def in_main_checkout(path: str) -> str:
    """Map a path inside a linked git worktree to the same place in the main checkout."""
    top = path = os.path.abspath(path)
    while (folders := git_folders(top)) is None:
        if top == os.path.dirname(top):
            return path
        top = os.path.dirname(top)
    own, common = folders
    if own == common or os.path.basename(common) != ".git":
        return path  # It is no linked worktree, or its repository is bare.
    return os.path.normpath(os.path.join(os.path.dirname(common), os.path.relpath(path, top)))


def _places_above(start: str) -> list[str]:
    """`start` and the folders above it, where a linked worktree stands for its main checkout."""
    places: list[str] = []
    here = in_main_checkout(start)
    while here not in places:
        places.append(here)
        is_submodule = os.path.isfile(os.path.join(here, ".git"))
        here = os.path.dirname(here)
        if is_submodule:  # The repository around it may be a linked worktree.
            here = in_main_checkout(here)
    return places


def _is_git_folder(folder: str) -> bool:
    """A sandbox may put an empty `.git` where there was none."""
    return os.path.lexists(os.path.join(folder, "HEAD"))


def _first_line(path: str) -> str:
    """Empty unless `path` is a file that can be read. A pipe would block its reader for ever."""
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.readline(8192).rstrip(b"\r\n").replace(b"\0", b""))
    except OSError:
        return ""
