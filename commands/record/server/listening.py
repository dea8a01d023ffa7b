"""The socket of a ledger's one server."""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from ledger.errors import LedgerError, RefusedError
from ledger.store.lock import FileLock
from loop_ledger.commands.record.client import wire
from loop_ledger.commands.record.client.starting import LOCK_FILE

_LOCK_SECONDS = 0.5


@contextmanager
def only_server(folder: str) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(os.path.join(folder, LOCK_FILE), _LOCK_SECONDS))
        except LedgerError as error:
            if error.code != "locked":
                raise
            message = f"{folder} has a server already. `ledger serve --stop` stops it."
            raise RefusedError(message, code="already-serving") from None
        yield


@contextmanager
def listening(
    folder: str, *, is_shared: bool
) -> Iterator[tuple[socket.socket, Callable[[], bool]]]:
    """The listener, and a check that the folder's socket file still leads to it."""
    path = os.path.join(folder, wire.SOCKET_FILE)
    with socket.socket(socket.AF_UNIX) as listener:
        with suppress(FileNotFoundError):
            os.unlink(path)  # Left by a server that was killed: we hold the lock.
        mask = os.umask(0o111 if is_shared else 0o177)
        try:
            wire.at_socket(folder, listener.bind)
        finally:
            os.umask(mask)
        bound = _inode_of(path)  # None if the folder has gone already.

        def is_reachable() -> bool:
            return bound is not None and _inode_of(path) == bound

        try:
            listener.listen(socket.SOMAXCONN)
            listener.setblocking(False)
            yield listener, is_reachable
        finally:
            if is_reachable():
                with suppress(FileNotFoundError):
                    os.unlink(path)


def _inode_of(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None
