"""Asks git what a call did to the working tree, for the `git` field of its events."""

import os
import re
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec

from ledger.text import storable
from ledger.vocabulary.worktree import Git
from loop_ledger.commands.record.hooks import GIT_SECONDS
from loop_ledger.queries.git import activity, snapshots
from loop_ledger.queries.git.repository import NotKnownError, Repository, top_of
from loop_ledger.queries.git.snapshots import Snapshot

# Agents reach another working tree like this, since on most hosts `cd` does not last.
_WORD = r"""(?:"([^"$`]+)"|'([^']+)'|([^\s;&|()"'$`]+))"""
_ELSEWHERE = rf"(?:cd|pushd|git -C) +{_WORD}"
_ENTERED = rf"(?:\b(?:cd|pushd) +|\s-C +|\w=){_WORD}"  # A variable may hold the folder.
_MAX_PLACES = 32
_ACTIVITY = ("changed", "commits", "pushed")


def working_tree(cwd: str | None, command: str | None, paths: list[str]) -> str | None:
    """Find the working tree that a call starts by naming, or else the one that it starts in."""
    if not cwd or not os.path.isabs(cwd):
        return None
    places = [os.path.dirname(path) for path in paths[:1]]
    if named := re.match(_ELSEWHERE, (command or "").lstrip("( \t\n")):
        places.append(named[1] or named[2] or named[3])
    with suppress(OSError, ValueError):
        for place in (*places, "."):
            if top := top_of(os.path.join(cwd, os.path.expanduser(place))):
                return top
    return None


def other_trees(top: str, cwd: str, command: str) -> list[str]:
    """List the other working trees that a command enters."""
    folders = [cwd, top]
    for named in islice(re.finditer(_ENTERED, command), _MAX_PLACES):
        place = os.path.expanduser(named[1] or named[2] or named[3])
        # It may start from where the command began, or from where it last went.
        found = [os.path.join(folder, place) for folder in (folders[0], folders[-1])]
        folders += filter(os.path.isdir, found)
    tops = {top_of(folder) for folder in folders if "\0" not in folder}
    return sorted(other for other in tops if other and other != top)


def look(
    top: str, before: Snapshot | None = None, command: str | None = None, cwd: str | None = None
) -> tuple[Snapshot | None, dict[str, Any]]:
    """Return a snapshot, and an event's `git` with what happened since `before`, if given."""
    git = Repository(top, GIT_SECONDS)
    now = None
    try:
        now = snapshots.take(git)
        seen = activity.state_of(now)
        if before:
            elsewhere = other_trees(top, cwd or top, command or "")
            seen = activity.since(git, before, now, command or "", elsewhere)
    except (NotKnownError, OSError) as error:
        seen = Git(unknown=storable(str(error)))
    seen.top = storable(top)
    fields: dict[str, Any] = msgspec.to_builtins(seen)
    return now, fields


def marks_in(git: dict[str, Any]) -> set[str]:
    """A mark for each change, commit and push in an event's `git`."""
    return {_mark(git, item) for name in _ACTIVITY for item in git.get(name, ())}


def without(git: dict[str, Any], reported: set[str] | None) -> dict[str, Any]:
    """Drop what was reported. Listed again, a change would seem to follow the tests after it."""
    for path in list(git.get("written", ())):
        if reported and _mark(git, path) in reported:
            del git["written"][path]
    for name in _ACTIVITY:
        if reported and name in git:
            git[name] = [item for item in git[name] if _mark(git, item) not in reported]
    return git


def _mark(git: dict[str, Any], item: str | dict[str, Any]) -> str:
    if isinstance(item, str):
        return f"{item} {snapshots.stamp_of(git['top'], item.encode())!r}"
    return str(item.get("sha") or item)
