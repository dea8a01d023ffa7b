"""Finds the checks that a command line ran, and how each ended.

A result comes from the line's exit code if that is the check's own. Otherwise it is read from the
output: a status that `echo` showed, or the runner's summary.
"""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from loop_ledger.projections.session.checks.runners import (
    JVM,
    KINDS,
    Kind,
    Runner,
    TeamChecks,
    runners_of,
)
from loop_ledger.projections.session.checks.summaries import (
    plain_text,
    reads_like_success,
    summary_of,
    task_failed,
)
from loop_ledger.projections.session.shell import Command, read_line
from loop_ledger.projections.session.shell.command import Words, word_set

CheckResult = Literal["passed", "failed", "unknown"]
# "known": by its own exit status. "seen": by output that can only mean trouble.
Grade = Literal["known", "seen", "guessed"]
# Why a result is unknown. With "untold", the agent may have seen a status that the record lacks.
Doubt = Literal["hidden", "no-tests", "unfinished", "not-started", "untold"]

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
_PACKAGERS = ("npm", "pnpm", "yarn", "bun")
_MAX_CHECKS = 32  # Of one line, since each reads the whole output.

# A failing line is not put down to these.
_NEVER_FAIL = word_set(
    "cd pushd popd echo printf true : export set unset source . sleep pwd mkdir clear exit "
    "tail head tee cat bash sh zsh eval"
)
_PASS_ALL_ON = word_set("tail head tee cat")
_SEARCHERS = word_set("grep egrep rg")
_SEEKS_FAULTS = re.compile(r"fail|error|(^| )-[a-z]*v", re.I)
_STATUS = re.compile(r"\$\?|\$\{\?\}|\$\{(?:PIPESTATUS\[0|pipestatus\[1)\]\}")
_TROUBLE = re.compile(r"error|fail|not found|no such|cannot|killed|timed out|:\d+:\d+", re.I)
_KEEP_ERRORS = ("error", "error ts", "-v ^#", "-v ^$", "-v warning")  # As arguments of grep.
_LONGEST_ECHO = 200

# These change how a run is shown or when it gives up, and not whether it passes.
_COSMETIC = re.compile(
    r"-[qvxs]+|--(quiet|verbose|silent|no-header|(no-)?colou?r.*|disable-warnings|exitfirst|bail"
    r"|no-fail-fast|nocapture|pretty|no-print-directory|)|-failfast|-count=1"
)
_COSMETIC_VALUES = word_set(
    "--tb --maxfail --durations --junitxml --junit-xml --capture --reporter --reporters "
    "--output-format --message-format"
)
_PYTEST_COSMETIC = re.compile(r"-r[a-zA-Z]+|-l|--showlocals|-p=no:cacheprovider|-n=?(auto|\d+)")


class Check(msgspec.Struct, frozen=True):
    kind: Kind
    command: str  # The simple command as written, without its redirects and pipes.
    result: CheckResult
    doubt: Doubt | None = None
    tool: str = ""
    part: bool = False
    implies: tuple[Kind, ...] = ()  # Other kinds that it showed to hold, whatever its result.
    passed_tests: int | None = None  # By its summary.
    position: int = 0  # Among the line's commands.
    grade: Grade = "guessed"
    name: str = ""  # Of the declared check that it is.
    folder: str = ""  # From the project's top.
    tests: int | None = None  # How many ran. Skipped ones did not.
    failed_ids: tuple[str, ...] = ()
    skipped_ids: tuple[str, ...] = ()


class _Ending(NamedTuple):
    """How a whole line ended."""

    commands: Sequence[Command]
    exit_code: int | None
    output: str  # As plain text.
    has_output: bool  # False if the record lacks it.
    finished: bool
    suspects: list[int]  # The positions of the commands whose failure could be the line's.


def find_checks(
    text: str,
    exit_code: int | None,
    output: str | None,
    team: TeamChecks = (),
    *,
    finished: bool = True,
) -> list[Check]:
    """Return the checks on a line, in order, but for those that a failure kept from running.

    `output` is None if the record lacks it. `finished` is false for a call that was left in the
    background or interrupted.
    """
    commands = read_line(text).commands
    found = [(at, r) for at, command in enumerate(commands) for r in runners_of(command, team)]
    if not found:
        return []
    return _checks(found, _ending(commands, exit_code, output, finished))


