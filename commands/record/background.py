"""Queues the work that no agent should wait for, and starts the process that does it.

A job is a file in the ledger's `background/due/`, which `ledger setup` creates. It stays until it
is done, so one that was queued in a sandbox is picked up by the next hook, which runs outside.
`commands/admin/background_jobs.py` does the jobs. Every hook loads this module, so it is cheap.
"""

import os
import sys

from ledger.files.location import find_folder, keys_folder

PUSH = "push"
IMPORT = "import"
_WORKER = "loop_ledger.commands.admin.background_jobs"


def path_in(folder: str, *names: str) -> str:
    return os.path.join(folder, "background", *names)


def due_jobs(folder: str) -> list[str]:
    try:
        names = os.listdir(path_in(folder, "due"))
    except OSError:
        return []
    return [path_in(folder, "due", name) for name in names if not name.startswith(".")]


def queue(folder: str, kind: str, details: bytes = b"") -> None:
    """Queue a job, unless the ledger is not set up for that kind."""
    from contextlib import suppress

    from loop_ledger.queries.sharing import state_path

    if kind == PUSH and not os.path.exists(state_path(folder)):
        return
    name = f"{os.urandom(8).hex()}.{kind}"
    unfinished = path_in(folder, "due", f".{name}")
    with suppress(OSError):
        with open(unfinished, "xb") as file:
            file.write(details)
        os.rename(unfinished, path_in(folder, "due", name))


def push_soon() -> None:
    """Have a shared ledger pushed after a command, which may be running in a sandbox."""
    if folder := find_folder():
        queue(folder, PUSH)
        start_if_due(folder, is_hook=False)


def start_if_due(folder: str, *, is_hook: bool) -> None:
    """Start a worker, unless one is already waiting for its turn. That one will see every job."""
    if not due_jobs(folder):
        return
    import fcntl
    import subprocess
    from contextlib import suppress

    with suppress(OSError), open(path_in(folder, "waiting.lock"), "ab") as waiting:
        fcntl.flock(waiting, fcntl.LOCK_EX | fcntl.LOCK_NB)
        subprocess.Popen(
            [sys.executable, "-P", "-m", _WORKER, "hook" if is_hook else "command"],
            stdin=waiting,  # The worker holds the lock from here on.
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"LEDGER_DIR": folder, "LEDGER_KEYS": keys_folder()},
            start_new_session=True,
        )
