"""Which commands are runs of tests, lint, types or a build, and how they ended."""

from loop_ledger.projections.session.checks.check import KINDS, Check, Kind, TeamChecks
from loop_ledger.projections.session.checks.results import find_checks, result_of

__all__ = ["KINDS", "Check", "Kind", "TeamChecks", "find_checks", "result_of"]
