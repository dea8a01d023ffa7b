"""The merge gate of a team: every loop of the pull request has a say, in whichever ledger."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from loop_ledger.projections.audit.replay import count_unjudged
from loop_ledger.projections.cross import requirements
from loop_ledger.projections.cross.merge_gate import (
    APPROVED_BY_AUTHOR,
    NO_APPROVAL,
    VIOLATION_STANDS,
    Answer,
)
from loop_ledger.projections.loop.facts import LoopFact
from loop_ledger.projections.session.facts import SessionFact
from loop_ledger.projections.team.facts import OnBranch
from loop_ledger.queries.audit.merge_check import (
    MergeCheck,
    check_merge,
    content_on_record,
    require_keepable,
)
from loop_ledger.queries.git.checkout import Checkout
from loop_ledger.queries.git.commits import content_of
from loop_ledger.queries.remote.member import MemberHistory
from loop_ledger.queries.remote.team import Team, about
from loop_ledger.queries.remote.trials import cannot_try

Answers = dict[MemberHistory, Answer]


class Objection(NamedTuple):
    rule: str
    reason: str


def check_team(
    team: Team, pr: int, head: str, repo: str | None, git: Checkout, require: Sequence[str]
) -> dict[str, object]:
    """What `review check --json` prints."""
    require_keepable(require)
    checks = {each: check_merge(each, pr, head, repo, git) for each in team.members}
    first = max(checks.values(), key=lambda check: bool(check.streams))
    answers = {m: m.replay.judgement.check_merge(pr, c.head, c.repo) for m, c in checks.items()}
    notes = team.limits()
    for each, check in checks.items():
        _require_tried(each, answers)
        foreign = each.replay.judgement.unjudged_around(_loops_outside(each, answers))
        own = dict.fromkeys([*check.not_judged, *count_unjudged(foreign)])
        notes += [f"{each.member.name}: {note}" for note in own]
    objections = objections_in(answers, first.head)
    approvers = [answer.approval.reviewer for answer in answers.values() if answer.approval]
    if not (objections or approvers or team.errors):
        objections.append(Objection(NO_APPROVAL.id, first.reasons[0]))
    hints = [hint for c in checks.values() if c.rules for hint in c.reasons[len(c.rules) :]]
    afterwords = list(dict.fromkeys(hints)) if objections else []
    afterwords += [about(name, error) for name, error in team.errors]
    if require and not team.errors:
        objections += _unmet(checks, require, notes)
    reasons = [objection.reason for objection in objections] + afterwords
    return {
        "ok": not reasons,
        "pr": pr,
        "repo": first.repo,
        "head": first.head,
        "approved_by": None if reasons else approvers[0],
        "streams": [stream for check in checks.values() for stream in check.streams],
        "rules": [objection.rule for objection in objections],
        "reasons": reasons,
        "integrity": team.integrity(notes),
        "ledgers": [
            seen | {"streams": check.streams}
            for seen, check in zip(team.seen(), checks.values(), strict=True)
        ],
    }


def objections_in(answers: Answers, head: str) -> list[Objection]:
    """Only how things stand is compared, since two ledgers do not tell what came first."""
    return [
        Objection(rule, f"in the ledger of {each.member.name}, {reason}")
        for each in answers
        for rule, reason in _objections(each, answers, head)
    ]


def _objections(each: MemberHistory, answers: Answers, head: str) -> Iterator[Objection]:
    answer, elsewhere = answers[each], _loops_outside(each, answers)
    for objection in answer.objections:
        if objection.rule != NO_APPROVAL:  # Another ledger may hold one.
            yield Objection(objection.rule.id, objection.message)
    # A name is taken for the same party in every ledger.
    authors = _authors_of(elsewhere) - _authors_of(answer.loops)
    for loop in answer.loops:
        last = loop.standings[-1]
        if last.approved_head == head and last.reviewer in authors:
            reason = f"was approved by {last.reviewer}, an author of this PR in another ledger"
            yield Objection(APPROVED_BY_AUTHOR.id, f"{loop.stream} {reason}")
    named = {(o.cause.stream, o.cause.seq, o.cause.rule) for o in answer.objections if o.cause}
    for loop in elsewhere:
        for problem in each.replay.judgement.problems_around(loop):
            if problem.fails and (key := (problem.stream, problem.seq, problem.rule)) not in named:
                named.add(key)
                where = f"entry {problem.seq} of {problem.stream}"
                reason = f"{where} breaks {problem.rule}: {problem.message}"
                yield Objection(VIOLATION_STANDS.id, reason)


def _loops_outside(here: MemberHistory, answers: Answers) -> list[LoopFact]:
    loops = (
        loop for there, answer in answers.items() if there is not here for loop in answer.loops
    )
    return [loop for loop in loops if loop.pr is not None]


def _authors_of(loops: list[LoopFact]) -> set[str | None]:
    return {standing.author for loop in loops for standing in loop.standings}


def _require_tried(each: MemberHistory, answers: Answers) -> None:
    """A ledger that has no part in the pull request need not have adopted the file."""
    if each.is_untried:
        branches = {name for a in answers.values() for loop in a.loops for name in loop.branches}
        work = each.replay.judgement.facts(OnBranch)
        if answers[each].loops or any(fact.branch in branches for fact in work):
            raise cannot_try(each.member.name, "Adopt that file there and push again")


def _unmet(
    checks: dict[MemberHistory, MergeCheck], require: Sequence[str], notes: list[str]
) -> Iterator[Objection]:
    """A pass in any ledger will do, unless it failed in another: that may have been later."""
    head = next(iter(checks.values())).head
    named = (content_on_record(each.replay.judgement, check) for each, check in checks.items())
    content = content_of(head) or next(filter(None, named), None)
    for requirement in dict.fromkeys(require):
        findings = {
            each.member.name: requirements.judge(
                requirement, head, content, each.replay.judgement.facts(SessionFact)
            )
            for each in checks
        }
        name = max(findings, key=lambda n: (findings[n].has_failed, findings[n].is_met))
        is_met, message, has_failed = findings[name]
        if has_failed:
            yield Objection(requirements.UNMET, f"in the ledger of {name}, {message}")
        elif not is_met:
            yield Objection(requirements.UNMET, message or "")
        elif message:
            notes.append(f"{name}: {message}")
