"""Condenses a shell call's output into all that it can tell of a claim."""

import re

import msgspec
from msgspec.structs import replace

from loop_ledger.projections.session.checks.results import Check, find_checks
from loop_ledger.projections.session.checks.runners import KINDS, Kind, TeamChecks
from loop_ledger.projections.session.checks.summaries import kinds_passed
from loop_ledger.projections.session.shell import Command, read_line
from loop_ledger.projections.session.shell.command import word_set

_LOG = re.compile(r"\blogs?\b|\.(log|out|output|txt)\b|output|result|/tmp/|\$|^wait\b|\bwait$")
_HOOKED = re.compile(
    r"husky|lint-staged|lefthook|pre-(commit|push)|\.{5}(Passed|Failed)|^[$>] \w", re.M
)
_NAMES_TESTS = re.compile(r"^(?!\[.+ [0-9a-f]{7,}\] ).*(?:[Tt]ests?\b(?![/.:]\w)|jest)", re.M)
_LOG_END = 2000
_SHOW_LOGS = word_set("cat tail head grep rg sed wait")
_RUN_NOTHING = _SHOW_LOGS | word_set(
    "cd echo printf ls find wc sort awk jq diff sleep rm mkdir true : cp mv touch chmod tee cut tr "
    "uniq nl pwd which export source set test [ date stat tree"
)


class Shown(msgspec.Struct, frozen=True, gc=False):
    """What a call's output showed. A fold keeps this, and not the output."""

    checks: tuple[Check, ...] = ()
    log: str = ""  # The end of a log that it read.
    passed: tuple[Kind, ...] = ()  # Other kinds of check, whose success some command printed.
    hooked: tuple[Kind, ...] = ()  # Kinds that git's hooks may have run.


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
    if not output or any(command.program == "ledger" for command in commands):
        return Shown(checks) if checks else NOTHING_SHOWN  # It records its own checks.
    shown = Shown(checks)
    active = [command.program for command in commands if may_run_something(command)]
    if active and not exit_code:
        told = {check.kind for check in checks}
        shown = replace(shown, passed=kinds_passed(output, told))
    if "git" in active:
        shown = replace(shown, hooked=_kinds_hooked(output))
    if not checks and any(c.program in _SHOW_LOGS for c in commands) and may_be_log(text):
        shown = replace(shown, log=end_of_log(output))
    return NOTHING_SHOWN if shown == NOTHING_SHOWN else shown


def _kinds_hooked(output: str) -> tuple[Kind, ...]:
    if not _HOOKED.search(output):
        return ()
    return KINDS if _NAMES_TESTS.search(output) else ("lint", "types", "build")


def may_be_log(name: str) -> bool:
    """Tell whether a path, or a command that shows a file, could name what a check printed."""
    return bool(_LOG.search(name))


def end_of_log(output: str) -> str:
    return output[-_LOG_END:]


def may_run_something(command: Command) -> bool:
    if command.program == "git":
        return command.arguments[:1] in (("commit",), ("push",))
    return bool(command.words) and command.program not in _RUN_NOTHING
