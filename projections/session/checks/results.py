"""The checks that a line ran, and their results."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from loop_ledger.projections.session.checks.check import (
    KINDS,
    Check,
    Doubt,
    Result,
    Runner,
    TeamChecks,
)
from loop_ledger.projections.session.checks.runners import JVM, runners_of
from loop_ledger.projections.session.checks.statuses import (
    echoed_code,
    is_quiet,
    is_read_by_a_script,
    is_sifted,
    suspects,
)
from loop_ledger.projections.session.checks.summaries import (
    may_tell,
    plain,
    summary_of,
    task_failed,
)
from loop_ledger.projections.session.shell import Command, read_line

_SILENT = ("tsc", "tsgo", "vue-tsc", "eslint", "flake8", "go vet", "go build", "py_compile")
_TRANSLATED = ("dotnet",)  # It sums up in the language of its user.
_STOPPED = (124, 130, 137, 143)  # By `timeout`, or by a signal.
_NOT_STARTED = re.compile(
    r"command not found|: not found$|No module named '?(?:pytest|mypy|ruff|build)'?$|Missing script"
    r"|No rule to make target|cd:.*[Nn]o such file|Failed to spawn|Script not found"
    r"|_NO_SCRIPT"
    r"|unrecognized arguments|ERROR: file or directory not found",
    re.M,
)
_ECHOED_SCRIPT = re.compile(r"^[>$] (?!\S+@\S* )(.+)$", re.M)  # As npm, pnpm, yarn and bun show it.
_BY_PACKAGE = re.compile(r"^(?:test result: |--- FAIL|ok\s+\S+\s+[\d(]|\?\s.*\[no test)", re.M)
_NOT_COMPILED = re.compile(r"(?:build|setup) failed\]|could not compile")
PACKAGERS = ("npm", "pnpm", "yarn", "bun")
_MAX_CHECKS = 32  # Of one line, since each reads the whole output.


class _Ending(NamedTuple):
    commands: Sequence[Command]
    exit_code: int | None
    output: str
    finished: bool
    suspects: list[int]


def find_checks(
    text: str,
    exit_code: int | None,
    output: str | None,
    team: TeamChecks = (),
    *,
    finished: bool = True,
) -> list[Check]:
    """The checks on a command line, in order. One that an earlier failure kept from running is
    left out. `output` is None if the record lacks it; `finished` is false for a call that was
    left in the background or interrupted.
    """
    commands = read_line(text).commands
    found = [(at, r) for at, command in enumerate(commands) for r in runners_of(command, team)]
    return checks_of(commands, found, exit_code, output, finished) if found else []


def checks_of(
    commands: Sequence[Command],
    found: list[tuple[int, Runner]],
    exit_code: int | None,
    output: str | None,
    finished: bool,
) -> list[Check]:
    ending = _Ending(commands, exit_code, plain(output or ""), finished, suspects(commands))
    found = _with_scripts_opened(found[-_MAX_CHECKS:], ending)
    sharing = Counter(at for at, _ in found)
    checks = []
    for at, runner in found:
        rivals = [other for place, other in found if place != at and _read_alike(runner, other)]
        shares = sharing[at] > 1 and not _is_whole_build(runner, commands[at])
        if check := _check(at, runner, ending, bool(rivals), shares, output is not None):
            checks.append(check)
    return _along_chains(checks, commands)


def _is_whole_build(runner: Runner, command: Command) -> bool:
    """`npm run build` and `mvn package` are the build, whichever of their steps fails."""
    is_script = command.program in PACKAGERS and "build" in command.arguments
    return runner.kind == "build" and (is_script or command.program in JVM)


def _read_alike(one: Runner, other: Runner) -> bool:
    return one.kind == other.kind and (one.tool == other.tool or not one.tool or not other.tool)


def _with_scripts_opened(
    found: list[tuple[int, Runner]], ending: _Ending
) -> list[tuple[int, Runner]]:
    """Add what a script turned out to run, by the command that it echoed or by its summaries."""
    scripts = [(at, runner) for at, runner in found if not runner.tool]
    inner: list[Runner] = []
    if any(ending.commands[at].program in PACKAGERS for at, _ in scripts):
        for text in _ECHOED_SCRIPT.findall(ending.output)[:_MAX_CHECKS]:
            inner += [r for c in read_line(text).commands for r in runners_of(c) if r.tool]
    opened = []
    kinds = {runner.kind for _, runner in found}
    for at, runner in found:
        if runner.tool:
            opened.append((at, runner))
            continue
        own = [other for other in inner if other.kind == runner.kind]
        if len({other.tool for other in own}) == 1:
            runner = replace(runner, tool=own[0].tool, implies=own[0].implies)
        if runner.kind:
            opened.append((at, runner))
        for kind in KINDS:
            if kind in kinds:
                continue
            echoed = [other for other in inner if other.kind == kind]
            if echoed and len(scripts) == 1:
                opened.append((at, replace(echoed[0], part=runner.part)))
            elif kind != "build" and summary_of(kind, "", ending.output, guess=True):
                opened.append((at, Runner(kind, "", runner.part)))
                kinds.add(kind)
    return opened


def _check(
    at: int, runner: Runner, ending: _Ending, has_rival: bool, shares: bool, has_output: bool
) -> Check | None:
    """`has_rival`: another command's summary looks alike. `shares`: it runs other kinds too."""
    if runner.kind is None:
        return None
    command, output = ending.commands[at], ending.output
    summary = summary_of(runner.kind, runner.tool, output)
    said = summary.said if summary else None
    code = _own_code(at, ending)
    # When the line failed, silence may mean that the command never started.
    may_be_silent = has_output and not (ending.exit_code and command.status == "shown")
    result: Result = "unknown"
    doubt: Doubt | None = None
    if said == "failed" and not has_rival and not (code == 0 and runner.kind != "tests"):
        result = "failed"
    elif said == "no-tests" and not has_rival:
        # Go and Cargo sum up each package, so a filter may have left only the empty ones.
        doubt = "untold" if command.piped_into and _BY_PACKAGE.search(output) else "no-tests"
    elif code == 0:
        result = "passed"
    elif code in _STOPPED or (not ending.finished and said != "passed"):
        doubt = "unfinished"
    elif not said and (code in (126, 127) or _NOT_STARTED.search(output)):
        doubt = "not-started"
    elif not shares and (code or (not said and not has_rival and _is_failed_task(at, ending))):
        result = "failed"
    elif said == "passed" or (may_be_silent and _passed_silently(runner, command, output)):
        result = "passed"
    elif command.status == "shown" or said:
        doubt = "untold"
    else:
        is_awaited = any(later.program == "wait" for later in ending.commands[at:])
        doubt = "hidden" if command.status == "hidden" or is_awaited else "unfinished"
    if doubt == "hidden" and (
        not has_output
        or is_sifted(command, output)
        or (output and runner.tool.startswith(_TRANSLATED))
        or is_read_by_a_script(ending.commands, at)
        or ((not runner.tool or runner.kind != "tests") and may_tell(output))
    ):
        doubt = "untold"
    count = summary.passed_tests if summary and not has_rival else None
    implies = runner.implies if result == "passed" else ()
    if runner.kind == "tests" and _BY_PACKAGE.search(output) and not _NOT_COMPILED.search(output):
        implies = ("types", "build")
    written = shlex.join(command.layers[0])
    return Check(runner.kind, written, result, doubt, runner.tool, runner.part, implies, count, at)


