"""Finds the team's rules that one call breaks.

Replay asks this of each call that ran, the guard of one that is about to run, and a rules file of
its own examples.
"""

import shlex
from collections.abc import Iterator
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from ledger.text import shorten
from loop_ledger.projections.session.fold import SessionFold
from loop_ledger.projections.session.shell import Command, Pattern, read_line
from loop_ledger.projections.session.shell.command import (
    program_of,
)
from loop_ledger.projections.session.shell.syntax import HEREDOC_FOLDER
from loop_ledger.projections.session.state import Call, Where
from loop_ledger.projections.team.before import unmet_requirement
from loop_ledger.projections.team.effects import Effects
from loop_ledger.projections.team.globs import Glob
from loop_ledger.projections.team.rules import Rules, TeamRule, fault_in

_LONGEST_QUOTE = 120
_EXAMPLE_TOP = "/repository"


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
                if unmet := unmet_requirement(rule.require, effects, at, fold):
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
