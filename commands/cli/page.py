"""Writes the audit page."""

import os

from msgspec.structs import replace

from ledger.errors import InputError, explain
from ledger.text import counted
from loop_ledger.commands.terminal import console
from loop_ledger.commands.terminal.outputs import check_output_path, write_output
from loop_ledger.commands.terminal.progress import progress
from loop_ledger.projections.team.adoptions import Trial
from loop_ledger.queries.audit.history import History
from loop_ledger.queries.audit.integrity import Checks
from loop_ledger.queries.page.commits import commits_of
from loop_ledger.queries.page.contents import Audit
from loop_ledger.queries.page.rendering import render_page
from loop_ledger.queries.sql.scope import Scope


def write_page(path: str, checks: Checks, scope: Scope, trial: Trial | None = None) -> int:
    """Returns the exit code. A broken chain still gets its page, which says so."""
    if path != "-":
        check_output_path(path)
    sources = [
        os.path.realpath(name) for name in (checks.file, checks.checkpoint) if type(name) is str
    ]
    if path != "-" and os.path.realpath(path) in sources:
        raise InputError(
            f"the page would replace {path}, which it is made from. Name another file."
        )
    checks = replace(checks, stream=scope.stream, progress=progress)
    history = History(checks, since=scope.since, until=scope.until, intact_part=True, trial=trial)
    integrity, result = history.integrity, history.replay
    audit = Audit(
        result=result,
        root_pinned=checks.root is not None,
        checkpoint_size=integrity.checkpoint_size,
        not_checked=history.not_checked(),
        scope=_in_words(scope.stream or result.verified.only_stream, scope),
        read_entries=history.evidence,
        commits=commits_of(history, scope),
    )
    write_output(path, [render_page(audit).encode()])
    if error := result.verified.error:
        console.warn(explain(error))
    if path != "-":
        reason = counted(sum(problem.fails for problem in result.problems), "violation")
        if error:
            reason = "the record does not verify"
        console.say(f"Wrote {path}. {'PASS' if result.passes() else 'FAIL'}: {reason}.")
    return integrity.exit_code


def _in_words(stream: str | None, scope: Scope) -> str:
    bounds = [
        f"{word} entry {bound}" if isinstance(bound, int) else f"{word} {bound[:19]}Z"
        for word, bound in (("from", scope.since), ("up to", scope.until))
        if bound is not None
    ]
    if not stream and not bounds:
        return ""
    return " ".join([f"the stream {stream}" if stream else "the history", *bounds])
