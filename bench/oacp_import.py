"""Importing an OACP workspace: how long it takes, and whether that grows linearly."""

from collections.abc import Iterator
from pathlib import Path

from bench.harness import Result, Scratch, scaled
from bench.oacp_home import Home, two_round_loop


def measure(folder: Path) -> Iterator[Result]:
    full = scaled(2000)
    seconds = {loops: _import(folder / f"oacp-{loops}", loops) for loops in (full // 4 or 1, full)}
    (few, quick) = min(seconds.items())
    (many, slow) = max(seconds.items())
    detail = "signed and archived, each with its outbox copy; two in five have a packet"
    yield Result(f"OACP import of {5 * many:,} messages, seconds", slow, detail, at_most=15)
    yield Result(
        "OACP import, time per message against a quarter as many",
        (slow / many) / (quick / few),
        f"{5 * few:,} messages took {quick:.2f} s",
        at_most=1.25,
    )


def _import(folder: Path, loops: int) -> float:
    home = Home(folder / "oacp")
    for pr in range(1, loops + 1):
        two_round_loop(home, pr, box="inbox/archive")
    scratch = Scratch(folder / "project")
    seconds = scratch.ledger("import", str(home.path))
    # A quick import of the wrong thing must not pass.
    scratch.ledger("replay", "--strict")
    scratch.ledger("review", "check", "--pr", str(loops), "--head", "b" * 40)
    return seconds
