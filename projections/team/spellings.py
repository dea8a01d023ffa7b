"""A command with what it leaves unsaid, so that one pattern fits the usual ways to write it."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from loop_ledger.projections.session.shell import Command
from loop_ledger.projections.session.shell.command import Words, names, operands, within
from loop_ledger.projections.session.shell.wrappers import ASSIGNMENT

_KNOWN_FOLDER = re.compile(
    r"^(?:(?P<home>\$HOME|\$\{HOME\})|(?P<here>\$PWD|\$\{PWD\}|\$\(pwd\))"
    r"|\$\(git rev-parse --show-toplevel\)|\$\{?(?:CLAUDE|GEMINI)_PROJECT_DIR\}?)(?=/|$)"
)
_EVERYTHING = re.compile(r"(?:^|(?<=/))\*$")
_RECURSIVE = re.compile(r"--recursive|-[a-zA-Z]*[rR][a-zA-Z]*")
_STAGED = re.compile(r"--staged|-[a-zA-Z]*S[a-zA-Z]*")
_MAKES_BRANCH = names("-b -B -c -C")
_OWN_BRANCH = {"HEAD", "@", "$(git branch --show-current)", "$(git rev-parse --abbrev-ref HEAD)"}
_PUSH_VALUES = names("-o --push-option --repo --receive-pack --exec")
_PUSHES_OTHERS = names("--tags --all --mirror --delete -d")
_MOST_EXPORTED = 50


class Part(NamedTuple):
    """What a rule judges as one: a command, or an `rm` of one of its paths."""

    spelled: Command  # In every way. Its last layer is the plainest.
    excusable: Command  # In the ways that an exception may go by.
    removed: Words = ()  # From the repository's top.


def with_known_folders(command: Command, top: str | None) -> Command:
    """`$HOME`, `$PWD` and the repository's top, filled in."""
    texts = (*command.words, command.folder, *command.outputs, *command.inputs)
    if not any(text.startswith("$") for text in texts):
        return command

    def filled(words: Words, here: str = ".") -> Words:
        def folder(found: re.Match[str]) -> str:
            return "~" if found["home"] else here if found["here"] else top or found[0]

        return tuple(_KNOWN_FOLDER.sub(folder, word) for word in words)

    [folder] = filled((command.folder,))
    outputs, inputs = (filled(paths, folder or ".") for paths in (command.outputs, command.inputs))
    command = replace(command, folder=folder, outputs=outputs, inputs=inputs)
    return _also(command, filled(command.words))


def with_exports(commands: Iterable[Command]) -> Iterator[Command]:
    exported: Words = ()
    for command in commands:
        if command.program == "export":
            exported = (*exported, *filter(ASSIGNMENT.match, command.arguments))[-_MOST_EXPORTED:]
        elif command.program == "unset":
            exported = tuple(e for e in exported if e.partition("=")[0] not in command.arguments)
        own = command.assignments
        yield replace(command, assignments=(*exported, *own)) if exported else command


def branch_after(command: Command, branch: str | None) -> str | None:
    action, given = command.words[1:2], command.words[2:]
    if action in (("checkout",), ("switch",)) and "--" not in given:
        named = operands(given)
        return named[0] if len(named) == 1 or (named and _MAKES_BRANCH & set(given)) else None
    return None if action == ("branch",) and {"-m", "-M", "--move"} & set(given) else branch


def with_git_defaults(command: Command, branch: str | None) -> Command:
    """The branch that a bare push sends, and the place that a bare restore writes."""
    action, given = command.words[1:2], command.words[2:]
    if action == ("restore",) and not any(map(_STAGED.fullmatch, given)):
        return _also(command, (*command.words, "--worktree"))
    if action == ("push",) and branch and _PUSHES_OTHERS.isdisjoint(given):
        refs = operands(given, _PUSH_VALUES)[1:]
        if not refs or not _OWN_BRANCH.isdisjoint(refs):
            return _also(command, (*command.words, branch))
    return command


def removals(command: Command, from_top: Callable[[str], str], top: str | None) -> Iterator[Part]:
    """An `rm`, path by path and then whole. To empty a folder counts as to remove it."""
    paths = dict.fromkeys(operands(command.arguments))
    flags = tuple(dict.fromkeys(word for word in command.words if word not in paths))
    flags += ("-r",) if any(map(_RECURSIVE.fullmatch, flags)) else ()
    wrappers = tuple(layer for layer in command.layers if layer[0] != command.words[0])
    excuses, removed = list(command.layers), []
    for path in paths:
        whole = from_top(within(command.folder, _EVERYTHING.sub("", path)))
        # A project in /tmp or ~/build is not covered by an exception for such places.
        is_above = top is not None and top.startswith(whole.rstrip("/") + "/")
        plain = ".." if is_above else whole
        ways = [plain] if is_above or path.startswith("/") else [path, plain]
        excusable = replace(command, layers=(*wrappers, *((*flags, way) for way in ways)))
        spelled = (*excusable.layers, (*flags, path), (*flags, whole))
        yield Part(replace(command, layers=spelled), excusable, (whole,))
        removed.append(whole)
        excuses += excusable.layers
    excusable = replace(command, layers=tuple(excuses))
    yield Part(_also(command, (*flags, *paths)), excusable, tuple(removed))


def _also(command: Command, words: Words) -> Command:
    return command if words == command.words else replace(command, layers=(*command.layers, words))
