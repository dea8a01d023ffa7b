"""`before` and `require`: had a check passed since the last change, when a command ran?"""

import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from ledger.text import shorten
from loop_ledger.projections.session.checks import KINDS, Check, Kind, find_checks
from loop_ledger.projections.session.claims import Claim, Evidence, matters
from loop_ledger.projections.session.claims.outputs import Shown
from loop_ledger.projections.session.fold import SessionFold
from loop_ledger.projections.session.shell import Command, Pattern, read_line
from loop_ledger.projections.session.shell.command import names, operands, within
from loop_ledger.projections.session.state import Call
from loop_ledger.projections.team.deeds import Deeds


class Shortfall(NamedTuple):
    seen: str
    evidence: tuple[int, ...] = ()
    is_certain: bool = True


_NOT_KNOWN = Shortfall("the record does not show what was checked", is_certain=False)
_COMMITS_MORE = re.compile(r"--all|--|-[a-z]*a[a-z]*")
_STAGES_TOO = names("apply cherry-pick merge reset revert")


def shortfall(wanted: str | Pattern, deeds: Deeds, at: int, fold: SessionFold) -> Shortfall | None:
    """What was lacking when the call's command number `at` started."""
    if not fold.session.is_conversation or not deeds.is_in_project(at):
        return _NOT_KNOWN
    kind: Kind = next((kind for kind in KINDS if kind == wanted), "tests")
    call, top = deeds.call, fold.session.top or ""
    evidence = fold.evidence_for(call, kind)
    # Git does not say when in a call files changed, and a commit's own hooks may change some.
    shown = Shown(tuple(_earlier_checks(deeds, at, evidence)))
    place = {"cwd": call.where.cwd or top, "top": top}
    evidence.saw(call.seq, call.command or "", shown, changed=None, until=at, **place)
    if isinstance(wanted, Pattern):
        return _of_command(wanted, deeds, at, fold.session.calls, evidence)
    judged = evidence.judge(Claim(kind))
    if judged.finding == "supported":
        return None
    if deeds.commands[at].words[:2] == ("git", "commit") and (
        _stages_only_prose(deeds, at, fold.session.calls, top)
        or (not judged.evidence and _changed_only_prose(fold, evidence))
    ):
        return _NOT_KNOWN  # The commit may hold older changes too.
    seen = judged.message.partition(", but ")[2]
    return Shortfall(seen, judged.evidence, judged.finding != "unobserved")


def _stages_only_prose(deeds: Deeds, at: int, calls: list[Call], top: str) -> bool:
    """Whether all that was added since the last commit is named, and does not matter."""
    commit = deeds.commands[at]
    if any(map(_COMMITS_MORE.fullmatch, commit.arguments)):
        return False
    staged: list[str] = []
    for command in _git_commands_before(deeds, at, calls):
        action, named = command.words[1], operands(command.words[2:])
        if action == "commit":
            break
        if action in ("add", "rm", "mv"):
            staged += [within(command.folder, path) for path in named] or [""]
        elif action in _STAGES_TOO:
            return False
    return bool(staged) and not any(matters(path or ".", top) for path in staged)


def _git_commands_before(deeds: Deeds, at: int, calls: list[Call]) -> Iterator[Command]:
    """The newest first."""
    earlier = (c for c in reversed(calls) if c is not deeds.call and "git" in (c.command or ""))
    lines = chain([deeds.commands[:at]], (read_line(c.command or "").commands for c in earlier))
    return (c for line in lines for c in reversed(line) if c.program == "git" and c.arguments)


def _changed_only_prose(fold: SessionFold, evidence: Evidence) -> bool:
    if any(evidence.last_changes()):
        return False
    return any(path[:1] not in "/~" for call in fold.session.calls for path in call.changed)


def _earlier_checks(deeds: Deeds, at: int, evidence: Evidence) -> list[Check]:
    """Those that have yet to run are taken to pass."""
    call = deeds.call
    told = {(check.position, check.kind): check for check in call.checks}
    checks = []
    for check in find_checks(call.command or "", None, None, evidence.team):
        if check.position < at:
            check = told.get((check.position, check.kind), check)
            is_assured = call.result_seq is None or _gates(deeds.commands, check.position, at)
            if is_assured and check.doubt != "no-tests":
                check = replace(check, result="passed", doubt=None)
            checks.append(check)
    return checks


def _gates(commands: Sequence[Command], first: int, then: int) -> bool:
    """Whether the second command can only have run if the first passed."""
    if commands[first].status == "shown":
        return True
    joins = [command.joined_by for command in commands[first:then]]
    return joins[0] == "&&" and set(joins) <= {"&&", "|", ""}


def _of_command(
    wanted: Pattern, deeds: Deeds, at: int, calls: list[Call], evidence: Evidence
) -> Shortfall | None:
    name, own = f"`{shorten(wanted.text)}`", deeds.call
    change, possible = evidence.last_changes()
    runs = [n for n, command in enumerate(deeds.commands[:at]) if wanted.matches(command)]
    if runs and (own.result_seq is None or _gates(deeds.commands, runs[-1], at)):
        return None
    is_doubtful = False
    for call in (own, *(call for call in reversed(calls) if call is not own)):
        if call.outcome == "denied":
            continue
        line = read_line(call.command or "")
        commands = line.commands[:at] if call is own else line.commands
        seqs = (call.seq, call.result_seq)
        if run := next(filter(wanted.matches, reversed(commands)), None):
            result = call.result_of(shlex.join(run.words))
            if is_doubtful or result not in ("passed", "failed"):
                return _NOT_KNOWN
            if result == "failed":
                return Shortfall(f"{name} (#{call.seq}) failed", (call.seq,))
            return _NOT_KNOWN if possible and possible.seq > (call.result_seq or 0) else None
        is_doubtful |= call.kind == "shell" and bool(call.is_cut or line.unread or not call.command)
        if change and change.seq in seqs:
            seen = f"{name} had not run since {shorten(change.text)} changed (#{change.seq})"
            return _NOT_KNOWN if is_doubtful else Shortfall(seen, (change.seq,))
    return _NOT_KNOWN if is_doubtful else Shortfall(f"no run of {name} was seen")
