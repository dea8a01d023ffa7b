"""`ledger commits` over a team: each ledger is held against git, and the rows are joined."""

from collections.abc import Mapping

import msgspec

from loop_ledger.projections.audit.judgement import Judgement
from loop_ledger.projections.cross.merge_gate import team_objections
from loop_ledger.projections.loop.facts import LoopFact
from loop_ledger.queries.audit.history import History
from loop_ledger.queries.commits.listing import Row, list_commits
from loop_ledger.queries.remote.gate import ask_member

_LINKS = ("commit", "tree", "patch", None)  # The surest first.
_RESULTS = ("failed", "passed", "unknown")  # A failure in one ledger may be the later run.


class TeamRow(Row, gc=False):
    ledgers: list[str] = []  # Those that have a record of it.


def list_team_commits(
    histories: Mapping[str | None, History], revisions: str, since: str | None
) -> list[Row]:
    judgements = {name or "": history.judgement for name, history in histories.items()}
    listings = []
    for judgement in judgements.values():
        rows = list_commits(judgement, revisions, since=since)
        contested = _contested(judgements, judgement, {row.loop for row in rows})
        for row in rows:
            if row.loop in contested:
                row.loop = row.approved_by = None
        listings.append(rows)
    return [_joined(list(judgements), rows) for rows in zip(*listings, strict=True)]


def _contested(team: dict[str, Judgement], here: Judgement, streams: set[str | None]) -> set[str]:
    """Returns those of these loops whose approval the team's gate does not pass."""
    found = set()
    for loop in here.facts(LoopFact):
        if loop.stream in streams and loop.pr and (head := loop.standings[-1].approved_head):
            answers = [ask_member(*member, loop.pr, head, loop.repo) for member in team.items()]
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
