"""Finds loops in a ledger without verifying all of it. Each one found is then read and checked."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from ledger.chain import Chain
from ledger.errors import InputError
from ledger.format.entry import decode_header
from loop_ledger.commands.workflows.steps import Loaded, load_stream
from loop_ledger.projections.audit.streams import StreamAudit
from loop_ledger.projections.loop.policy import identity_in
from loop_ledger.projections.loop.state import FINAL, NONE, Loop

DEFAULT_PROJECT = "default"


def review_streams(chain: Chain) -> list[str]:
    """The streams whose headers claim to hold review events, oldest first."""
    streams: dict[str, None] = {}
    for page in chain.reader.stored.pages():
        for header, _, _ in page:
            if b'"type":"review.' in header:
                with suppress(ValueError):
                    streams[decode_header(header).stream] = None
    return list(streams)


def loop_of(audit: StreamAudit) -> Loop:
    loop: Loop | None = audit.states.get("loops")
    return loop or Loop(audit.stream, *identity_in(audit.stream))


def load_loops(chain: Chain, streams: Iterable[str], pr: int | None) -> Iterator[Loaded]:
    for name in streams:
        if pr is None or identity_in(name)[2] in (pr, None):
            loaded = load_stream(chain, name)
            if "loops" in loaded.audit.states and pr in (None, loop_of(loaded.audit).pr):
                yield loaded


def same_repo(named: str | None, wanted: str | None) -> bool:
    """Hosts ignore case. A loop that names no repository may be of any."""
    return named is None or wanted is None or named.casefold() == wanted.casefold()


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