def result_of(
    wanted: str, text: str, exit_code: int | None, output: str | None, *, finished: bool = True
) -> CheckResult | None:
    """Tell how the command line `wanted` ended within the line `text`; None if it did not run.

    Wrappers, redirects, pipes, the order of arguments and flags such as `-q` make no difference.
    `wanted` need not be a known runner. Of `a && b`, both must have run.
    """
    spellings = list(map(spelling_of, essential_commands(read_line(wanted).commands)))
    commands = read_line(text).commands
    positions = {spelling_of(command): at for at, command in enumerate(commands)}
    if not spellings or not all(spelling in positions for spelling in spellings):
        return None
    asked = {positions[spelling] for spelling in spellings}
    found = []
    for at, command in enumerate(commands):
        runners = [runner for runner in runners_of(command) if runner.kind]
        if at in asked and not runners:
            runners = [Runner("tests", "")]
        found += [(at, runner) for runner in runners]
    ending = _ending(commands, exit_code, output, finished)
    checks = [check for check in _checks(found, ending) if check.position in asked]
    results = {check.result for check in checks}
    if "failed" in results:
        return "failed"
    if {check.position for check in checks} != asked:
        return None
    return "unknown" if "unknown" in results else "passed"


def essential_commands(commands: Sequence[Command]) -> Iterator[Command]:
    """Leave out the commands that only prepare for another, or filter its output."""
    for at, command in enumerate(commands):
        is_filter = at > 0 and commands[at - 1].joined_by == "|"
        sets_up = command.program in ("cd", "export", "source", ".", "set", "echo", "true")
        if not (is_filter or sets_up or command.program in ("bash", "sh", "zsh")):
            yield command


def spelling_of(command: Command) -> Words:
    """Return a command's words in a form that its usual spellings share."""
    program = re.sub(r"(?<=^python)[\d.]+$", "", command.program)
    words = []
    rest = iter(command.arguments)
    for word in rest:
        if word in _COSMETIC_VALUES or (program == "pytest" and word in ("-p", "-n")):
            word = f"{word}={next(rest, '')}"
        if not _is_cosmetic(program, word):
            words.append(word)
    if program in _PACKAGERS and words[:1] == ["run"] and program != "bun":
        words = words[1:]
    paths = (word.removeprefix("./").rstrip("/") for word in words)
    return (program, *sorted(word for word in paths if word not in ("", ".")))


def _is_cosmetic(program: str, word: str) -> bool:
    if _COSMETIC.fullmatch(word) or word.partition("=")[0] in _COSMETIC_VALUES:
        return True
    return program == "pytest" and bool(_PYTEST_COSMETIC.fullmatch(word))


def _ending(
    commands: Sequence[Command], exit_code: int | None, output: str | None, finished: bool
) -> _Ending:
    last = len(commands) - 1
    suspects = [
        at
        for at, command in enumerate(commands)
        if (command.status == "shown" or (at == last and command.status == "hidden"))
        and command.program not in _NEVER_FAIL
    ]
    text = plain_text(output or "")
    return _Ending(commands, exit_code, text, output is not None, finished, suspects)


def _checks(found: list[tuple[int, Runner]], ending: _Ending) -> list[Check]:
    """Make a check of each runner. `found` has each with its command's position."""
    found = _with_scripts_opened(found[-_MAX_CHECKS:], ending)
    runners_at = Counter(at for at, _ in found)
    checks = []
    for at, runner in found:
        has_rival = any(place != at and _sum_up_alike(runner, other) for place, other in found)
        shares = runners_at[at] > 1 and not _is_whole_build(runner, ending.commands[at])
        if check := _check(at, runner, ending, has_rival=has_rival, shares=shares):
            checks.append(check)
    return _along_chains(checks, ending.commands)


def _is_whole_build(runner: Runner, command: Command) -> bool:
    """`npm run build` and `mvn package` are the build, whichever of their steps fails."""
    is_script = command.program in _PACKAGERS and "build" in command.arguments
    return runner.kind == "build" and (is_script or command.program in JVM)


def _sum_up_alike(one: Runner, other: Runner) -> bool:
    return one.kind == other.kind and (one.tool == other.tool or not one.tool or not other.tool)


