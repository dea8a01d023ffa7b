"""Tells what a call runs, changes and reads, as far as the record or its own words tell.

What a command leaves unsaid is filled in, so that one pattern fits the usual ways to write it.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from loop_ledger.projections.session.paths import from_top
from loop_ledger.projections.session.shell import Command, files_read, files_written
from loop_ledger.projections.session.shell.command import (
    ASSIGNMENT,
    Words,
    operands,
    resolve_path,
    word_set,
)
from loop_ledger.projections.session.state import Call

_CREATES = word_set("Write write_file create")
_APPENDS = re.compile(r">> *(\S+)")
_KNOWN_FOLDER = re.compile(
    r"^(?:(?P<home>\$HOME|\$\{HOME\})|(?P<here>\$PWD|\$\{PWD\}|\$\(pwd\))"
    r"|\$\(git rev-parse --show-toplevel\)|\$\{?(?:CLAUDE|GEMINI)_PROJECT_DIR\}?)(?=/|$)"
)
_EVERYTHING = re.compile(r"(?:^|(?<=/))\*$")
_RECURSIVE = re.compile(r"--recursive|-[a-zA-Z]*[rR][a-zA-Z]*")
_STAGED = re.compile(r"--staged|-[a-zA-Z]*S[a-zA-Z]*")
_MAKES_BRANCH = word_set("-b -B -c -C")
_OWN_BRANCH = {"HEAD", "@", "$(git branch --show-current)", "$(git rev-parse --abbrev-ref HEAD)"}
_PUSH_VALUES = word_set("-o --push-option --repo --receive-pack --exec")
_PUSHES_OTHERS = word_set("--tags --all --mirror --delete -d")
_MOST_EXPORTED = 50


class Action(NamedTuple):
    """What a rule judges as one: a command, or an `rm` of one of its paths."""

    position: int  # Of its command in the line.
    spelled: Command  # With a layer for every way to write it.
    excusable: Command  # With the ways that an exception may go by.
    removed: Words = ()  # From the repository's top.


class Effects:
    """What one call does. Paths are from the repository's top, unless they lie outside it."""

    def __init__(self, call: Call, top: str | None) -> None:
        self.call = call
        self._top = top
        line = call.line if call.kind == "shell" else None
        self.commands = line.commands if line else ()
        self._placed = [_with_known_folders(command, top) for command in self.commands]
        # When one command of several fails, the record does not say which.
        self._took_effect = call.outcome != "failed" or len(self.commands) > 1

    @cached_property
    def actions(self) -> list[Action]:
        actions: list[Action] = []
        # A transcript may tell only the branch on which its session began.
        branch = self.call.where.branch if self.call.hooked else None
        for at, command in enumerate(_with_exports(self._placed)):
            if command.program == "git":
                is_here = self._is_here(command.folder)
                if is_here:
                    branch = _branch_after(command, branch)
                command = _with_git_defaults(command, branch if is_here else None)
            if command.program == "rm":
                actions += self._removals(at, command)
            else:
                actions.append(Action(at, command, command))
        return actions

    @cached_property
    def changed(self) -> list[str]:
        """The files that it changed. Git misses ignored and outside files, so names count too."""
        call = self.call
        named = call.paths if call.kind == "edit" else files_written(*self._placed).paths
        return [*self._effective(named), *call.written]

    @cached_property
    def removed(self) -> list[str]:
        return self._effective(files_written(*self._placed).removed)

    @cached_property
    def written_whole(self) -> list[str]:
        """The files that it wrote whole: by a tool that creates files, a redirect, or a copy."""
        if self.call.kind == "edit":
            return self._effective(self.call.paths) if self.call.tool in _CREATES else []
        appended = " ".join(_APPENDS.findall(self.call.command or ""))
        copies = files_written(*(command for command in self._placed if command.program == "cp"))
        outputs = (*copies.paths, *(path for command in self._placed for path in command.outputs))
        return self._effective(tuple(p for p in outputs if p.rpartition("/")[2] not in appended))

    @cached_property
    def read(self) -> list[tuple[str, Command | None]]:
        """The files that it read, each with its command, unless the tool read it itself."""
        if self.call.kind == "read":
            return [(path, None) for path in self._effective(self.call.paths)]
        return [(path, c) for c in self._placed for path in self._effective(files_read(c))]

    def is_in_project(self, at: int) -> bool:
        folder = self._from_top(self._placed[at].folder or ".")
        return not folder.startswith(("/", "~", "..")) and "$" not in folder

    def _removals(self, at: int, command: Command) -> Iterator[Action]:
        """Yield an `rm` path by path, and then whole. To empty a folder counts as to remove it."""
        paths = dict.fromkeys(operands(command.arguments))
        flags = tuple(dict.fromkeys(word for word in command.words if word not in paths))
        if any(map(_RECURSIVE.fullmatch, flags)):
            flags += ("-r",)
        wrappers = tuple(layer for layer in command.layers if layer[0] != command.words[0])
        excuses = list(command.layers)
        removed = []
        for path in paths:
            whole = self._from_top(resolve_path(command.folder, _EVERYTHING.sub("", path)))
            if self._top is not None and self._top.startswith(whole.rstrip("/") + "/"):
                ways = [".."]  # An exception for /tmp or ~/build does not cover a project there.
            elif path.startswith("/"):
                ways = [whole]
            else:
                ways = [path, whole]
            excusable = replace(command, layers=(*wrappers, *((*flags, way) for way in ways)))
            spelled = (*excusable.layers, (*flags, path), (*flags, whole))
            yield Action(at, replace(command, layers=spelled), excusable, (whole,))
            removed.append(whole)
            excuses += excusable.layers
        excusable = replace(command, layers=tuple(excuses))
        yield Action(at, _with_layer(command, (*flags, *paths)), excusable, tuple(removed))

    def _is_here(self, folder: str) -> bool:
        """Any other folder may be another repository or worktree."""
        return not folder or self._from_top(folder) in (".", self._from_top("."))

    def _effective(self, paths: tuple[str, ...]) -> list[str]:
        return list(map(self._from_top, paths)) if self._took_effect else []

    def _from_top(self, path: str) -> str:
        if path.startswith("$"):
            return path
        whole = from_top(path, self.call.where.cwd or self._top or "", self._top)
        return "." if whole == self._top else whole


