"""Does the jobs of `commands/record/background.py`: imports ended sessions, then pushes once.

It runs as a detached program, whose argument says whether a `hook` or a `command` started it.
"""

import fcntl
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from ledger.chain import Chain
from ledger.errors import InputError
from ledger.files.location import project_of, require_folder
from ledger.store.lock import FileLock
from loop_ledger.commands.record import background
from loop_ledger.commands.terminal import console
from loop_ledger.queries.sharing import last_push

IMPORTED_FILE = "imported"  # Its time is that of the last import.
IMPORT_ERROR_FILE = "import-error"
SHARE_SETTING = "ledger.share"

_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "GIT_ASKPASS": os.environ.get("GIT_ASKPASS", ""),  # Empty, it keeps git from SSH_ASKPASS.
}
_TURN_SECONDS = 3600
_SETTLE_SECONDS = 0.25  # A hook queues a job just before it records the event.
_IDLE_SECONDS = 6 * 3600  # After that, a session whose host told of no end is taken to be over.


def work(folder: str, *, is_for_hook: bool) -> None:
    """Do the jobs that are due. A push that fails, maybe for a sandbox, is left for a hook."""
    jobs = background.due_jobs(folder)
    if not jobs:
        return
    time.sleep(_SETTLE_SECONDS)
    if not is_for_hook:  # A sandbox may hide transcripts too.
        jobs = [job for job in jobs if job.endswith(background.PUSH)]
    if imports := [job for job in jobs if job.endswith(background.IMPORT)]:
        _import(folder, imports)
    if _push(folder) or is_for_hook:
        for job in jobs:
            with suppress(OSError):
                os.unlink(job)


def _import(folder: str, jobs: list[str]) -> None:
    from ledger.files.atomic import write_whole
    from loop_ledger.commands.sources.transcripts import import_recorded_sessions

    ended: dict[str, str | None] = {}
    for job in filter(os.path.isfile, jobs):
        with suppress(OSError, msgspec.DecodeError):
            ended |= msgspec.json.decode(Path(job).read_bytes(), type=dict[str, str | None])
    stamp = Path(background.path_in(folder, IMPORTED_FILE))
    failure = Path(background.path_in(folder, IMPORT_ERROR_FILE))
    last_run = stamp.stat().st_mtime if stamp.exists() else 0
    try:
        import_recorded_sessions(ended, last_run - _IDLE_SECONDS, time.time() - _IDLE_SECONDS)
    except Exception as error:  # The stamp stays, so a later run finds those sessions idle.
        write_whole(failure, console.describe_failure(error)[1].encode(errors="replace"))
    else:
        failure.unlink(missing_ok=True)
        write_whole(stamp, b"")


def _push(folder: str) -> bool:
    """Push if the ledger is shared and has grown. Returns False if that failed."""
    if (last := last_push(folder)) is None:
        return True
    from loop_ledger.commands.admin.push import note_failed_push, push
    from loop_ledger.queries.git.transport import setting

    try:
        with Chain(folder) as chain:
            if chain.reader.stored.size() == last.size and not last.error:
                return True
        # An agent in a sandbox can write in the ledger's folder, but not in git's settings.
        if setting(SHARE_SETTING) != "true":
            raise InputError(f"git's {SHARE_SETTING} is not true. `ledger setup --share` sets it.")
        push(None, with_sessions=False, policy=None)
    except Exception as error:
        note_failed_push(folder, error)
        return False
    return True


def main() -> None:
    folder = require_folder()
    if top := project_of(folder):  # The worktree that we were started in may soon be removed.
        os.chdir(top)
    os.environ |= _NO_PROMPTS
    os.nice(10)
    console.collect_rarely()
    with FileLock(background.path_in(folder, "working.lock"), _TURN_SECONDS):
        fcntl.flock(0, fcntl.LOCK_UN)  # The next worker may start to wait.
        work(folder, is_for_hook=sys.argv[1] == "hook")


if __name__ == "__main__":
    main()
