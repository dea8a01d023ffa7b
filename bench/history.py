"""A team's history: importing its transcripts, and reading it when no command comes twice.

The transcripts are generated, unless BENCH_TRANSCRIPTS names a folder with Claude Code's.
`make bench` installs the peers. Where one is absent, its row is left out.
"""

import shutil
import sys
from collections.abc import Iterator
from functools import cache, partial
from itertools import count
from pathlib import Path

from bench import agentsview
from bench.harness import LEDGER, Result, Scratch, interleaved, scaled
from bench.hook_mix import hook_ledger
from bench.real_size import COUNT, against_the_floor
from bench.transcript_homes import large_home, small_home

_PROOF_OF_DONE = Path(LEDGER).with_name("proof-of-done")
_NUMBERS = count()


def measure(folder: Path) -> Iterator[Result]:
    home = large_home(folder)
    at = f"{sum(file.stat().st_size for file in home.rglob('*.jsonl')) / 1e6:.0f} MB of transcripts"
    yield _first_import(folder, at)
    yield _repeated_import(folder, at)
    yield from _replay(folder, at)
    yield from _memory(folder, at)
    events = scaled(40_000)
    empty = Scratch(folder / "no-history")
    yield from against_the_floor(hook_ledger(folder, events), empty, 3, f"{events:,} events")


@cache
def imported_ledger(home: Path) -> Scratch:
    scratch = Scratch(home.with_name(f"{home.name}-imported"))
    scratch.ledger("import", str(home))
    return scratch


def _first_import(folder: Path, at: str) -> Result:
    home = large_home(folder)

    def ours() -> float:
        scratch = Scratch(folder / f"first-import-{next(_NUMBERS)}")
        seconds = scratch.ledger("import", str(home))
        shutil.rmtree(scratch.path)
        return seconds

    if not agentsview.can_run():
        print("No comparison: it needs BENCH_AGENTSVIEW, and `unshare`.", file=sys.stderr)
        return Result("First import, in seconds", ours(), at)
    took = interleaved(3, ours=ours, peer=partial(agentsview.first_import_seconds, home))
    return _ratio(f"First import / `agentsview sync`, {at}", took["ours"], took["peer"], 1)


def _repeated_import(folder: Path, at: str) -> Result:
    def again(home: Path) -> float:
        return imported_ledger(home).ledger("import", str(home))

    took = interleaved(
        7, large=partial(again, large_home(folder)), small=partial(again, small_home(folder))
    )
    name = f"Import with nothing new, {at} / one small one"
    return _ratio(name, took["large"], took["small"], 2)


def _replay(folder: Path, at: str) -> Iterator[Result]:
    ledger = imported_ledger(large_home(folder))
    replay = partial(ledger.ledger, "replay", codes=(0, 1))
    took = interleaved(3, replay=replay, verify=partial(ledger.ledger, "verify"))
    yield _ratio(f"`replay` / `verify`, {at}", took["replay"], took["verify"], 2.5)
    if _PROOF_OF_DONE.exists():
        audit = (str(_PROOF_OF_DONE), "audit", str(large_home(folder) / ".claude/projects"))
        peer = ledger.process("env", f"HOME={ledger.path}", *audit)
        yield _ratio(f"`replay` / `proof-of-done audit`, {at}", took["replay"], peer, 1)


def _memory(folder: Path, at: str) -> Iterator[Result]:
    ledger = Scratch(folder / "memory")
    for label, words in (
        ("First import", ("import", str(large_home(folder)))),
        ("`replay`", ("replay",)),
        ("Cold SQL build", COUNT),
    ):
        ledger.forget_saved_state()
        yield Result(f"{label}, peak MB", ledger.peak_megabytes(*words), at, at_most=700)
    shutil.rmtree(ledger.path)


def _ratio(name: str, ours: float, other: float, at_most: float) -> Result:
    return Result(name, ours / other, f"{ours:.2f} s against {other:.2f} s", at_most=at_most)
