"""Follows a line as the shell would: its folder, its options, and whose status it ends with."""

import re
from functools import lru_cache
from itertools import takewhile
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from loop_ledger.projections.session.shell.command import (
    ASSIGNMENT,
    SHELLS,
    Command,
    Line,
    Status,
    UnreadableError,
    Words,
    operands,
    resolve_path,
    script_of,
    unwrap,
)
from loop_ledger.projections.session.shell.recovery import ENTER, spellings_of, statements_in
from loop_ledger.projections.session.shell.syntax import (
    Heredoc,
    RejectedError,
    Stage,
    cut_heredocs,
    parse,
    stages_of,
    substitutions,
    text_of,
    unquote,
)

if TYPE_CHECKING:
    from tree_sitter import Node

_MAX_DEPTH = 24
_SCRIPT_DEPTH = 4  # What a script inside a command adds to the depth.
_MAX_COMMANDS = 2_000
_MAX_STAGES = 8  # Kept in `piped_into`.
_MAX_SHORT_LINE = 2_000
_MAX_VALUE = 500  # Of a variable that is filled in; `A=$A$A` would double without end.
_PLAIN = re.compile(r"[\w./:=@%+, -]*")
_RUNS_TEXT = SHELLS | {"eval", "source", "."}
_MKTEMP = re.compile(r"^\$\(mktemp\b[^()]*\)")
_KEYWORDS = re.compile(r"(if|for|while|until|case|select|function|coproc)\b")
_FAILS = re.compile(r"\b(exit(?! +0)|false)\b[^;\n]*[;\s})]*$")


def read_line(text: str) -> Line:
    """Return the commands of a line. It never raises: what cannot be read is said in `unread`."""
    return _read_short(text) if len(text) <= _MAX_SHORT_LINE else _read_long(text)


def read_cut_line(text: str) -> Line:
    """Return the commands in what was kept of a line."""
    return _read_long(text, is_cut=True)


def _read(text: str, *, is_cut: bool = False) -> Line:
    reader = _LineReader()
    text = text.replace("\r\n", "\n")
    try:
        if is_cut:
            reader.unread = "it was not kept whole"
            reader.read_statements(text, _Shell(), 0, is_cut=True)
        else:
            reader.read_script(text, _Shell(), "shown", 0)
    except UnreadableError as error:
        reader.unread = str(error)
    return Line(tuple(reader.commands), reader.unread)


_read_short = lru_cache(maxsize=4096)(_read)
_read_long = lru_cache(maxsize=64)(_read)  # Several rules ask in turn.


class _Shell(msgspec.Struct):
    """The settings of one shell process, which its commands may change."""

    folder: str = ""
    previous: str = "$OLDPWD"
    errexit: bool = False
    pipefail: bool = False

    def follow(self, command: Command) -> None:
        if command.program in ("cd", "pushd", "popd"):
            target = next((w for w in command.arguments if w not in ("-P", "-L", "--")), "~")
            goes_back = command.program == "popd" or target == "-"
            moved = self.previous if goes_back else resolve_path(self.folder, target)
            self.previous = self.folder
            self.folder = moved[:_MAX_VALUE]
        elif command.program == "set":
            self.set_options(command.arguments)

    def set_options(self, options: Words) -> None:
        for before, word in zip(("", *options), options, strict=False):
            if word == "pipefail":
                self.pipefail = before.startswith("-")
            elif word == "errexit":
                self.errexit = before.startswith("-")
            elif re.fullmatch(r"[-+][a-z]+", word) and "e" in word:
                self.errexit = word.startswith("-")