def _passed_silently(runner: Runner, command: Command, output: str) -> bool:
    # A package script shows that it started by echoing its command, and fails at its end.
    is_script = (
        command.program in PACKAGERS
        and runner.kind != "tests"
        and all(stage.program in ("tail", "tee") for stage in command.piped_into)
        and _ECHOED_SCRIPT.search(output)
    )
    return bool(runner.tool in _SILENT or is_script) and is_quiet(command, output)


def _own_code(at: int, ending: _Ending) -> int | None:
    if ending.finished and ending.commands[at].status == "shown":
        if ending.exit_code == 0 or (ending.exit_code is not None and ending.suspects == [at]):
            return ending.exit_code
        if ending.exit_code in _STOPPED and ending.suspects[-1:] == [at]:
            return ending.exit_code
    return echoed_code(ending.commands, at, ending.output)


def _is_failed_task(at: int, ending: _Ending) -> bool:
    tasks = [
        n
        for n, c in enumerate(ending.commands)
        if c.program in (*PACKAGERS, "make", "mise", "just")
    ]
    return tasks == [at] and task_failed(ending.output)


def _along_chains(checks: list[Check], commands: Sequence[Command]) -> list[Check]:
    """In `a && b`, a failed `a` means that `b` did not run, and a `b` that ran that `a` passed."""
    kept: list[Check] = []
    for check in checks:
        before = [
            number
            for number, earlier in enumerate(kept)
            if earlier.position < check.position
            and _is_chained(commands[earlier.position : check.position])
        ]
        if check.result != "unknown":
            for number in before:
                if kept[number].doubt in ("hidden", "untold"):
                    kept[number] = replace(kept[number], result="passed", doubt=None)
        if check.result == "failed" or not any(kept[n].result == "failed" for n in before):
            kept.append(check)
    return kept


def _is_chained(commands: Sequence[Command]) -> bool:
    return commands[0].joined_by == "&&" and all(c.joined_by in ("&&", "|") for c in commands)
