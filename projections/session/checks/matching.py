"""Whether an observed line ran the command that a verdict or a requirement names."""

import re
from collections.abc import Iterator, Sequence

from loop_ledger.projections.session.checks.check import Result, Runner
from loop_ledger.projections.session.checks.results import PACKAGERS, checks_of
from loop_ledger.projections.session.checks.runners import runners_of
from loop_ledger.projections.session.shell import Command, read_line
from loop_ledger.projections.session.shell.command import Words, names

# These change how a run is shown or when it gives up, and not whether it passes.
_COSMETIC = re.compile(
    r"-[qvxs]+|--(quiet|verbose|silent|no-header|(no-)?colou?r.*|disable-warnings|exitfirst|bail"
    r"|no-fail-fast|nocapture|pretty|no-print-directory|)|-failfast|-count=1"
)
_COSMETIC_VALUES = names(
    "--tb --maxfail --durations --junitxml --junit-xml --capture --reporter --reporters "
    "--output-format --message-format"
)
_PYTEST_COSMETIC = re.compile(r"-r[a-zA-Z]+|-l|--showlocals|-p=no:cacheprovider|-n=?(auto|\d+)")


def result_of(
    wanted: str, text: str, exit_code: int | None, output: str | None, *, finished: bool = True
) -> Result | None:
    """How the command line `wanted` ended within the line `text`; None if that did not run it.

    Wrappers, redirects, pipes, the order of arguments and flags such as `-q` make no difference.
    `wanted` need not be a known runner. Of `a && b`, both must have run.
    """
    keys = [spelling_of(command) for command in essential(read_line(wanted).commands)]
    commands = read_line(text).commands
    places = {spelling_of(command): at for at, command in enumerate(commands)}
    if not keys or not all(key in places for key in keys):
        return None
    asked = {places[key] for key in keys}
    found = [
        (at, runner)
        for at, command in enumerate(commands)
        for runner in _known(command, at in asked)
    ]
    checks = [
        c for c in checks_of(commands, found, exit_code, output, finished) if c.position in asked
    ]
    results = {check.result for check in checks}
    if "failed" in results:
        return "failed"
    if {check.position for check in checks} != asked:
        return None
    return "unknown" if "unknown" in results else "passed"


def _known(command: Command, asked: bool) -> Sequence[Runner]:
    runners = [runner for runner in runners_of(command) if runner.kind]
    return [Runner("tests", "")] if asked and not runners else runners


def essential(commands: Sequence[Command]) -> Iterator[Command]:
    for at, command in enumerate(commands):
        is_filter = at > 0 and commands[at - 1].joined_by == "|"
        sets_up = command.program in ("cd", "export", "source", ".", "set", "echo", "true")
        if not (is_filter or sets_up or command.program in ("bash", "sh", "zsh")):
            yield command


def _joined(program: str, arguments: Words) -> Iterator[str]:
    """`--tb short` as `--tb=short`."""
    rest = iter(arguments)
    for word in rest:
        if word in _COSMETIC_VALUES or (program == "pytest" and word in ("-p", "-n")):
            word = f"{word}={next(rest, '')}"
        yield word


def _is_cosmetic(program: str, word: str) -> bool:
    if _COSMETIC.fullmatch(word) or word.partition("=")[0] in _COSMETIC_VALUES:
        return True
    return program == "pytest" and bool(_PYTEST_COSMETIC.fullmatch(word))


def spelling_of(command: Command) -> Words:
    program = re.sub(r"(?<=^python)[\d.]+$", "", command.program)
    words = [
        word for word in _joined(program, command.arguments) if not _is_cosmetic(program, word)
    ]
    if program in PACKAGERS and words[:1] == ["run"] and program != "bun":
        words = words[1:]
    paths = (word.removeprefix("./").rstrip("/") for word in words)
    return (program, *sorted(word for word in paths if word not in ("", ".")))
