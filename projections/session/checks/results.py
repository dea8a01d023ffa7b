"""Finds the checks that a command line ran, how each ended, and how surely that is told."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from loop_ledger.projections.session.checks import summaries
from loop_ledger.projections.session.checks.runners import (
    PACKAGERS,
    TASKERS,
    Kind,
    Runner,
    TeamChecks,
    runners_of,
)
from loop_ledger.projections.session.shell import Command, read_line
from loop_ledger.projections.session.shell.command import Words, word_set

CheckResult = Literal["passed", "failed", "unknown"]
# "known": by its own exit status. "seen": by output that can only mean trouble.
Grade = Literal["known", "seen", "guessed"]
# Why a result is unknown. With "untold", the agent may have seen a status that the record lacks.
Doubt = Literal["hidden", "no-tests", "unfinished", "not-started", "untold"]

_STOPPED = (124, 130, 137, 143)  # By `timeout`, or by a signal.
_NOT_STARTED = re.compile(
    r"command not found|: not found$|No module named '?(?:pytest|mypy|ruff|build)'?$|Missing script"
    r"|No rule to make target|cd:.*[Nn]o such file|Failed to spawn|Script not found|_NO_SCRIPT"
    r"|^[Uu]sage|un(?:recognized|expected) argument|[Uu]nknown (?:option|flag)|no task \S+ found"
    r"|file or directory not found|main module|could not find `Cargo|ENOENT.*package\.json"
    r"|matched no packages|\[setup failed\]",
    re.M,
)
_MAX_CHECKS = 32  # Of one line, since each reads the whole output.

# A failing line is not put down to these.
_NEVER_FAIL = word_set(
    "cd pushd popd echo printf true : export set unset source . sleep pwd mkdir clear exit "
    "tail head tee cat bash sh zsh eval"
)
_KEEPS_TROUBLE = re.compile(r"(tail|head|tee|cat)\b|(e?grep|rg) .*(?i:fail|error|-v )")
_TROUBLE = re.compile(r"(?<!-)error|fail|not found|no such|cannot|killed|timed out|\w:\d+:", re.I)
_OWN_LINE = re.compile(r"\n[^>$\n]")  # A package manager leads its own with one of these.
_FAILED_TEST = re.compile(r"(?i:assert|expected|\d (tests? )?fail)|\bFAIL|not ok|[✗✘✖]")
_STATUS = re.compile(r"\$\?|\$\{\?\}|\$\{(?:PIPESTATUS\[0|pipestatus\[1)\]\}")
# On such a line, `$?` may be the status of something else than the command before it.
_MAY_BRANCH = re.compile(r"\|\||!\s|`|\$\(|(?<![&>|])&(?![&>])|\b(fi|done|esac)\s*[;\n]")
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
    """One run of tests, lint, types or a build."""

    kind: Kind
    command: str  # The simple command as written, without its redirects and pipes.
    result: CheckResult
    doubt: Doubt | None = None
    grade: Grade = "guessed"
    name: str = ""  # Of the declared check that it is.
    tool: str = ""
    part: bool = False  # A guess.
    implies: tuple[Kind, ...] = ()  # Other kinds that hold if it passed.
    position: int = 0  # Among the line's commands.
    folder: str = ""  # From the project's top.
    tests: int | None = None  # How many ran. Skipped ones did not.
    may_be_slip: bool = False  # Tests failed, and what they printed shows no test that did.
    failed_in: tuple[tuple[str, ...], ...] = ()  # By its output. See `summaries.failures_in`.
    failed_ids: tuple[str, ...] = ()
    passed_marks: str | None = None  # Digests of the ids that passed, if a report gave them.


class _Ending(NamedTuple):
    """How a whole line ended."""

    commands: Sequence[Command]
    exit_code: int | None
    output: str  # As plain text.
    has_output: bool  # False if the record lacks it.
    finished: bool
    suspects: list[int]  # The positions of the commands whose failure could be the line's.
    may_branch: bool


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
    return _checks(found, _ending(text, exit_code, output, finished))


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
            runners = [Runner("tests")]
        found += [(at, runner) for runner in runners]
    ending = _ending(text, exit_code, output, finished)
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
    if program in PACKAGERS and words[:1] == ["run"] and program != "bun":
        words = words[1:]
    paths = (word.removeprefix("./").rstrip("/") for word in words)
    return (program, *sorted(word for word in paths if word not in ("", ".")))


def _is_cosmetic(program: str, word: str) -> bool:
    if _COSMETIC.fullmatch(word) or word.partition("=")[0] in _COSMETIC_VALUES:
        return True
    return program == "pytest" and bool(_PYTEST_COSMETIC.fullmatch(word))


def _ending(line: str, exit_code: int | None, output: str | None, finished: bool) -> _Ending:
    commands = read_line(line).commands
    last = len(commands) - 1
    suspects = [
        at
        for at, command in enumerate(commands)
        if (command.status == "shown" or (at == last and command.status == "hidden"))
        and command.program not in _NEVER_FAIL
    ]
    text = summaries.plain_text(output or "")
    may_branch = _MAY_BRANCH.search(line) is not None
    return _Ending(commands, exit_code, text, output is not None, finished, suspects, may_branch)


def _checks(found: list[tuple[int, Runner]], ending: _Ending) -> list[Check]:
    """Make a check of each runner. `found` has each with its command's position."""
    found = found[-_MAX_CHECKS:]
    named = {runner.kind for _, runner in found}
    checks = []
    for at, runner in found:
        if runner.kind:
            rivals = [place for place, other in found if place != at and other.kind == runner.kind]
            shares = sum(place == at for place, _ in found) > 1
            checks.append(_check(at, runner.kind, runner, ending, rivals, shares))
            continue
        # A script such as `npm run ci` shows by their summaries which checks it ran.
        for kind in ("tests", "lint", "types"):
            if kind not in named and summaries.summary_of(kind, ending.output):
                named.add(kind)
                checks.append(_check(at, kind, runner, ending, rivals=[], shares=True))
    return _along_chains(checks, ending.commands)


