"""What a push, and a reader of a team's ledgers, tell a person."""

from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from ledger.text import counted
from loop_ledger.commands.cli.views.integrity import not_checked_lines
from loop_ledger.commands.cli.views.replay import problem_lines, workflow_lines
from loop_ledger.projections.audit.rulebook import WORKFLOWS
from loop_ledger.projections.model.problems import VIOLATION, WARNING
from loop_ledger.queries.remote.team import Team, about

if TYPE_CHECKING:
    from loop_ledger.commands.admin.push import Pushed


def pushed_lines(pushed: "Pushed") -> list[str]:
    place, size = f"{pushed.member.ref} of {pushed.remote}", _entries(pushed.size)
    if pushed.was_sent:
        lines = [f"Pushed {size}, {pushed.new:,} new, to {place}."]
    else:
        lines = [f"Nothing new: {place} has all {size}."]
    if pushed.withheld:
        lines.append(f"  The data of {_entries(pushed.withheld)} stays on this machine.")
    if pushed.history_replaced:
        lines.append("  The ref's history was replaced. The host may keep the old objects a while.")
    return [*lines, "Its line in the team file, under [ledgers]:", pushed.member.line()]


def seen_lines(ledgers: list[dict[str, Any]]) -> list[str]:
    return [f"Saw {_seen(each)}" for each in ledgers if each["ok"]]


def check_lines(result: dict[str, Any]) -> list[str]:
    subject = f"{result['head']} of PR {result['pr']}"
    seen = [f"  {line}" for line in seen_lines(result["ledgers"])]
    if not result["ok"]:
        reasons = zip_longest(result["rules"], result["reasons"])
        lines = [f"  {rule}: {why}" if rule else f"  {why}" for rule, why in reasons]
        return [f"FAIL: do not merge {subject}.", *lines, *seen]
    unchecked = [f"  Not checked: {note}" for note in result["integrity"]["not_checked"]]
    return [f"PASS: {result['approved_by']} approved {subject}.", *seen, *unchecked]


def replay_lines(team: Team, *, strict: bool) -> list[str]:
    lines = []
    for each, seen in zip(team.members, team.seen(), strict=True):
        if error := each.verified.error:
            lines += [f"FAILED [{error.code}]: {about(each.member.name, error)}", ""]
            continue
        briefed = [
            f"{workflow.title} whose data is withheld: {len(items):,}"
            for workflow in WORKFLOWS
            if (items := each.listed_in_briefs(workflow.name))
        ]
        body = [
            f"rules: {seen['rulebook']}",
            *briefed,
            *workflow_lines(each.replay),
            *problem_lines(each.replay.problems),
        ]
        lines += [f"Intact: {_seen(seen)}", *(line and f"  {line}" for line in body), ""]
    return [*lines[:-1], *not_checked_lines(team.not_checked()), "", _verdict(team, strict=strict)]


def _verdict(team: Team, *, strict: bool) -> str:
    problems = [problem for each in team.members for problem in each.replay.problems]
    standing = [problem.severity for problem in problems if problem.waived_by is None]
    parts = [counted(standing.count(severity), severity) for severity in (VIOLATION, WARNING)]
    if waived := len(problems) - len(standing):
        parts.append(f"{waived:,} waived")
    if team.errors:
        parts.insert(0, f"{counted(len(team.errors), 'ledger')} not read")
    return f"{'PASS' if team.passes(strict=strict) else 'FAIL'}: {', '.join(parts)}."


def _seen(seen: dict[str, Any]) -> str:
    text = f"the ledger of {seen['ledger']} up to entry {seen['events']:,}"
    text += f", pushed at {seen['pushed_at'][:19]}Z"
    if when := seen["witnessed_at"]:
        text += f", witnessed at {when[:19]}Z"
    return text + "."


def _entries(count: int) -> str:
    return counted(count, "entry", "entries")
