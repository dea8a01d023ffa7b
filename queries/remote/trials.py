"""`--rules FILE` over a view. A rule cannot be tried on data that is withheld."""

import re

from ledger.errors import InputError
from loop_ledger.projections.session.fold import TYPES as SESSION_TYPES
from loop_ledger.projections.team.adoptions import Adoptions, Trial
from loop_ledger.queries.sql import schema

_WHOLE = (schema.Loop, schema.Round, schema.Nit, schema.Key)  # In any view.


def partial_tables_in(sql: str) -> list[str]:
    """The tables that it may read, and that withheld data would add to."""
    words = set(re.findall(r"\bas\s+\w+|(\w+)", sql.lower()))
    return [table.TABLE for table in schema.TABLES if table.TABLE in words and table not in _WHOLE]


def needs_withheld(trial: Trial, adopted: Adoptions, withheld_types: set[str]) -> bool:
    rules = trial.file.rules
    replaces_some = bool(adopted.held) and not trial.adds
    if replaces_some or any(rule.sql and partial_tables_in(rule.sql) for rule in rules.rules):
        return bool(withheld_types)
    reads_sessions = rules.checks or not all(rule.sql for rule in rules.rules)
    return bool(reads_sessions) and not withheld_types.isdisjoint(SESSION_TYPES)


def is_briefed(trial: Trial, adopted: Adoptions) -> bool:
    """A push adds the file that was adopted last to all of history, as `review check` would."""
    if trial.adds:
        return any(each.digest == trial.file.digest for each in adopted.held[-1:])
    # To judge by it alone comes to the same, unless its runners would now vouch for older claims.
    is_the_only = {each.digest for each in adopted.held} == {trial.file.digest}
    return is_the_only and not trial.file.rules.checks


def cannot_try(name: str, remedy: str) -> InputError:
    return InputError(
        f"--rules needs data that the ledger of {name} withholds. {remedy}, or push from that "
        "machine with --with-sessions.",
        code="withheld",
    )
