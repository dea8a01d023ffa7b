"""Scratch ledgers, interleaved timing, and results against their targets."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

LEDGER = str(Path(sys.executable).parent / "ledger")
# BENCH_SCALE=0.1 gives a quick look. The targets are set for the full size.
SCALE = float(os.environ.get("BENCH_SCALE", "1"))
# BENCH_ROUNDS=1 times each contender once, in place of the median of several rounds.
ROUNDS = int(os.environ.get("BENCH_ROUNDS", "0"))
Codes = tuple[int, ...]  # The exit codes that count as success.


def scaled(count: int) -> int:
    return max(1, int(count * SCALE))


@dataclass
class Result:
    name: str
    value: float
    detail: str  # The measurements behind the value.
    at_least: float | None = None
    at_most: float | None = None

    def __str__(self) -> str:
        if self.at_least is not None:
            target = f"at least {self.at_least:g}"
            met = self.value >= self.at_least
        elif self.at_most is not None:
            target = f"at most {self.at_most:g}"
            met = self.value <= self.at_most
        else:
            return f"| {self.name} | {self.value:.2f} | | {self.detail} |"
        target += "" if met else ": MISSED"
        return f"| {self.name} | {self.value:.2f} | {target} | {self.detail} |"


class Scratch:
    """A folder with a ledger and keys of its own. The agents alice and bob are granted."""

    def __init__(self, path: Path, *init_options: str) -> None:
        self.path = path
        self.folder = path / ".ledger"
        self.env = os.environ | {"LEDGER_DIR": str(self.folder)}
        path.mkdir(parents=True)
        self.ledger("init", *init_options)
        for name in ("alice", "bob"):
            self.ledger("key", "add", name, "--role", "agent")

    def ledger(self, *words: str, stdin: Path | None = None, codes: Codes = (0,)) -> float:
        return self.process(LEDGER, *words, stdin=stdin, codes=codes)

    def forget_saved_state(self) -> None:
        shutil.rmtree(self.folder / "cache", ignore_errors=True)
        for file in self.folder.glob("resume.db*"):
            file.unlink()

    def peak_megabytes(self, *words: str) -> float:
        """The most that the command and its workers held at once. A shared page counts once."""
        peak = 0
        with subprocess.Popen(
            [LEDGER, *words], stdout=subprocess.DEVNULL, cwd=self.path, env=self.env
        ) as process:
            while process.poll() is None:
                peak = max(peak, _kilobytes_of(str(process.pid)))
                time.sleep(0.02)
        if process.returncode not in (0, 1):
            raise SystemExit(f"{' '.join(words)} exited with {process.returncode}")
        return peak * 1024 / 1e6

    def python(self, source: str) -> float:
        return self.process(sys.executable, "-c", source)

    def process(self, *words: str, stdin: Path | None = None, codes: Codes = (0,)) -> float:
        """How many seconds it took."""
        with open(stdin or os.devnull, "rb") as source:
            started = time.perf_counter()
            code = subprocess.call(
                words, stdin=source, stdout=subprocess.DEVNULL, cwd=self.path, env=self.env
            )
            seconds = time.perf_counter() - started
        if code not in codes:
            raise SystemExit(f"{' '.join(words)} exited with {code}")
        return seconds


def _kilobytes_of(pid: str) -> int:
    try:
        own = Path(f"/proc/{pid}/smaps_rollup").read_text().partition("\nPss:")[2].split()[0]
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except (OSError, IndexError):  # It has just ended.
        return 0
    return int(own) + sum(map(_kilobytes_of, children))


def interleaved(rounds: int, **contenders: Callable[[], float]) -> dict[str, float]:
    """The median of what each contender returns. They take turns, so drift hits all alike."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS or rounds):
        for name, contender in contenders.items():
            samples[name].append(contender())
    return {name: statistics.median(values) for name, values in samples.items()}


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
