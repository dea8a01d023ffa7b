"""Reads the checks that a working tree's own `ledger.toml` declares. It is cheap to import."""

import os
from collections.abc import Sequence
from typing import Final

from ledger.errors import InputError
from ledger.files.encodings import read_utf8
from ledger.text import shorten, storable
from loop_ledger.projections.session.declared import DeclaredCheck
from loop_ledger.projections.team.rules import MAX_BYTES, BadRulesError, did_you_mean, parse_rules
from loop_ledger.queries.inputs import open_input

RULES_FILE: Final = "ledger.toml"  # At the top of the repository.

_EXAMPLE = '[[check]], with name = "tests", kind = "tests" and run = "pytest --junitxml={report}"'


def name_of(path: str) -> str:
    return "standard input" if path == "-" else storable(path)


def rules_text(path: str) -> str:
    name = name_of(path)
    with open_input(path) as file:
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
