"""Tells what a call runs, changes and reads, as far as the record, its words and the disk tell."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from loop_ledger.projections.session.shell import (
    Command,
    Line,
    files_read,
    files_written,
    read_cut_line,
    read_line,
)
from loop_ledger.projections.session.shell.command import (
    Words,
    operands,
    resolve_path,
    word_set,
)
from loop_ledger.projections.session.shell.pushes import destinations
from loop_ledger.projections.session.state import Call
from loop_ledger.projections.team.globs import HOME
from loop_ledger.projections.team.places import Disk, Places, Tree
from loop_ledger.projections.team.spellings import spelled_out, with_layer

_CREATES = word_set("Write write_file create")
_APPENDS = re.compile(r">> *(\S+)")
_EVERYTHING = re.compile(r"(?:^|(?<=/))\*$")
_RECURSIVE = re.compile(r"--recursive|-[a-zA-Z]*[rR][a-zA-Z]*")
_MAKES_BRANCH = word_set("-b -B -c -C")
_NO_WRAPPERS = word_set("echo printf git gh grep rg man which type ls cat cd go cargo npm aws")
_MOST_WRAPPER_WORDS = 8
_PUSH = ("git", "push")


class Action(NamedTuple):
    """What a rule judges as one: a command, or an `rm` of one of its paths."""

    position: int  # Of its command in the line.
    spelled: Command  # With a layer for every way to write it.
    excusable: Command  # With the ways that an exception may go by.
    removed: Words = ()  # From the repository's top.
    pushed: Words = ()  # The branches that it lands on, where git and not its words tell that.
    is_certain: bool = True  # If not, it is a guess, which may be counted but accuses nobody.


def line_of(call: Call) -> Line:
    """Return what can be read of the commands that a call was given."""
    if call.kind == "shell" and call.command:
        return read_cut_line(call.command) if call.is_cut else read_line(call.command)
    return read_line(call.relayed or "")


class Effects:
    """What one call does. Paths are from the repository's top, unless they lie outside it."""

    def __init__(self, call: Call, top: str | None, disk: Disk | None = None) -> None:
        self.call = call
        self.places = Places(call, top, disk)
        self.commands = line_of(call).commands
        self._placed = spelled_out(self.commands, top)
        # When one command of several fails, the record does not say which.
        self._took_effect = call.outcome != "failed" or len(self.commands) > 1

    @cached_property
    def actions(self) -> list[Action]:
        if self.call.kind == "read":  # Its line only stands for the files of a search.
            return []
        actions: list[Action] = []
        for at, command in enumerate(self._placed):
            if command.program == "rm":
                actions += self._removals(at, command)
            elif command.words[:2] == _PUSH:
                actions += self._pushes(at, command)
            else:
                actions.append(Action(at, command, self._with_throwaway_folder(command)))
        return actions + self._pushes_by_scripts()

    @cached_property
    def possibly_run(self) -> list[Command]:
        """What an unknown program would run if it were a wrapper, as in `wrap -v git push`."""
        return [
            replace(command, layers=(command.arguments[at:],))
            for command in self._placed
            if command.program not in _NO_WRAPPERS
            for at, word in enumerate(command.arguments[:_MOST_WRAPPER_WORDS])
            if word.isalpha()
        ]

    @cached_property
    def changed(self) -> list[str]:
        """The files that it names and changes. Git misses those that are ignored or outside."""
        call = self.call
        if call.kind == "edit":
            return self._effective(call.paths)
        writes = files_written(*self._placed)
        kept = (path for path in writes.paths if path not in writes.removed)
        return [*self._effective(kept), *self.removed]

    @cached_property
    def removed(self) -> list[str]:
        return self._effective(files_written(*self._placed).removed, follows_link=False)

    @cached_property
    def written_whole(self) -> list[str]:
        """The files that it wrote whole: by a tool that creates files, a redirect, or a copy."""
        if self.call.kind == "edit":
            return self._effective(self.call.paths) if self.call.tool in _CREATES else []
        appended = " ".join(_APPENDS.findall(self.call.command or ""))
        copies = files_written(*(command for command in self._placed if command.program == "cp"))
        outputs = (*copies.paths, *(path for command in self._placed for path in command.outputs))
        return self._effective(p for p in outputs if p.rpartition("/")[2] not in appended)

    @cached_property
    def read(self) -> list[tuple[str, Command | None]]:
        """The files that it read, each with its command, unless the tool read it itself."""
        if self.call.kind == "read":
            named = (*self.call.paths, *files_read(*self._placed))
            return [(path, None) for path in self._effective(named)]
        return [(path, c) for c in self._placed for path in self._effective(files_read(c))]

    def is_in_project(self, at: int) -> bool:
        folder = self.places.spelled(self._placed[at].folder or ".")
        return not folder.startswith(("/", "~", "..")) and "$" not in folder

    def _effective(self, paths: Iterable[str], *, follows_link: bool = True) -> list[str]:
        if not self._took_effect:
            return []
        return [name for p in paths for name in self.places.names_of(p, follows_link=follows_link)]

    def _with_throwaway_folder(self, command: Command) -> Command:
        """Spell git's work in a temporary folder with `-C /tmp/...`, for an exception to go by."""
        if command.program == "git":
            names = self.places.names_of(command.folder or ".")
            if folder := self.places.as_throwaway(names[-1]):
                return with_layer(command, ("git", "-C", f"{folder}/", *command.arguments))
        return command

    def _removals(self, at: int, command: Command) -> Iterator[Action]:
        """Yield an `rm` path by path, and then whole. To empty a folder counts as to remove it."""
        paths = dict.fromkeys(operands(command.arguments))
        flags = tuple(dict.fromkeys(word for word in command.words if word not in paths))
        if any(map(_RECURSIVE.fullmatch, flags)):
            flags += ("-r",)
        wrappers = tuple(layer for layer in command.layers if layer[0] != command.words[0])
        excuses = list(command.layers)
        removed = []
        top = self.places.top or ""
        for path in paths:
            target = resolve_path(command.folder, _EVERYTHING.sub("", path))
            # `.` is the project only at its top.
            as_written = [path] if path.strip("./") else []
            for whole in self.places.names_of(target, follows_link=path.endswith(("/", "*"))):
                if top.startswith(whole.rstrip("/") + "/"):
                    ways = [
                        ".."
                    ]  # An exception for /tmp or ~/build does not cover a project there.
                else:
                    ways = [whole] if path.startswith("/") else [*as_written, whole]
                    if throwaway := self.places.as_throwaway(whole):
                        ways.append(f"{throwaway}/")
                excusable = replace(command, layers=(*wrappers, *((*flags, way) for way in ways)))
                others = ((*flags, way) for way in (*as_written, whole, HOME.sub("~", whole)))
                spelled = replace(command, layers=(*excusable.layers, *others))
                yield Action(at, spelled, excusable, (whole,))
                removed.append(whole)
                excuses += excusable.layers
        if len(paths) != 1:
            excusable = replace(command, layers=tuple(excuses))
            yield Action(at, with_layer(command, (*flags, *paths)), excusable, tuple(removed))

    def _pushes(self, at: int, command: Command) -> Iterator[Action]:
        """Yield a push as it is written, and with the branches that it lands on.

        Git's report is believed. Without one, git's settings and the current branch tell.
        """
        excusable = self._with_throwaway_folder(command)
        yield Action(at, command, excusable)
        others = [c for c in self._placed if c.words[:2] == _PUSH and c is not command]
        named = {branch for other in others for branch in destinations(other.words[2:], None, {})}
        branches = [branch for branch in self._reported_pushes if branch not in named]
        is_certain = True
        if not self._reported_pushes and (tree := self._tree_before(at)):
            branches = destinations(
                command.words[2:], tree.branch, tree.settings, tree.branches or ()
            )
            # A transcript may tell only the branch on which its session began.
            is_certain = self.call.hooked or tree.branch != self.call.where.branch
        if branches:
            spelled = with_layer(command, (*command.words, *branches))
            yield Action(at, spelled, excusable, pushed=tuple(branches), is_certain=is_certain)

    def _pushes_by_scripts(self) -> list[Action]:
        """Git saw a push that no command names. Unless the call printed it, a person may have."""
        call = self.call
        if not (call.git and self.commands) or any(c.words[:2] == _PUSH for c in self._placed):
            return []
        actions = []
        for push in call.git.pushed:
            command = Command(((*_PUSH, push.remote, push.branch),))
            at = len(self.commands) - 1
            is_certain = push.branch in call.landed
            actions.append(Action(at, command, command, (), (push.branch,), is_certain))
        return actions

    @cached_property
    def _reported_pushes(self) -> list[str]:
        seen = [push.branch for push in self.call.git.pushed] if self.call.git else []
        return list(dict.fromkeys([*self.call.landed, *seen]))

    def _tree_before(self, at: int) -> Tree | None:
        """Return a command's working tree, on the branch to which the line has switched it."""
        if (tree := self.places.tree_at(self._placed[at].folder)) is None:
            return None
        for command in self._placed[:at]:
            if command.program == "git" and (branch := _branch_after(command, tree)) != tree.branch:
                other = self.places.tree_at(command.folder)
                if other is None or other.top == tree.top:
                    tree = tree._replace(branch=other and branch)
        return tree


def _branch_after(command: Command, tree: Tree) -> str | None:
    action = command.words[1:2]
    given = command.words[2:]
    if action in (("checkout",), ("switch",)) and "--" not in given:
        named = operands(given)
        if named and not _MAKES_BRANCH.isdisjoint(given):
            return named[0]
        is_file = action == ("checkout",) and any(map(_is_file_name, named))
        if is_file and tree.branches is not None and named[0] not in tree.branches:
            return tree.branch
        return named[0] if len(named) == 1 else None
    is_renamed = action == ("branch",) and {"-m", "-M", "--move"} & set(given)
    return next(reversed(operands(given)), None) if is_renamed else tree.branch


def _is_file_name(word: str) -> bool:
    return re.search(r"^\.$|\.[A-Za-z]+$", word) is not None
