"""Tells whether what a team's `before` rule requires had passed when a command ran."""

import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from ledger.text import shorten
from loop_ledger.projections.session.checks import KINDS, Check, Kind, find_checks
from loop_ledger.projections.session.checks.outputs import Shown
from loop_ledger.projections.session.claims import Claim, Evidence
from loop_ledger.projections.session.fold import SessionFold
from loop_ledger.projections.session.paths import matters
from loop_ledger.projections.session.shell import Command, Pattern, read_line
from loop_ledger.projections.session.shell.command import (
    operands,
    resolve_path,
    word_set,
)
from loop_ledger.projections.session.state import Call
from loop_ledger.projections.team.effects import Effects

_COMMITS_MORE = re.compile(r"--all|--|-[a-z]*a[a-z]*")
_STAGES_TOO = word_set("apply cherry-pick merge reset revert")


class Unmet(NamedTuple):
    """Why a rule's `require` was not met."""

    seen: str
    evidence: tuple[int, ...] = ()
    is_certain: bool = True


_NOT_KNOWN = Unmet("the record does not show what was checked", is_certain=False)


def unmet_requirement(
    wanted: str | Pattern, effects: Effects, at: int, fold: SessionFold
) -> Unmet | None:
    """Say what was lacking when the call's command number `at` started, if anything."""
    if not fold.session.is_conversation or not effects.is_in_project(at):
        return _NOT_KNOWN
    kind: Kind = next((kind for kind in KINDS if kind == wanted), "tests")
    call = effects.call
    top = fold.session.top or ""
    evidence = fold.calls.evidence_before(call, kind)
    # Git does not say when in a call files changed, and a commit's own hooks may change some.
    shown = Shown(tuple(_earlier_checks(effects, at, evidence)))
    cwd = call.where.cwd or top
    evidence.add_shell_call(call.seq, call.command or "", shown, cwd=cwd, top=top, until=at)
    if isinstance(wanted, Pattern):
        return _unmet_command(wanted, effects, at, fold.calls.that_may_run(wanted), evidence)
    assessment = evidence.assess(Claim(kind))
    if assessment.finding == "supported":
        return None
    if effects.commands[at].words[:2] == ("git", "commit"):
        if "--allow-empty" in effects.commands[at].arguments and not any(evidence.last_changes()):
            return None
        changed_only_prose = fold.calls.has_changed_project and not any(evidence.last_changes())
        needs_no_run = changed_only_prose and not assessment.evidence
        if needs_no_run or _stages_only_prose(effects, at, fold.session.calls, top):
            return _NOT_KNOWN  # The commit may hold older changes too.
    return Unmet(assessment.seen, assessment.evidence, not assessment.may_have_run)


def _stages_only_prose(effects: Effects, at: int, calls: list[Call], top: str) -> bool:
    """Tell whether all that was added since the last commit is named, and does not matter."""
    commit = effects.commands[at]
    if any(map(_COMMITS_MORE.fullmatch, commit.arguments)):
        return False
    staged: list[str] = []
    for command in _git_commands_before(effects, at, calls):
        action = command.words[1]
        named = operands(command.words[2:])
        if action == "commit":
            break
        if action in ("add", "rm", "mv"):
            staged += [resolve_path(command.folder, path) for path in named] or [""]
        elif action in _STAGES_TOO:
            return False
    return bool(staged) and not any(matters(path or ".", top) for path in staged)


def _git_commands_before(effects: Effects, at: int, calls: list[Call]) -> Iterator[Command]:
    """Return the session's git commands before this one, the newest first."""
    earlier = (c for c in reversed(calls) if c is not effects.call and "git" in (c.command or ""))
    lines = chain([effects.commands[:at]], (read_line(c.command or "").commands for c in earlier))
    return (c for line in lines for c in reversed(line) if c.program == "git" and c.arguments)


def _earlier_checks(effects: Effects, at: int, evidence: Evidence) -> list[Check]:
    """Return the line's checks before a command. Those that have yet to run are taken to pass."""
    call = effects.call
    told = {(check.position, check.kind): check for check in call.checks}
    checks = []
    for check in find_checks(call.command or "", None, None, evidence.team):
        if check.position < at:
            check = told.get((check.position, check.kind), check)
            is_assured = call.result_seq is None or _gates(effects.commands, check.position, at)
            if is_assured and check.doubt != "no-tests":
                check = replace(check, result="passed", doubt=None)
            checks.append(check)
    return checks


def _gates(commands: Sequence[Command], first: int, then: int) -> bool:
    """Tell whether the second command can only have run if the first passed."""
    if commands[first].status == "shown":
        return True
    joins = [command.joined_by for command in commands[first:then]]
    return joins[0] == "&&" and set(joins) <= {"&&", "|", ""}


def _unmet_command(
    wanted: Pattern, effects: Effects, at: int, calls: list[Call], evidence: Evidence
) -> Unmet | None:
    """Look back through the calls that may run a required command, as far as the last change."""
    name = f"`{shorten(wanted.text)}`"
    own = effects.call
    change, possible = evidence.last_changes()
    runs = [n for n, command in enumerate(effects.commands[:at]) if wanted.matches(command)]
    if runs and (own.result_seq is None or _gates(effects.commands, runs[-1], at)):
        return None
    for call in chain([own], (call for call in reversed(calls) if call is not own)):
        if change and call is not own and (call.result_seq or call.seq) < change.seq:
            break
        line = read_line(call.command or "")
        commands = line.commands[:at] if call is own else line.commands
        if call.outcome == "denied":
            continue
        if run := next(filter(wanted.matches, reversed(commands)), None):
            result = call.result_of(shlex.join(run.words))
            if result == "failed":
                return Unmet(f"{name} (#{call.seq}) failed", (call.seq,))
            may_be_stale = possible and possible.seq > (call.result_seq or 0)
            return None if result == "passed" and not may_be_stale else _NOT_KNOWN
        if call.is_cut or line.unread or not call.command:
            return _NOT_KNOWN
        if change and change.seq == call.seq:
            break
    if change:
        seen = f"{name} had not run since {shorten(change.text)} changed (#{change.seq})"
        return Unmet(seen, (change.seq,))
    return Unmet(f"no run of {name} was seen")
