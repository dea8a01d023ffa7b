"""Defines what is kept of a session's runs and changes, and when one run includes another."""

import posixpath
import re
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from loop_ledger.projections.session.checks import Check, Kind
from loop_ledger.projections.session.checks.results import spelling_of
from loop_ledger.projections.session.paths import FileType
from loop_ledger.projections.session.shell import read_line
from loop_ledger.projections.session.shell.command import Words

_LANGUAGES = {
    program: programs
    for programs in ("npm pnpm yarn bun jest vitest playwright", "pytest unittest", "go", "cargo")
    for program in programs.split()
}
_OWN_SUITE = re.compile(r" test[:-](?!unit|ci|all|cov)\w")  # As in `npm run test:e2e`.
_ALL_SUITES = re.compile(r"\b(all|ci)\b")


class Occurrence(NamedTuple):
    """When a run, a change or a gap came, and its command, path or reason."""

    order: int  # `seq` is not always the order in which things happened.
    seq: int
    text: str


class Run(NamedTuple):
    mark: Occurrence
    check: Check


class Failure(NamedTuple):
    """A check that failed, and has not passed since."""

    run: Run  # The newest,
    largest: Run  # and the one that ran the most tests.
    rerun: Occurrence | None = None  # After a change, this may have been it, and told nothing.


class Seen(msgspec.Struct):
    """The newest runs, changes and gaps. It stays small, however long the session."""

    runs: list[Run] = []
    failures: list[Failure] = []
    change: Occurrence | None = None
    possible_change: Occurrence | None = None
    changes: dict[FileType, Occurrence] = {}
    touched: dict[str, Occurrence] = {}  # The newest change in each declared check's paths.
    gaps: dict[Kind, Occurrence] = {}  # The record lacks what happened here.
    hints: dict[Kind, Occurrence] = {}  # A script or a hook that is likely to run such a check.
    unknown: Occurrence | None = None  # A command that could be any check.

    def copy(self) -> "Seen":
        return replace(
            self,
            runs=list(self.runs),
            failures=list(self.failures),
            changes=dict(self.changes),
            touched=dict(self.touched),
            gaps=dict(self.gaps),
            hints=dict(self.hints),
        )

    def has_changed_since(self, mark: Occurrence) -> bool:
        """Tell whether files changed afterwards, or may have."""
        return any(is_later(change, mark) for change in (self.change, self.possible_change))


def is_later(one: Occurrence | None, other: Occurrence) -> bool:
    return one is not None and one.order > other.order


def is_same_check(one: Check, other: Check) -> bool:
    if one.name and other.name:
        return one.name == other.name
    return (one.kind, one.folder, _words(one)) == (other.kind, other.folder, _words(other))


def includes(passed: Check, failed: Check) -> bool:
    """Guess whether a run that passed ran all that another failed on."""
    if is_same_check(passed, failed):
        return True
    if failed.kind in passed.implies:
        return lies_in(failed.folder, passed.folder)
    is_other_tool = passed.tool and failed.tool and _program(passed) != _program(failed)
    if is_other_tool or not may_be_alike(passed, failed):
        return False
    if not passed.part:
        if not passed.tool and _OWN_SUITE.search(failed.command):
            return bool(_ALL_SUITES.search(passed.command))
        # With no tests counted, it may have failed only for being run from the wrong folder.
        return lies_in(failed.folder, passed.folder) or failed.tests is None
    if not failed.part:
        return bool(passed.tests and failed.tests and passed.tests >= failed.tests)
    picked = _targets(passed)
    wanted = _targets(failed)
    is_wider = all(any(each.startswith(target) for each in wanted) for target in picked)
    has_all = all(any(each in target for target in picked) for each in wanted)
    return bool(picked and wanted) and (is_wider or has_all)


def may_include(passed: Check, failed: Check) -> bool:
    """Tell whether a pass may have run what failed, though its words do not show that it did."""
    if not may_be_alike(passed, failed):
        return False
    if failed.part or not passed.part:
        return True
    names = (map(posixpath.basename, listed) for listed in failed.failed_in)
    return any(all(name.split("::")[-1] in passed.command for name in each) for each in names)


def may_be_alike(one: Check, other: Check) -> bool:
    """Tell whether two runs may be of one suite: of one language, and not in sibling folders."""
    if one.name and other.name:
        return one.name == other.name
    return is_one_language(one, other) and are_nested(one.folder, other.folder)


def is_one_language(one: Check, other: Check) -> bool:
    """Tell whether two runs are of one kind, and not known to be of different languages."""
    languages = {_LANGUAGES.get(_program(check)) for check in (one, other)} - {None}
    return one.kind == other.kind and len(languages) < 2


def are_nested(one: str, other: str) -> bool:
    return lies_in(one, other) or lies_in(other, one)


def lies_in(folder: str, outer: str) -> bool:
    return not outer or f"{folder}/".startswith(f"{outer}/")


def _program(check: Check) -> str:
    return (check.tool or check.command).partition(" ")[0]


def _words(check: Check) -> Words:
    commands = read_line(check.command).commands
    return spelling_of(commands[0]) if commands else ()


def _targets(check: Check) -> list[str]:
    """Return the files, folders and names that a part picks, from the project's top."""
    named = (word for word in _words(check)[1:] if word not in ("run", "test", *check.tool.split()))
    return [
        posixpath.join(check.folder, word.removesuffix("/..."))
        for word in named
        if not word.startswith("-")
    ]
