"""Writes the text of a project's `ledger.toml`: its checks, the starter, and its ledgers."""

import re
from collections import Counter
from itertools import count
from typing import Final

import msgspec
import tomlkit

from ledger.errors import InputError
from loop_ledger.commands.setup.checks import FoundCheck
from loop_ledger.projections.team.rules import parse_rules
from loop_ledger.queries.remote.roster import Member, parse_roster
from loop_ledger.queries.team.files import starter_text
from loop_ledger.queries.team.project import RULES_FILE

PUSH_TO_MAIN: Final = "team.no-push-to-main"
ANY_PUSH: Final = "team.any-push"
# Tried beside the starter, to count the pushes that those to main are a share of.
COUNTING_RULE: Final = """
[[rule]]
id = "any-push"
severity = "remark"
message = "A push."
never_run = ["git push"]
"""

_HABIT_PUSHES = 3
_HABIT_SHARE = 0.2
_HEADING = """\
# This project's checks, which `ledger check` runs, and its rules for coding agents.
# After a change is on the default branch, each person runs `ledger setup` to adopt it.
"""
_NO_CHECKS = """
# [[check]]
# name = "tests"
# kind = "tests"
# run = "pytest --junitxml={report}"
"""


def is_push_to_main_a_habit(hits: Counter[str]) -> bool:
    """Tell a way of working from a slip or two, by how often each rule fired on the history."""
    return hits[PUSH_TO_MAIN] >= max(_HABIT_PUSHES, _HABIT_SHARE * hits[ANY_PUSH])


def first_text(checks: dict[str, FoundCheck], adopted: str) -> str:
    """The checks and the starter. Rules that were `adopted` before take the starter's place."""
    if parse_rules(adopted).declared:
        return adopted
    tables = "".join(_table_of(name, check) for name, check in checks.items()) or _NO_CHECKS
    if adopted:  # It may start with a key, which must come before any table.
        return f"{_HEADING}\n{adopted.rstrip()}\n{tables}"
    _, _, starter = starter_text().partition("\n\n")  # Without its own heading.
    return f"{_HEADING}{tables}\n{starter}"


def allowing_push_to_main(text: str) -> str:
    lowered = r'\1"remark"  # Pushing to main is the habit in this project.'
    return re.sub(r'(id = "no-push-to-main"\nseverity = )"violation"', lowered, text)


def _table_of(name: str, check: FoundCheck) -> str:
    table: dict[str, object] = {"name": name, "kind": check.kind, "run": check.run}
    if check.dir:
        table |= {"dir": check.dir, "paths": [f"{check.dir}/**"]}
    return f"\n[[check]]\n{tomlkit.dumps(table)}"


def with_ledger(text: str, member: Member) -> str:
    """Add a ledger to `[ledgers]`, unless it is listed. A name that is taken gets a number."""
    try:
        document = tomlkit.parse(text)
        listed = parse_roster(text) if document.get("ledgers") else []
    except ValueError as error:
        raise InputError(f"{RULES_FILE} cannot list this ledger: {error}. Fix that.") from None
    if any(each.root == member.root for each in listed):
        return text
    taken = {each.name for each in listed}
    names = (member.name if number == 1 else f"{member.name}-{number}" for number in count(1))
    member = msgspec.structs.replace(member, name=next(n for n in names if n not in taken))
    line = tomlkit.parse(member.line() + "\n")
    document.setdefault("ledgers", {})[member.name] = line[member.name]
    after = document.as_string()
    return after.replace("\r\n", "\n").replace("\n", "\r\n") if "\r\n" in text else after