def _with_known_folders(command: Command, top: str | None) -> Command:
    """Fill in `$HOME`, `$PWD` and the repository's top."""
    texts = (*command.words, command.folder, *command.outputs, *command.inputs)
    if not any(text.startswith("$") for text in texts):
        return command

    def filled(words: Words, here: str = ".") -> Words:
        def folder(found: re.Match[str]) -> str:
            if found["home"]:
                return "~"
            return here if found["here"] else top or found[0]

        return tuple(_KNOWN_FOLDER.sub(folder, word) for word in words)

    [folder] = filled((command.folder,))
    outputs = filled(command.outputs, folder or ".")
    inputs = filled(command.inputs, folder or ".")
    command = replace(command, folder=folder, outputs=outputs, inputs=inputs)
    return _with_layer(command, filled(command.words))


def _with_exports(commands: Iterable[Command]) -> Iterator[Command]:
    exported: Words = ()
    for command in commands:
        if command.program == "export":
            exported = (*exported, *filter(ASSIGNMENT.match, command.arguments))[-_MOST_EXPORTED:]
        elif command.program == "unset":
            exported = tuple(e for e in exported if e.partition("=")[0] not in command.arguments)
        own = command.assignments
        yield replace(command, assignments=(*exported, *own)) if exported else command


def _branch_after(command: Command, branch: str | None) -> str | None:
    action = command.words[1:2]
    given = command.words[2:]
    if action in (("checkout",), ("switch",)) and "--" not in given:
        named = operands(given)
        return named[0] if len(named) == 1 or (named and _MAKES_BRANCH & set(given)) else None
    return None if action == ("branch",) and {"-m", "-M", "--move"} & set(given) else branch


def _with_git_defaults(command: Command, branch: str | None) -> Command:
    """Add the branch that a bare push sends, and the place that a bare restore writes."""
    action = command.words[1:2]
    given = command.words[2:]
    if action == ("restore",) and not any(map(_STAGED.fullmatch, given)):
        return _with_layer(command, (*command.words, "--worktree"))
    if action == ("push",) and branch and _PUSHES_OTHERS.isdisjoint(given):
        refs = operands(given, _PUSH_VALUES)[1:]
        if not refs or not _OWN_BRANCH.isdisjoint(refs):
            return _with_layer(command, (*command.words, branch))
    return command


def _with_layer(command: Command, words: Words) -> Command:
    return command if words == command.words else replace(command, layers=(*command.layers, words))
