"""Turns the results of `ledger review` into lines for a person."""

from __future__ import annotations

from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from ledger.text import counted, shorten

if TYPE_CHECKING:  # `review check` needs none of the steps.
    from loop_ledger.commands.workflows.review.inbox import ArchiveResult, IntakeResult
    from loop_ledger.commands.workflows.review.status import LoopStatus, StatusResult
    from loop_ledger.commands.workflows.review.turn import StepResult
    from loop_ledger.projections.model.problems import Problem


def step_lines(result: StepResult) -> list[str]:
    loop = result.loop.loop
    events = ", ".join(dict.fromkeys(result.events))
    if result.duplicate:
        entry = f" (entry {result.seq})" if result.seq else ""
        lines = [f"Done before{entry}; nothing new is recorded."]
    elif result.dry_run:
        lines = [f"Would record {events}. Nothing was changed."]
    else:
        lines = [f"Recorded {events} (entry {result.seq})."]
    lines += [f"  delivered {path}" for path in result.delivered]
    lines += [f"  archived {path}" for path in result.archived]
    if any(event in ("review.feedback", "review.lgtm") for event in result.events):
        lines += _finding_lines(result.loop)
    lines += [_problem_line(problem) for problem in result.raised]
    lines += [f"  note: {note}" for note in result.notes]
    verb = "would be" if result.dry_run and not result.duplicate else "is"
    lines.append(f"PR {loop.pr} {verb} {loop.state}, at {loop.head}.")
    return lines + _next_lines(result.loop)


def status_lines(result: StatusResult, party: str | None) -> list[str]:
    lines = _loop_lines(result.loops)
    if party and not lines:
        lines = [f"{party} owes nothing."]
    elif not lines:
        lines = ["No open review loop. Start one with `ledger review request --pr N --to NAME`."]
    if result.intake_command:
        lines += ["", f"New OACP messages show only after `{result.intake_command}`."]
    return lines


def intake_lines(result: IntakeResult) -> list[str]:
    new = [message for message in result.accepted if message.new]
    verb = "Would record" if result.dry_run else "Recorded"
    lines = [f"{verb} {counted(len(new), 'new message')}; {len(result.held)} held."]
    for message in result.accepted:
        age = "new" if message.new else "pending"
        lines.append(f"  {age}: {message.type} from {message.sender}, {message.file}")
    for held in result.held:
        lines.append(f"  held: {held.file} is {held.status}: {held.reason}")
        if held.quarantined:
            lines.append(f"    quarantined as {held.quarantined}")
    lines += [f"  delivered {path}" for path in result.delivered]
    return [*lines, "", *(_loop_lines(result.loops) or ["You have no open review loop."])]


def archive_lines(result: ArchiveResult) -> list[str]:
    word = "WOULD ARCHIVE" if result.dry_run else "ARCHIVED"
    lines = [f"{word}: {path}" for path in result.archived] + result.notes
    return lines or ["No message in the inbox is done with yet."]


def check_lines(result: dict[str, Any]) -> list[str]:
    from loop_ledger.queries.remote.team import describe_seen  # Slow to load.

    subject = f"{result['head']} of PR {result['pr']}"
    integrity = result["integrity"]
    seen = [f"  Saw {describe_seen(each)}" for each in result.get("ledgers", ()) if each["ok"]]
    if when := integrity.get("witnessed_at"):
        seen.append(f"  Witnessed up to entry {integrity['checkpoint_size']}, at {when[:19]}Z.")
    if not result["ok"]:
        reasons = zip_longest(result["rules"], result["reasons"])
        lines = [f"  {rule}: {why}" if rule else f"  {why}" for rule, why in reasons]
        return [f"FAIL: do not merge {subject}.", *lines, *seen]
    unchecked = [f"  Not checked: {note}" for note in integrity["not_checked"]]
    return [f"PASS: {result['approved_by']} approved {subject}.", *seen, *unchecked]


def _loop_lines(statuses: list[LoopStatus]) -> list[str]:
    lines: list[str] = []
    for status in statuses:
        title, *rounds = status.account
        lines += ["", f"{title} (in the ledger of {status.ledger})" if status.ledger else title]
        if status.loop.head:
            lines.append(f"  branch {status.loop.branch}, head {status.loop.head}")
        lines += rounds
        lines += _text_lines(status)
        lines += [
            _problem_line(problem) for problem in status.problems if problem.waived_by is None
        ]
        lines += _next_lines(status)
    return lines[1:]


def _text_lines(status: LoopStatus) -> list[str]:
    """Show findings, nits and remarks in full: without OACP, this is where a party reads them."""
    lines = _finding_lines(status)
    for remark in status.said or ():
        lines += _labelled(f"  {remark.sender} {remark.kind}: ", remark.text)
    return lines


def _finding_lines(status: LoopStatus) -> list[str]:
    """Show in full what is still to be done, and each closed finding on a line."""
    from loop_ledger.projections.loop.findings import life_of
    from loop_ledger.projections.model.findings import DISPUTED, NIT

    loop = status.loop
    name_of = {tracked.id: name for name, tracked in loop.pending_findings.items()}
    lines = []
    nit_texts = {}
    for tracked in loop.findings.values():
        life = life_of(tracked)
        place = ":".join(str(part) for part in (life.file, life.line) if part is not None)
        name = name_of.get(life.id, life.id)
        label = " ".join(filter(None, (name, tracked.latest.severity, place)))
        if life.disposition == NIT:
            nit_texts[tracked.latest.id] = f"{place}: {life.body}" if place else life.body
        elif tracked.closed:
            lines += _labelled(f"  {life.disposition}: {label}: ", shorten(life.title) or "-")
        else:
            lines += _labelled(f"  open: {label}: ", life.body or "-")
            if life.disposition == DISPUTED:
                lines.append("    The author disputes it.")
    for nit in loop.nits.values():
        text = nit_texts.pop(nit.source or "", None) or nit.summary
        lines += _labelled(f"  nit: {nit.nit_id} {nit.status}: ", text or "-")
    for text in nit_texts.values():
        lines += _labelled("  nit: ", text)
    return lines


def _labelled(label: str, text: str | None) -> list[str]:
    """Put a label before recorded text. Further lines are marked, so they cannot pose as ours."""
    if not text:
        return []
    first, *rest = text.strip().split("\n")
    return [label + first, *(f"    | {line}" for line in rest)]


def _next_lines(status: LoopStatus) -> list[str]:
    if not status.owed:
        return [f"  to reopen: {command}" for command in status.other_commands]
    held = [f"  held by {each.rule.id}: {shorten(each.message, 400)}" for each in status.objections]
    upcoming = status.upcoming
    return [
        *(held or [f"  next ({upcoming.owed_by or 'author'}): {upcoming.action}"]),
        f"  run: {status.owed[0].command}",
        *(f"   or: {command}" for command in status.other_commands),
    ]


def _problem_line(problem: Problem) -> str:
    return f"  {problem.severity} {problem.rule}: {shorten(problem.message, 400)}"
