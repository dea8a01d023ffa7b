"""Notes in the ledger's folder of which hosts had hooks, and when those last ran.

With them `doctor` can tell hooks that are gone from hooks that were never there.
"""

import os
from contextlib import suppress
from pathlib import Path

from ledger.errors import LedgerError
from loop_ledger.commands.record.hooks import installing
from loop_ledger.commands.record.hooks.hosts import HOSTS, Host
from loop_ledger.commands.record.hooks.unrecorded import is_own_ledger

_FOLDER = "hooks"
_AGENT_VARIABLES = ("CLAUDECODE", "CODEX_THREAD_ID", "GEMINI_CLI", "COPILOT_AGENT_SESSION_ID")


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
