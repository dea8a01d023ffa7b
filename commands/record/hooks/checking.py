"""Finds what would stop a host's installed hooks from running."""

import os
import shlex
import shutil
from collections.abc import Iterator
from typing import Literal

from ledger.errors import LedgerError
from loop_ledger.commands.record.hooks import installing
from loop_ledger.commands.record.hooks.hosts import Host


def check_hooks(host: Host, root: str) -> Iterator[tuple[Literal["ok", "fault"], str]]:
    commands = set()
    for path, flag in {host.settings_path(root): "", host.settings_path(None): " --user"}.items():
        try:
            ours = installing.inspect(host, path)[0]
        except LedgerError as error:
            yield "fault", error.message.replace("; nothing was changed", "")
            continue
        if not ours:
            continue
        commands.add(ours[0].command)
        program, _, flags = ours[0].command.partition(f" hook {host.name}")
        again = f"ledger hook install {host.name}{flag}" + " --serve" * ("--serve" in flags)
        if absent := next(filter(None, (_absent_in(found.command) for found in ours)), None):
            yield "fault", f"the hooks in {path} need {absent}, which is not there. Run `{again}`."
        elif missing := [event for event in host.events if event not in {o.event for o in ours}]:
            again += f" --program {shlex.quote(program)}"
            yield "fault", f"{path} has no hook for {', '.join(missing)}. Run `{again}`."
        elif fault := _switched_off(host, root):
            yield "fault", fault
        else:
            yield "ok", f"{host.title} has {len(ours)} hooks in {path}."
    if len(commands) > 1:
        mend = f"Run `ledger hook uninstall {host.name}`, with or without --user."
        yield "fault", f"{host.title} has two sets of hooks, so prompts are recorded twice. {mend}"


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
