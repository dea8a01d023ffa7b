"""Defines a check that a project declares in its rules file, and recognises a run of it."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Final, Protocol

import msgspec

from loop_ledger.projections.session.checks import Kind
from loop_ledger.projections.session.checks.results import essential_commands
from loop_ledger.projections.session.paths import matters
from loop_ledger.projections.session.shell import Command, read_line
from loop_ledger.projections.session.shell.command import Words

REPORT: Final = "{report}"  # In a command, it stands for a fresh path for JUnit XML.

_REPORT_PATH = re.compile(r"(?<![^=:,])[^=:,]*\.xml$")


class PathPattern(Protocol):
    def matches(self, path: str) -> bool: ...


class DeclaredCheck(msgspec.Struct, frozen=True):
    name: str
    kind: Kind
    run: str
    dir: str = ""  # From the top.
    paths: tuple[PathPattern, ...] = ()

    def concerns(self, path: str) -> bool:
        """Tell whether a change to a file, named from the top, calls for a new run."""
        return any(each.matches(path) for each in self.paths) if self.paths else matters(path)

    @property
    def steps(self) -> Sequence[Command]:
        """The commands of `run`, if it passes exactly when all of them do. Otherwise none."""
        return _steps_of(self.run)

    def is_run_by(self, command: Command) -> bool:
        """Tell whether a command that a hook saw is the whole of `run`, in whatever folder."""
        return len(self.steps) == 1 and as_written(command) in spellings_of(self.steps[0])


def as_written(command: Command) -> Words:
    """Return a command's variables and words, with `{report}` for the path of any XML file."""
    words = (*command.assignments, *command.layers[0])
    return tuple(_REPORT_PATH.sub(REPORT, word) for word in words)


def spellings_of(step: Command) -> set[Words]:
    """Return the ways to type a step of a declared check: with its report, or without."""
    words = as_written(step)
    without: list[str] = []
    for word in words:
        if REPORT not in word:
            without.append(word)
        elif word == REPORT and without and without[-1].startswith("-"):
            without.pop()  # The option whose value it is.
    return {words, tuple(without)}


@lru_cache(maxsize=256)
def _steps_of(run: str) -> tuple[Command, ...]:
    line = read_line(run)
    is_plain = not line.unread and all(command.status == "shown" for command in line.commands)
    steps = tuple(essential_commands(line.commands))
    # What prepares for a step, such as `export`, may change what the step does.
    has_set_up = any(c.program != "cd" and c not in steps for c in line.commands)
    return steps if is_plain and not has_set_up else ()
