"""Notices that an approved change was merged on the forge, where nothing recorded it."""

from contextlib import suppress

from ledger.errors import LedgerError
from loop_ledger.projections.loop.facts import LoopRecord
from loop_ledger.projections.loop.state import Loop
from loop_ledger.projections.model import subjects
from loop_ledger.queries.audit.history import History
from loop_ledger.queries.commits.listing import list_commits
from loop_ledger.queries.git.checkout import Checkout
from loop_ledger.queries.git.pulls import Pull


def merge_of(history: History, loop: Loop) -> str | None:
    """Find the commit with which an approved loop's change reached its base, as last fetched."""
    store = history.settle()
    brief = store.briefs.get(loop.stream)
    git = Checkout()
    if brief is None or loop.pr is None or not git.is_usable:
        return None
    steps = [step for fact in brief.facts if type(fact) is LoopRecord for step in fact.steps]
    request = next((step for step in reversed(steps) if step.base), None)
    if request is None or request.base_commit is None:
        return None
    with suppress(LedgerError):
        start = git.find(request.base_commit)
        base = Pull(git, loop.pr, loop.repo).base(request.base)
        if start and base and base[1] != start:
            # Their facts describe the branch's commits, which git may no longer have.
            makers = store.about([subjects.of_commit(loop.approved_head or "")])
            judgement = history.judge([brief, *makers])
            listing = list_commits({"": judgement}, f"{start}..{base[1]}", repo=loop.repo)
            return next((row.sha for row in listing.rows if row.loop == loop.stream), None)
    return None
