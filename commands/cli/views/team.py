"""What a push, and a reader of a team's ledgers, tell a person."""

from typing import TYPE_CHECKING

from ledger.text import counted
from loop_ledger.commands.cli.views.integrity import not_checked_lines
from loop_ledger.commands.cli.views.replay import problem_lines, verdict_line, workflow_lines
from loop_ledger.projections.audit.rulebook import WORKFLOWS
from loop_ledger.queries.remote.team import Team, about, describe_seen

if TYPE_CHECKING:
    from loop_ledger.commands.admin.push import Pushed


def pushed_lines(pushed: "Pushed") -> list[str]:
    place = f"{pushed.member.ref} of {pushed.remote}"
    size = _entries(pushed.size)
    if pushed.was_sent:
        lines = [f"Pushed {size}, {pushed.new:,} new, to {place}."]
    else:
        lines = [f"Nothing new: {place} has all {size}."]
    if pushed.withheld:
        lines.append(f"  The data of {_entries(pushed.withheld)} stays on this machine.")
    if pushed.history_replaced:
        lines.append("  The ref's history was replaced. The host may keep the old objects a while.")
    return [*lines, "Its line in the team file, under [ledgers]:", pushed.member.line()]


def replay_lines(team: Team, *, strict: bool) -> list[str]:
    lines = []
    for each in team.members:
        if error := each.history.verified.error:
            lines += [f"FAILED [{error.code}]: {about(each.name, error)}", ""]
            continue
        result = each.history.replay
        seen = each.seen()
        body = [f"rules: {seen['rulebook']}"]
        for workflow in WORKFLOWS:
            if count := sum(account.is_withheld for account in result.accounts[workflow.name]):
                body.append(f"{workflow.title} whose data is withheld: {count:,}")
        body += workflow_lines(result) + problem_lines(result.problems)
        lines += [f"Intact: {describe_seen(seen)}", *(line and f"  {line}" for line in body), ""]
    results = [each.history.replay for each in team.members]
    problems = [problem for result in results for problem in result.problems + result.remarks]
    faults = [f"{counted(len(team.errors), 'ledger')} not read"] if team.errors else []
    verdict = verdict_line(team.verdict(strict=strict), problems, faults)
    return [*lines[:-1], *not_checked_lines(team.not_checked()), "", verdict]


def _entries(count: int) -> str:
    return counted(count, "entry", "entries")
