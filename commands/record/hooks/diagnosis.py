"""Finds what would stop a host's installed hooks from running, for `ledger doctor`."""

import os
import shlex
import shutil
from collections.abc import Iterator
from typing import Literal

from loop_ledger.commands.record.hooks import installation
from loop_ledger.commands.record.hooks.opt_in import USERS_FLAG
from loop_ledger.commands.record.hosts.config_files import SettingsError, parse_json, read_text
from loop_ledger.commands.record.hosts.host import Host, InstalledHook

Said = tuple[Literal["ok", "note", "fault"], str]


def check_hooks(host: Host, root: str, folder: str | None) -> Iterator[Said]:
    """Check the project's hooks and the user's. `folder` is the ledger's."""
    users = host.settings_path(None)
    installed: dict[str, list[InstalledHook]] = {}
    is_readable = True
    for path in dict.fromkeys((host.settings_path(root), users)):
        try:
            hooks = installation.read_hooks(host, path)
        except SettingsError as error:
            is_readable = False
            yield "fault", f"{error.cause}. Fix it."
            continue
        if hooks:
            installed[path] = hooks
            yield _check_file(host, path, hooks, root, folder)
    if not installed:
        if folder and is_readable:
            yield from _check_not_gone(host, folder)
        return
    commands = {hooks[0].command for hooks in installed.values()}
    if len(installed) > 1 and (host.runs_both or len(commands) > 1):
        mend = f"Run `ledger hook uninstall {host.name}`, with or without --user."
        is_teams = installation.is_committed(host.settings_path(root))
        doubled = f"{host.title} has two sets of hooks, so each runs twice. {mend}"
        yield "note" if is_teams else "fault", doubled
    if host.only_from_top and users not in installed:
        limit = f"{host.title} runs no hooks if it is started in a folder below {root}"
        yield "note", f"{limit}. `ledger hook install {host.name} --user` covers those too."
    try:
        if folder and not installation.is_sandbox_open(host, root, folder):
            path, hooks = next(iter(installed.items()))
            mend = f"Run `{_reinstall_command(host, path, hooks)}`."
            yield "fault", f"commands in {host.title}'s sandbox cannot write the ledger. {mend}"
    except SettingsError as error:
        yield "fault", f"{error.cause}. Fix it."


def _check_file(
    host: Host, path: str, hooks: list[InstalledHook], root: str, folder: str | None
) -> Said:
    if fault := _fault_in(host, path, hooks):
        return "fault", f"{fault}. Run `{_reinstall_command(host, path, hooks)}`."
    if fault := _switched_off(host, root):
        return "fault", fault
    has_run = folder and installation.has_run_since_changed(folder, host, path)
    if not has_run and (fault := host.lack_of_trust(path, hooks, root)):
        return "fault", fault
    return "ok", f"{host.title} has {len(hooks)} hooks in {path}."


def _fault_in(host: Host, path: str, hooks: list[InstalledHook]) -> str | None:
    """Find a fault that installing the hooks again would mend."""
    for hook in hooks:
        if absent := _absent_in(hook.command):
            return f"the hooks in {path} need {absent}, which is not there"
    events = {hook.event for hook in hooks}
    if missing := [event for event in host.events if event not in events]:
        return f"{path} has no hook for {', '.join(missing)}"
    if len({hook.guards for hook in hooks}) > 1:
        return f"only some hooks in {path} have the guard"
    if len(hooks) > len(events):
        return f"{path} has some hooks twice"
    return None


def _absent_in(command: str) -> str | None:
    """The program or folder that a hook's command names and that does not exist."""
    try:
        words = shlex.split(command)
    except ValueError:
        return "a closing quote"
    for word in words:
        name, equals, value = word.partition("=")
        is_assignment = equals and name.isidentifier()
        if "$" in word or word.startswith("~"):  # Only the host's shell knows what that is.
            return None
        if not is_assignment:
            return None if shutil.which(word) else word
        if name.startswith("LEDGER_") and not os.path.exists(value):
            return value
    return None


def _switched_off(host: Host, root: str) -> str | None:
    """Find a setting that turns all hooks off. The nearest file that has one decides."""
    local = [os.path.join(root, host.local_file)] if host.local_file else []
    for path in (*local, host.settings_path(root), host.settings_path(None)):
        try:
            switch = host.hooks_switch(parse_json(path, read_text(path)).value)
        except SettingsError:
            continue
        if switch:
            name, is_off = switch
            return f"{path} turns all hooks off. Remove `{name}` from it." if is_off else None
    return None


def _check_not_gone(host: Host, folder: str) -> Iterator[Said]:
    path = installation.noted_settings(folder, host)
    if path is None:
        return
    if installation.has_hooks(host, path):
        yield "note", f"{host.title} has no hooks here, but has in {path}."
    else:
        note = installation.note_path(folder, host)
        mend = f"Run `{_install_command(host, path)}`, or delete {note} if that was meant."
        yield "fault", f"the hooks for {host.title} are gone from {path}. {mend}"


def _install_command(host: Host, path: str) -> str:
    flag = " --user" if path == host.settings_path(None) else ""
    return f"ledger hook install {host.name}{flag}"


def _reinstall_command(host: Host, path: str, hooks: list[InstalledHook]) -> str:
    """The command that installs those hooks again, with the options that they have."""
    if USERS_FLAG in hooks[0].command.split():
        return f"ledger setup --host {host.name}"
    program, _, flags = hooks[0].command.partition(f" hook {host.name}")
    command = _install_command(host, path)
    if "--serve" not in flags:
        command += " --no-serve"
    if any(hook.guards for hook in hooks):
        command += " --guard"
    if not any(_absent_in(hook.command) for hook in hooks):
        command += f" --program {shlex.quote(program)}"
    return command
