"""Condenses a shell call's output into all that it can tell of a claim."""

import re
from collections.abc import Sequence

import msgspec

from loop_ledger.projections.session.checks.results import Check, find_checks
from loop_ledger.projections.session.checks.runners import KINDS, Kind, TeamChecks
from loop_ledger.projections.session.checks.summaries import kinds_summed_up
from loop_ledger.projections.session.shell import Command, files_written, read_line
from loop_ledger.projections.session.shell.command import word_set

_REWROTE = re.compile(r"\b[1-9]\d* (files? reformatted|fixed)|^Fixed [1-9]|^Fast-forward", re.M)
_LEFT_ALONE = re.compile(r"files? left unchanged|All checks passed|No fixes applied|up to date")
_HOOKED = re.compile(
    r"husky|lint-staged|lefthook|pre-(commit|push)|\.{5}(Passed|Failed)|^[$>] \w", re.M
)
_LOG = re.compile(r"\blogs?\b|\.(log|out|output|txt)\b|output|result|/tmp/|\$|^wait\b|\bwait$")
_LOG_END = 2000
_SHOW_LOGS = word_set("cat tail head grep rg sed wait")
_RUN_NOTHING = _SHOW_LOGS | word_set(
    "cd echo printf ls find wc sort awk jq diff sleep rm mkdir true"
)


class Shown(msgspec.Struct, frozen=True, gc=False):
    """What a call's output showed. A fold keeps this, and not the output."""

    checks: tuple[Check, ...] = ()
    log: str = ""  # The end of a log that it read.
    runner: str = ""  # A command that is not known, and yet
    summed_up: tuple[Kind, ...] = ()  # seems to have run checks of these kinds.
    rewrote: bool | None = None  # What a formatter, or the like, said that it did to files.


NOTHING_SHOWN = Shown()


def read_output(
    text: str,
    exit_code: int | None,
    output: str | None,
    team: TeamChecks = (),
    *,
    finished: bool = True,
) -> Shown:
    commands = read_line(text).commands
    checks = tuple(find_checks(text, exit_code, output, team, finished=finished))
    rewrote = _rewrote(output) if output and files_written(*commands).unknown else None
    if checks or not output:
        shown = Shown(checks, rewrote=rewrote)
    else:
        shows_log = any(c.program in _SHOW_LOGS for c in commands) and may_be_log(text)
        runner, kinds = _unknown_runner(commands, output)
        shown = Shown((), end_of_log(output) if shows_log else "", runner, kinds, rewrote)
    return NOTHING_SHOWN if shown == NOTHING_SHOWN else shown


def may_be_log(name: str) -> bool:
    """Tell whether a path, or a command that shows a file, could name what a check printed."""
    return bool(_LOG.search(name))


def end_of_log(output: str) -> str:
    return output[-_LOG_END:]


def may_run_something(command: Command) -> bool:
    if command.program == "git":
        return command.arguments[:1] in (("commit",), ("push",))
    return command.program not in _RUN_NOTHING


def _rewrote(output: str) -> bool | None:
    if _REWROTE.search(output):
        return True
    return False if _LEFT_ALONE.search(output) else None


def _unknown_runner(commands: Sequence[Command], output: str) -> tuple[str, tuple[Kind, ...]]:
    """Return a git hook or an unknown program that seems to have run checks, and their kinds."""
    if (command := next(filter(may_run_something, commands), None)) is None:
        return "", ()
    is_hooked = command.program == "git" and _HOOKED.search(output)
    kinds = KINDS if is_hooked else tuple(kinds_summed_up(output))
    return (" ".join(command.words[:2]) if kinds else ""), kinds
