"""Finds the loop that a command means."""

from ledger.errors import InputError
from ledger.vocabulary.review import Requested
from loop_ledger.projections.audit.streams import StreamAudit
from loop_ledger.projections.loop.policy import identity_in, same_repo
from loop_ledger.projections.loop.state import FINAL, NONE, Loop
from loop_ledger.queries.audit.resumed import ResumedHistory
from loop_ledger.queries.audit.stream import Loaded
from loop_ledger.queries.git.pulls import Recorded

DEFAULT_PROJECT = "default"


def loop_of(audit: StreamAudit) -> Loop:
    loop: Loop | None = audit.states.get("loops")
    return loop or Loop(audit.stream, *identity_in(audit.stream))


def load_loops(history: ResumedHistory, name: str) -> list[Loaded]:
    """The loops under a subject or list, oldest first."""
    found = map(history.load, history.streams_under(name))
    return sorted(found, key=lambda loaded: loaded.events[0].seq)


def recorded_of(loops: list[Loaded]) -> list[Recorded]:
    """What `Naming` needs of each loop that names a repository."""
    recorded = []
    for loaded in loops:
        loop = loop_of(loaded.audit)
        asked = (e.read(Requested) for e in loaded.events if e.type == Requested.TYPE and e.raw)
        location = next((request.location for request in asked if request), None)
        if loop.repo:
            recorded.append(Recorded(loop.repo, [step.head for step in loop.timeline], location))
    return recorded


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
