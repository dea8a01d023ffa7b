"""Presents a review loop as JSON and as text."""

import msgspec

from ledger.text import counted, shorten
from loop_ledger.projections.loop.findings import lives, title_of
from loop_ledger.projections.loop.guidance import next_of
from loop_ledger.projections.loop.state import Loop, Request, Step

_NIT_FIELDS = ("nit_id", "tier", "summary", "owner", "status", "tracking_ref", "seq")


def summarize(loop: Loop) -> dict[str, object]:
    upcoming = next_of(loop)
    return {
        "stream": loop.stream,
        "project": loop.project,
        "repo": loop.repo,
        "pr": loop.pr,
        "state": loop.state,
        "rounds_used": loop.rounds_used,
        "owed_by": upcoming.owed_by,
        "next_action": upcoming.action,
        "since": loop.since,
        "author": loop.author,
        "reviewer": loop.reviewer,
        "head": loop.head,
        "approved_head": loop.approved_head,
        "cap": loop.cap,
        "unauthenticated": loop.unauthenticated,
        "rounds": [_summarize_round(request) for request in loop.rounds],
        "open_findings": msgspec.to_builtins(loop.open_findings),
        "findings": msgspec.to_builtins(lives(loop)),
        "nits": [{name: getattr(n, name) for name in _NIT_FIELDS} for n in loop.nits.values()],
        "order": [step.message_id for step in loop.timeline if step.message_id],
        "held": [held.message_id or held.file for held in loop.held],
    }


def _summarize_round(request: Request) -> dict[str, object]:
    verdict = request.verdict
    return {
        "round": request.round,
        "head": request.head,
        "request_seq": request.seq,
        "verdict": verdict and verdict.kind,
        "verdict_seq": verdict and verdict.seq,
        "blocking_count": verdict and verdict.blocking_count,
    }


def history(loop: Loop) -> list[str]:
    """The loop's state, then each round on a line."""
    if loop.author is None:
        lines = [f"{loop.stream}: no review was requested"]
    else:
        used = f"{counted(loop.rounds_used, 'round')} used, cap {loop.cap}"
        doubt = ", UNAUTHENTICATED" if loop.unauthenticated else ""
        lines = [f"{loop.stream}: {loop.state} ({loop.author} to {loop.reviewer}, {used}{doubt})"]
    blocking = {r.verdict.seq: r.verdict.blocking_count for r in loop.requests if r.verdict}
    rounds: list[tuple[int | None, list[str]]] = []
    for step in loop.timeline:
        if not rounds or step.round not in (None, rounds[-1][0]):
            rounds.append((step.round, []))
        rounds[-1][1].append(_phrase(step, blocking.get(step.seq)))
    lines += [f"  round {number or 1}: {'; '.join(phrases)}" for number, phrases in rounds]
    lines += [f"  held: {held.file} ({held.status})" for held in loop.held]
    return lines


def describe(loop: Loop) -> list[str]:
    lines = history(loop)
    lines += [
        f"  open: {finding.id} {finding.severity} {shorten(title_of(finding))}"
        for finding in loop.open_findings
    ]
    lines += [
        f"  nit: {nit.nit_id} {nit.status}: {shorten(nit.summary or '')}"
        for nit in loop.nits.values()
        if nit.is_open
    ]
    upcoming = next_of(loop)
    if upcoming.action:
        party = f" ({upcoming.owed_by})" if upcoming.owed_by else ""
        lines.append(f"  next{party}: {upcoming.action}")
    return lines


def _phrase(step: Step, blocking: int | None) -> str:
    head = f" {step.head[:8]}" if step.head else ""
    count = "" if blocking is None else f" ({blocking} blocking)"
    return f"{step.sender} {step.kind}{head}{count}"
