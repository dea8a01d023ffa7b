"""Eight writers on PostgreSQL, against eight that make single inserts with the bare recorder."""

import multiprocessing
import time
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from uuid import uuid4

from eventsourcing.persistence import StoredEvent
from eventsourcing.postgres import PostgresApplicationRecorder, PostgresDatastore
from psycopg.conninfo import conninfo_to_dict

from bench.floors import skill_call
from bench.harness import Result, Scratch, interleaved
from ledger import Ledger
from tests.postgres import Server, find_programs

WRITERS = 8
SECONDS = 3


def measure(folder: Path) -> Iterator[Result]:
    if not find_programs():
        print("PostgreSQL is not installed, so its benchmark is skipped.")
        return
    with Server(durable=True) as server:
        ledger = Scratch(folder / "shared", "--db", server.new_database())
        for number in range(WRITERS):
            ledger.ledger("key", "add", f"writer{number}", "--role", "agent")
        bare = server.new_database()
        recorder = _recorder(bare)
        recorder.create_table()
        recorder.datastore.close()
        rates = interleaved(
            5, bare=lambda: _rate(_inserter, bare), ours=lambda: _rate(_emitter, str(ledger.folder))
        )
        ledger.ledger("verify")
    detail = f"{rates['ours']:,.0f} against {rates['bare']:,.0f} a second"
    ratio = rates["ours"] / rates["bare"]
    yield Result("PostgreSQL, 8 writers / bare recorder", ratio, detail, at_least=0.5)


def _recorder(url: str) -> PostgresApplicationRecorder:
    settings = {name: str(value) for name, value in conninfo_to_dict(url).items()}
    datastore = PostgresDatastore(**settings, password="", originator_id_type="text")
    return PostgresApplicationRecorder(datastore)


def _inserter(url: str, _number: int) -> Callable[[int], object]:
    recorder = _recorder(url)
    name = uuid4().hex
    state = bytes(800)
    return lambda n: recorder.insert_events([StoredEvent(name, n, "event", state)])


def _emitter(folder: str, number: int) -> Callable[[int], object]:
    ledger = Ledger.open(folder)
    name = f"writer{number}"
    return lambda n: ledger.emit("skill.call", stream=name, data=skill_call(n), actor=name)


def _work(prepare, place, number, start, results) -> None:
    write = prepare(place, number)
    write(0)
    start.wait()
    deadline = time.monotonic() + SECONDS
    for done in count(1):
        write(done)
        if time.monotonic() > deadline:
            results.put(done - 1)
            return


def _rate(prepare: Callable[[str, int], Callable[[int], object]], place: str) -> float:
    context = multiprocessing.get_context("fork")
    start = context.Barrier(WRITERS, timeout=60)
    results = context.Queue()
    workers = [
        context.Process(target=_work, args=(prepare, place, number, start, results))
        for number in range(WRITERS)
    ]
    for worker in workers:
        worker.start()
    total = sum(results.get(timeout=120) for _ in workers)
    for worker in workers:
        worker.join()
    return total / SECONDS
