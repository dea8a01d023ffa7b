"""Names a command by a digest that its usual spellings share."""

import posixpath
from collections.abc import Iterable
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

from loop_ledger.projections.session.checks.matching import essential, spelling_of
from loop_ledger.projections.session.checks.runners import runners_of
from loop_ledger.projections.session.shell import Command, read_line
from loop_ledger.projections.session.shell.command import names

# Most of what an agent runs is one of these, and none is a check. Their runs are not kept.
_EVERYDAY = names(
    "awk basename cat chmod cp cut date dirname du file find gh git grep head kill ledger ln ls "
    "mkdir mv nl printf ps pwd rg rm sed sleep sort stat tail tee touch tr tree uniq wc which"
)
_WHOLE_SUITE = {"pytest": names("tests test"), "unittest": names("discover")}


class Wanted(NamedTuple):
    """One simple command of a line that somebody names."""

    key: str
    folder: str
    kind: str | None
    tool: str
    is_recorded: bool  # Whether a run of it would be among the facts.


def digest(words: Iterable[str]) -> str:
    return sha256("\0".join(words).encode(errors="replace")).hexdigest()[:16]


def subject_digest(subject: str) -> str:
    """Of its start, since long output is cut."""
    return digest([subject.strip()[:20]])


def key_of(command: Command) -> str:
    program, *arguments = spelling_of(command)
    return digest([program, *(w for w in arguments if w not in _WHOLE_SUITE.get(program, ()))])


def may_be_a_check(command: Command) -> bool:
    return bool(command.words) and command.program not in _EVERYDAY


@lru_cache(maxsize=1024)
def wanted_in(text: str) -> tuple[Wanted, ...]:
    """Nothing if the line cannot be read."""
    line = read_line(text)
    return () if line.unread else tuple(map(_wanted, essential(line.commands)))


def _wanted(command: Command) -> Wanted:
    runner = next(iter(runners_of(command)), None)
    kind, tool = (runner.kind, runner.tool) if runner else (None, "")
    is_elsewhere = posixpath.isabs(command.folder) or command.folder.startswith(("$", "~", ".."))
    folder = "" if is_elsewhere else command.folder
    return Wanted(key_of(command), folder, kind, tool, may_be_a_check(command))
