"""Who may read a ledger folder: its user alone, unless they share it."""

import os
import stat
from contextlib import suppress

from ledger.files.location import DATABASE_FILE, SOCKET_FILE


def make_private(folder: str) -> None:
    """The database is closed too, so that letting others reach the socket shows them nothing."""
    with suppress(PermissionError):  # Some file systems have no modes.
        os.chmod(folder, 0o700)
        for suffix in ("", "-wal", "-shm"):
            with suppress(FileNotFoundError):
                os.chmod(os.path.join(folder, DATABASE_FILE + suffix), 0o600)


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
