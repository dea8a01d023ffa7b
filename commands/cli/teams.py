"""What the readers do with --remote and --team. What they load, they load only then."""

from typing import TYPE_CHECKING

from loop_ledger.commands.terminal import console

if TYPE_CHECKING:
    from loop_ledger.projections.team.adoptions import Trial
    from loop_ledger.queries.answers import Question
    from loop_ledger.queries.audit.integrity import Checks
    from loop_ledger.queries.commits.listing import Row


def replay(
    remote: str | None,
    team: str | None,
    checks: "Checks",
    trial: "Trial | None",
    *,
    strict: bool,
    as_json: bool,
) -> int:
    from loop_ledger.commands.cli.views.team import replay_lines
    from loop_ledger.queries.remote.team import open_team
    from loop_ledger.queries.remote.trials import cannot_try

    with open_team(remote, team, checks, trial) as ledgers:
        for each in ledgers.members:
            if each.is_untried and each.replay.audits:
                raise cannot_try(each.member.name, "Leave it out to judge by what was adopted")
        if as_json:
            console.say_json(ledgers.summary(strict=strict))
        else:
            console.say(*replay_lines(ledgers, strict=strict))
        return ledgers.exit_code or (0 if ledgers.passes(strict=strict) else 1)


def of_team(
    question: "Question", remote: str | None, team: str | None, *, is_report: bool = False
) -> "Question":
    from loop_ledger.queries.audit.integrity import Checks
    from loop_ledger.queries.remote.tables import put_to_team
    from loop_ledger.queries.remote.team import open_team

    with open_team(remote, team, Checks(file=question.export)) as ledgers:
        return put_to_team(question, ledgers, console.warn, is_report=is_report)


def commits(remote: str | None, team: str | None, revisions: str, since: str | None) -> "list[Row]":
    from loop_ledger.commands.cli.views.team import seen_lines
    from loop_ledger.queries.audit.integrity import Checks
    from loop_ledger.queries.remote.commits import list_team_commits
    from loop_ledger.queries.remote.team import open_team

    with open_team(remote, team, Checks()) as ledgers:
        rows = list_team_commits(ledgers, revisions, since)
    for note in (*seen_lines(ledgers.seen()), *ledgers.withheld_notes()):
        console.warn(note)
    return rows
