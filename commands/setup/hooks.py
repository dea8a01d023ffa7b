"""Plans the hooks that `ledger setup` installs and removes.

They go in the user's own settings. A project's file would be missing from a new worktree, and two
hosts ignore it when they are started in a subfolder.
"""

import os
import shutil
from collections.abc import Sequence

import msgspec

from loop_ledger.commands.record.hooks import installation
from loop_ledger.commands.record.hooks.opt_in import USERS_FLAG
from loop_ledger.commands.record.hosts import all_hosts, host_named
from loop_ledger.commands.record.hosts.config_files import FileChange
from loop_ledger.commands.record.hosts.host import Host


class HostPlan(msgspec.Struct):
    host: Host
    path: str  # The settings with its hooks.
    changes: list[FileChange]  # To be saved in this order.

    @property
    def is_needed(self) -> bool:
        return any(change.is_needed for change in self.changes)

    def save(self) -> None:
        for change in self.changes:
            change.save()


def chosen_hosts(names: Sequence[str], top: str) -> list[Host]:
    """The named hosts, or else those that this user has: on PATH, or with a folder of their own."""
    if names:
        return [host_named(name) for name in dict.fromkeys(names)]
    return [
        host
        for host in all_hosts()
        if os.path.isdir(host.user_folder())
        or shutil.which(host.program)
        or installation.has_hooks(host, host.settings_path(top))
    ]


def plan_hooks(host: Host, top: str, folder: str) -> HostPlan:
    """Plan guarded hooks for the ledger in `folder`, in place of the project's uncommitted ones."""
    path = _settings_of(host, top)
    command = installation.hook_command(host, program=None, serve=True, guard=True)
    if path == host.settings_path(None):
        command += f" {USERS_FLAG}"
    hooks = installation.add_hooks(host, path, command)
    changes = [hooks, *installation.open_sandbox(host, top, hooks, folder)]
    projects = host.settings_path(top)
    is_doubled = projects != path and installation.has_own_hooks(host.name, top)
    if is_doubled and not installation.is_committed(projects):
        changes.append(installation.remove_hooks(host, projects))
    return HostPlan(host, path, changes)


def plan_removal(host: Host, top: str) -> HostPlan:
    path = _settings_of(host, top)
    hooks = installation.remove_hooks(host, path)
    return HostPlan(host, path, [hooks, *installation.close_sandbox(host, top, hooks)])


def _settings_of(host: Host, top: str) -> str:
    """Hooks that name one ledger must not be the user's, or it would record every project."""
    return host.settings_path(top if os.environ.get("LEDGER_DIR") else None)