class _LineReader:
    """Walks a line's syntax tree, and gathers its commands in the order in which they start."""

    def __init__(self) -> None:
        self.commands: list[Command] = []
        self.unread: str | None = None
        self._heredocs: dict[str, Heredoc] = {}
        self._variables: dict[str, str] = {}

    def read_script(self, text: str, shell: _Shell, status: Status, depth: int) -> None:
        if not _PLAIN.fullmatch(text) or _KEYWORDS.match(text.lstrip()):
            if not self._read_parsed(cut_heredocs(text, self._heredocs), shell, status, depth):
                self.read_statements(text, shell, depth)
        elif words := tuple(text.split()):  # Most lines, and they need no parser.
            self._add(replace(unwrap(words, shell.folder), status=status), shell, depth)

    def read_statements(
        self, text: str, shell: _Shell, depth: int, *, is_cut: bool = False
    ) -> None:
        """Read each statement by itself. How they are joined is lost, and so are their statuses."""
        shells = [shell]
        for statement in statements_in(cut_heredocs(text, self._heredocs), is_cut=is_cut):
            if isinstance(statement, list):
                for spelling in spellings_of(statement):
                    if self._read_parsed(spelling, shells[-1], "hidden", depth):
                        break
            elif statement == ENTER:
                shells.append(replace(shells[-1]))
            else:
                shells.pop()

    def _read_parsed(self, text: str, shell: _Shell, status: Status, depth: int) -> bool:
        """Read a text by the grammar. If that rejects it, note why, and return False."""
        before = len(self.commands)
        try:
            root, source = parse(text)
            self._read_block(root, source, shell, status, depth)
        except RejectedError as error:
            del self.commands[before:]
            self.unread = str(error)
            return False
        return True

    def _read_block(
        self, node: "Node", source: bytes, shell: _Shell, outer: Status, depth: int
    ) -> None:
        if depth > _MAX_DEPTH:
            raise UnreadableError("it is nested too deeply")
        stages = stages_of(node, source)
        pipeline: list[int] = []  # Positions in `commands`.
        for stage, standing in zip(stages, _standings(stages), strict=True):
            is_piped_on = stage.joined_by == "|"
            status: Status = "hidden"
            if standing.background or outer == "background":
                status = "background"
            elif standing.ends_list and (standing.last or (shell.errexit and not standing.chained)):
                status = outer if shell.pipefail or not is_piped_on else "hidden"
            # Each stage of a pipeline runs in a subshell.
            own_shell = replace(shell) if pipeline or is_piped_on else shell
            before = len(self.commands)
            self._read_stage(stage, source, own_shell, status, depth + 1)
            if len(self.commands) > before:
                pipeline.append(len(self.commands) - 1)
            if not is_piped_on:
                if len(pipeline) > 1:
                    self._connect(pipeline)
                    self._read_piped_script(pipeline, depth)
                pipeline = []

    def _connect(self, pipeline: list[int]) -> None:
        stages = [self.commands[at] for at in pipeline]
        for number, at in enumerate(pipeline[:-1]):
            following = stages[number + 1 : number + 1 + _MAX_STAGES]
            later = tuple(takewhile(lambda stage: stage.fed is None, following))  # It reads that.
            self.commands[at] = replace(stages[number], piped_into=later)

    def _read_piped_script(self, pipeline: list[int], depth: int) -> None:
        """Read the text that `cat <<END | bash` or `echo ... | sh` runs."""
        if len(pipeline) != 2:
            return
        source, shell = (self.commands[at] for at in pipeline)
        if shell.program not in SHELLS or operands(shell.arguments):
            return
        text = None
        if source.words == ("cat",):
            text = source.fed
        elif source.program == "echo":
            text = " ".join(operands(source.arguments))
        if text:
            self.read_script(text, _Shell(shell.folder), shell.status, depth + _SCRIPT_DEPTH)

    def _read_stage(
        self, stage: Stage, source: bytes, shell: _Shell, status: Status, depth: int
    ) -> None:
        before = len(self.commands)
        if b"(" in source or b"`" in source:
            for word in (*stage.words, *stage.data, *(target for _, target in stage.redirects)):
                self._read_substitutions(word, source, shell, depth)
        substituted = len(self.commands) - before
        outputs, inputs, fed = self._read_redirects(stage, shell, depth)
        if stage.block:
            self._read_compound(stage.block, source, shell, status, depth)
            if len(self.commands) > before:
                last = self.commands[-1]
                outputs = last.outputs + outputs
                self.commands[-1] = replace(last, joined_by=stage.joined_by, outputs=outputs)
            return
        command = replace(
            unwrap(self._unquoted(stage.words), shell.folder),
            status=status,
            joined_by=stage.joined_by,
            outputs=outputs,
            inputs=inputs,
            fed=fed,
            is_unseen=any(
                operator in (">", "&>") and text_of(target) == "/dev/null"
                for operator, target in stage.redirects
            ),
        )
        if not command.words or command.program == "export":
            self._remember((*command.assignments, *command.arguments))
            self.commands[before:] = [replace(c, is_unseen=True) for c in self.commands[before:]]
        if substituted == 1 and command.program in _RUNS_TEXT and not command.inputs:
            # `sh -c "$(curl ...)"` and `sh <(curl ...)` run what curl prints, as a pipe would.
            self.commands[before] = replace(self.commands[before], piped_into=(command,))
        if command.words or outputs:
            self._add(command, shell, depth)

    def _read_substitutions(self, node: "Node", source: bytes, shell: _Shell, depth: int) -> None:
        for inner in substitutions(node):
            self._read_block(inner, source, replace(shell), "hidden", depth)

    def _read_compound(
        self, node: "Node", source: bytes, shell: _Shell, status: Status, depth: int
    ) -> None:
        if node.type not in ("subshell", "compound_statement") and status == "shown":
            status = "hidden"  # A branch or a loop may not run at all.
        has_own_shell = node.type in ("subshell", "function_definition")
        self._read_block(node, source, replace(shell) if has_own_shell else shell, status, depth)

    def _read_redirects(
        self, stage: Stage, shell: _Shell, depth: int
    ) -> tuple[Words, Words, str | None]:
        """Return the files that a stage writes, those that it reads, and the text it is fed."""
        outputs = []
        inputs = []
        fed = None
        for operator, node in stage.redirects:
            target = unquote(node, self._variables)
            is_descriptor = operator.endswith("&") and (target.isdigit() or target == "-")
            if heredoc := self._heredocs.get(target):
                fed = heredoc.body
                if heredoc.expands and "$(" in fed:
                    self._read_body(fed, shell, depth)
            elif operator == "<<<":
                fed = target
            elif operator == "<":
                inputs.append(resolve_path(shell.folder, target))
            elif node.type != "process_substitution" and not is_descriptor:
                outputs.append(resolve_path(shell.folder, target))
        return tuple(outputs), tuple(inputs), fed

    def _read_body(self, body: str, shell: _Shell, depth: int) -> None:
        """Read the commands that are substituted in a heredoc."""
        try:
            root, source = parse(f"cat <<END_OF_BODY\n.\n{body}\nEND_OF_BODY")
            self._read_substitutions(root, source, shell, depth)
        except RejectedError as error:
            self.unread = str(error)

    def _add(self, command: Command, shell: _Shell, depth: int) -> None:
        """Add a command, and then those of any script that it is given to run."""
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
            inner.set_options(command.arguments[:-1])
            if depth > _MAX_DEPTH:
                raise UnreadableError("it is nested too deeply")
            self.read_script(script, inner, command.status, depth + _SCRIPT_DEPTH)

    def _unquoted(self, nodes: list["Node"]) -> Words:
        words: list[str] = []
        for node in nodes:
            word = unquote(node, self._variables)
            is_split = node.type in ("simple_expansion", "expansion") and "$" not in word
            words.extend(word.split() if is_split else [word])
        return tuple(words)

    def _remember(self, assignments: Words) -> None:
        for assignment in filter(ASSIGNMENT.match, assignments):
            name, _, value = assignment.partition("=")
            value = _MKTEMP.sub("/tmp/tmp.XXXXXX", value)
            self._variables.pop(name.rstrip("+"), None)
            if len(value) < _MAX_VALUE and not re.search(r"[$`(]", value):
                self._variables[name] = value


