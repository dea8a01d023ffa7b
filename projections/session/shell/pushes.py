"""Tells which of a remote's branches a `git push` updates: before it runs, and by its report."""

import re
from collections.abc import Iterable, Mapping, Sequence

from loop_ledger.projections.session.shell.command import Command, Words, operands, word_set

_OWN_BRANCH = {"HEAD", "@", "$(git branch --show-current)", "$(git rev-parse --abbrev-ref HEAD)"}
_VALUED = word_set("-o --push-option --repo --receive-pack --exec")
_EVERY_BRANCH = word_set("--all --branches --mirror")
_FETCHES = (("git", "fetch"), ("git", "pull"))
_REPORT = re.compile(
    r"^(?P<heading>To|From) \S+\r?$"
    r"|^ *(?:[+*] +)?(?:[0-9a-f]{4,}\.{2,3}[0-9a-f]{4,}|\[new branch\]) +\S+ +-> (?P<branch>\S+)",
    re.M,
)


def branches_landed_on(printed: str, commands: Sequence[Command]) -> tuple[str, ...]:
    """Read git's report of a push. That of a fetch differs only by its heading."""
    is_push = not any(command.words[:2] in _FETCHES for command in commands)  # If that is cut off.
    branches = []
    for found in _REPORT.finditer(printed):
        if found["heading"]:
            is_push = found["heading"] == "To"
        elif is_push:
            branches.append(found["branch"].removeprefix("refs/heads/"))
    return tuple(dict.fromkeys(branches))


def destinations(
    arguments: Words, branch: str | None, settings: Mapping[str, str], local: Iterable[str] = ()
) -> list[str]:
    """Return the branches that a push would update, by git's rules for what it leaves unsaid.

    `branch` is the one that is checked out, `settings` are git's, and `local` lists all branches.
    """
    remote, *refspecs = operands(arguments, _VALUED) or [_remote_of(branch, settings)]
    configured = settings.get(f"remote.{remote}.push")
    if not _EVERY_BRANCH.isdisjoint(arguments):
        return list(local)
    if not refspecs and "--tags" not in arguments:
        if not configured and settings.get("push.default") == "matching":
            return list(local)
        refspecs = [configured or branch or ""]
    found = []
    for refspec in refspecs:
        source, _, target = refspec.removeprefix("+").partition(":")
        if source in _OWN_BRANCH:
            target = target or branch or ""
        elif not target and settings.get("push.default") in ("upstream", "tracking"):
            target = settings.get(f"branch.{source}.merge", "")
        found.append((target or source).removeprefix("refs/heads/"))
    return [name for name in found if name and name not in _OWN_BRANCH]


def _remote_of(branch: str | None, settings: Mapping[str, str]) -> str:
    keys = (f"branch.{branch}.pushremote", "remote.pushdefault", f"branch.{branch}.remote")
    return next((settings[key] for key in keys if key in settings), "origin")
