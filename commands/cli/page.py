"""Writes the audit page."""

import os

from msgspec.structs import replace

from ledger.errors import InputError, explain
from ledger.text import counted
from loop_ledger.commands.terminal import console
from loop_ledger.commands.terminal.outputs import check_output_path, write_output
from loop_ledger.commands.terminal.progress import progress
from loop_ledger.projections.audit.replay import EMPTY
from loop_ledger.projections.team.adoptions import Trial
from loop_ledger.queries.audit.history import read_history
from loop_ledger.queries.audit.integrity import Checks
from loop_ledger.queries.page.audits import Audit
from loop_ledger.queries.page.rendering import render_page
from loop_ledger.queries.remote.team import read_team
from loop_ledger.queries.sql.arguments import Scope


def write_page(
    path: str,
    checks: Checks,
    scope: Scope,
    trial: Trial | None = None,
    remote: str | None = None,
    team: str | None = None,
) -> int:
    """Returns the exit code. A broken chain still gets its page, which says so."""
    if path != "-":
        check_output_path(path)
    sources = [
        os.path.realpath(name)
        for name in (checks.file, checks.checkpoint, team)
        if type(name) is str
    ]
    if path != "-" and os.path.realpath(path) in sources:
        raise InputError(
            f"the page would replace {path}, which it is made from. Name another file."
        )
    checks = replace(checks, stream=scope.stream, progress=progress)
    if remote is None and team is None:
        audits = [Audit(read_history(checks, since=scope.since, until=scope.until, trial=trial))]
        verdict = audits[0].result.verdict()
    else:
        if scope.until is not None:
            raise InputError("withheld data cannot be replayed in part. Leave out --until.")
        ledgers = read_team(remote, team, checks, trial, since=scope.since)
        ledgers.require_tried()
        audits = [Audit(each.history, each.name, each.limits()) for each in ledgers.members]
        verdict = ledgers.verdict()
    write_output(path, [render_page(audits, verdict).encode()])
    errors = [error for audit in audits if (error := audit.history.verified.error)]
    for error in errors:
        console.warn(explain(error))
    if path != "-":
        reason = "the record does not verify" if errors else _reason(audits, verdict)
        console.say(f"Wrote {path}. {verdict}: {reason}.")
    return max((error.exit_code for error in errors), default=0)


def _reason(audits: list[Audit], verdict: str) -> str:
    if verdict == EMPTY:
        return "nothing is recorded, so nothing was judged"
    problems = (problem for audit in audits for problem in audit.result.problems)
    reason = counted(sum(problem.fails for problem in problems), "violation")
    if earlier := sum(audit.result.earlier_violations for audit in audits):
        reason += f" in this period, and {earlier:,} from before it"
    return reason
