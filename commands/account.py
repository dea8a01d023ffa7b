"""What `verify` and `replay` tell a person."""

from ledger.errors import UnsupportedError
from ledger.text import counted, shorten
from loop_ledger.commands.verification import Integrity
from loop_ledger.projections.problems import VIOLATION, WARNING, Problem
from loop_ledger.projections.replay import Replay
from loop_ledger.projections.workflows import WORKFLOWS

_MOST_STREAMS = 20
_MOST_PROBLEMS = 50


def integrity_lines(integrity: Integrity) -> list[str]:
    verified, error = integrity.verified, integrity.verified.error
    count = counted(verified.entries_held or verified.size, "entry", "entries")
    if isinstance(error, UnsupportedError):
        return [f"Chain verified for {count} only: {error.message}"]
    if error is not None:
        where = f" at entry {error.seq}" if error.seq else ""
        lines = [f"Chain BROKEN{where} [{error.code}]: {error.message.removesuffix('.')}."]
        if not error.message.endswith("."):
            local = ", or start a successor with `ledger recover`" * (not integrity.checks.file)
            lines.append(f"  Keep this copy as evidence. Compare it with a trusted one{local}.")
        return lines
    extent = f" (the stream {verified.only_stream}, and trust)" if verified.only_stream else ""
    lines = [
        f"Chain intact: {count}{extent}",
        f"  head      {verified.head}",
        f"  root key  {verified.trust.root_key}"
        + " (pinned)" * (integrity.checks.root is not None),
    ]
    if integrity.checkpoint_size is not None:
        how = "proved against" if verified.only_stream else "matches"
        lines.append(f"  {how} the checkpoint of {integrity.checkpoint_size:,} entries")
    for seq in verified.unerased:
        mend = "" if integrity.checks.file else f"; run `ledger redact {seq} --reason TEXT` again"
        lines.append(f"  entry {seq} is redacted, yet its data is still in this copy{mend}")
    return lines


def not_checked_lines(integrity: Integrity) -> list[str]:
    notes = integrity.not_checked()
    return ["", "Not checked", *(f"  {note}" for note in notes)] if notes else []


def replay_lines(integrity: Integrity, result: Replay, *, strict: bool, scope: str) -> list[str]:
    lines = integrity_lines(integrity)
    if result.verified.error is not None:
        size = result.verified.size
        if size and result.verified.error.seq == size + 1:
            lines.append(f"  What follows covers only the intact part: entries 1 to {size:,}.")
        elif size:
            lines.append("  What follows is this copy's account, and cannot be relied on.")
    if scope:
        lines.append(f"  replayed  {scope}")
    lines += _workflow_lines(result) + _problem_lines(result.problems)
    return [*lines, *not_checked_lines(integrity), "", _verdict(result, strict=strict)]


def _workflow_lines(result: Replay) -> list[str]:
    lines = []
    troubled = {problem.stream for problem in result.problems if problem.waived_by is None}
    for workflow in WORKFLOWS:
        if not (audits := [audit for audit in result.audits if workflow.name in audit.states]):
            continue
        lines += ["", f"{workflow.title} ({len(audits):,})"]
        shown = audits
        if len(audits) > _MOST_STREAMS:
            shown = sorted(audits, key=lambda audit: audit.stream in troubled)[-_MOST_STREAMS:]
        for audit in shown:
            lines += ["  " + line for line in workflow.describe(audit.states[workflow.name])]
        if shown is not audits:
            lines.append(f"  ... and {len(audits) - len(shown):,} more: use --stream or --json")
    return lines or ["", "No workflow events, so only the trust rules apply."]


def _problem_lines(problems: list[Problem]) -> list[str]:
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
