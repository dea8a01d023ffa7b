"""Finds the reports: those that ship in `reports/`, and a team's own."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from difflib import get_close_matches

import msgspec

from ledger.errors import InputError
from ledger.files.location import find_folder, project_of
from loop_ledger.queries.sql import reports as built_in
from loop_ledger.queries.sql.arguments import read_sql
from loop_ledger.queries.sql.confinement import Answer, Column

# In the working tree and not in the ledger's folder, since a team will commit these.
TEAM_FOLDER = "ledger-reports"
# A team may have had reports of these names before they were built in.
_REPLACEABLE = ("sessions", "tools", "failures", "tokens")


class Report(msgspec.Struct):
    name: str
    path: str
    built_in: bool = False

    def description(self) -> str:
        try:
            comment = re.match(r"\s*--+(.*)", read_sql(self.path))
        except InputError as error:  # One bad file must not hide the others.
            return f"Unusable: {error.message}"
        return comment[1].strip() if comment else ""


def all_reports(warn: Callable[[str], None]) -> dict[str, Report]:
    """A team's report cannot take a built-in name: `problems` must always mean the same."""
    reports = _reports_in(built_in.__path__[0], built_in=True)
    for name, report in _reports_in(team_folder()).items():
        if name in _REPLACEABLE:
            reports[name] = report
        elif reports.setdefault(name, report) is not report:
            warn(f"{report.path} is ignored: a built-in report has its name. Rename it.")
    return reports


def team_folder() -> str:
    if named := os.environ.get("LEDGER_REPORTS"):
        if not os.path.isdir(named):
            raise InputError(f"LEDGER_REPORTS ({named}) is not a folder. Correct it, or unset it.")
        return named
    here = os.getcwd()  # First the working tree, which may be a branch with a new report.
    while not os.path.isdir(folder := os.path.join(here, TEAM_FOLDER)):
        if os.path.lexists(os.path.join(here, ".git")) or here == os.path.dirname(here):
            return os.path.join(_top_of_ledger() or here, TEAM_FOLDER)
        here = os.path.dirname(here)
    return folder


def _top_of_ledger() -> str | None:
    folder = find_folder()
    return folder and (project_of(folder) or os.path.dirname(folder))


def query_of(name: str, reports: dict[str, Report]) -> str:
    """The SQL of a report, given its name or its file."""
    if name in reports:
        return read_sql(reports[name].path)
    if name.lower().endswith(".sql") and (os.path.exists(name) or name[:-4] not in reports):
        return read_sql(name)
    close = get_close_matches(name, reports, n=1)
    hint = f"Did you mean `{close[0]}`?" if close else "`ledger report` lists them."
    raise InputError(f"there is no report {name!r}. {hint}")


def listing(reports: dict[str, Report]) -> Answer:
    rows = [
        (report.name, "built-in" if report.built_in else "team", report.description())
        for report in reports.values()
    ]
    columns = [Column(name, "VARCHAR") for name in ("name", "source", "description")]
    return Answer(columns, iter([rows]))


def _reports_in(folder: str, *, built_in: bool = False) -> dict[str, Report]:
    reports = {}
    with suppress(FileNotFoundError, NotADirectoryError):
        for file in sorted(os.listdir(folder)):
            name, extension = os.path.splitext(file)
            path = os.path.join(folder, file)
            is_listed = extension.lower() == ".sql" and name.isprintable() and name[0] != "."
            if is_listed and os.path.isfile(path):
                reports[name] = Report(name, path, built_in)
    return reports
