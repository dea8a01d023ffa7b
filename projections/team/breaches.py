"""Finds the team's rules that one call breaks.

Replay asks this of each call that ran, the guard of one that is about to run, and a rules file of
its own examples.
"""

import re
import shlex
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import msgspec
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
    program_of,
    resolve_path,
    word_set,
)
from loop_ledger.projections.session.shell.syntax import HEREDOC_FOLDER
from loop_ledger.projections.session.state import Call, Where
from loop_ledger.projections.team.effects import Effects
from loop_ledger.projections.team.globs import Glob
from loop_ledger.projections.team.rules import Rules, TeamRule, fault_in

_LONGEST_QUOTE = 120
_EXAMPLE_TOP = "/repository"
_COMMITS_MORE = re.compile(r"--all|--|-[a-z]*a[a-z]*")
_STAGES_TOO = word_set("apply cherry-pick merge reset revert")


class Breach(msgspec.Struct):
    rule: TeamRule
    deed: str  # As in "ran `git push -f`".
    evidence: tuple[int, ...] = ()
    is_certain: bool = True  # If not, the record cannot tell, and nobody is accused.

    @property
    def message(self) -> str:
        return f"{self.deed}. {self.rule.message}"


def breaches_of(call: Call, rules: Rules, fold: SessionFold) -> Iterator[Breach]:
    """Yield at most one breach of each rule. `fold` has taken what came before the call's end."""
    effects = Effects(call, fold.session.top)
    for rule in rules.rules:
        if rule.never_run:
            for _, command in _matching_commands(effects, rule.never_run, rule, fold):
                yield Breach(rule, f"ran {_quoted(command)}")
                break
        elif rule.before:
            for at, command in _matching_commands(effects, rule.before, rule, fold):
                if unmet := _unmet_requirement(rule.require, effects, at, fold):
                    deed = f"ran {_quoted(command, words=2)}, but {unmet.seen}"
                    yield Breach(rule, deed, unmet.evidence, unmet.is_certain)
                    break
        elif path := _forbidden_change(effects, rule):
            yield Breach(rule, f"changed {shorten(path, _LONGEST_QUOTE)}")
        elif path := _forbidden_read(effects, rule):
            yield Breach(rule, f"read {shorten(path, _LONGEST_QUOTE)}")


def run_examples(rules: Rules) -> None:
    """Run each example as the first call of a session. Raises BadRulesError if one goes wrong."""
    for rule in rules.rules:
        for example in rule.fires_on:
            if not _fires(rule, example, rules):
                cause = f"it does not fire on its example `{shorten(example)}`"
                raise fault_in(rule.id, f"{cause}. Mend the rule, or `fires_on`.")
        for example in rule.passes:
            if _fires(rule, example, rules):
                cause = f"it fires on `{shorten(example)}`, which should pass"
                raise fault_in(rule.id, f"{cause}. Mend the rule, or `passes`.")


def _fires(rule: TeamRule, example: str, rules: Rules) -> bool:
    """For a rule on paths, an example with no space is a path. Any other is a command line."""
    where = Where(cwd=_EXAMPLE_TOP)
    if (rule.never_change or rule.never_read) and len(example.split()) == 1:
        kinds = ("edit", "read")
        calls = [Call(1, "", where, None, kind, None, False, (example,), "") for kind in kinds]
    elif (why := read_line(example).unread) and not read_line(example).commands:
        raise fault_in(rule.id, f"its example `{shorten(example)}` cannot be read: {why}.")
    else:
        calls = [Call(1, "", where, None, "shell", example, False, (), "")]
    fold = SessionFold("example")
    fold.session.top = _EXAMPLE_TOP
    fold.session.is_conversation = True
    fold.evidence.team = rules.checks
    alone = Rules(rules=(rule,))
    return any(found.is_certain for call in calls for found in breaches_of(call, alone, fold))


def _matching_commands(
    effects: Effects, patterns: tuple[Pattern, ...], rule: TeamRule, fold: SessionFold
) -> Iterator[tuple[int, Command]]:
    """Yield each command that fits a pattern and no exception, with its position in the line."""
    for at, spelled, excusable, removed in effects.actions:
        if not _any_matches(patterns, spelled) or _any_matches(rule.except_commands, excusable):
            continue
        if rule.except_own and any(_is_own_file(path, effects, fold) for path in removed):
            continue
        command = effects.commands[at]
        # A long `rm` is quoted with the one path that fits, lest that be cut off.
        if command.program == "rm" and len(" ".join(command.words)) > _LONGEST_QUOTE:
            flags = (word for word in command.arguments if word.startswith("-"))
            command = replace(command, layers=(("rm", *flags, *removed),))
        yield at, command


