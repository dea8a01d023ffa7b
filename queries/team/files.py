"""Reads a rules file that a user names, and checks all of it."""

from importlib.resources import files
from os.path import basename

from ledger.text import shorten
from loop_ledger.projections.audit.rulebook import RULES
from loop_ledger.projections.model.problems import gravest
from loop_ledger.projections.team.adoptions import Adoption, Adoptions, Trial
from loop_ledger.projections.team.breaches import run_examples
from loop_ledger.projections.team.rules import (
    BadRulesError,
    Rules,
    did_you_mean,
    parse_rules,
)
from loop_ledger.queries.team.project import name_of, rules_text


def starter_text() -> str:
    return files(__package__).joinpath("starter.toml").read_text(encoding="utf-8")


def trial_of(path: str | None, *, adds: bool = False) -> Trial | None:
    return None if path is None else Trial(read_rules(path), adds)


def read_rules(path: str) -> Adoption:
    """Read a rules file, and run its examples and its queries. Raises InputError."""
    return checked_rules(rules_text(path), name_of(path))


def checked_rules(text: str, name: str) -> Adoption:
    try:
        tried = Adoption(0, parse_rules(text), basename(name))
        if not text.strip():  # As after a redirect that failed.
            raise BadRulesError("it is empty. To have no rules, write `rule = []`.")
        _check_severities(tried.rules)
        run_examples(tried.rules)
        if queries := Adoptions((tried,)).queries:
            from loop_ledger.queries.sql.team_rules import check_queries

            check_queries(queries)
    except BadRulesError as error:
        raise BadRulesError(f"{name}: {error.message}") from None
    return tried


def _check_severities(rules: Rules) -> None:
    for rule_id, severity in rules.severities.items():
        if rule_id not in RULES:
            hint = did_you_mean(rule_id, RULES) or "`ledger replay --json` lists them."
            raise BadRulesError(f"[severity]: {shorten(rule_id)} is not a built-in rule. {hint}")
        built_in = RULES[rule_id].severity
        if gravest(built_in, severity) != severity:
            raise BadRulesError(
                f"[severity]: {rule_id} is a {built_in}, and cannot be lowered. "
                "A human can accept a case of it with `ledger waive`."
            )
