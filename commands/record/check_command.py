"""Runs `ledger check` for a terminal. It needs no Typer, which is slow to load."""

from collections.abc import Sequence

from ledger.text import counted
from loop_ledger.commands.record.check import CheckResult, run_checks
from loop_ledger.commands.terminal import console
from loop_ledger.projections.session.declared import DeclaredCheck

_MOST_LISTED = 10


def check_and_print(wanted: Sequence[str], *, as_json: bool = False) -> int:
    """Return the exit code. With `as_json`, what the checks print goes to standard error."""
    if as_json:
        results = run_checks(wanted, output=2)
        console.say_json(results)
    else:
        results = run_checks(wanted, on_start=_announce, on_end=_tell)
    if stopped_by := results.checks[-1].signal:
        return 128 + stopped_by
    return 0 if results.ok else 1


def _announce(check: DeclaredCheck) -> None:
    console.say(f"RUN   {check.name}: {' '.join(check.run.split())}")


def _tell(run: CheckResult) -> None:
    console.say(*_lines(run))
    for note in run.notes:
        console.warn(f"{run.name}: {note}")


def _lines(run: CheckResult) -> list[str]:
    if run.result == "passed":
        counts = "" if run.tests is None else f": {counted(run.tests, 'test')}"
        skipped = f", {run.skipped:,} skipped" if run.skipped else ""
        return [f"PASS  {run.name}{counts}{skipped}"]
    lines = [f"FAIL  {run.name}: {run.reason}"]
    lines += [f"  {test_id}" for test_id in run.failed[:_MOST_LISTED]]
    if len(run.failed) > _MOST_LISTED:
        lines.append(f"  and {len(run.failed) - _MOST_LISTED:,} more")
    if run.exit_code == 0 and run.tests is None:
        lines.append("  Have the command write JUnit XML to {report}, or take that out of `run`.")
    return lines
