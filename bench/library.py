"""The Python library, beside plain `eventsourcing` on SQLite with the same events and syncs."""

import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Any
from uuid import UUID

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event
from eventsourcing.persistence import Tracking
from eventsourcing.popo import POPOTrackingRecorder
from eventsourcing.projection import Projection

from bench.floors import skill_call
from bench.harness import Result, interleaved, scaled
from ledger import Ledger

_PER_STREAM = 50
_PEAK = """
import sys
from bench.library import Counting, Ledger, POPOTrackingRecorder
Ledger.open(sys.argv[1]).project(Counting(POPOTrackingRecorder()))
print(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1])
"""


class Plain(Application[UUID]):
    log_section_size = 500  # As large as our pages. Its default of 10 is slower.


class Run(Aggregate):
    @event("SkillCalled")
    def call(self, data: dict[str, object]) -> None:
        pass


class Counting(Projection[POPOTrackingRecorder]):
    """It stores nothing, so that only the delivery is timed."""

    seen = 0

    def process_event(self, domain_event: Any, tracking: Tracking) -> None:
        self.seen += 1


def measure(folder: Path) -> Iterator[Result]:
    events = scaled(50_000)
    ledger = _ledger_of(folder / "library", events)
    plain = _plain_of(folder / "plain.db", events)
    yield from _compare(
        "`project` / notification log and mapper",
        events,
        1,
        ours=lambda: ledger.project(Counting(POPOTrackingRecorder())),
        theirs=lambda: _catch_up(plain, Plain.log_section_size),
    )
    yield from _compare(
        "`project` / the same, with its default page of 10",
        events,
        1,
        ours=lambda: ledger.project(Counting(POPOTrackingRecorder())),
        theirs=lambda: _catch_up(plain, Application.log_section_size),
    )
    yield from _single_writes(ledger, plain)
    yield from _following(ledger)
    larger = scaled(int(os.environ.get("BENCH_LIBRARY_EVENTS", 250_000)))
    _ledger_of(folder / "library-large", larger).close()
    small = _peak_megabytes(folder / "library")
    large = _peak_megabytes(folder / "library-large")
    detail = f"{large:.0f} MB for {larger:,} events against {small:.0f} MB for {events:,}"
    yield Result("`project` memory, more events / fewer", large / small, detail, at_most=1.25)


def _ledger_of(path: Path, events: int) -> Ledger:
    ledger = Ledger.create(path, actor="alice")
    ledger.add_key("alice", role="agent")
    for first in range(0, events, 10_000):
        ledger.emit_batch(
            {"type": "skill.call", "stream": f"run/{n // _PER_STREAM}", "data": skill_call(n)}
            for n in range(first, min(first + 10_000, events))
        )
    return ledger


def _plain_of(path: Path, events: int) -> Application[Any]:
    """Its defaults are ours: a write-ahead log, with a sync at each commit."""
    env = {"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": str(path)}
    plain: Application[Any] = Plain(env)
    with plain.recorder.datastore.transaction(commit=False) as cursor:  # type: ignore[attr-defined]
        cursor.execute("PRAGMA synchronous")
        assert cursor.fetchone()[0] == 2, "it must be FULL"
    for first in range(0, events, _PER_STREAM):
        run = Run()  # Its creation is an event too.
        for number in range(first + 1, min(first + _PER_STREAM, events)):
            run.call(skill_call(number))
        plain.save(run)
    return plain


def _catch_up(plain: Application[Any], page_size: int) -> None:
    process = Counting(POPOTrackingRecorder()).process_event
    start = 1
    while page := plain.notification_log.select(start, page_size):
        for notification in page:
            process(plain.mapper.to_domain_event(notification), Tracking("", notification.id))
        start = page[-1].id + 1


def _single_writes(ledger: Ledger, plain: Application[Any]) -> Iterator[Result]:
    writes = scaled(500)
    numbers = count()

    def emit() -> None:
        stream = f"single/{next(numbers)}"
        for number in range(writes):
            ledger.emit("skill.call", stream=stream, data=skill_call(number))

    def save() -> None:
        run = Run()
        for number in range(writes):
            run.call(skill_call(number))
            plain.save(run)

    yield from _compare("one `emit` / one `save`", writes, 0.5, ours=emit, theirs=save)


def _compare(
    name: str, events: int, target: float, **contenders: Callable[[], object]
) -> Iterator[Result]:
    """The target is for the clock. CPU time tells more on a busy machine, but leaves out syncs."""
    for label, clock in (("", time.perf_counter), (", by CPU time", time.process_time)):

        def rate(work: Callable[[], object], clock: Callable[[], float] = clock) -> float:
            started = clock()
            work()
            return events / (clock() - started)

        rates = interleaved(3, **{key: lambda w=work: rate(w) for key, work in contenders.items()})
        detail = f"{rates['ours']:,.0f} against {rates['theirs']:,.0f} a second"
        ratio = rates["ours"] / rates["theirs"]
        yield Result(name + label, ratio, detail, at_least=None if label else target)


def _following(ledger: Ledger) -> Iterator[Result]:
    arrived = threading.Semaphore(0)
    after = ledger.emit("team.note", stream="live").seq

    def follow() -> None:
        for _ in ledger.follow(after=after):
            arrived.release()

    follower = threading.Thread(target=follow)
    follower.start()
    delays = []
    for number in range(scaled(40) + 1):
        time.sleep(number % 10 / 190)  # So that events come at every moment between two looks.
        ledger.emit("team.note", stream="live")
        started = time.perf_counter()
        arrived.acquire()
        delays.append((time.perf_counter() - started) * 1000)
    del delays[0]  # The follower was starting.
    detail = f"the median of {len(delays)} is {statistics.median(delays):.0f} ms"
    yield Result("`follow`: the longest delay, in ms", max(delays), detail, at_most=100)

    seconds = scaled(3)
    used = time.process_time()
    time.sleep(seconds)
    share = (time.process_time() - used) / seconds * 100
    yield Result("`follow`: % of a core when idle", share, f"over {seconds} s", at_most=1)
    ledger.close()
    follower.join()


def _peak_megabytes(path: Path) -> float:
    peak = subprocess.check_output(
        [sys.executable, "-c", _PEAK, path], cwd=Path(__file__).parents[1]
    )
    return int(peak) * 1024 / 1e6
