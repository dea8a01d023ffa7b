"""Adds our hooks to an agent's settings, and takes them out again. Everything else there stays."""

import codecs
import difflib
import os
import re
import shlex
import sys
from collections.abc import Iterator
from typing import Any

import msgspec

from ledger.errors import InputError
from ledger.files.atomic import write_whole
from ledger.files.encodings import read_utf8
from ledger.files.location import FOLDER_NAME
from loop_ledger.commands.record.hooks.hosts import GUARD_FLAG, Host
from loop_ledger.commands.record.hooks.jsonedit import Document, Path

_MAX_SETTINGS = 16 << 20
# A host may filter the environment, or be started from elsewhere, so the command carries these.
_PASSED_ON = ("LEDGER_DIR", "LEDGER_KEYS")


class Installed(msgspec.Struct):
    event: str
    path: Path
    handler: dict[str, Any]
    command: str

    @property
    def guards(self) -> bool:
        return GUARD_FLAG in self.command.split()


class Change(msgspec.Struct):
    path: str
    before: str
    after: str  # Empty if the file is to go.
    if_linked: str = "{}\n"  # What is left in it instead, if it is a link.

    def lines(self) -> list[str]:
        before, after = (text.expandtabs(4).splitlines() for text in (self.before, self.after))
        return list(difflib.unified_diff(before, after, self.path, self.path, n=1, lineterm=""))

    def save(self) -> None:
        real = os.path.realpath(self.path)  # Dotfiles are often links into a repository.
        if self.after == self.before:
            return
        if not self.after and not os.path.islink(self.path):
            os.unlink(real)
            return
        os.makedirs(os.path.dirname(real), exist_ok=True)
        mode, mark = None, b""
        if os.path.exists(real):
            with open(real, "rb") as file:
                mode = os.fstat(file.fileno()).st_mode & 0o777
                mark = codecs.BOM_UTF8 if file.read(3) == codecs.BOM_UTF8 else b""
        content = mark + (self.after or self.if_linked).encode()
        write_whole(real, content, 0o666 if mode is None else mode)
        if mode is not None:
            os.chmod(real, mode)


def project_root(start: str | None = None) -> str:
    """The top of this checkout, or else of the ledger's project, or else this folder."""
    here = start = start or os.getcwd()
    while not any(os.path.lexists(os.path.join(here, name)) for name in (".git", FOLDER_NAME)):
        if here == os.path.dirname(here):
            return start
        here = os.path.dirname(here)
    return here


def hook_command(host: Host, *, program: str | None, serve: bool, guard: bool = False) -> str:
    """The shell command for the hooks. A given `program` is shell text, and is used as it is."""
    if program is None:
        named = {name: os.path.abspath(v) for name in _PASSED_ON if (v := os.environ.get(name))}
        assignments = [f"{name}={shlex.quote(path)}" for name, path in named.items()]
        program = " ".join([*assignments, _this_program()])
    command = f"{program} hook {host.name}"
    if guard:
        command += f" {GUARD_FLAG}"
    if serve:
        command += " --serve"
    if not _is_ours(command, host):
        raise InputError(f"--program must end in `ledger`, and {program!r} does not. Change it.")
    return command


def install(host: Host, path: str, command: str) -> Change:
    before = read_file(path)
    document = _parse(path, before)
    wanted = {event: host.handler(event, command) for event in host.events}
    kept: set[str] = set()
    stale = []
    for found in _installed(host, document):
        if found.event in wanted and (found.event in kept or found.handler != wanted[found.event]):
            stale.append(found)
        else:
            kept.add(found.event)
    _remove(document, stale)
    if host.is_flat and "version" not in document.value:
        document.add([], 1, "version")
    if "hooks" not in document.value:
        document.add([], {}, "hooks")
    for event, handler in wanted.items():
        if event not in kept:
            _add(document, path, event, handler if host.is_flat else {"hooks": [handler]})
    return Change(path, before, document.text)


def uninstall(host: Host, path: str) -> Change:
    before = read_file(path)
    document = _parse(path, before)
    if not (ours := list(_installed(host, document))):
        return Change(path, before, before)
    _remove(document, ours)
    is_empty = re.fullmatch(r'\s*\{\s*("version": 1\s*)?\}\s*', document.text)
    return Change(path, before, "" if is_empty else document.text)


def inspect(host: Host, path: str) -> tuple[list[Installed], dict[str, Any]]:
    """Our hooks in a settings file, and all of its settings."""
    document = _parse(path, read_file(path))
    return list(_installed(host, document)), document.value


def _this_program() -> str:
    launcher = os.path.abspath(sys.argv[0])
    if os.path.basename(launcher) != "ledger":
        launcher = os.path.join(os.path.dirname(sys.executable), "ledger")
    return shlex.quote(launcher)


def _is_ours(command: str, host: Host) -> bool:
    return bool(re.search(rf"""(^|[\s/'"])ledger['"]? +hook +{host.name}(\s|$)""", command))


def _installed(host: Host, document: Document) -> Iterator[Installed]:
    for event, items in document.value.get("hooks", {}).items():
        for path, handler in _handlers(host, ["hooks", event], items):
            command = handler.get("bash") or handler.get("command")
            if isinstance(command, str) and _is_ours(command, host):
                yield Installed(event, path, handler, command)


def _handlers(host: Host, path: Path, items: object) -> Iterator[tuple[Path, dict[str, Any]]]:
    for number, item in enumerate(items if isinstance(items, list) else []):
        if isinstance(item, dict) and (host.is_flat or len(path) > 2):
            yield [*path, number], item
        elif isinstance(item, dict):
            yield from _handlers(host, [*path, number, "hooks"], item.get("hooks"))


def _add(document: Document, file: str, event: str, item: dict[str, Any]) -> None:
    if event not in document.value["hooks"]:
        document.add(["hooks"], [item], event)
    elif isinstance(document.value["hooks"][event], list):
        document.add(["hooks", event], item)
    else:
        raise InputError(f"in {file}, hooks.{event} is not a list. Mend it; nothing was changed.")


def _remove(document: Document, handlers: list[Installed]) -> None:
    """Remove each handler, with whatever held nothing but it."""
    for found in reversed(handlers):
        path = list(found.path)
        while len(path) > 1 and _holds_only_one(document.value, path[:-1]):
            path.pop()
        document.remove(path)


def _holds_only_one(value: Any, path: Path) -> bool:
    for key in path:
        value = value[key]
    is_group = len(path) == 3  # Its matcher means nothing without its handlers.
    return is_group or len(value) == 1


def read_file(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return read_utf8(file, _MAX_SETTINGS, "it is too large").decode()
    except FileNotFoundError:
        return ""
    except (OSError, ValueError, InputError) as error:
        raise InputError(f"cannot read {path} ({error}). Mend it; nothing was changed.") from None


def _parse(path: str, text: str) -> Document:
    try:
        document = Document(text if text.strip() else "{}\n")
    except (ValueError, RecursionError) as error:
        message = f"{path} is not valid JSON ({error}). Mend it; nothing was changed."
        raise InputError(message) from None
    if not isinstance(document.value, dict) or type(document.value.get("hooks", {})) is not dict:
        raise InputError(f"{path} and its `hooks` must be objects. Mend it; nothing was changed.")
    return document
