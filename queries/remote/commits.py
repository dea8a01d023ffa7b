"""`ledger commits` over a team: each ledger is held against git, and the rows are joined."""

import msgspec

from loop_ledger.projections.cross.team_gate import team_objections
from loop_ledger.projections.loop.facts import LoopFact
from loop_ledger.queries.commits.listing import Row, list_commits
from loop_ledger.queries.remote.gate import ask_member
from loop_ledger.queries.remote.member import MemberHistory
from loop_ledger.queries.remote.team import Team

_LINKS = ("commit", "tree", "patch", None)  # The surest first.
_RESULTS = ("failed", "passed", "unknown")  # A failure in one ledger may be the later run.


class TeamRow(Row, gc=False):
    ledgers: list[str] = []  # Those that have a record of it.


def list_team_commits(team: Team, revisions: str, since: str | None) -> list[Row]:
    team.require_intact()
    listings = []
    for each in team.members:
        rows = list_commits(each.replay.judgement, revisions, since=since)
        contested = _contested(team, each, {row.loop for row in rows})
        for row in rows:
            if row.loop in contested:
                row.loop = row.approved_by = None
        listings.append(rows)
    names = [each.member.name for each in team.members]
    return [_joined(names, rows) for rows in zip(*listings, strict=True)]


def _contested(team: Team, here: MemberHistory, streams: set[str | None]) -> set[str]:
    """Those of these loops whose approval the team's gate does not pass."""
    found = set()
    for loop in here.replay.judgement.facts(LoopFact):
        if loop.stream in streams and loop.pr and (head := loop.standings[-1].approved_head):
            answers = [ask_member(each, loop.pr, head, loop.repo) for each in team.members]
            if team_objections(answers, head):
                found.add(loop.stream)
    return found


def _joined(names: list[str], rows: tuple[Row, ...]) -> TeamRow:
    joined = TeamRow(*msgspec.structs.astuple(next((row for row in rows if row.loop), rows[0])))
    joined.sessions = sorted({stream for row in rows for stream in row.sessions})
    joined.matched_by = min((row.matched_by for row in rows), key=_LINKS.index)
    joined.tests = min((row.tests for row in rows), key=_RESULTS.index)
    joined.ledgers = [name for name, row in zip(names, rows, strict=True) if row.has_record]
    return joined
