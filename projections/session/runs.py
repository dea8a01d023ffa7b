"""The commands of a call that may be checks: how each ended, and on which files it ran."""

import shlex
from collections.abc import Iterator, Sequence

from ledger.vocabulary.worktree import Files
from loop_ledger.projections.model.moments import Span
from loop_ledger.projections.session.call_notes import code_of
from loop_ledger.projections.session.checks import Check, result_of
from loop_ledger.projections.session.checks.matching import essential
from loop_ledger.projections.session.checks.runners import runners_of
from loop_ledger.projections.session.claims import matters
from loop_ledger.projections.session.facts import Run
from loop_ledger.projections.session.keys import digest, key_of, may_be_a_check
from loop_ledger.projections.session.shell import Command, files_written, read_line
from loop_ledger.projections.session.shell.command import within
from loop_ledger.projections.session.state import Call

_MAX_COMMANDS = 32  # Of one line, since each is read against the whole of it.


class Trees:
    """Numbers the working trees of one fact, as many runs share one."""

    def __init__(self) -> None:
        self.listed: list[Files] = []
        self._numbers: dict[tuple[object, ...], int] = {}

    def numbers(self, *trees: Files | None) -> list[int]:
        """None at all if any is not known."""
        known = [files for files in trees if files is not None]
        return sorted(set(map(self._number, known))) if len(known) == len(trees) else []

    def _number(self, files: Files) -> int:
        identity = (files.content, files.more_untracked, *files.untracked)
        if identity not in self._numbers:
            self._numbers[identity] = len(self.listed)
            self.listed.append(files)
        return self._numbers[identity]


def runs_in(call: Call, span: Span, trees: Trees) -> Iterator[Run]:
    line = read_line(call.command) if call.command and not call.is_cut else None
    commands = line.commands if line else ()
    candidates = {id(command) for command in essential(commands) if may_be_a_check(command)}
    if line is None or line.unread or len(candidates) > _MAX_COMMANDS:
        yield Run(span, None, "unknown", trees.numbers(*ends_of(call)), call.attested)
    if len(candidates) > _MAX_COMMANDS:
        candidates = {id(commands[check.position]) for check in call.checks}
    for at, command in enumerate(commands):
        checks = [check for check in call.checks if check.position == at]
        if not (checks or id(command) in candidates):
            continue
        if (result := _result(call, command, checks, span)) is None:
            continue
        run = Run(span, key_of(command), result, [], call.attested)
        if (folder := _folder(call, command)) is not None:
            run.folder, run.trees = folder, trees.numbers(*_ran_on(call, commands, at))
        if command.assignments:
            run.setting = digest(sorted(command.assignments))
        if checks:
            run.kinds = {k: "passed" for c in checks if c.result == "passed" for k in c.implies}
            run.kinds |= {check.kind: check.result for check in checks}
            run.tool, run.part = checks[0].tool, checks[0].part
        yield run


def ends_of(call: Call) -> tuple[Files | None, Files | None]:
    """The working tree at a call's start and at its end, or as last seen."""
    before, after = call.git_before, call.git
    start = before.files if before else None
    if after is None:
        return start, start
    return after.before or start or after.files, after.files


def _result(call: Call, command: Command, checks: list[Check], span: Span) -> str | None:
    """None if an earlier failure kept it from running."""
    if span.end is None:
        return "unknown"
    if checks:
        results = {check.result for check in checks}
        return next(result for result in ("failed", "unknown", "passed") if result in results)
    if any(runner.kind for runner in runners_of(command)):
        return None
    code = code_of(call.outcome, call.exit_code)
    return result_of(shlex.join(command.words), call.command or "", code, call.tail)


def _folder(call: Call, command: Command) -> str | None:
    """From the top. None if the command left the working tree that git was asked about."""
    git = call.git or call.git_before
    top, cwd = (git and git.top) or "", call.where.cwd or ""
    path = within(cwd, command.folder)
    if top and f"{path}/".startswith(f"{top}/") and "$" not in path:
        return path[len(top) + 1 :]
    return None if command.folder else ""


def _ran_on(call: Call, commands: Sequence[Command], at: int) -> list[Files | None]:
    """Git saw only the call's two ends, so the commands around this one tell which it was."""
    start, end = ends_of(call)
    earlier, later = writes_code(commands[:at]), writes_code(commands[at + 1 :])
    if (earlier and (later or call.git is None)) or (later and call.git_before is None):
        return [None]  # As in `git stash; pytest; git stash pop`.
    if earlier:
        return [end]
    return [start] if later else [start, end]


def writes_code(commands: Sequence[Command]) -> bool:
    writes = files_written(*commands)
    return writes.unknown or any(map(matters, writes.paths))
