"""What `ledger setup` adds to a hook: in a shared ledger, and in a project that has no ledger."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import count, islice
from pathlib import Path

from bench.harness import LEDGER, Result, Scratch, interleaved, scaled
from bench.hook_mix import hook_drafts
from bench.serving import make_repository, server
from ledger.chain import Chain
from loop_ledger.commands.record import background
from loop_ledger.commands.record.hosts import all_hosts

_ROUNDS = 10
_numbers = count()


def measure(folder: Path) -> Iterator[Result]:
    events = scaled(10_000)
    plain = _project(folder / "unshared", events)
    shared = _project(folder / "shared", events)
    remote = folder / "background.git"
    subprocess.run(["git", "init", "-q", "--bare", remote], check=True)
    subprocess.run(["git", "-C", shared.path, "config", "ledger.remote", remote], check=True)
    shared.ledger("setup", "--share", "--host", "claude-code")
    (elsewhere := folder / "no-ledger").mkdir()
    lags = []

    def end_a_shared_turn() -> float:
        seconds = _end_a_turn(shared.path, shared.env)
        started = time.perf_counter()
        while background.due_jobs(str(shared.folder)):
            time.sleep(0.02)
        lags.append(time.perf_counter() - started)
        return seconds

    outside = {name: value for name, value in plain.env.items() if name != "LEDGER_DIR"}
    with server(plain), server(shared):
        times = interleaved(
            _ROUNDS,
            plain=partial(_end_a_turn, plain.path, plain.env),
            shared=end_a_shared_turn,
            elsewhere=partial(_end_a_turn, elsewhere, outside),
            python=partial(_seconds, [sys.executable, "-c", "pass"], b"", folder, outside),
        )
    state = json.loads((shared.folder / "background/push.json").read_text())
    assert state["error"] is None and state["size"] > events, state
    for name, own, floor in (
        ("hook at a turn's end, shared / not shared", "shared", "plain"),
        ("hook in a project with no ledger / Python's start", "elsewhere", "python"),
    ):
        detail = f"{times[own] * 1000:.1f} ms against {times[floor] * 1000:.1f} ms"
        yield Result(name, times[own] / times[floor], detail)
    lag = sorted(lags)[len(lags) // 2]
    yield Result("seconds from a turn's end until it is pushed", lag, f"{events:,} entries")


def _project(path: Path, events: int) -> Scratch:
    scratch = Scratch(path)
    for host in all_hosts():  # `setup` would import the transcripts of whoever runs this.
        scratch.env[host.home_variable] = str(path.parent / host.name)
    with Chain(str(scratch.folder)) as chain:
        chain.append(list(islice(hook_drafts(), events)))
    make_repository(scratch)
    return scratch


def _end_a_turn(cwd: Path, env: dict[str, str]) -> float:
    payload = {"hook_event_name": "Stop", "session_id": "s", "cwd": os.fspath(cwd)}
    payload["last_assistant_message"] = f"Step {next(_numbers)} is done."
    command = [LEDGER, "hook", "claude-code", "--everywhere"]
    return _seconds(command, json.dumps(payload).encode(), cwd, env)


def _seconds(command: list[str], given: bytes, cwd: Path, env: dict[str, str]) -> float:
    started = time.perf_counter()
    subprocess.run(command, input=given, cwd=cwd, env=env, check=True)
    return time.perf_counter() - started
