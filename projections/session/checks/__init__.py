"""Which commands are runs of tests, lint, types or a build, and how they ended."""

from loop_ledger.projections.session.checks.check import KINDS, Check, Kind, TeamChecks
from loop_ledger.projections.session.checks.matching import result_of
from loop_ledger.projections.session.checks.results import find_checks

__all__ = ["KINDS", "Check", "Kind", "TeamChecks", "find_checks", "result_of"]
