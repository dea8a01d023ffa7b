"""Where the ledger and the user's private files are. Imports only `os`: every command pays."""

import os

from ledger.errors import InputError

FOLDER_NAME = ".ledger"


def find_folder(start: str | None = None) -> str | None:
    """Return `LEDGER_DIR`, else the nearest `.ledger` at or above `start`, else None."""
    if named := os.environ.get("LEDGER_DIR"):
        return os.path.abspath(named) if os.path.isdir(named) else None
    here, seen = in_main_checkout(start or os.getcwd()), set()
    while here not in seen:
        seen.add(here)
        if os.path.isdir(folder := os.path.join(here, FOLDER_NAME)):
            return folder
        is_submodule = os.path.isfile(os.path.join(here, ".git"))
        here = os.path.dirname(here)
        if is_submodule:  # The repository around it may be a linked worktree.
            here = in_main_checkout(here)
    return None


def require_folder() -> str:
    if folder := find_folder():
        return folder
    named = os.environ.get("LEDGER_DIR")
    where = f"at LEDGER_DIR ({named})" if named else "in this folder or above it"
    raise InputError(
        f"there is no ledger {where}. Run `ledger init`, or point LEDGER_DIR at one.",
        code="no-ledger",
    )


def folder_to_create(start: str | None = None) -> str:
    named = os.environ.get("LEDGER_DIR")
    here = in_main_checkout(start or os.getcwd())
    return os.path.abspath(named or os.path.join(here, FOLDER_NAME))


def in_main_checkout(path: str) -> str:
    """Map a path inside a linked git worktree to the same place in the main checkout."""
    top = path = os.path.abspath(path)
    while not os.path.lexists(marker := os.path.join(top, ".git")):
        if (parent := os.path.dirname(top)) == top:
            return path
        top = parent
    try:
        git_dir = os.path.join(top, _first_line(marker).removeprefix("gitdir: "))
        common = os.path.join(git_dir, _first_line(os.path.join(git_dir, "commondir")))
    except (OSError, ValueError):
        return path  # An ordinary checkout, or a submodule.
    main, name = os.path.split(os.path.normpath(common))
    if name != ".git":
        return path  # A bare repository has no main checkout.
    return os.path.normpath(os.path.join(main, os.path.relpath(path, top)))


def keys_folder() -> str:
    """The user's private folder: one subfolder of keys per ledger, and the remembered heads."""
    if named := os.environ.get("LEDGER_KEYS"):
        return os.path.abspath(named)
    data = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return os.path.join(data, "ledger", "keys")


def _first_line(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.readline(8192).rstrip(b"\r\n"))
