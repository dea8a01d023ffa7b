"""Finds what would stop a host's installed hooks from running."""

import os
import shlex
import shutil
from collections.abc import Iterator
from typing import Literal

from ledger.errors import LedgerError
from loop_ledger.commands.record.hooks import expected, installing, sandbox
from loop_ledger.commands.record.hooks.hosts import Host
from loop_ledger.commands.record.hooks.installing import Installed
from loop_ledger.commands.record.hooks.trust import lack_of_trust

Said = tuple[Literal["ok", "note", "fault"], str]


def check_hooks(host: Host, root: str, folder: str | None) -> Iterator[Said]:
    """`folder` is the ledger's."""
    commands, is_readable = {}, True
    for path in dict.fromkeys((host.settings_path(root), host.settings_path(None))):
        try:
            ours = installing.inspect(host, path)[0]
        except LedgerError as error:
            is_readable = False
            yield "fault", error.message.replace("; nothing was changed", "")
            continue
        if ours:
            commands[path] = ours[0].command
            fault = _fault_in(host, path, ours) or _switched_off(host, root)
            if not fault and not (folder and expected.has_run_since_changed(folder, host, path)):
                fault = lack_of_trust(host, path, ours, root)
            fine = f"{host.title} has {len(ours)} hooks in {path}."
            yield ("fault", fault) if fault else ("ok", fine)
    if len(commands) > 1 and (host.runs_both or len(set(commands.values())) > 1):
        harm = "each runs twice" if host.runs_both else "prompts are recorded twice"
        mend = f"Run `ledger hook uninstall {host.name}`, with or without --user."
        yield "fault", f"{host.title} has two sets of hooks, so {harm}. {mend}"
    if host.only_from_top and commands and host.settings_path(None) not in commands:
        limit = f"{host.title} runs no hooks if it is started in a folder below {root}"
        yield "note", f"{limit}. `ledger hook install {host.name} --user` covers those too."
    if folder and commands and host.has_sandbox:
        yield from _check_sandbox(host, root, folder, next(iter(commands)))
    if folder and is_readable and not commands:
        yield from _gone(host, folder)


def _check_sandbox(host: Host, root: str, folder: str, path: str) -> Iterator[Said]:
    try:
        if folder not in sandbox.allowed(host, root):
            mend = f"Run `{_reinstall_command(host, path, installing.inspect(host, path)[0])}`."
            yield "fault", f"commands in {host.title}'s sandbox cannot write the ledger. {mend}"
    except LedgerError as error:
        yield "fault", error.message.replace("; nothing was changed", "")


def _reinstall_command(host: Host, path: str, ours: list[Installed]) -> str:
    program, _, flags = ours[0].command.partition(f" hook {host.name}")
    again = _install_command(host, path)
    if "--serve" not in flags:
        again += " --no-serve"
    if any(found.guards for found in ours):
        again += " --guard"
    if not any(_absent_in(found.command) for found in ours):
        again += f" --program {shlex.quote(program)}"
    return again


def _fault_in(host: Host, path: str, ours: list[Installed]) -> str | None:
    again = _reinstall_command(host, path, ours)
    guards = [found for found in ours if found.guards]
    if absent := next(filter(None, (_absent_in(found.command) for found in ours)), None):
        return f"the hooks in {path} need {absent}, which is not there. Run `{again}`."
    if missing := [event for event in host.events if event not in {o.event for o in ours}]:
        return f"{path} has no hook for {', '.join(missing)}. Run `{again}`."
    if 0 < len(guards) < len(ours):
        return f"only some hooks in {path} have the guard. Run `{again}`."
    if len(ours) > len({found.event for found in ours}):
        return f"{path} has some hooks twice. Run `{again}`."
    return None


def _gone(host: Host, folder: str) -> Iterator[Said]:
    try:
        path = os.fsdecode((note := expected.note_of(folder, host)).read_bytes())
    except OSError:
        return
    if expected.has_hooks(host, path):
        yield "note", f"{host.title} has no hooks here, but has in {path}."
    else:
        mend = f"Run `{_install_command(host, path)}`, or delete {note} if that was meant."
        yield "fault", f"the hooks for {host.title} are gone from {path}. {mend}"


def _install_command(host: Host, path: str) -> str:
    flag = " --user" if path == host.settings_path(None) else ""
    return f"ledger hook install {host.name}{flag}"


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
    """The switch may be in another file than the hooks. The nearest file that sets it decides."""
    local = [os.path.join(root, host.local_file)] if host.local_file else []
    for path in (*local, host.settings_path(root), host.settings_path(None)):
        try:
            settings = installing.inspect(host, path)[1]
        except LedgerError:
            continue
        gemini = settings.get("hooksConfig")
        if isinstance(gemini, dict) and "enabled" in gemini:
            switch, is_off = "hooksConfig.enabled", gemini["enabled"] is False
        elif "disableAllHooks" in settings:
            switch, is_off = "disableAllHooks", settings["disableAllHooks"] is True
        else:
            continue
        return f"{path} turns all hooks off. Remove `{switch}` from it." if is_off else None
    return None
