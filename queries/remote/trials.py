"""`--rules FILE` over a view. A rule cannot be tried on data that is withheld."""

import re

from ledger.errors import InputError
from loop_ledger.projections.audit.withheld import Shown
from loop_ledger.projections.session.fold import TYPES as SESSION_TYPES
from loop_ledger.projections.team.adoptions import Adoptions, Trial
from loop_ledger.queries.sql import schema

_WHOLE = (schema.Loop, schema.Round, schema.Nit, schema.Key)  # In any view.


def partial_tables_in(sql: str) -> list[str]:
    """The tables that it may read, and that withheld data would add to."""
    words = set(re.findall(r"\w+", sql.lower()))
    return [table.TABLE for table in schema.TABLES if table.TABLE in words and table not in _WHOLE]


def needs_withheld(trial: Trial, adopted: Adoptions, shown: Shown) -> bool:
    withheld = {kind for tally in shown.streams.values() for kind in tally.withheld_types}
    rules = trial.file.rules
    if withheld and any(rule.sql and partial_tables_in(rule.sql) for rule in rules.rules):
        return True
    replaces_some = bool(adopted.held) and not trial.adds
    reads_sessions = rules.severities or rules.checks or not all(rule.sql for rule in rules.rules)
    return bool(reads_sessions or replaces_some) and not withheld.isdisjoint(SESSION_TYPES)


def adopted_since(trial: Trial, adopted: Adoptions) -> int | None:
    """The entry from which that same file has held. The briefs already answer for it from there."""
    since = None
    for adoption in reversed(adopted.held):
        if adoption.digest != trial.file.digest:
            break
        since = adoption.seq
    return since


def cannot_try(name: str, why: str) -> InputError:
    return InputError(
        f"--rules needs data that the ledger of {name} withholds, and {why}. On that machine, "
        "adopt the file before the work (`ledger rules adopt`), or push --with-sessions.",
        code="withheld",
    )
