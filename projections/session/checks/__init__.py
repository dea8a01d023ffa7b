"""Tells which commands are runs of tests, lint, types or a build, and how they ended."""

from loop_ledger.projections.session.checks.results import Check, find_checks, result_of
from loop_ledger.projections.session.checks.runners import KINDS, Kind, TeamChecks

__all__ = ["KINDS", "Check", "Kind", "TeamChecks", "find_checks", "result_of"]