def _with_scripts_opened(
    found: list[tuple[int, Runner]], ending: _Ending
) -> list[tuple[int, Runner]]:
    """Add what a script turned out to run, by the command that it echoed or by its summaries."""
    scripts = [(at, runner) for at, runner in found if not runner.tool]
    inner: list[Runner] = []
    if any(ending.commands[at].program in _PACKAGERS for at, _ in scripts):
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
    at: int, runner: Runner, ending: _Ending, *, has_rival: bool, shares: bool
) -> Check | None:
    """Decide how one runner ended.

    `has_rival`: another command's summary looks alike. `shares`: its command runs other kinds too.
    """
    if runner.kind is None:
        return None
    command = ending.commands[at]
    output = ending.output
    summary = summary_of(runner.kind, runner.tool, output)
    said = summary.said if summary else None
    code = _own_code(at, ending)
    # When the line failed, silence may mean that the command never started.
    may_be_silent = ending.has_output and not (ending.exit_code and command.status == "shown")
    result: CheckResult = "unknown"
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
    if doubt == "hidden" and _may_have_told_the_agent(at, runner, ending):
        doubt = "untold"
    count = summary.passed_tests if summary and not has_rival else None
    implies = runner.implies if result == "passed" else ()
    if runner.kind == "tests" and _BY_PACKAGE.search(output) and not _NOT_COMPILED.search(output):
        implies = ("types", "build")
    written = shlex.join(command.layers[0])
    grade: Grade = "seen" if result == "failed" or doubt == "no-tests" else "guessed"
    if code is not None and result == ("failed" if code else "passed"):
        grade = "known"
    return Check(
        runner.kind, written, result, doubt, runner.tool, runner.part, implies, count, at, grade
    )


def _own_code(at: int, ending: _Ending) -> int | None:
    """Return the exit code of one command, if the line's code or an `echo` tells it."""
    if ending.finished and ending.commands[at].status == "shown":
        if ending.exit_code == 0 or (ending.exit_code is not None and ending.suspects == [at]):
            return ending.exit_code
        if ending.exit_code in _STOPPED and ending.suspects[-1:] == [at]:
            return ending.exit_code
    return _echoed_code(ending.commands, at, ending.output)


def _echoed_code(commands: Sequence[Command], at: int, output: str) -> int | None:
    """Return the status shown by `; echo $?`, `&& echo ok` or `|| echo failed` after a command."""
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
        start = re.escape(text[: status.start()])
        end = re.escape(text[status.end() :])
        codes = set(re.findall(rf"^{start}(\d{{1,3}}){end}$", output, re.M))
        return int(codes.pop()) if len(codes) == 1 else None
    if command.piped_into or f"\n{text}\n" not in f"\n{output}\n":
        return None
    if last.joined_by == "||":
        alone = at == 0 or commands[at - 1].joined_by != "&&" or commands[at - 1].program == "cd"
        return 1 if alone else None
    return 0 if last.joined_by == "&&" else None


def _is_failed_task(at: int, ending: _Ending) -> bool:
    programs = (*_PACKAGERS, "make", "mise", "just")
    tasks = [n for n, command in enumerate(ending.commands) if command.program in programs]
    return tasks == [at] and task_failed(ending.output)


def _passed_silently(runner: Runner, command: Command, output: str) -> bool:
    # A package script shows that it started by echoing its command, and fails at its end.
    is_script = (
        command.program in _PACKAGERS
        and runner.kind != "tests"
        and all(stage.program in ("tail", "tee") for stage in command.piped_into)
        and _ECHOED_SCRIPT.search(output)
    )
    if runner.tool not in _SILENT and not is_script:
        return False
    if command.outputs or command.status == "background" or _TROUBLE.search(output):
        return False
    return all(
        stage.program in _PASS_ALL_ON or _keeps_errors(stage) for stage in command.piped_into
    )


def _keeps_errors(stage: Command) -> bool:
    words = [word.lower() for word in stage.arguments[:3] if word not in ("-i", "-E")]
    return stage.program == "grep" and " ".join(words) in _KEEP_ERRORS


def _may_have_told_the_agent(at: int, runner: Runner, ending: _Ending) -> bool:
    """Tell whether the agent may know how a command ended, although its status was hidden."""
    output = ending.output
    return (
        not ending.has_output
        or _is_filtered_for_result(ending.commands[at], output)
        or (bool(output) and runner.tool.startswith(_TRANSLATED))
        or _is_read_by_a_script(ending.commands, at)
        or ((not runner.tool or runner.kind != "tests") and reads_like_success(output))
    )


def _is_filtered_for_result(command: Command, output: str) -> bool:
    for stage in command.piped_into:
        if stage.program in _SEARCHERS:
            if _SEEKS_FAULTS.search(" ".join(stage.arguments)) or "pass" in output.lower():
                return True
        elif stage.program not in _PASS_ALL_ON and stage.program not in ("true", ":", "wc"):
            return True
    return False


def _is_read_by_a_script(commands: Sequence[Command], at: int) -> bool:
    """Tell whether its output went to a file, which a later command sums up in its own words."""
    files = [path for path in commands[at].outputs if not path.startswith("/dev/")]
    return any(
        path in word
        for later in commands[at + 1 :]
        if later.program.startswith(("python", "node", "jq", "awk"))
        for word in (*later.arguments, *later.inputs)
        for path in files
    )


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