def _check(
    at: int, kind: Kind, runner: Runner, ending: _Ending, rivals: list[int], shares: bool
) -> Check:
    """Decide how one runner ended.

    `rivals` are the line's other runs of that kind. `shares`: its command runs other kinds too.
    """
    command = ending.commands[at]
    output = ending.output
    said = summaries.summary_of(kind, output)
    code = _own_code(at, ending)
    is_filtered = bool(command.piped_into) and summaries.is_by_package(output)
    check = Check(
        kind,
        shlex.join(command.layers[0]),
        "unknown",
        tool=runner.tool,
        part=runner.part,
        implies=runner.implies,
        position=at,
    )
    has_rival = any(_own_code(place, ending) != 0 for place in rivals)  # Trouble may be its.
    if kind == "tests" and not rivals and not is_filtered:
        check = replace(check, tests=summaries.tests_in(output))
    if said == "failed" and not has_rival and (code != 0 or kind == "tests"):
        check = replace(check, failed_in=summaries.failures_in(output))
        return replace(check, result="failed", grade="known" if code else "seen")
    if said == "no-tests" and not rivals and not is_filtered:
        return replace(check, doubt="no-tests", grade="seen")
    if code == 0:
        return replace(check, result="passed", grade="known")
    if code in _STOPPED or (not ending.finished and said != "passed"):
        return replace(check, doubt="unfinished")
    if not said and (code in (126, 127) or _NOT_STARTED.search(output)):
        return replace(check, doubt="not-started")
    if not shares and (code or _is_failed_task(at, ending)):
        is_explained = bool(output.strip()) and not _FAILED_TEST.search(output)
        check = replace(check, may_be_slip=kind == "tests" and is_explained)
        return replace(check, result="failed", grade="known" if code else "seen")
    if said != "failed" and _seems_to_pass(check, said, command, ending):
        return replace(check, result="passed")
    if command.status == "background":
        return replace(check, doubt="unfinished")
    is_untold = command.status == "shown" or not ending.has_output
    return replace(check, doubt="untold" if is_untold else "hidden")


def _seems_to_pass(check: Check, said: str | None, command: Command, ending: _Ending) -> bool:
    """Guess from the output whether a check passed whose exit status was hidden."""
    output = ending.output
    if summaries.has_bad_news(output):
        return False
    if said == "passed":
        return True
    # When the line failed, silence may mean that the command never started.
    was_cut_short = ending.exit_code and command.status == "shown"
    if was_cut_short or not ending.has_output or command.outputs or command.status == "background":
        return False
    filters = [" ".join(stage.words) for stage in command.piped_into]
    if not all(map(_KEEPS_TROUBLE.match, filters)):
        return False
    # What a script prints when it fails, nobody here knows.
    is_quiet = not _TROUBLE.search(output) and (bool(check.tool) or not _OWN_LINE.search(output))
    if check.kind == "tests":
        return is_quiet and any("grep" in each for each in filters)
    return is_quiet or summaries.has_good_news(output)


def _own_code(at: int, ending: _Ending) -> int | None:
    """Return the exit code of one command, if the line's code or an `echo` tells it."""
    if ending.finished and ending.commands[at].status == "shown":
        if ending.exit_code == 0 or (ending.exit_code is not None and ending.suspects == [at]):
            return ending.exit_code
        if ending.exit_code in _STOPPED and ending.suspects[-1:] == [at]:
            return ending.exit_code
    return _echoed_code(at, ending)


def _echoed_code(at: int, ending: _Ending) -> int | None:
    """Return the status shown by `; echo $?`, `&& echo ok` or `|| echo failed` after a command."""
    commands = ending.commands
    output = ending.output
    command = commands[at]
    last = command.piped_into[-1] if command.piped_into else command
    after = at + len(command.piped_into) + 1
    if after >= len(commands) or commands[after].program != "echo" or commands[after].outputs:
        return None
    text = " ".join(commands[after].arguments).strip()
    if not text or len(text) > _LONGEST_ECHO:
        return None
    if status := _STATUS.search(text):
        if ending.may_branch or (command.piped_into and "?" in status[0]):
            return None  # After a pipe, it is the last stage's.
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
    """Tell whether make or a package manager said that this command's task failed."""
    tasks = [n for n, command in enumerate(ending.commands) if command.program in TASKERS]
    return tasks == [at] and summaries.task_failed(ending.output)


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
