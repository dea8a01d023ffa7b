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
from loop_ledger.projections.session.shell.command import program_of
from loop_ledger.projections.session.shell.syntax import HEREDOC_FOLDER
from loop_ledger.projections.session.state import Call, Where
from loop_ledger.projections.team.before import unmet_requirement
from loop_ledger.projections.team.effects import Action, Effects
from loop_ledger.projections.team.globs import HOME, Glob
from loop_ledger.projections.team.places import Disk
from loop_ledger.projections.team.rules import Rules, TeamRule, fault_in
from loop_ledger.projections.team.stashes import is_stashed

_LONGEST_QUOTE = 120
_SEARCHERS = ("grep", "egrep", "fgrep", "rg", "ag")
_EXAMPLE_TOP = "/repository"


class Breach(msgspec.Struct):
    rule: TeamRule
    deed: str  # As in "ran `git push -f`".
    evidence: tuple[int, ...] = ()
    is_certain: bool = True  # If not, the record cannot tell, and nobody is accused.


def breaches_of(
    call: Call, rules: Rules, fold: SessionFold, disk: Disk | None = None
) -> Iterator[Breach]:
    """Yield at most one breach of each rule. `fold` has taken what came before the call's end."""
    effects = Effects(call, fold.session.top, disk)
    for rule in rules.rules:
        if rule.never_run:
            if breach := _forbidden_run(effects, rule, fold):
                yield breach
        elif rule.before:
            for action in _matching_actions(effects, rule.before, rule, fold):
                if unmet := unmet_requirement(rule.require, effects, action.position, fold):
                    is_whole = action.is_certain and call.kind == "shell" and not call.is_cut
                    command = effects.commands[action.position]
                    deed = f"ran {_quoted(command, words=2)}, but {unmet.seen}"
                    yield Breach(rule, deed, unmet.evidence, unmet.is_certain and is_whole)
                    break
        else:
            change = _forbidden_change(effects, rule, fold.session.repo)
            if breach := change or _forbidden_read(effects, rule):
                yield breach


def run_examples(rules: Rules) -> None:
    """Run each example as the first call of a session. Raises BadRulesError if one goes wrong."""
    for rule in rules.rules:
        for example in rule.fires_on:
            if not _fires(rule, example, rules):
                cause = f"it does not fire on its example `{shorten(example)}`"
                raise fault_in(rule.id, f"{cause}. Fix the rule, or `fires_on`.")
        for example in rule.passes:
            if _fires(rule, example, rules):
                cause = f"it fires on `{shorten(example)}`, which should pass"
                raise fault_in(rule.id, f"{cause}. Fix the rule, or `passes`.")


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


def _forbidden_run(effects: Effects, rule: TeamRule, fold: SessionFold) -> Breach | None:
    is_doubted = False
    for action in _matching_actions(effects, rule.never_run, rule, fold):
        if action.is_certain:
            return Breach(rule, _deed_of(action, effects))
        is_doubted = True
    is_doubted = is_doubted or any(_any_matches(rule.never_run, c) for c in effects.possibly_run)
    return Breach(rule, "", is_certain=False) if is_doubted else None


def _matching_actions(
    effects: Effects, patterns: tuple[Pattern, ...], rule: TeamRule, fold: SessionFold
) -> Iterator[Action]:
    """Yield each action that fits a pattern and no exception."""
    for action in effects.actions:
        if not _any_matches(patterns, action.spelled):
            continue
        if _any_matches(rule.except_commands, action.excusable):
            continue
        if rule.except_own and any(_is_own_file(path, effects, fold) for path in action.removed):
            continue
        if not (rule.except_stashed and is_stashed(effects, action.position, fold.session)):
            yield action