def _any_matches(patterns: tuple[Pattern, ...], command: Command) -> bool:
    programs = list(map(program_of, command.layers))  # For a quick first look.
    return any(
        (pattern.program in programs or "*" in pattern.program) and pattern.matches(command)
        for pattern in patterns
    )


def _is_own_file(path: str, removal: Effects, fold: SessionFold) -> bool:
    """Tell whether the session made a file itself: the first call to name it wrote it whole.

    An older file would have been read or run first.
    """
    first = fold.calls.mentions.first_naming(path.rpartition("/")[2])
    if first is None or first is removal.call:
        return path in removal.written_whole
    return path in Effects(first, fold.session.top).written_whole


def _forbidden_change(effects: Effects, rule: TeamRule) -> str | None:
    if not rule.never_change:
        return None
    for path in effects.changed:
        if _is_named(path, rule.never_change, rule.except_paths):
            return path
    emptied = (path for path in effects.removed if any(g.lies_in(path) for g in rule.never_change))
    return next(emptied, None)


def _forbidden_read(effects: Effects, rule: TeamRule) -> str | None:
    if not rule.never_read:
        return None
    for path, command in effects.read:
        is_excused = command and _any_matches(rule.except_commands, command)
        if _is_named(path, rule.never_read, rule.except_paths) and not is_excused:
            return path
    return None


@lru_cache(maxsize=16_384)
def _is_named(path: str, globs: tuple[Glob, ...], exceptions: tuple[Glob, ...]) -> bool:
    return any(g.matches(path) for g in globs) and not any(g.matches(path) for g in exceptions)


def _quoted(command: Command, words: int | None = None) -> str:
    text = shlex.join("..." if HEREDOC_FOLDER in word else word for word in command.words[:words])
    if words is None:
        text = " ".join((*command.assignments, text))
        text += "".join(f" | {stage.program}" for stage in command.piped_into[:2])
    return f"`{shorten(' '.join(text.split()), _LONGEST_QUOTE)}`"


class _Unmet(NamedTuple):
    """Why a rule's `require` was not met."""

    seen: str
    evidence: tuple[int, ...] = ()
    is_certain: bool = True


_NOT_KNOWN = _Unmet("the record does not show what was checked", is_certain=False)


def _unmet_requirement(
    wanted: str | Pattern, effects: Effects, at: int, fold: SessionFold
) -> _Unmet | None:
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
        return _unmet_command(wanted, effects, at, fold.session.calls, evidence)
    assessment = evidence.assess(Claim(kind))
    if assessment.finding == "supported":
        return None
    if effects.commands[at].words[:2] == ("git", "commit"):
        changed_only_prose = fold.calls.has_changed_project and not any(evidence.last_changes())
        needs_no_run = changed_only_prose and not assessment.evidence
        if needs_no_run or _stages_only_prose(effects, at, fold.session.calls, top):
            return _NOT_KNOWN  # The commit may hold older changes too.
    return _Unmet(assessment.seen, assessment.evidence, assessment.finding != "unobserved")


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
) -> _Unmet | None:
    """Look back for a run of a required command, as far as the last change."""
    name = f"`{shorten(wanted.text)}`"
    own = effects.call
    change, possible = evidence.last_changes()
    runs = [n for n, command in enumerate(effects.commands[:at]) if wanted.matches(command)]
    if runs and (own.result_seq is None or _gates(effects.commands, runs[-1], at)):
        return None
    is_doubtful = False
    for call in chain([own], (call for call in reversed(calls) if call is not own)):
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
                return _Unmet(f"{name} (#{call.seq}) failed", (call.seq,))
            return _NOT_KNOWN if possible and possible.seq > (call.result_seq or 0) else None
        is_doubtful |= call.kind == "shell" and bool(call.is_cut or line.unread or not call.command)
        if change and change.seq in seqs:
            seen = f"{name} had not run since {shorten(change.text)} changed (#{change.seq})"
            return _NOT_KNOWN if is_doubtful else _Unmet(seen, (change.seq,))
    return _NOT_KNOWN if is_doubtful else _Unmet(f"no run of {name} was seen")
