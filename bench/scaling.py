"""From 100,000 to 1,000,000 events: time per event, and peak memory."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.chain import EMIT
from bench.harness import Result, Scratch, interleaved, scaled
from bench.mix import mixed_ledger

WORK = {
    "`verify`": ("verify",),
    "`replay`": ("replay",),
    "cache build": ("sql", "SELECT count(*) FROM events"),
}


def measure(folder: Path) -> Iterator[Result]:
    few = scaled(100_000)
    many = scaled(1_000_000)
    small = mixed_ledger(folder, few)
    large = mixed_ledger(folder, many)
    took = {}
    for name, words in WORK.items():
        times = interleaved(
            3,
            small=partial(_cold_seconds, small, words),
            large=partial(_cold_seconds, large, words),
        )
        ratio = (times["large"] / many) / (times["small"] / few)
        detail = f"{times['large']:.1f} s against {times['small']:.2f} s"
        yield Result(f"{name}, per event, large / small", ratio, detail, at_most=1.2)
        took[name] = times["large"]
    replay = took["`replay`"]
    verify = took["`verify`"]
    detail = f"{replay:.1f} s against {verify:.1f} s"
    yield Result(f"`replay` / `verify`, {many:,} small events", replay / verify, detail, at_most=2)
    for name in ("verify", "checkpoint", "replay"):
        megabytes = large.peak_megabytes(name)
        yield Result(f"`{name}`, peak MB", megabytes, f"{many:,} events", at_most=300)
    times = interleaved(41, small=lambda: small.ledger(*EMIT), large=lambda: large.ledger(*EMIT))
    detail = f"{times['large'] * 1000:.0f} ms against {times['small'] * 1000:.0f} ms"
    # "Unchanged" gets 5%, which is about what two runs of the same command differ by.
    yield Result("one `emit`, large / small", times["large"] / times["small"], detail, at_most=1.05)


def _cold_seconds(ledger: Scratch, words: tuple[str, ...]) -> float:
    ledger.forget_saved_state()
    return ledger.ledger(*words, codes=(0, 1))
