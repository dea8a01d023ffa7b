"""A cycle of 1,000 findings: read, gated, merged, matched with the cycle before, and decided."""

import random
import statistics
from collections.abc import Iterator
from pathlib import Path

from bench.harness import Result, Scratch, scaled, seconds_of
from ledger.vocabulary.cycle import CycleBoundary
from loop_ledger.commands.sources.archeflow.review import read_review
from loop_ledger.projections.cycle.consolidation import consolidate
from loop_ledger.projections.cycle.decision import advance, derive
from loop_ledger.projections.cycle.fold import verdict_of
from loop_ledger.projections.cycle.policy import REVIEWERS
from loop_ledger.projections.cycle.state import Cycle, CycleRecord, Run
from loop_ledger.projections.model.event import Event

FINDINGS = scaled(1000)
_ROUNDS = 5
_EVENT = Event(1, "run/bench", 1, CycleBoundary.TYPE, "runtime", "runtime", "", "", b"{}")

Reviews = dict[str, bytes]


def measure(folder: Path) -> Iterator[Result]:
    # With one file and category, every finding must be compared with every other.
    for name, files in (("over 100 files", 100), ("all in one file", 1)):
        cycles = [_reviews(number, files) for number in (1, 2)]
        seconds = statistics.median(_consolidating(*cycles) for _ in range(_ROUNDS))
        detail = f"second cycle, from the review files to the decision; median of {_ROUNDS}"
        yield Result(f"Consolidate {FINDINGS:,} findings, {name} (s)", seconds, detail, at_most=1)
    scratch = Scratch(folder / "consolidation")
    seconds = statistics.median(_acting(scratch, f"run-{n}") for n in range(_ROUNDS))
    detail = f"second cycle, the whole command with its writes; median of {_ROUNDS}"
    yield Result(f"`ledger act` on {FINDINGS:,} findings (s)", seconds, detail)


def _reviews(cycle: int, files: int) -> Reviews:
    """Half of the findings are the same in every cycle."""
    rows: dict[str, list[str]] = {role: [] for role in REVIEWERS}
    for number in range(FINDINGS):
        chance = random.Random(f"{number}/{cycle * (number % 2)}")
        words = " ".join(f"word{chance.randrange(3000)}" for _ in range(12))
        place = f"src/file{chance.randrange(files)}.py:{chance.randrange(1, 500)}"
        rows[chance.choice(REVIEWERS)].append(f"| {place} | WARNING | design | {words} | Mend it |")
    head = "| Location | Severity | Category | Description | Fix |\n|---|---|---|---|---|\n"
    return {
        f"check-{role}.md": (head + "\n".join(own) + "\n\nVerdict: REJECTED\n").encode()
        for role, own in rows.items()
    }


def _consolidating(first: Reviews, second: Reviews) -> float:
    run = Run(_EVENT.stream, "bench", _EVENT, _EVENT)

    def decide(files: Reviews) -> None:
        reviews = [read_review(Path(name), content) for name, content in files.items()]
        record = CycleRecord(
            {r.role: verdict_of(_EVENT, r.role, r.verdict, r.findings) for r in reviews}
        )
        findings = consolidate(run, record.verdicts.values(), as_archeflow=False)
        outcome = derive(run, record, findings)
        if len(outcome.findings) < 0.99 * FINDINGS:
            raise SystemExit(f"only {len(outcome.findings)} of {FINDINGS} findings were kept")
        advance(run, Cycle(len(run.cycles) + 1, _EVENT, CycleBoundary(), record, outcome))

    decide(first)
    return seconds_of(lambda: decide(second))


def _acting(scratch: Scratch, run_id: str) -> float:
    artifacts = scratch.path / ".archeflow" / "artifacts" / run_id
    artifacts.mkdir(parents=True)
    for cycle in (1, 2):
        for name, content in _reviews(cycle, 100).items():
            (artifacts / name).write_bytes(content)
        seconds = scratch.ledger("act", run_id)
    return seconds
