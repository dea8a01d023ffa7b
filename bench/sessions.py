"""`ledger session` on a large ledger, against a ledger of one session. Saved state is warm."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.harness import Result, interleaved, scaled
from bench.hook_mix import EVENTS_A_SESSION, hook_ledger

_FIRST_SESSION = "c-1"


def measure(folder: Path) -> Iterator[Result]:
    events = max(scaled(50_000), EVENTS_A_SESSION)
    large = hook_ledger(folder, events)
    small = hook_ledger(folder, EVENTS_A_SESSION)
    large.forget_saved_state()
    first = large.ledger("session")
    small.ledger("session")
    for label, words in (("session", ["session"]), ("session ID", ["session", _FIRST_SESSION])):
        took = interleaved(
            7, large=partial(large.ledger, *words), small=partial(small.ledger, *words)
        )
        yield Result(
            f"`{label}`, {events:,} events / one session",
            took["large"] / took["small"],
            f"{took['large'] * 1000:.0f} ms against {took['small'] * 1000:.0f} ms",
            at_most=2,
        )
    yield Result(
        "The first `session`, with no saved state, in seconds", first, f"{events:,} events"
    )
