"""The resident writer: a whole served process against bare Python, and its rate under load."""

import json
import os
import selectors
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path

from eventsourcing.persistence import StoredEvent
from eventsourcing.sqlite import SQLiteApplicationRecorder, SQLiteDatastore

from bench.floors import skill_call
from bench.harness import LEDGER, ROUNDS, Result, Scratch, interleaved, scaled, seconds_of
from ledger.chain import Chain
from loop_ledger.commands.record import client, wire

CLIENTS = 16
DATA = json.dumps(skill_call(1), separators=(",", ":"))


def measure(folder: Path) -> Iterator[Result]:
    scratch = Scratch(folder / "serving")
    with server(scratch):
        yield from _whole_processes(scratch)
        yield _rate(scratch)


@contextmanager
def server(scratch: Scratch) -> Iterator[None]:
    with subprocess.Popen([LEDGER, "serve"], env=scratch.env, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout and process.stdout.readline(), "the server did not start"
            yield
        finally:
            process.terminate()


def _whole_processes(scratch: Scratch) -> Iterator[Result]:
    payload = scratch.path / "payload.json"
    calls = count()
    rounds = ROUNDS or max(30, scaled(200))

    def hook(event: str, number: int) -> float:
        call = {
            "session_id": "bench",
            "hook_event_name": event,
            "cwd": str(scratch.path),
            "tool_name": "Bash",
            "tool_use_id": f"call-{number}",
            "tool_input": {"command": "pytest -q tests/test_auth.py"},
            "tool_response": {"stdout": "tests/test_auth.py::test_token PASSED\n" * 50},
        }
        payload.write_text(json.dumps(call))
        return scratch.ledger("hook", "claude-code", "--serve", stdin=payload)

    def both_hooks() -> float:
        number = next(calls)
        return (hook("PreToolUse", number) + hook("PostToolUse", number)) / 2

    make_repository(scratch)
    emit = ("emit", "skill.call", "--stream", "bench", "--as", "alice", "--data", DATA)
    before = _size(scratch)
    times = interleaved(
        rounds,
        bare=lambda: scratch.python("pass"),
        emit=lambda: scratch.ledger(*emit),
        hook=both_hooks,
    )
    assert _size(scratch) == before + 3 * rounds, "a hook exits 0 even if it records nothing"
    with Chain(str(scratch.folder)) as chain:
        assert json.loads(chain.reader.stream("session/bench")[-1].data)["git"]["changed"] == []
    for name, what, target in (("emit", "", 2), ("hook", " with git observed", 3)):
        detail = f"{times[name] * 1000:.1f} ms against {times['bare'] * 1000:.1f} ms"
        title = f"served `ledger {name}`{what}, as a multiple of `python -c pass`"
        yield Result(title, times[name] / times["bare"], detail, at_most=target)


def make_repository(scratch: Scratch, files: int = 500) -> None:
    """Make one with one file edited and one untracked. Files after 500 lie in folders of 30."""
    for number in range(files):
        path = scratch.path / (f"src/{number // 30}" if number >= 500 else "") / f"{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"NUMBER = {number % 500}\n")
        os.utime(path, (1e9, 1e9))  # Or git would read them all each time.
    (scratch.path / ".gitignore").write_text("payload.json\n")
    git = ("git", "-c", "user.name=Bench", "-c", "user.email=bench@example.com")
    for words in (("init", "-q"), ("add", "."), ("commit", "--no-gpg-sign", "-qm", "Start")):
        scratch.process(*git, *words)
    for name in ("0.py", "new.py"):
        (scratch.path / name).write_text("EDITED = True\n")


def _rate(scratch: Scratch) -> Result:
    each = max(100, scaled(500))
    before = _size(scratch)
    rounds = ROUNDS or 5
    recorder = SQLiteApplicationRecorder(
        SQLiteDatastore(str(scratch.path / "bare.db"), originator_id_type="text")
    )
    recorder.create_table()
    with recorder.datastore.transaction(commit=False) as cursor:
        cursor.execute("PRAGMA synchronous")
        assert cursor.fetchone()[0] == 2, "the bare recorder must sync each insert"
    versions = count(1)
    inserts = each * 4

    def insert_singly() -> None:
        for _ in range(inserts):
            recorder.insert_events([StoredEvent("bench", next(versions), "t", DATA.encode())])

    rates = interleaved(
        rounds,
        served=lambda: CLIENTS * each / seconds_of(partial(_load, str(scratch.folder), each)),
        bare=lambda: inserts / seconds_of(insert_singly),
    )
    assert _size(scratch) == before + rounds * CLIENTS * each
    detail = f"{rates['served']:,.0f} against {rates['bare']:,.0f} synced events a second"
    title = f"server with {CLIENTS} clients, as a multiple of a bare recorder's single inserts"
    return Result(title, rates["served"] / rates["bare"], detail, at_least=2)


def _load(folder: str, each: int) -> None:
    """Each client keeps its connection, and sends an event only once it has its last receipt.

    One process drives them all, so that they take no more than one core from the server.
    """
    left = {}
    with selectors.DefaultSelector() as selector:

        def send(connection: socket.socket) -> None:
            labels = (client.new_token(), "alice", "skill.call", f"load/{connection.fileno()}")
            fields = [b"emit", *map(str.encode, labels), None, None, DATA.encode()]
            connection.sendall(wire.pack([b"build", b"%d" % wire.BUILD, *fields]))

        for _ in range(CLIENTS):
            connection = socket.socket(socket.AF_UNIX)
            wire.at_socket(folder, connection.connect)
            selector.register(connection, selectors.EVENT_READ)
            left[connection] = each
            send(connection)
        while left:
            for key, _ in selector.select():
                connection = key.fileobj
                reply = connection.recv(4096)
                assert wire.unpack(reply)[0] == b"0", reply
                left[connection] -= 1
                if left[connection]:
                    send(connection)
                else:
                    del left[connection]
                    selector.unregister(connection)
                    connection.close()


def _size(scratch: Scratch) -> int:
    with Chain(str(scratch.folder)) as chain:
        return chain.reader.stored.size()
