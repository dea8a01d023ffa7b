"""What `replay` tells a person."""

from ledger.text import counted, shorten
from loop_ledger.commands.cli.views.integrity import integrity_lines, not_checked_lines
from loop_ledger.projections.audit.replay import Replay
from loop_ledger.projections.audit.rulebook import WORKFLOWS, name_of
from loop_ledger.projections.model.problems import VIOLATION, WARNING, Problem
from loop_ledger.queries.audit.history import History

_MOST_PROBLEMS = 50


def replay_lines(history: History, *, strict: bool, until: int | str | None) -> list[str]:
    result, stream = history.replay, history.integrity.checks.stream
    lines = integrity_lines(history.integrity)
    if result.verified.error is not None:
        size = result.verified.size
        if size and result.verified.error.seq == size + 1:
            lines.append(f"  What follows covers only the intact part: entries 1 to {size:,}.")
        elif size:
            lines.append("  What follows is this copy's account, and cannot be relied on.")
    lines.append(f"  rules     {name_of(result.judgement.adoptions)}")
    scope = [f"the stream {stream}" if stream else "", "" if until is None else f"until {until}"]
    if any(scope):
        lines.append(f"  replayed  {', '.join(filter(None, scope))}")
    lines += workflow_lines(result) + problem_lines(result.problems)
    return [*lines, *not_checked_lines(history.not_checked()), "", _verdict(result, strict=strict)]


def workflow_lines(result: Replay) -> list[str]:
    lines = []
    troubled = {problem.stream for problem in result.problems if problem.waived_by is None}
    for workflow in WORKFLOWS:
        if not (accounts := result.accounts_of(workflow)):
            continue
        lines += ["", f"{workflow.title} ({len(accounts):,})"]
        shown = accounts
        if len(accounts) > (most := workflow.most_listed):
            shown = sorted(accounts, key=lambda account: account.stream in troubled)[-most:]
        lines += ["  " + line for account in shown for line in account.lines]
        if shown is not accounts:
            lines.append(f"  ... and {len(accounts) - len(shown):,} more: use --stream or --json")
    return lines or ["", "No workflow events, so only the trust rules apply."]


def problem_lines(problems: list[Problem]) -> list[str]:
    if not problems:
        return []
    ranked = sorted(
        problems, key=lambda problem: (problem.waived_by is not None, not problem.fails)
    )
    lines = ["", f"Problems ({len(problems):,})"]
    for problem in ranked[:_MOST_PROBLEMS]:
        where = f"entry {problem.seq} of {problem.stream}" if problem.seq else problem.stream
        waived = f" (waived by entry {problem.waived_by})" if problem.waived_by else ""
        lines.append(f"  {problem.severity} {problem.rule}, {where}{waived}")
        lines.append(f"    {shorten(problem.message, 400)}")
        if problem.evidence:
            lines.append(f"    evidence: entry {', '.join(map(str, problem.evidence))}")
    if len(problems) > _MOST_PROBLEMS:
        lines.append(f"  ... and {len(problems) - _MOST_PROBLEMS:,} more: use --stream or --json")
    return lines


def _verdict(result: Replay, *, strict: bool) -> str:
    standing = [problem.severity for problem in result.problems if problem.waived_by is None]
    parts = [counted(standing.count(severity), severity) for severity in (VIOLATION, WARNING)]
    if waived := len(result.problems) - len(standing):
        parts.append(f"{waived:,} waived")
    if result.verified.error is not None:
        parts.insert(0, "the chain does not verify")
    hint = " `ledger show SEQ` prints an entry." if standing else ""
    return f"{'PASS' if result.passes(strict=strict) else 'FAIL'}: {', '.join(parts)}.{hint}"


def waiver_line(problems: list[Problem], seqs: list[int]) -> str:
    first, streams = problems[0], {problem.stream for problem in problems}
    what = first.rule if len(problems) == 1 else f"{first.rule} {len(problems):,} times"
    where = first.stream if len(streams) == 1 else counted(len(streams), "stream")
    if not seqs:
        return f"{what} in {where} was already waived by entry {first.waived_by}."
    entries = f"entry {seqs[0]}" if len(seqs) == 1 else f"entries {seqs[0]} to {seqs[-1]}"
    return f"Waived {what} in {where}, as {entries}. Replay still shows it."
