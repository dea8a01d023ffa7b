"""A rules file, once it is read."""

from typing import Final

import msgspec

from ledger.errors import InputError
from loop_ledger.projections.model.problems import VIOLATION
from loop_ledger.projections.session.checks import TeamChecks
from loop_ledger.projections.session.shell import Pattern
from loop_ledger.projections.team.globs import Glob

PREFIX: Final = "team."


class TeamRule(msgspec.Struct, frozen=True, kw_only=True):
    id: str  # With its prefix.
    severity: str
    message: str
    never_run: tuple[Pattern, ...] = ()
    never_change: tuple[Glob, ...] = ()
    never_read: tuple[Glob, ...] = ()
    before: tuple[Pattern, ...] = ()
    require: str | Pattern = ""  # A kind of check, or a command.
    sql: str | None = None
    except_commands: tuple[Pattern, ...] = ()
    except_paths: tuple[Glob, ...] = ()
    except_own: bool = False
    fires_on: tuple[str, ...] = ()
    passes: tuple[str, ...] = ()


class Rules(msgspec.Struct, frozen=True, eq=False):
    text: str = ""
    rules: tuple[TeamRule, ...] = ()
    severities: dict[str, str] = {}  # Of built-in rules. Only a raise has any effect.
    checks: TeamChecks = ()

    @property
    def severity_of(self) -> dict[str, str]:
        """By id: the team's own rules, then the built-in ones that it raises."""
        raised = {id: to for id, to in self.severities.items() if to == VIOLATION}
        return {rule.id: rule.severity for rule in self.rules} | raised


class BadRulesError(InputError):
    code = "bad-rules"


def fault_in(rule_id: str, cause: str) -> BadRulesError:
    return BadRulesError(f"rule {rule_id.removeprefix(PREFIX)}: {cause}")
