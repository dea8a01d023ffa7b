"""Tells whether a project with no ledger expects one. A user's hooks ask in all other projects."""

import os
import time

from ledger.files.location import (
    FOLDER_NAME,
    current_place,
    folder_to_create,
    git_folders,
    known_head_file,
)

USERS_FLAG = "--everywhere"  # The hook is a user's own, and leaves the project's settings unread.
_MISSED_SECONDS = 7 * 24 * 3600  # A ledger that has been gone for longer is not coming back.


def project_root(start: str | None = None) -> str:
    """The top of the checkout at `start`, or else of the ledger's project, or else `start`."""
    folder = start = start or os.getcwd()
    while not (git_folders(folder) or os.path.lexists(os.path.join(folder, FOLDER_NAME))):
        if folder == os.path.dirname(folder):
            return start
        folder = os.path.dirname(folder)
    return folder


def has_opted_in(host_name: str, place: str, *, is_users_hook: bool) -> bool:
    """Whether a project asked to be recorded, though no ledger is to be found from `place`."""
    if os.environ.get("LEDGER_DIR"):
        return True
    root = project_root(place)
    if _is_missed(folder_to_create(root)) or _is_missed(os.path.join(root, FOLDER_NAME)):
        return True
    if is_users_hook:  # If the project has hooks, they run too.
        return False
    from loop_ledger.commands.record.hooks.installation import has_own_hooks

    return has_own_hooks(host_name, root)


def _is_missed(folder: str) -> bool:
    if os.path.islink(folder):
        return True
    try:
        verified_at = os.stat(known_head_file(current_place(folder))).st_mtime
    except OSError:
        return False
    return time.time() - verified_at < _MISSED_SECONDS
