"""The query cache: a cold build against replay, and warm reports against bare DuckDB."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from bench.harness import ROUNDS, Result, Scratch, interleaved, scaled
from bench.mix import extend, mixed_ledger
from loop_ledger.queries.sql.catalog import all_reports

_FLOOR = "import duckdb; duckdb.connect()"
_WARM_ROUNDS = ROUNDS or 5


def measure(folder: Path) -> Iterator[Result]:
    for events, rounds in ((scaled(100_000), 7), (scaled(1_000_000), 3)):
        scratch = mixed_ledger(folder, events)
        yield _cold(scratch, events, rounds)
    yield from _warm(scratch, events)


def _cold(scratch: Scratch, events: int, rounds: int) -> Result:
    def build() -> float:
        scratch.forget_saved_state()
        return scratch.ledger("sql", "SELECT count(*) FROM events")

    took = interleaved(rounds, build=build, replay=lambda: scratch.ledger("replay", codes=(0, 1)))
    return Result(
        f"Cold cache build / replay, {events:,} events",
        took["build"] / took["replay"],
        f"{took['build']:.2f} s, {took['replay']:.2f} s",
        at_most=2,
    )


def _warm(scratch: Scratch, events: int) -> Iterator[Result]:
    """Each report meets 100 new events. The mean takes in the runs that rewrite the cache file."""
    reports = {name: [] for name, report in all_reports(print).items() if report.built_in}
    floors = []
    for _ in range(_WARM_ROUNDS):
        for name, samples in reports.items():
            extend(scratch, 100)
            samples.append(scratch.ledger("report", name))
            floors.append(scratch.python(_FLOOR))
    floor = statistics.median(floors)
    medians = {name: statistics.median(samples) for name, samples in reports.items()}
    slowest = max(medians, key=medians.__getitem__)
    everything = [seconds for samples in reports.values() for seconds in samples]
    for label, seconds in (
        ("summary", medians["summary"]),
        (f"the slowest report, {slowest}", medians[slowest]),
        (f"mean of all {len(everything)} runs", statistics.mean(everything)),
    ):
        name = f"Warm report / bare DuckDB, {events:,} events: {label}"
        yield Result(name, seconds / floor, f"{seconds:.3f} s, {floor:.3f} s", at_most=4)
