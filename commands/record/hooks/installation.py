"""Adds our hooks to a host's settings, finds them there, and takes them out again.

A note in the ledger's folder says which hosts had hooks, and when those last ran. With it, `doctor`
can tell hooks that are gone from hooks that were never there.
"""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ledger.errors import InputError
from ledger.files.location import (
    FOLDER_NAME,
    find_folder,
    folder_in_git,
    folder_to_create,
)
from loop_ledger.commands.record.hooks.spool import is_own_ledger
from loop_ledger.commands.record.hosts import HOST_NAMES, all_hosts, host_named
from loop_ledger.commands.record.hosts.config_files import (
    FileChange,
    JsonDocument,
    KeyPath,
    SettingsError,
    parse_json,
    read_text,
)
from loop_ledger.commands.record.hosts.host import GUARD_FLAG, Host, InstalledHook

# A host may filter the environment, or be started from elsewhere, so the command carries these.
_PASSED_ON = ("LEDGER_DIR", "LEDGER_KEYS")


def has_own_hooks(host_name: str, root: str) -> bool:
    """Whether a project's settings have hooks. A user's own run everywhere, and do not count."""
    if host_name not in HOST_NAMES:
        return False
    host = host_named(host_name)
    path = host.settings_path(root)
    is_users = os.path.realpath(path) == os.path.realpath(host.settings_path(None))
    return not is_users and has_hooks(host, path)


# The hooks in a settings file


def read_hooks(host: Host, path: str) -> list[InstalledHook]:
    """Our hooks in a settings file. Raises SettingsError if it cannot be read."""
    return list(_hooks_in(host, parse_json(path, read_text(path))))


def has_hooks(host: Host, path: str) -> bool:
    try:
        return bool(read_hooks(host, path))
    except SettingsError:
        return False


def installed_in(host: Host, project: str | None) -> str | None:
    """The project's settings or else the user's, if they have our hooks."""
    paths = (host.settings_path(project), host.settings_path(None))
    return next((path for path in paths if has_hooks(host, path)), None)


def hook_command(host: Host, *, program: str | None, serve: bool, guard: bool = False) -> str:
    """The shell command for the hooks. A given `program` is shell text, and is used as it is."""
    if program is None:
        assignments = [
            f"{name}={shlex.quote(os.path.abspath(os.environ[name]))}"
            for name in _PASSED_ON
            if os.environ.get(name)
        ]
        program = " ".join([*assignments, _this_program()])
    command = f"{program} hook {host.name}"
    if guard:
        command += f" {GUARD_FLAG}"
    if serve:
        command += " --serve"
    if not _is_ours(command, host):
        raise InputError(f"--program must end in `ledger`, and {program!r} does not. Change it.")
    return command


def add_hooks(host: Host, path: str, command: str) -> FileChange:
    """Give each of the host's events one hook that runs `command`, in place of older ones."""
    before = read_text(path)
    document = parse_json(path, before)
    wanted = {event: host.handler(event, command) for event in host.events}
    kept: set[str] = set()
    stale = []
    for hook in _hooks_in(host, document):
        if hook.event in wanted and (hook.event in kept or hook.handler != wanted[hook.event]):
            stale.append(hook)
        else:
            kept.add(hook.event)
    _remove(document, stale)
    required: dict[str, Any] = {**host.required_settings, "hooks": {}}
    for name, value in required.items():
        if name not in document.value:
            document.add([], value, name)
    for event, handler in wanted.items():
        if event not in kept:
            _add(document, path, event, {"hooks": [handler]} if host.groups_handlers else handler)
    return FileChange(path, before, document.text)


def remove_hooks(host: Host, path: str) -> FileChange:
    """Take our hooks out, and delete a file that then holds nothing of the user's."""
    before = read_text(path)
    document = parse_json(path, before)
    hooks = list(_hooks_in(host, document))
    if not hooks:
        return FileChange(path, before, before)
    _remove(document, hooks)
    return FileChange(path, before, document.text_unless_bare(host.required_settings))


def is_committed(path: str) -> bool:
    """Whether git tracks a project's settings, which makes them a team's and not this user's."""
    from loop_ledger.queries.git.checkout import ask

    folder, name = os.path.split(path)
    with suppress(InputError):
        return bool(ask("-C", folder, "ls-files", "--", name))
    return False


def _this_program() -> str:
    launcher = os.path.abspath(sys.argv[0])
    if os.path.basename(launcher) != "ledger":
        launcher = os.path.join(os.path.dirname(sys.executable), "ledger")
    return shlex.quote(launcher)


def _is_ours(command: str, host: Host) -> bool:
    return bool(re.search(rf"""(^|[\s/'"])ledger['"]? +hook +{host.name}(\s|$)""", command))


def _hooks_in(host: Host, document: JsonDocument) -> Iterator[InstalledHook]:
    for event, items in document.value.get("hooks", {}).items():
        for path, handler in _handlers(host, ["hooks", event], items):
            command = handler.get("bash") or handler.get("command")
            if isinstance(command, str) and _is_ours(command, host):
                yield InstalledHook(event, path, handler, command)


