"""Listing, showing and searching sessions in a team's history, against a ledger of one session."""

import json
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.harness import LEDGER, Result, Scratch, interleaved
from bench.history import imported_ledger
from bench.transcript_homes import large_home, small_home

_SEARCHES = {
    "a common word": "the",
    "an absent word": "walrus",
    "a rare phrase of common words": "it is not a file",
}


def measure(folder: Path) -> Iterator[Result]:
    large = imported_ledger(large_home(folder))
    small = imported_ledger(small_home(folder))
    large.forget_saved_state()
    yield Result("The first `session` after an import, in seconds", large.ledger("session"), "")
    yield Result("The first `search` after that, in seconds", large.ledger("search", "the"), "")
    questions = {
        "`session`": ["session"],
        "`session --file`": ["session", "--file", "README.md"],
        **{f"`search`, {name}": ["search", text] for name, text in _SEARCHES.items()},
    }
    contests = {label: (words, words) for label, words in questions.items()}
    contests["`session ID`"] = (["session", _median_id(large)], ["session", _median_id(small)])
    for label, (in_large, in_small) in contests.items():
        took = interleaved(
            5, large=partial(large.ledger, *in_large), small=partial(small.ledger, *in_small)
        )
        yield Result(
            f"{label}, the team's history / one session",
            took["large"] / took["small"],
            f"{took['large'] * 1000:.0f} ms against {took['small'] * 1000:.0f} ms",
            at_most=2,
        )
    large.forget_saved_state()
    yield Result(
        "The first `search`, peak MB", large.peak_megabytes("search", "e"), "", at_most=700
    )


def _median_id(ledger: Scratch) -> str:
    """The session in the middle, by its number of calls."""
    printed = subprocess.check_output([LEDGER, "session", "--json"], env=ledger.env)
    listed = sorted(json.loads(printed), key=lambda each: each["tool_calls"])
    return str(listed[len(listed) // 2]["id"])
