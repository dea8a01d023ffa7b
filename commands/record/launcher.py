"""Starts and stops a ledger's server from another process."""

import os
import subprocess
import sys
from contextlib import suppress

import msgspec

from ledger.errors import LedgerError
from ledger.files.location import keys_folder
from ledger.store.lock import FileLock
from loop_ledger.commands.record import client, wire

LOCK_FILE = "serve.lock"
_GLANCE_SECONDS = 0.2


def stop(folder: str, wait: float = 60) -> bool:
    """Stop the folder's server and wait until it has gone. Returns False if there was none."""
    reply = client.ask(folder, [b"stop"], min(wait, 5))
    if reply.code == "no-server":
        return False
    if reply.exit_code:
        raise reply.error()
    with FileLock(os.path.join(folder, LOCK_FILE), wait):
        return True


def is_outdated(status: bytes) -> bool:
    """Say whether the server that gave this status was installed before this code."""
    return bool(msgspec.json.decode(status)["build"] < wire.BUILD)


def ensure_server(folder: str, stream: str) -> None:
    """Start a server for a conversation. An outdated one is replaced, unless others use it."""
    with suppress(OSError, LedgerError):
        reply = client.ask(folder, [b"status"], _GLANCE_SECONDS)
        if reply.code == "no-server":
            _start(folder, stream)
        elif reply.exit_code == 0 and is_outdated(reply.output) and not _is_shared(folder):
            stop(folder, 5 * _GLANCE_SECONDS)
            _start(folder, stream)


def _is_shared(folder: str) -> bool:
    return bool(os.stat(wire.socket_path(folder)).st_mode & 0o066)


def _start(folder: str, stream: str) -> None:
    """Start it detached, since a host waits for whatever holds a hook's output open."""
    subprocess.Popen(
        [sys.executable, "-P", "-m", "loop_ledger.commands.record.server", folder, stream],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env=os.environ | {"LEDGER_DIR": folder, "LEDGER_KEYS": keys_folder()},
        start_new_session=True,
    )