class _Standing(msgspec.Struct):
    """Where a stage's pipeline stands in its list of `&&` and `||`, and that list in its block."""

    ends_list: bool = True  # The list passes only if this pipeline ran and passed.
    chained: bool = False  # `&&` follows, so `set -e` lets it fail.
    last: bool = True
    background: bool = False


def _standings(stages: list[Stage]) -> list[_Standing]:
    standings = []
    after = _Standing()
    for at in reversed(range(len(stages))):
        operator = stages[at].joined_by
        if operator == "&&":
            after = replace(after, chained=True)
        elif operator == "||":
            exits = at + 1 < len(stages) and _always_fails(stages[at + 1])
            after = _Standing(exits, last=exits, background=after.background)
        elif operator != "|":
            after = _Standing(last=at == len(stages) - 1, background=operator == "&")
        standings.append(after)
    standings.reverse()
    doubtful = False
    for at, stage in enumerate(stages):
        before = stages[at - 1].joined_by if at else ""
        doubtful = stage.negated or before == "||" or (doubtful and before == "|")
        if doubtful:
            standings[at] = replace(standings[at], ends_list=False)
    return standings


def _always_fails(stage: Stage) -> bool:
    """Tell whether a stage is `exit 1`, or a block that ends so."""
    if stage.block:
        return bool(_FAILS.search(text_of(stage.block)[-80:]))
    return bool(_FAILS.match(" ".join(map(text_of, stage.words))[:80]))
