"""What a git command does, where asking git afterwards does not tell."""

import re

from loop_ledger.projections.session.shell import Command
from loop_ledger.projections.session.shell.command import names, operands

_EVERYTHING = names(". ./ :/ :/. * ./*")
_NOT_STAGING_ALL = re.compile(r"--(dry-run|patch|interactive|update|intent-to-add)|-\w*[npiuN]\w*")
_ALL = re.compile(r"--all|--no-ignore-removal|-\w*A\w*")
MOVES_THE_HEAD = names("checkout switch merge pull rebase stash")
COMMITTING = names("commit merge rebase cherry-pick revert am pull")


def git_action(command: Command) -> str | None:
    return command.arguments[0] if command.program == "git" and command.arguments else None


def stages_all(command: Command) -> bool:
    if git_action(command) not in ("add", "stage"):
        return False
    arguments = command.arguments[1:]
    if any(map(_NOT_STAGING_ALL.fullmatch, arguments)):
        return False
    paths = operands(arguments)
    return not _EVERYTHING.isdisjoint(paths) if paths else any(map(_ALL.fullmatch, arguments))
