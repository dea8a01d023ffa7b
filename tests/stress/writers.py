"""A crowd of writer processes that behave as a careful agent does: same id, try again."""

import json
import os
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import msgspec

from ledger import Ledger, StoreUnavailableError
from ledger.chain import Chain
from ledger.format import times
from ledger.verify.whole import verify_chain
from ledger.write import writer
from tests.processes import forked


def _write(number, environment, folder, notes, clock_jumps):
    os.environ.update(environment)
    receipts = os.open(notes / f"{number}.receipts", os.O_WRONLY | os.O_APPEND)
    done, ledger = len(read_receipts(notes / f"{number}.receipts")), None
    os.ftruncate(receipts, done * _WIDTH)
    while not (notes / "stop").exists():
        if clock_jumps:  # Back by a day at every event.
            moment = datetime.now(UTC) - timedelta(days=done)
            writer.now = lambda moment=moment: times.stored_form(moment)
        try:
            ledger = ledger or Ledger.open(folder)
            receipt = ledger.emit(
                "team.note",
                stream=f"s{done % 3}",
                actor=("alice", "bob")[number % 2],
                data={"padding": "x" * (done * 37 % 5000)},
                id=f"{number}-{done}",
            )
        except StoreUnavailableError:
            (notes / "unavailable").touch()
            time.sleep(0.05)
        else:
            os.write(receipts, msgspec.json.encode(receipt).ljust(_WIDTH))
            done += 1


_WIDTH = 256  # Fixed, so that a receipt torn by a kill is plain to see.


def read_receipts(path):
    content = path.read_bytes()
    return [json.loads(content[at - _WIDTH : at]) for at in range(_WIDTH, len(content) + 1, _WIDTH)]


def wait_until(condition, what):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)


class Crowd:
    def __init__(self, folder, notes, size, *, clock_jumps=False):
        self.folder, self.notes, self._clock_jumps = folder, notes, clock_jumps
        notes.mkdir()
        self.files = [notes / f"{number}.receipts" for number in range(size)]
        self._processes = {}

    def __enter__(self):
        for number, file in enumerate(self.files):
            file.touch()
            self._start(number)
        self.await_progress()
        return self

    def __exit__(self, failure, *_):
        (self.notes / "stop").touch()
        for process in self._processes.values():
            process.join(0 if failure else 120)
            process.kill()
        assert failure or {process.exitcode for process in self._processes.values()} == {0}

    def _start(self, number):
        arguments = (number, dict(os.environ), self.folder, self.notes, self._clock_jumps)
        self._processes[number] = forked(_write, arguments)
        self._processes[number].start()

    def kill(self, number):
        process = self._processes[number]
        assert process.is_alive()
        process.kill()
        process.join()
        self._start(number)

    def await_progress(self):
        """Every writer gets at least one more receipt."""
        before = {file: file.stat().st_size for file in self.files}
        wait_until(lambda: all(f.stat().st_size > size for f, size in before.items()), "progress")

    def await_refusal(self):
        (marker := self.notes / "unavailable").unlink(missing_ok=True)
        wait_until(marker.exists, "a writer to find the store unavailable")

    def check(self):
        """The chain verifies, and holds every receipt exactly once. Returns its entries."""
        entries = []
        with Chain(str(self.folder)) as chain:
            verify_chain(chain.reader.stored, collect=entries.extend).require_intact()
        assert set(Counter(entry.header.id for entry in entries).values()) == {1}
        for receipt in (receipt for file in self.files for receipt in read_receipts(file)):
            entry = entries[receipt["seq"] - 1]
            assert (entry.hash, entry.header.id) == (receipt["hash"], receipt["id"])
        return entries
