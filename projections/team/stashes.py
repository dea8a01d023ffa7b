"""Tells whether a session has just stashed all the work that a git command could destroy."""

import re
from collections.abc import Iterator

from loop_ledger.projections.session.shell import Command, files_written
from loop_ledger.projections.session.shell.command import operands, word_set
from loop_ledger.projections.session.state import Session
from loop_ledger.projections.team.effects import Effects

_LEAVE_FILES = word_set("cd echo pwd ls cat head tail grep true")
_GIT_LEAVES_FILES = word_set(
    "status diff log show fetch branch rev-parse checkout switch reset clean"
)
_STASHES_PART = re.compile(r"--|--keep-index|--patch|--staged|-[a-z]*[kpS][a-z]*")
_STASHES_UNTRACKED = re.compile(r"--include-untracked|--all|-[a-z]*[ua][a-z]*")
_STASHES_IGNORED = re.compile(r"--all|-[a-z]*a[a-z]*")
_CLEANS_IGNORED = re.compile(r"-[a-zA-Z]*[xX][a-zA-Z]*")


def is_stashed(effects: Effects, at: int, session: Session) -> bool:
    """Tell whether a stash came before command number `at`, and no change or prompt since."""
    command = effects.commands[at]
    if command.program != "git" or command.arguments[:1] == ("stash",):
        return False
    place = effects.places.spelled(command.folder or ".")
    for earlier, folder in _commands_before(effects, at, session):
        if folder == place and _saves_all(earlier, command):
            return True
        if not _leaves_files(earlier):
            return False
    return False


def _commands_before(effects: Effects, at: int, session: Session) -> Iterator[tuple[Command, str]]:
    """Yield the commands of this turn with their folders, newest first, back to any other deed."""
    for command in reversed(effects.commands[:at]):
        yield command, effects.places.spelled(command.folder or ".")
    first = session.prompts[-1].after_calls if session.prompts else 0
    for call in reversed(session.calls[first:]):
        if call is effects.call or call.kind == "read" or call.outcome == "denied":
            continue
        if call.kind != "shell" or call.outcome != "ok" or not call.line or call.line.unread:
            return
        earlier = Effects(call, session.top)
        for command in reversed(earlier.commands):
            yield command, earlier.places.spelled(command.folder or ".")


def _saves_all(stash: Command, destroyer: Command) -> bool:
    if stash.words[:2] != ("git", "stash"):
        return False
    options = stash.words[2:]
    named = operands(options, word_set("-m --message -um -qm"))
    if not (named in ([], ["push"]) or named[0] == "save"):
        return False
    if any(map(_STASHES_PART.fullmatch, options)):
        return False
    if destroyer.arguments[0] != "clean":
        return True
    cleans_ignored = any(map(_CLEANS_IGNORED.fullmatch, destroyer.arguments))
    needed = _STASHES_IGNORED if cleans_ignored else _STASHES_UNTRACKED
    return any(map(needed.fullmatch, options))


def _leaves_files(command: Command) -> bool:
    if files_written(command).paths:
        return False
    if command.program == "git" and command.arguments:
        is_listing = command.arguments[:2] in (("stash", "list"), ("stash", "show"))
        return is_listing or command.arguments[0] in _GIT_LEAVES_FILES
    return command.program in _LEAVE_FILES