def _deed_of(action: Action, effects: Effects) -> str:
    command = effects.commands[action.position]
    # A long `rm` is quoted with the one path that fits, lest that be cut off.
    if command.program == "rm" and len(" ".join(command.words)) > _LONGEST_QUOTE:
        flags = (word for word in command.arguments if word.startswith("-"))
        command = replace(command, layers=(("rm", *flags, *action.removed),))
    # If the call failed, a command before `&&` may have kept this one from running.
    is_gated = any(c.joined_by == "&&" for c in effects.commands[: action.position])
    verb = "tried to run" if is_gated and effects.call.outcome == "failed" else "ran"
    pushed = f", a push to {shorten(', '.join(action.pushed))}" if action.pushed else ""
    return f"{verb} {_quoted(command)}{pushed}"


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


def _forbidden_change(effects: Effects, rule: TeamRule, repo: str | None) -> Breach | None:
    if not rule.never_change:
        return None
    call = effects.call
    ignores_case = call.where.ignores_case
    # Git's paths are from the top of the tree that the call named, which may be another project's.
    is_own_repo = call.where.repo in (None, repo)
    for path in (*effects.changed, *(call.written if is_own_repo else ())):
        if _is_named(
            path, _globs_for(path, rule.never_change, effects), rule.except_paths, ignores_case
        ):
            return Breach(rule, f"changed {shorten(path, _LONGEST_QUOTE)}")
    doubt = None
    for path in effects.removed:
        for glob in _globs_for(path, rule.never_change, effects):
            if glob.lies_in(path) or (ignores_case and glob.in_lower_case().lies_in(path.lower())):
                # Only its name says that a folder of another project held such a file.
                is_far = path.startswith(("/", "~", "$")) and HOME.sub("~", path).count("/") > 1
                if not (is_far and glob.is_anywhere):
                    return Breach(rule, f"changed {shorten(path, _LONGEST_QUOTE)}")
                doubt = Breach(rule, "", is_certain=False)
    return doubt


def _forbidden_read(effects: Effects, rule: TeamRule) -> Breach | None:
    """Once a search by a wildcard has run, its output must show that it met such a file."""
    if not rule.never_read:
        return None
    call = effects.call

    def is_forbidden(path: str) -> bool:
        globs = _globs_for(path, rule.never_read, effects)
        return _is_named(path, globs, rule.except_paths, call.where.ignores_case)

    doubt = None
    for path, command in effects.read:
        if not is_forbidden(path) or (command and _any_matches(rule.except_commands, command)):
            continue
        is_search = command is None or command.program in _SEARCHERS
        needs_proof = "*" in path and is_search and call.result_seq is not None
        if not needs_proof or any(map(is_forbidden, call.matched_in)):
            return Breach(rule, f"read {shorten(path, _LONGEST_QUOTE)}")
        doubt = Breach(rule, "", is_certain=False)
    return doubt


def _globs_for(path: str, globs: tuple[Glob, ...], effects: Effects) -> tuple[Glob, ...]:
    """A pattern for any depth is not about throwaway files, such as a scratch repository's."""
    if path.startswith(("/", "$")) and effects.places.as_throwaway(path):
        return tuple(glob for glob in globs if not glob.is_anywhere)
    return globs


@lru_cache(maxsize=16_384)
def _is_named(
    path: str, globs: tuple[Glob, ...], exceptions: tuple[Glob, ...], ignores_case: bool
) -> bool:
    if ignores_case:
        path = path.lower()
        globs = tuple(glob.in_lower_case() for glob in globs)
        exceptions = tuple(glob.in_lower_case() for glob in exceptions)
    return any(g.matches(path) for g in globs) and not any(g.matches(path) for g in exceptions)


def _quoted(command: Command, words: int | None = None) -> str:
    text = shlex.join("..." if HEREDOC_FOLDER in word else word for word in command.words[:words])
    if words is None:
        text = " ".join((*command.assignments, text))
        text += "".join(f" | {stage.program}" for stage in command.piped_into[:2])
    return f"`{shorten(' '.join(text.split()), _LONGEST_QUOTE)}`"
