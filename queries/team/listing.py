"""`ledger rules list`: the team's rules that hold, and how often each has fired."""

from collections import Counter

import msgspec

from loop_ledger.projections.model.problems import VIOLATION, Problem
from loop_ledger.projections.team.adoptions import Adoptions


class Listed(msgspec.Struct):
    rule: str
    severity: str
    fired: int  # Under any adoption, those that were waived included.
    waived: int
    message: str | None  # None for a built-in rule that is raised.


def rules_in_force(adoptions: Adoptions, problems: list[Problem]) -> list[Listed]:
    messages = {rule.id: rule.message for rule in adoptions.latest.rules}
    counted = [p for p in problems if p.rule in messages or p.severity == VIOLATION]
    fired = Counter(problem.rule for problem in counted)
    waived = Counter(problem.rule for problem in counted if problem.waived_by)
    return [
        Listed(id, severity, fired[id], waived[id], messages.get(id))
        for id, severity in adoptions.latest.severity_of.items()
    ]
