"""How one command of a line ended, by the line's exit code or by what an `echo` said of it."""

import re
from collections.abc import Sequence
from itertools import islice

from loop_ledger.projections.session.shell.command import Command, names

# A failing line is not put down to these.
_NEVER_FAIL = names(
    "cd pushd popd echo printf true : export set unset source . sleep pwd mkdir clear exit "
    "tail head tee cat bash sh zsh eval"
)
_PASS_ALL_ON = names("tail head tee cat")
_SEARCHERS = names("grep egrep rg")
_SEEKS_FAULTS = re.compile(r"fail|error|(^| )-[a-z]*v", re.I)
_STATUS = re.compile(r"\$\?|\$\{\?\}|\$\{(?:PIPESTATUS\[0|pipestatus\[1)\]\}")
_TROUBLE = re.compile(r"error|fail|not found|no such|cannot|killed|timed out|:\d+:\d+", re.I)
_KEEP_ERRORS = ("error", "error ts", "-v ^#", "-v ^$", "-v warning")  # As arguments of grep.
_LONGEST_ECHO = 200


def suspects(commands: Sequence[Command]) -> list[int]:
    """The places of the commands whose failure could be the line's."""
    ends = len(commands) - 1
    return [
        at
        for at, command in enumerate(commands)
        if (command.status == "shown" or (at == ends and command.status == "hidden"))
        and command.program not in _NEVER_FAIL
    ]


def echoed_code(commands: Sequence[Command], at: int, output: str) -> int | None:
    """The status shown by `; echo $?`, `&& echo ok` or `|| echo failed` after a command."""
    command = commands[at]
    last = command.piped_into[-1] if command.piped_into else command
    after = at + len(command.piped_into) + 1
    if after >= len(commands) or commands[after].program != "echo" or commands[after].outputs:
        return None
    text = " ".join(commands[after].arguments).strip()
    if not text or len(text) > _LONGEST_ECHO:
        return None
    if status := _STATUS.search(text):
        if command.piped_into and "?" in status[0]:
            return None  # It is the last stage's.
        start, end = re.escape(text[: status.start()]), re.escape(text[status.end() :])
        codes = set(re.findall(rf"^{start}(\d{{1,3}}){end}$", output, re.M))
        return int(codes.pop()) if len(codes) == 1 else None
    if command.piped_into or f"\n{text}\n" not in f"\n{output}\n":
        return None
    if last.joined_by == "||":
        alone = at == 0 or commands[at - 1].joined_by != "&&" or commands[at - 1].program == "cd"
        return 1 if alone else None
    return 0 if last.joined_by == "&&" else None


def is_quiet(command: Command, output: str) -> bool:
    """Whether any error of the command would be in the output, and none is."""
    if command.outputs or command.status == "background" or _TROUBLE.search(output):
        return False
    return all(
        stage.program in _PASS_ALL_ON or _keeps_errors(stage) for stage in command.piped_into
    )


def is_sifted(command: Command, output: str) -> bool:
    """Whether a filter was chosen to show the result, which the agent may then have read."""
    for stage in command.piped_into:
        if stage.program in _SEARCHERS:
            if _SEEKS_FAULTS.search(" ".join(stage.arguments)) or "pass" in output.lower():
                return True
        elif stage.program not in _PASS_ALL_ON and stage.program not in ("true", ":", "wc"):
            return True
    return False


def is_read_by_a_script(commands: Sequence[Command], at: int) -> bool:
    """Whether its output went to a file, which a later command sums up in words of its own."""
    files = [path for path in commands[at].outputs if not path.startswith("/dev/")]
    return any(
        path in word
        for later in commands[at + 1 :]
        if later.program.startswith(("python", "node", "jq", "awk"))
        for word in (*later.arguments, *later.inputs)
        for path in files
    )


def _keeps_errors(stage: Command) -> bool:
    words = [word.lower() for word in islice(stage.arguments, 3) if word not in ("-i", "-E")]
    return stage.program == "grep" and " ".join(words) in _KEEP_ERRORS
