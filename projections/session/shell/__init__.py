"""Reads a shell command line into the simple commands that it runs."""

from loop_ledger.projections.session.shell.command import Command, Line
from loop_ledger.projections.session.shell.files import files_read, files_written
from loop_ledger.projections.session.shell.lines import read_cut_line, read_line
from loop_ledger.projections.session.shell.patterns import Pattern, parse_pattern

__all__ = [
    "Command",
    "Line",
    "Pattern",
    "files_read",
    "files_written",
    "parse_pattern",
    "read_cut_line",
    "read_line",
]
