"""Words how a run of a declared check came out."""

from ledger.text import counted
from loop_ledger.commands.record.check import CheckResult

_MOST_LISTED = 10


def check_lines(run: CheckResult) -> list[str]:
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
