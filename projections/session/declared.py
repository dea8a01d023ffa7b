"""Defines a check that a project declares in its rules file, and recognises a run of it."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from hashlib import sha256
from typing import Final, Protocol

import msgspec
from msgspec.structs import replace

from ledger.vocabulary.check import CheckRan
from ledger.vocabulary.worktree import mark_of, spelled
from loop_ledger.projections.session.checks import Check, Kind
from loop_ledger.projections.session.checks.results import essential_commands
from loop_ledger.projections.session.paths import matters
from loop_ledger.projections.session.shell import Command, read_line
from loop_ledger.projections.session.shell.command import Words, operands

REPORT: Final = "{report}"  # In a command, it stands for a fresh path for JUnit XML.

_NOT_STARTED = (126, 127)  # A shell's status for a command that it cannot run, or find.
_REPORT_PATH = re.compile(r"(?<![^=:,])[^=:,]*\.xml$")


class PathPattern(Protocol):
    def matches(self, path: str) -> bool: ...


class DeclaredCheck(msgspec.Struct, frozen=True):
    name: str
    kind: Kind
    run: str
    dir: str = ""  # From the top.
    paths: tuple[str, ...] = ()
    patterns: tuple[PathPattern, ...] = ()  # The same, parsed.

    def concerns(self, path: str) -> bool:
        """Tell whether a change to a file, named from the top, calls for a new run."""
        return any(each.matches(path) for each in self.patterns) if self.paths else matters(path)

    def scope_of(self, files: Mapping[str, int]) -> str:
        """Return the content id of those files that it concerns, given each file's mark.

        `paths` is part of the id, so that a run under other paths cannot be taken for this one.
        """
        scope = mark_of(b"", "\0".join(self.paths).encode())
        for path, mark in files.items():
            if self.concerns(path):
                scope ^= mark
        return spelled(scope)

    @property
    def run_sha256(self) -> str:
        return sha256(self.run.encode()).hexdigest()

    @property
    def has_report(self) -> bool:
        return REPORT in self.run

    @property
    def steps(self) -> Sequence[Command]:
        """The commands of `run`, if it passes exactly when all of them do. Otherwise none."""
        return steps_of(self.run)

    def is_run_by(self, command: Command) -> bool:
        """Tell whether a command that a hook saw is the whole of `run`, in whatever folder."""
        return len(self.steps) == 1 and as_written(command) in spellings_of(self.steps[0])


def checks_asked_by(command: Command) -> list[str] | None:
    """Return the names and kinds that `ledger check` is given. None for any other command."""
    if command.program != "ledger" or command.arguments[:1] != ("check",):
        return None
    return None if {"--help", "-h"} & set(command.arguments) else operands(command.arguments[1:])


def check_of(ran: CheckRan) -> Check:
    """Tell how a run by `ledger check` came out."""
    check = Check(ran.kind, ran.command or f"ledger check {ran.name}", "unknown", grade="known")
    check = replace(check, name=ran.name, folder=ran.dir)
    report = ran.report
    if report and not report.unread:
        check = replace(
            check,
            tests=report.tests - report.skipped,
            failed_ids=tuple(ran.failed_ids),
            passed_marks=ran.passed_marks,
        )
    if ran.exit_code is None:
        return replace(check, doubt="unfinished")
    if report and report.failed:
        return replace(check, result="failed")
    if ran.exit_code in _NOT_STARTED:
        return replace(check, doubt="not-started")
    if ran.exit_code:
        return replace(check, result="failed")
    # A linter's report lists only its findings, so that one may be empty.
    if report and (report.unread or (ran.kind == "tests" and not check.tests)):
        return replace(check, doubt="no-tests")
    return replace(check, result="passed")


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
def steps_of(run: str) -> tuple[Command, ...]:
    line = read_line(run)
    is_plain = not line.unread and all(command.status == "shown" for command in line.commands)
    steps = tuple(essential_commands(line.commands))
    # What prepares for a step, such as `export`, may change what the step does.
    has_set_up = any(c.program != "cd" and c not in steps for c in line.commands)
    return steps if is_plain and not has_set_up else ()
