"""Finds the loop that a command means."""

from ledger.errors import InputError
from loop_ledger.projections.audit.streams import StreamAudit
from loop_ledger.projections.loop.policy import identity_in, same_repo
from loop_ledger.projections.loop.state import FINAL, NONE, Loop
from loop_ledger.queries.audit.resumed import ResumedHistory
from loop_ledger.queries.audit.stream import Loaded

DEFAULT_PROJECT = "default"


def loop_of(audit: StreamAudit) -> Loop:
    loop: Loop | None = audit.states.get("loops")
    return loop or Loop(audit.stream, *identity_in(audit.stream))


def load_loops(history: ResumedHistory, name: str) -> list[Loaded]:
    """The loops under a subject or list, oldest first."""
    found = map(history.load, history.streams_under(name))
    return sorted(found, key=lambda loaded: loaded.events[0].seq)


def choose(loops: list[Loop], project: str | None, repo: str | None) -> Loop | None:
    """The one loop of a pull request that a command can mean."""
    fitting = [
        loop
        for loop in loops
        if loop.state != NONE and project in (None, loop.project) and same_repo(loop.repo, repo)
    ]
    if len({(loop.repo or "").casefold() for loop in fitting}) == 1:
        fitting = [loop for loop in fitting if loop.state not in FINAL] or fitting[-1:]
    if len(fitting) > 1:
        streams = ", ".join(loop.stream for loop in fitting)
        raise InputError(f"that could mean {streams}. Choose with --repo or --project.")
    return fitting[0] if fitting else None
