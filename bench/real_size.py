"""The main benchmark: the readers on a ledger of hook events, against merely reading its bytes."""

import shutil
import subprocess
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

from bench.floors import reading_seconds
from bench.harness import Result, Scratch, interleaved, scaled
from bench.hook_mix import hook_ledger

COUNT = ("sql", "SELECT count(*) FROM events")
_PULLS = count(1)


def measure(folder: Path) -> Iterator[Result]:
    empty = Scratch(folder / "hooks-none")
    for size, most_for_replay in ((100_000, None), (400_000, 300)):
        ledger = hook_ledger(folder, scaled(size))
        at = f"{scaled(size):,} events"
        yield from against_the_floor(ledger, empty, 1, at)
        yield from _memory(ledger, most_for_replay, at)
        yield from _steps(ledger, empty, at)
        shutil.rmtree(ledger.path)


def against_the_floor(ledger: Scratch, empty: Scratch, rounds: int, at: str) -> Iterator[Result]:
    def without_start_up(*words: str) -> float:
        return ledger.ledger(*words, codes=(0, 1)) - empty.ledger(*words)

    def cold_build() -> float:
        ledger.forget_saved_state()
        return ledger.ledger(*COUNT)

    took = interleaved(
        rounds,
        floor=partial(reading_seconds, ledger.folder / "ledger.db"),
        verify=partial(without_start_up, "verify"),
        replay=partial(without_start_up, "replay"),
        build=cold_build,
    )
    for name, label, most in (
        ("verify", "`verify`", 1.5),
        ("replay", "`replay`", 5),
        ("build", "Cold SQL build", 10),
    ):
        detail = f"{took[name]:.2f} s against {took['floor']:.2f} s"
        yield Result(f"{label} / floor, {at}", took[name] / took["floor"], detail, at_most=most)


def _memory(ledger: Scratch, most_for_replay: int | None, at: str) -> Iterator[Result]:
    ledger.forget_saved_state()
    for label, words, most in (
        ("`replay`", ("replay",), most_for_replay),
        ("Cold SQL build", COUNT, 700),
        ("`log`", ("log",), 120),
        ("`export --parquet`", ("export", "--parquet", "parquet"), 700),
    ):
        yield Result(f"{label}, peak MB", ledger.peak_megabytes(*words), at, at_most=most)


def _steps(large: Scratch, small: Scratch, at: str) -> Iterator[Result]:
    """Each round takes a new pull request from its request to its merge."""
    steps = {
        "request": ("--to", "bob", "--repo", "acme/shop", "--as", "alice"),
        "status": (),
        "lgtm": ("--ran", "pytest -q", "--as", "bob"),
        "merge": ("--as", "owner"),
    }
    pulls = {}

    def take(ledger: Scratch, step: str) -> float:
        if step == "request":
            pulls[ledger.path] = str(next(_PULLS))
        return ledger.ledger("review", step, "--pr", pulls[ledger.path], *steps[step])

    for ledger in (large, small):
        _check_out(ledger)
    large.forget_saved_state()
    first = sum(take(large, step) for step in steps)
    sides = {"large": large, "small": small}
    took = interleaved(
        7,
        **{
            f"{step} {side}": partial(take, it, step)
            for side, it in sides.items()
            for step in steps
        },
    )
    for step in steps:
        slow = took[f"{step} large"]
        quick = took[f"{step} small"]
        detail = f"{slow * 1000:.0f} ms against {quick * 1000:.0f} ms"
        yield Result(f"`review {step}`, {at} / none", slow / quick, detail, at_most=1.25)
    yield Result("The first loop, with no saved state, in seconds", first, at)


def _check_out(ledger: Scratch) -> None:
    if not (ledger.path / ".git").exists():
        commit = (
            "git -c user.name=Dev -c user.email=dev@example.com commit -qm Change --allow-empty"
        )
        script = f"git init -qb main && {commit} && git switch -qc work && {commit}"
        subprocess.run(script, shell=True, cwd=ledger.path, check=True)
