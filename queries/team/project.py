"""Reads the checks that a working tree's own `ledger.toml` declares."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO, Final

from ledger.errors import InputError
from ledger.files.encodings import read_utf8
from ledger.text import shorten, storable
from loop_ledger.projections.session.declared import DeclaredCheck, checks_asked_by
from loop_ledger.projections.session.shell import read_line
from loop_ledger.projections.team.rules import MAX_BYTES, BadRulesError, did_you_mean, parse_rules
from loop_ledger.queries.git.repository import top_of
from loop_ledger.queries.inputs import open_input

RULES_FILE: Final = "ledger.toml"  # At the top of the repository.

_EXAMPLE = '[[check]], with name = "tests", kind = "tests" and run = "pytest --junitxml={report}"'


def name_of(path: str) -> str:
    return "standard input" if path == "-" else storable(path)


def rules_text(path: str) -> str:
    with open_input(path) as file:
        return rules_text_in(file, name_of(path))


def rules_text_in(file: BinaryIO, name: str) -> str:
    content = read_utf8(file, MAX_BYTES, f"{name} is over 256 KiB, too large for a rules file.")
    try:
        return content.decode().replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError:
        raise BadRulesError(f"{name} is not valid UTF-8. Save it as UTF-8.") from None


def declared_checks(top: str, wanted: Sequence[str] = ()) -> list[DeclaredCheck]:
    """Return the checks with these names or kinds, or else all, in the order of the file."""
    path = os.path.join(top, RULES_FILE)
    if not os.path.isfile(path):
        raise InputError(
            f"there is no {name_of(path)}. Declare a check there: {_EXAMPLE}.", code="no-checks"
        )
    text = rules_text(path)
    try:
        declared = parse_rules(text).declared
    except BadRulesError as error:
        raise BadRulesError(f"{name_of(path)}: {error.message}") from None
    if not declared:
        raise InputError(f"{name_of(path)} declares no check. Add {_EXAMPLE}.", code="no-checks")
    known = dict.fromkeys(word for check in declared for word in (check.name, check.kind))
    for word in wanted:
        if word not in known:
            hint = did_you_mean(word, known) or f"Name one of: {', '.join(known)}."
            raise InputError(f"{RULES_FILE} has no check `{shorten(word)}`. {hint}")
    return [each for each in declared if not wanted or each.name in wanted or each.kind in wanted]


def checks_run_by(line: str, cwd: str) -> list[tuple[str, str]]:
    """Return the folder and command of each check that `ledger check` would run on this line."""
    found = []
    for command in read_line(line).commands:
        if (wanted := checks_asked_by(command)) is None:
            continue
        here = os.path.join(cwd, os.path.expanduser(command.folder))
        with suppress(InputError, OSError, ValueError):  # Then it would run none.
            top = top_of(here) or here
            checks = declared_checks(top, () if any("$" in word for word in wanted) else wanted)
            found += [(os.path.normpath(os.path.join(top, each.dir)), each.run) for each in checks]
    return found
