"""Follow a line as the shell would: its folder, its options, and whose status it ends with."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from loop_ledger.projections.session.shell.command import (
    Command,
    Line,
    Status,
    UnreadableError,
    Words,
    operands,
    within,
)
from loop_ledger.projections.session.shell.heredocs import Heredoc, cut_heredocs
from loop_ledger.projections.session.shell.joins import places_of
from loop_ledger.projections.session.shell.syntax import Stage, parse, stages_of
from loop_ledger.projections.session.shell.words import substitutions, unquote
from loop_ledger.projections.session.shell.wrappers import ASSIGNMENT, SHELLS, script_of, unwrap

if TYPE_CHECKING:
    from tree_sitter import Node

_MAX_DEPTH = 24
_MAX_COMMANDS = 2_000
_MAX_STAGES = 8  # Kept in `piped_into`.
_MAX_CACHED = 2_000
_MAX_VALUE = 500  # Of a variable that is filled in; `A=$A$A` would double without end.
_PLAIN = re.compile(r"[\w./:=@%+, -]*")
_RUNS_TEXT = SHELLS | {"eval", "source", "."}
_KEYWORDS = re.compile(r"(if|for|while|until|case|select|function|coproc)\b")


def read_line(text: str) -> Line:
    """The commands of a line. It never raises: what cannot be read is said in `unread`."""
    return _read_cached(text) if len(text) <= _MAX_CACHED else _read_long(text)


def _read(text: str) -> Line:
    reader = _Reader()
    try:
        reader.script(text.replace("\r\n", "\n"), _Shell(), "shown", 0)
    except UnreadableError as error:
        return Line(unread=str(error))
    return Line(tuple(reader.commands), reader.unread)


_read_cached = lru_cache(maxsize=4096)(_read)
_read_long = lru_cache(maxsize=64)(_read)  # Several rules ask in turn.


class _Shell(msgspec.Struct):
    folder: str = ""
    previous: str = "$OLDPWD"
    errexit: bool = False
    pipefail: bool = False

    def follow(self, command: Command) -> None:
        program, arguments = command.program, command.arguments
        if program in ("cd", "pushd", "popd"):
            target = next((word for word in arguments if word not in ("-P", "-L", "--")), "~")
            back = program == "popd" or target == "-"
            moved = self.previous if back else within(self.folder, target)
            self.folder, self.previous = moved[:_MAX_VALUE], self.folder
        elif program == "set":
            self.set(arguments)

    def set(self, options: Words) -> None:
        for before, word in zip(("", *options), options, strict=False):
            if word == "pipefail":
                self.pipefail = before.startswith("-")
            elif word == "errexit":
                self.errexit = before.startswith("-")
            elif re.fullmatch(r"[-+][a-z]+", word) and "e" in word:
                self.errexit = word.startswith("-")


class _Reader:
    def __init__(self) -> None:
        self.commands: list[Command] = []
        self.unread: str | None = None
        self.heredocs: dict[str, Heredoc] = {}
        self.variables: dict[str, str] = {}

    def script(self, text: str, shell: _Shell, status: Status, depth: int) -> None:
        if _PLAIN.fullmatch(text) and not _KEYWORDS.match(text.lstrip()):
            if words := tuple(text.split()):  # Most lines, and they need no parser.
                self.run(Command(*unwrap(words, shell.folder), status), shell, depth)
        else:
            self.block(*parse(cut_heredocs(text, self.heredocs)), shell, status, depth)

    def block(self, node: "Node", source: bytes, shell: _Shell, outer: Status, depth: int) -> None:
        if depth > _MAX_DEPTH:
            raise UnreadableError("it is nested too deeply")
        stages = stages_of(node, source)
        piped: list[int] = []
        for stage, place in zip(stages, places_of(stages), strict=True):
            status: Status = "hidden"
            if place.background or outer == "background":
                status = "background"
            elif place.ends_list and (place.last or (shell.errexit and not place.chained)):
                status = outer if shell.pipefail or stage.joined_by != "|" else "hidden"
            alone = not piped and stage.joined_by != "|"
            before = len(self.commands)
            self.stage(stage, source, shell if alone else replace(shell), status, depth + 1)
            if len(self.commands) > before:
                piped.append(len(self.commands) - 1)
            if stage.joined_by != "|":
                self.connect(piped)
                self.follow_text(piped, depth)
                piped = []

    def connect(self, piped: list[int]) -> None:
        stages = [self.commands[at] for at in piped]
        for number, at in enumerate(piped[:-1]):
            later = tuple(stages[number + 1 : number + 1 + _MAX_STAGES])
            self.commands[at] = replace(stages[number], piped_into=later)

    def follow_text(self, piped: list[int], depth: int) -> None:
        """`cat <<END | bash` and `echo ... | sh` run that text."""
        if len(piped) != 2:
            return
        source, shell = (self.commands[at] for at in piped)
        if shell.program in SHELLS and not operands(shell.arguments):
            echoed = " ".join(operands(source.arguments)) if source.program == "echo" else None
            if text := source.fed if source.words == ("cat",) else echoed:
                self.script(text, _Shell(shell.folder), shell.status, depth + 4)

    def stage(self, stage: Stage, source: bytes, shell: _Shell, status: Status, depth: int) -> None:
        before = len(self.commands)
        for word in (*stage.words, *stage.data, *(target for _, target in stage.redirects)):
            for inner in substitutions(word):
                self.block(inner, source, replace(shell), "hidden", depth)
        substituted = len(self.commands) - before
        outputs, inputs, fed = self.redirects(stage, shell, depth)
        if stage.block:
            self.compound(stage.block, source, shell, status, depth)
            if len(self.commands) > before:
                last = self.commands[-1]
                outputs = last.outputs + outputs
                self.commands[-1] = replace(last, joined_by=stage.joined_by, outputs=outputs)
            return
        layers, assignments, folder = unwrap(self.words(stage.words), shell.folder)
        command = Command(
            layers, assignments, folder, status, stage.joined_by, outputs, inputs, fed
        )
        if not command.words or command.program == "export":
            self.remember((*assignments, *command.arguments))
        if substituted == 1 and command.program in _RUNS_TEXT and not command.inputs:
            # `sh -c "$(curl ...)"` and `sh <(curl ...)` run what curl prints, as a pipe would.
            self.commands[before] = replace(self.commands[before], piped_into=(command,))
        if command.words or outputs:
            self.run(command, shell, depth)

    def compound(
        self, node: "Node", source: bytes, shell: _Shell, status: Status, depth: int
    ) -> None:
        if node.type not in ("subshell", "compound_statement") and status == "shown":
            status = "hidden"  # A branch or a loop may not run at all.
        own = node.type in ("subshell", "function_definition")
        self.block(node, source, replace(shell) if own else shell, status, depth)

    def run(self, command: Command, shell: _Shell, depth: int) -> None:
        if len(self.commands) >= _MAX_COMMANDS:
            raise UnreadableError("it is too long")
        self.commands.append(command)
        shell.follow(command)
        if "$" in command.program or (command.words and command.words[0].startswith(("$(", "`"))):
            self.unread = "a program's name comes from a variable or another command"
        script = script_of(command.words)
        if script is None and command.program in SHELLS:
            script = command.fed
        if script is not None:
            inner = _Shell(command.folder)
            inner.set(command.arguments[:-1])
            if depth > _MAX_DEPTH:
                raise UnreadableError("it is nested too deeply")
            self.script(script, inner, command.status, depth + 4)

    def words(self, nodes: list["Node"]) -> Words:
        words: list[str] = []
        for node in nodes:
            word = unquote(node, self.variables)
            is_split = node.type in ("simple_expansion", "expansion") and "$" not in word
            words.extend(word.split() if is_split else [word])
        return tuple(words)

    def remember(self, assignments: Words) -> None:
        for assignment in filter(ASSIGNMENT.match, assignments):
            name, _, value = assignment.partition("=")
            self.variables.pop(name.rstrip("+"), None)
            if len(value) < _MAX_VALUE and not re.search(r"[$`(]", value):
                self.variables[name] = value

    def redirects(self, stage: Stage, shell: _Shell, depth: int) -> tuple[Words, Words, str | None]:
        """The files that it writes and reads, and the text that it is fed."""
        outputs, inputs, fed = [], [], None
        for operator, node in stage.redirects:
            target = unquote(node, self.variables)
            if heredoc := self.heredocs.get(target):
                fed = heredoc.body
                if heredoc.expands and "$(" in fed:
                    root, source = parse(f"cat <<END_OF_BODY\n.\n{fed}\nEND_OF_BODY")
                    for inner in substitutions(root):
                        self.block(inner, source, replace(shell), "hidden", depth)
            elif operator == "<<<":
                fed = target
            elif operator == "<":
                inputs.append(within(shell.folder, target))
            elif node.type != "process_substitution" and not (
                operator.endswith("&") and (target.isdigit() or target == "-")
            ):
                outputs.append(within(shell.folder, target))
        return tuple(outputs), tuple(inputs), fed
