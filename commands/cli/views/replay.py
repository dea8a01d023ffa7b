"""What `replay` tells a person."""

from ledger.text import counted, shorten
from loop_ledger.commands.cli.views.integrity import integrity_lines, not_checked_lines
from loop_ledger.projections.audit.replay import EMPTY, Replay
from loop_ledger.projections.audit.rulebook import WORKFLOWS, name_of
from loop_ledger.projections.model.problems import VIOLATION, WARNING, Problem, without_remarks
from loop_ledger.queries.audit.history import History

_MOST_PROBLEMS = 50


def replay_lines(history: History, *, strict: bool) -> list[str]:
    result = history.replay
    stream = history.integrity.checks.stream
    until = history.period.until
    lines = integrity_lines(history.integrity)
    if error := history.verified.error:
        size = history.verified.size
        if size and error.seq == size + 1:
            lines.append(f"  What follows covers only the intact part: entries 1 to {size:,}.")
        elif size:
            lines.append("  What follows is this copy's account, and cannot be relied on.")
    lines.append(f"  rules     {name_of(result.adoptions)}")
    scope = [f"the stream {stream}" if stream else "", "" if until is None else f"until {until}"]
    if any(scope):
        lines.append(f"  replayed  {', '.join(filter(None, scope))}")
    lines += workflow_lines(result) + problem_lines(result.problems)
    faults = ["the chain does not verify"] if error else []
    verdict = verdict_line(result.verdict(strict=strict), result.problems + result.remarks, faults)
    if any(problem.waived_by is None for problem in result.problems):
        verdict += " `ledger show SEQ` prints an entry."
    if result.remarks:
        verdict += " `ledger session ID` shows remarks."
    return [*lines, *not_checked_lines(history.not_checked()), "", verdict]


def workflow_lines(result: Replay) -> list[str]:
    lines = []
    troubled = {problem.stream for problem in result.problems if problem.waived_by is None}
    for workflow in WORKFLOWS:
        accounts = [each for each in result.accounts[workflow.name] if not each.is_withheld]
        if not accounts:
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


def verdict_line(verdict: str, raised: list[Problem], faults: list[str]) -> str:
    if verdict == EMPTY:
        return f"{EMPTY}: nothing is recorded, so nothing was judged."
    problems = without_remarks(raised)
    standing = [problem.severity for problem in problems if problem.waived_by is None]
    parts = [counted(standing.count(severity), severity) for severity in (VIOLATION, WARNING)]
    if waived := len(problems) - len(standing):
        parts.append(f"{waived:,} waived")
    if remarks := len(raised) - len(problems):
        parts.append(counted(remarks, "remark"))
    return f"{verdict}: {', '.join([*faults, *parts])}."


def waiver_line(problems: list[Problem], seqs: list[int]) -> str:
    first = problems[0]
    streams = {problem.stream for problem in problems}
    what = first.rule if len(problems) == 1 else f"{first.rule} {len(problems):,} times"
    where = first.stream if len(streams) == 1 else counted(len(streams), "stream")
    if not seqs:
        return f"{what} in {where} was already waived by entry {first.waived_by}."
    entries = f"entry {seqs[0]}" if len(seqs) == 1 else f"entries {seqs[0]} to {seqs[-1]}"
    return f"Waived {what} in {where}, as {entries}. Replay still shows it."
