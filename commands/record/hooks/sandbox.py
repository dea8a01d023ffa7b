"""Lets commands in Codex's sandbox write the ledger, which lies in git's read-only folder.

The folder is named in the user's `config.toml`, the only one that every worktree reads. A project's
own list of folders replaces the user's, so where there is one, the folder joins that too.
"""

import os
import re
import tomllib
from contextlib import suppress
from typing import Any

import msgspec

from ledger.errors import InputError
from loop_ledger.commands.record.hooks.hosts import Host
from loop_ledger.commands.record.hooks.installing import Change, read_file

_TABLE = "sandbox_workspace_write"
_ROOTS = "writable_roots"
# With the blank line before it. tomlkit would leave that line, and take comments with the table.
_EMPTY_TABLE = re.compile(rf"(?m)^(\r?\n)?\[{_TABLE}\]\r?\n(?=\s*(\[|\Z))")


def allow(host: Host, project: str, folder: str) -> list[Change]:
    return [_with_root(path, folder) for path in _config_files(host, project)]


def disallow(host: Host, project: str, folders: list[str]) -> list[Change]:
    users, *projects = _config_files(host, project)
    changes = [_without_roots(users, folders, keep_list=False)]
    return changes + [_without_roots(path, folders, keep_list=True) for path in projects]


def allowed(host: Host, project: str | None = None) -> list[str]:
    """The writable folders in that project, or in one that has no list of its own."""
    return _roots_in(_config_files(host, project)[-1]) or []


def _config_files(host: Host, project: str | None) -> list[str]:
    files = [os.path.join(host.user_folder(), "config.toml")]
    if project:
        own = os.path.join(project, host.home, "config.toml")
        if os.path.realpath(own) != os.path.realpath(files[0]) and _roots_in(own) is not None:
            files.append(own)
    return files


def _roots_in(path: str) -> list[str] | None:
    try:
        table = tomllib.loads(read_file(path)).get(_TABLE, {})
    except (ValueError, RecursionError) as error:
        message = f"{path} is not valid TOML ({error}). Mend it; nothing was changed."
        raise InputError(message) from None
    if isinstance(table, dict) and _ROOTS not in table:
        return None
    with suppress(TypeError, ValueError):
        return msgspec.convert(table[_ROOTS], list[str])
    raise InputError(
        f"in {path}, {_TABLE}.{_ROOTS} is not a list of folders. Mend it; nothing was changed."
    )


def _with_root(path: str, folder: str) -> Change:
    import tomlkit

    before = read_file(path)
    if folder in (_roots_in(path) or ()):
        return Change(path, before, before)
    document = tomlkit.parse(before)
    document.setdefault(_TABLE, {}).setdefault(_ROOTS, []).append(folder)
    after = document.as_string()
    if "\r\n" in before:
        after = after.replace("\r\n", "\n").replace("\n", "\r\n")
    return Change(path, before, after, if_linked="")


def _without_roots(path: str, folders: list[str], *, keep_list: bool) -> Change:
    import tomlkit

    before = read_file(path)
    listed = [root for root in _roots_in(path) or () if root in folders]
    if not listed:
        return Change(path, before, before)
    document: Any = tomlkit.parse(before)
    table = document[_TABLE]
    for root in listed:
        table[_ROOTS].remove(root)
    if not keep_list and not table[_ROOTS] and "#" not in table[_ROOTS].as_string():
        del table[_ROOTS]
    return Change(path, before, _EMPTY_TABLE.sub("", document.as_string()), if_linked="")
