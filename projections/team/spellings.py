"""Fills in what a line's commands leave unsaid, so that one pattern fits each way to write them.

Each further spelling becomes a layer of its command.
"""

import re
from collections.abc import Sequence
from itertools import takewhile

from msgspec.structs import replace

from loop_ledger.projections.session.shell.command import (
    ASSIGNMENT,
    SHELLS,
    Command,
    Words,
    operands,
    program_of,
    word_set,
)

_KNOWN_FOLDER = re.compile(
    r"^(?:(?P<home>\$HOME|\$\{HOME\})|(?P<here>\$PWD|\$\{PWD\}|\$\(pwd\))"
    r"|\$\(git rev-parse --show-toplevel\)|\$\{?(?:CLAUDE|GEMINI)_PROJECT_DIR\}?)(?=/|$)"
)
_STAGED = re.compile(r"--staged|-[a-zA-Z]*S[a-zA-Z]*")
_MOST_EXPORTED = 50
_INTERPRETER = re.compile(r"python[\d.]*|perl|ruby|node|php|pwsh")
_FIND_ACTIONS = word_set("-delete -exec -execdir")
_KEEPS_ALL = re.compile(r"-(m(in|ax)depth|depth|type|xdev|print0?)|\d+|[fd]")
_NOWHERE = Command((("true",),))  # Output that nobody sees counts as `| true`.
_SOME_FILE = "..."  # Stands for the files that `find` picks by more than a name.


def spelled_out(commands: Sequence[Command], top: str | None) -> list[Command]:
    """Return the commands, each with its folders, variables and files filled in."""
    spelled: list[Command] = []
    exported: Words = ()
    for command in commands:
        if command.program == "export":
            exported = (*exported, *filter(ASSIGNMENT.match, command.arguments))[-_MOST_EXPORTED:]
        elif command.program == "unset":
            exported = tuple(e for e in exported if e.partition("=")[0] not in command.arguments)
        if exported:
            command = replace(command, assignments=(*exported, *command.assignments))
        if any(stage.is_unseen for stage in (command, *command.piped_into)):
            command = replace(command, piped_into=(*command.piped_into, _NOWHERE))
        if command.piped_into:
            command = replace(command, piped_into=tuple(map(_as_runner, command.piped_into)))
        if command.words[:2] == ("git", "restore") and not any(
            map(_STAGED.fullmatch, command.words)
        ):
            command = with_layer(command, (*command.words, "--worktree"))
        command = _with_found_files(command, spelled[-1] if spelled else None)
        spelled.append(_with_known_folders(command, top))
    return spelled


def with_layer(command: Command, words: Words) -> Command:
    return command if words == command.words else replace(command, layers=(*command.layers, words))


def _as_runner(stage: Command) -> Command:
    """Any shell counts as `sh`. An interpreter with no script runs its input, as with `-`."""
    if stage.program in SHELLS:
        return replace(stage, layers=(("sh", *stage.arguments), *stage.layers))
    if _INTERPRETER.fullmatch(stage.program) and not stage.arguments:
        return with_layer(stage, (*stage.words, "-"))
    return stage


def _with_found_files(command: Command, before: Command | None) -> Command:
    """Give the files of a `find` to its `-exec` or `xargs`. Its `-delete` is an `rm`."""
    finder = next((layer for layer in command.layers if program_of(layer) == "find"), None)
    if finder and "-delete" in finder:
        found = _found_by(finder)
        is_sweep = not any(path.endswith(_SOME_FILE) for path in found) and not _name_in(finder)
        return with_layer(command, ("rm", *(["-r"] if is_sweep else []), *found))
    if finder and "{}" in command.words:
        at = command.words.index("{}")
        words = (*command.words[:at], *_found_by(finder), *command.words[at + 1 :])
        return with_layer(command, words)
    is_fed = before and before.program == "find" and before.joined_by == "|"
    if before and is_fed and any(program_of(layer) == "xargs" for layer in command.layers[:-1]):
        words = tuple(word for word in command.words if word != "{}")
        return with_layer(command, (*words, *_found_by(before.words)))
    return command


def _found_by(finder: Words) -> list[str]:
    """Return paths and wildcards for what a `find` lists."""
    arguments = [word for word in finder[1:] if word not in ("-H", "-L", "-P")]
    folders = list(takewhile(lambda word: word[:1] not in "-(!", arguments))
    tests = list(takewhile(lambda word: word not in _FIND_ACTIONS, arguments[len(folders) :]))
    if all(map(_KEEPS_ALL.fullmatch, tests)):
        return folders or ["."]
    name = _name_in(finder) or _SOME_FILE
    return [f"{folder.rstrip('/')}/{name}" for folder in folders or ["."]]


def _name_in(finder: Words) -> str | None:
    """Return the name that a `find` looks for, unless it may be one to leave out."""
    if not {"!", "-not", "-prune"}.isdisjoint(finder):
        return None
    return next(iter(operands(_after(finder, word_set("-name -iname"))[:1])), None)


def _after(words: Words, options: frozenset[str]) -> Words:
    return next((words[at + 1 :] for at, word in enumerate(words) if word in options), ())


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
    return with_layer(command, filled(command.words))
