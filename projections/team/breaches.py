"""The rules that one call breaks. Replay asks this of each call that ran; a guard, beforehand."""

import shlex
from collections.abc import Iterator
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from ledger.text import shorten
from loop_ledger.projections.session.fold import SessionFold
from loop_ledger.projections.session.shell import Command, Pattern
from loop_ledger.projections.session.shell.heredocs import MARK as HEREDOC
from loop_ledger.projections.session.state import Call, Session
from loop_ledger.projections.team.deeds import Deeds
from loop_ledger.projections.team.globs import Glob
from loop_ledger.projections.team.own_files import is_own
from loop_ledger.projections.team.prerequisites import shortfall
from loop_ledger.projections.team.rules import Rules, TeamRule

_LONGEST_QUOTE = 120


class Breach(msgspec.Struct):
    rule: TeamRule
    deed: str  # As in "ran `git push -f`".
    evidence: tuple[int, ...] = ()
    is_certain: bool = True  # If not, the record cannot tell, and nobody is accused.

    @property
    def message(self) -> str:
        return f"{self.deed}. {self.rule.message}"


def breaches_of(call: Call, rules: Rules, fold: SessionFold) -> Iterator[Breach]:
    """At most one for each rule. `fold` has taken in what came before the call's end."""
    deeds = Deeds(call, fold.session.top)
    for rule in rules.rules:
        if rule.never_run:
            for _, command in _fitting(deeds, rule.never_run, rule, fold.session):
                yield Breach(rule, f"ran {_quoted(command)}")
                break
        elif rule.before:
            for at, command in _fitting(deeds, rule.before, rule, fold.session):
                if lack := shortfall(rule.require, deeds, at, fold):
                    deed = f"ran {_quoted(command, words=2)}, but {lack.seen}"
                    yield Breach(rule, deed, lack.evidence, lack.is_certain)
                    break
        elif path := _changed(deeds, rule):
            yield Breach(rule, f"changed {shorten(path, _LONGEST_QUOTE)}")
        elif path := _read(deeds, rule):
            yield Breach(rule, f"read {shorten(path, _LONGEST_QUOTE)}")


def _fitting(
    deeds: Deeds, patterns: tuple[Pattern, ...], rule: TeamRule, session: Session
) -> Iterator[tuple[int, Command]]:
    for at, (spelled, excusable, removed) in deeds.parts:
        if _any_matches(patterns, spelled) and not _any_matches(rule.except_commands, excusable):
            if rule.except_own and any(is_own(path, deeds.call, session) for path in removed):
                continue
            command = deeds.commands[at]
            # A long `rm` is quoted with the one path that fits, lest that be cut off.
            is_long = command.program == "rm" and len(" ".join(command.words)) > _LONGEST_QUOTE
            flags = (word for word in command.arguments if word.startswith("-"))
            yield at, replace(command, layers=(("rm", *flags, *removed),)) if is_long else command


def _any_matches(patterns: tuple[Pattern, ...], command: Command) -> bool:
    programs = [layer[0].rpartition("/")[2] for layer in command.layers if layer]
    return any(
        (pattern.program in programs or "*" in pattern.program) and pattern.matches(command)
        for pattern in patterns
    )


def _changed(deeds: Deeds, rule: TeamRule) -> str | None:
    if not rule.never_change:
        return None
    for path in deeds.changed:
        if _is_named(path, rule.never_change, rule.except_paths):
            return path
    emptied = (path for path in deeds.removed if any(g.lies_in(path) for g in rule.never_change))
    return next(emptied, None)


def _read(deeds: Deeds, rule: TeamRule) -> str | None:
    for path, command in deeds.read if rule.never_read else ():
        is_excused = command and _any_matches(rule.except_commands, command)
        if _is_named(path, rule.never_read, rule.except_paths) and not is_excused:
            return path
    return None


@lru_cache(maxsize=16_384)
def _is_named(path: str, globs: tuple[Glob, ...], exceptions: tuple[Glob, ...]) -> bool:
    return any(g.matches(path) for g in globs) and not any(g.matches(path) for g in exceptions)


def _quoted(command: Command, words: int | None = None) -> str:
    text = shlex.join("..." if HEREDOC in word else word for word in command.words[:words])
    if words is None:
        text = " ".join((*command.assignments, text))
        text += "".join(f" | {stage.program}" for stage in command.piped_into[:2])
    return f"`{shorten(' '.join(text.split()), _LONGEST_QUOTE)}`"