def _handlers(
    host: Host, path: KeyPath, items: object
) -> Iterator[tuple[list[str | int], dict[str, Any]]]:
    for number, item in enumerate(items if isinstance(items, list) else []):
        if isinstance(item, dict) and (not host.groups_handlers or len(path) > 2):
            yield [*path, number], item
        elif isinstance(item, dict):
            yield from _handlers(host, [*path, number, "hooks"], item.get("hooks"))


def _add(document: JsonDocument, file: str, event: str, item: dict[str, Any]) -> None:
    if event not in document.value["hooks"]:
        document.add(["hooks"], [item], event)
    elif isinstance(document.value["hooks"][event], list):
        document.add(["hooks", event], item)
    else:
        raise SettingsError(f"in {file}, hooks.{event} is not a list")


def _remove(document: JsonDocument, hooks: list[InstalledHook]) -> None:
    for hook in reversed(hooks):
        path = hook.path
        is_in_group = len(path) > 3
        if is_in_group and len(document.at(path[:-1])) == 1:
            path = path[:3]  # A group's matcher means nothing without its handlers.
        document.prune(path)


# The host's sandbox


def open_sandbox(
    host: Host, project: str, hooks: FileChange, folder: str | None = None
) -> list[FileChange]:
    """Let the host's sandbox write this project's ledger, or the one that it is about to get."""
    folder = folder or find_folder()
    if folder is None and hooks.path == host.settings_path(None):
        return []
    return host.open_sandbox(project, _lasting_place(folder or folder_to_create()), hooks)


def close_sandbox(host: Host, project: str, hooks: FileChange) -> list[FileChange]:
    """Close it to each ledger that is about to have no hooks."""
    if not hooks.is_needed:
        return []
    is_user = hooks.path == host.settings_path(None)
    own = _lasting_place(find_folder() or folder_to_create())
    others = [folder for folder in host.writable_folders(None) if folder != own]
    folders = [folder for folder in others if noted_settings(folder, host) == hooks.path]
    other_hooks = host.settings_path(project if is_user else None)
    if not (host.always_sandboxed and has_hooks(host, other_hooks)):
        folders.append(own)
    return host.close_sandbox(project, folders, hooks)


def is_sandbox_open(host: Host, project: str, folder: str) -> bool:
    return not host.always_sandboxed or _lasting_place(folder) in host.writable_folders(project)


def _lasting_place(folder: str) -> str:
    """The ledger's folder, or where it will move to at its first write."""
    from ledger.store.folder import reason_to_stay

    top, name = os.path.split(folder)
    target = folder_in_git(top) if name == FOLDER_NAME else None
    return folder if target is None or reason_to_stay(folder, target) else target


# The notes in the ledger's folder


def note_path(folder: str, host: Host) -> Path:
    """The note holds the path of the settings. Its time is when the hooks were first there."""
    return Path(folder, "hooks", host.name)


def noted_settings(folder: str, host: Host) -> str | None:
    try:
        return os.fsdecode(note_path(folder, host).read_bytes())
    except OSError:
        return None


def note_hooks(folder: str, host: Host, settings: str) -> None:
    if is_own_ledger(folder) and noted_settings(folder, host) != settings:
        with suppress(OSError):
            note_path(folder, host).parent.mkdir(0o700, exist_ok=True)
            note_path(folder, host).write_bytes(os.fsencode(settings))


def drop_note(folder: str, host: Host) -> bool:
    """Drop the note if it is a person at a terminal who asks. Returns whether it is gone."""
    is_agent = any(other.agent_variable in os.environ for other in all_hosts())
    if os.isatty(0) and not is_agent:
        with suppress(OSError):
            note_path(folder, host).unlink()
    return not os.path.exists(note_path(folder, host))


def note_session_start(folder: str, host_name: str, project: str | None) -> None:
    """Note that a host's hooks ran. They may have come with a clone, or before the ledger."""
    if host_name not in HOST_NAMES:
        return
    host = host_named(host_name)
    if path := installed_in(host, project):
        if noted_settings(folder, host) is None:
            note_hooks(folder, host, path)
        with suppress(OSError):
            note_path(folder, host).with_suffix(".ran").touch()


def has_run_since_changed(folder: str, host: Host, settings: str) -> bool:
    try:
        ran = note_path(folder, host).with_suffix(".ran").stat().st_mtime_ns
        return ran >= os.stat(settings).st_mtime_ns
    except OSError:
        return False


def hooked_since(folder: str, host: Host, project: str) -> float:
    """From when on the host's sessions should have been recorded. Infinity if never."""
    times = [float("inf")]
    for path in filter(None, (str(note_path(folder, host)), installed_in(host, project))):
        with suppress(OSError):
            times.append(os.stat(path).st_mtime)
    return min(times)
