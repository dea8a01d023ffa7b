"""Asks the merge gate of every ledger of a team, and joins their answers."""

from collections.abc import Sequence

from loop_ledger.projections.audit.judgement import Judgement
from loop_ledger.projections.audit.replay import count_unjudged
from loop_ledger.projections.cross.merge_gate import (
    NO_APPROVAL,
    MemberAnswer,
    loops_elsewhere,
    takes_part,
    team_objections,
)
from loop_ledger.projections.cross.reviewed_base import BASE_NOT_REVIEWED, Outcome, judge_base
from loop_ledger.projections.team.facts import OnBranch
from loop_ledger.queries.audit.checks import ask_checks
from loop_ledger.queries.audit.merge_check import (
    approving_records,
    check_merge,
    content_on_record,
    fork_point_of,
    target_of,
)
from loop_ledger.queries.git.checkout import Checkout
from loop_ledger.queries.remote.team import Team, about
from loop_ledger.queries.remote.view import cannot_try


def ask_member(
    name: str, judgement: Judgement, pr: int, head: str, repo: str | None
) -> MemberAnswer:
    return MemberAnswer(name, judgement.check_merge(pr, head, repo), judgement.problems_around)


def check_team(
    team: Team,
    pr: int,
    head: str,
    repo: str | None,
    git: Checkout | None,
    require: Sequence[str],
    base: str | None = None,
) -> dict[str, object]:
    """Return what `review check --remote --json` prints."""
    checks = {
        each: check_merge(each.history, pr, head, repo, git, asks_checks=False)
        for each in team.members
    }
    first = max(checks.values(), key=lambda check: bool(check.streams))
    answers = {
        each: ask_member(each.name, each.history.judgement, pr, check.head, check.repo)
        for each, check in checks.items()
    }
    members = list(answers.values())

    notes = team.limits()
    for each, member in answers.items():
        judgement = each.history.judgement
        # A ledger that has no part in the pull request need not have adopted the rules file.
        if each.is_untried and takes_part(member, members, judgement.facts(OnBranch)):
            raise cannot_try(member.name, "Adopt that file there and push again")
        foreign = judgement.unjudged_around(loops_elsewhere(member, members))
        own = dict.fromkeys([*checks[each].not_judged, *count_unjudged(foreign)])
        notes += [f"{member.name}: {note}" for note in own]

    objections = [(each.rule.id, each.message) for each in team_objections(members, first.head)]
    approvers = [each.answer.approval.reviewer for each in members if each.answer.approval]
    if not (objections or approvers or team.errors):
        objections.append((NO_APPROVAL.id, first.reasons[0]))
    hints = [hint for c in checks.values() if c.rules for hint in c.reasons[len(c.rules) :]]
    afterwords = list(dict.fromkeys(hints)) if objections else []
    afterwords += [about(name, error) for name, error in team.errors]

    outcomes = []
    approving = [
        record
        for each, member in answers.items()
        for record in approving_records(each.history.judgement, member.answer)
    ]
    if base is not None:
        target = target_of(base, first, git)
        if approving:
            outcomes.append((BASE_NOT_REVIEWED, judge_base(approving, first.head, target)))
    if not team.errors:
        named = (content_on_record(each.history.judgement, check) for each, check in checks.items())
        known = ask_checks(
            team.by_name(),
            first.head,
            folder="." if git else None,
            base=fork_point_of(base, first, git, approving),
            content=next(filter(None, named), None),
            require=require,
        )
        outcomes += [(each.rule.id, Outcome(False, each.message)) for each in known.objections]
        notes += known.notes
    for rule, outcome in outcomes:
        if not outcome.is_met:
            objections.append((rule, outcome.message))
        elif outcome.message:
            notes.append(outcome.message)

    reasons = [reason for _, reason in objections] + afterwords
    return {
        "ok": not reasons,
        "pr": pr,
        "repo": first.repo,
        "head": first.head,
        "approved_by": None if reasons else approvers[0],
        "streams": [stream for check in checks.values() for stream in check.streams],
        "rules": [rule for rule, _ in objections],
        "reasons": reasons,
        "integrity": team.integrity(notes),
        "ledgers": [
            seen | {"streams": check.streams}
            for seen, check in zip(team.seen(), checks.values(), strict=True)
        ],
    }
