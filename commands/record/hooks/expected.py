"""Notes in the ledger's folder of which hosts had hooks, and when those last ran.

With them `doctor` can tell hooks that are gone from hooks that were never there.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from ledger.errors import LedgerError
from ledger.evidence.anchors import HeadMemory
from ledger.files.location import folder_to_create
from loop_ledger.commands.record.hooks import installing
from loop_ledger.commands.record.hooks.hosts import HOSTS, Host
from loop_ledger.commands.record.hooks.unrecorded import is_own_ledger

_FOLDER = "hooks"
_MISSED_SECONDS = 7 * 24 * 3600  # A ledger that has been gone for longer is not coming back.
_AGENT_VARIABLES = ("CLAUDECODE", "CODEX_THREAD_ID", "GEMINI_CLI", "COPILOT_AGENT_SESSION_ID")


def has_opted_in(host_name: str, place: str) -> bool:
    """Whether a project asked to be recorded, though no ledger is to be found from `place`.

    A user's own hooks run in every project, so they do not count.
    """
    root = installing.project_root(place)
    folder = folder_to_create(root)
    if os.environ.get("LEDGER_DIR") or os.path.islink(folder):
        return True
    with suppress(OSError):
        if time.time() - os.stat(HeadMemory(folder).path).st_mtime < _MISSED_SECONDS:
            return True
    for host in HOSTS:
        path = host.settings_path(root)
        is_users = os.path.realpath(path) == os.path.realpath(host.settings_path(None))
        if host.name == host_name and not is_users and has_hooks(host, path):
            return True
    return False


def note_of(folder: str, host: Host) -> Path:
    """It holds the path of the settings. Its time is when the hooks were first there."""
    return Path(folder, _FOLDER, host.name)


def expect(folder: str, host: Host, settings: str) -> None:
    if not is_own_ledger(folder):
        return
    with suppress(OSError):
        (note := note_of(folder, host)).parent.mkdir(exist_ok=True)
        if not note.exists() or note.read_bytes() != os.fsencode(settings):
            note.write_bytes(os.fsencode(settings))


def is_expected_in(folder: str, host: Host, settings: str) -> bool:
    """Whether that ledger's hooks were last installed in those settings."""
    with suppress(OSError):
        return note_of(folder, host).read_bytes() == os.fsencode(settings)
    return False


def release(folder: str, host: Host) -> bool:
    """Expect them no more, if a person at a terminal asks. Says whether nothing is expected now."""
    if os.isatty(0) and not any(name in os.environ for name in _AGENT_VARIABLES):
        with suppress(OSError):
            note_of(folder, host).unlink()
    return not os.path.exists(note_of(folder, host))


def note_a_start(folder: str, host_name: str, project: str | None) -> None:
    """Hooks may have come with a clone, or from before the ledger."""
    for host in HOSTS:
        if host.name == host_name and (path := installed_in(host, project)):
            if not os.path.exists(note_of(folder, host)):
                expect(folder, host, path)
            with suppress(OSError):
                note_of(folder, host).with_suffix(".ran").touch()


def hooked_since(folder: str, host: Host, project: str) -> float:
    """From when on the host's sessions should have been recorded. Infinity if never."""
    times = [float("inf")]
    for path in filter(None, (str(note_of(folder, host)), installed_in(host, project))):
        with suppress(OSError):
            times.append(os.stat(path).st_mtime)
    return min(times)


def has_run_since_changed(folder: str, host: Host, settings: str) -> bool:
    try:
        ran = note_of(folder, host).with_suffix(".ran").stat().st_mtime_ns
        return ran >= os.stat(settings).st_mtime_ns
    except OSError:
        return False


def installed_in(host: Host, project: str | None) -> str | None:
    """The project's settings or else the user's, if they have our hooks."""
    paths = (host.settings_path(project), host.settings_path(None))
    return next((path for path in paths if has_hooks(host, path)), None)


def has_hooks(host: Host, path: str) -> bool:
    try:
        return bool(installing.inspect(host, path)[0])
    except LedgerError:
        return False
