"""Against signet-auth, the fastest signed agent log that we found, and `oacp send --sign`.

signet-auth does not sync, so each of its events is followed by one fsync here.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from signet_auth import SigningAgent

from bench.chain import EMIT
from bench.floors import skill_call
from bench.harness import LEDGER, Result, Scratch, interleaved, scaled, seconds_of
from ledger import Ledger

OACP = str(Path(sys.executable).parent / "oacp")
SIGNET_PROCESS = """
import os, signet_auth
signet_auth.SigningAgent("alice", signet_dir={folder!r}).sign("lint", {data!r})
os.fsync(os.open({log!r}, os.O_RDONLY))
"""


class Signet:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.agent = SigningAgent.create("alice", owner="team", signet_dir=str(folder))
        self.agent.sign("lint", skill_call(0))
        [self.log] = folder.glob("audit/*.jsonl")

    def synced_rate(self, events: int) -> float:
        with self.log.open() as log:
            started = time.perf_counter()
            for number in range(events):
                self.agent.sign("lint", skill_call(number))
                os.fsync(log)
            return events / (time.perf_counter() - started)

    def verify(self) -> None:
        chain = self.agent.audit_verify_chain()
        signatures = self.agent.audit_verify_signatures()
        if not chain.valid or signatures.valid != chain.total_records:
            raise SystemExit("signet-auth refuses its own log")


def measure(folder: Path) -> Iterator[Result]:
    yield from _on_a_grown_log(folder)
    yield _on_a_new_log(folder)
    yield from _whole_processes(folder)


def _synced_rate(ledger: Ledger, events: int) -> float:
    started = time.perf_counter()
    for number in range(events):
        ledger.emit("skill.call", stream="run/7", data=skill_call(number), actor="alice")
    return events / (time.perf_counter() - started)


def _on_a_grown_log(folder: Path) -> Iterator[Result]:
    """In process. signet-auth appends more slowly as its log grows, which bounds the size."""
    signet = Signet(folder / "signet")
    events = 1
    deadline = time.monotonic() + scaled(60)
    while time.monotonic() < deadline:
        signet.agent.sign("lint", skill_call(events))
        events += 1
    with Ledger.open(Scratch(folder / "beside-signet").folder) as ledger:
        _synced_rate(ledger, events)
        verifying = interleaved(
            15,
            signet=lambda: events / seconds_of(signet.verify),
            ours=lambda: events / seconds_of(ledger.verify),
        )
        writing = interleaved(
            7, signet=lambda: signet.synced_rate(100), ours=lambda: _synced_rate(ledger, 100)
        )
    yield _against_signet(f"verify, at {events:,} events", verifying, 10)
    yield _against_signet(f"synced single events, at {events:,} events", writing, 1)


def _on_a_new_log(folder: Path, events: int = 500) -> Result:
    """Each round starts a new log, where signet-auth is at its fastest."""
    numbers = count()

    def ours() -> float:
        with Ledger.open(Scratch(folder / f"singles-{next(numbers)}").folder) as ledger:
            _synced_rate(ledger, 1)
            return _synced_rate(ledger, events)

    rates = interleaved(
        7, signet=lambda: Signet(folder / f"signet-{next(numbers)}").synced_rate(events), ours=ours
    )
    return _against_signet(f"synced single events, the first {events}", rates, 1)


def _against_signet(work: str, rates: dict[str, float], target: float) -> Result:
    detail = f"{rates['ours']:,.0f} against {rates['signet']:,.0f} a second"
    return Result(f"{work} / signet-auth", rates["ours"] / rates["signet"], detail, at_least=target)


def _whole_processes(folder: Path) -> Iterator[Result]:
    direct = Scratch(folder / "direct")
    served = Scratch(folder / "served")
    signet = Signet(folder / "signet-process")
    program = SIGNET_PROCESS.format(
        folder=str(signet.folder), data=skill_call(1), log=str(signet.log)
    )
    direct.env |= {"OACP_HOME": str(direct.path / "oacp"), "HOME": str(direct.path)}
    direct.process(OACP, "init", "bench", "--agents", "alice,bob")
    direct.process(OACP, "trust", "keygen", "--agent", "alice")
    send = ("send", "bench", "--from", "alice", "--to", "bob", "--type", "notification")
    send += ("--subject", "lint", "--body", EMIT[-1], "--sign")
    serve = [LEDGER, "serve"]
    with subprocess.Popen(
        serve, env=served.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as server:
        try:
            server.stdout.readline()  # It says so once it listens.
            times = interleaved(
                41,
                signet=lambda: direct.python(program),
                served=lambda: served.ledger(*EMIT),
                oacp=lambda: direct.process(OACP, *send),
                direct=lambda: direct.ledger(*EMIT),
            )
        finally:
            server.terminate()
    for peer, ours, label, target in (
        ("signet", "served", "signet-auth process / served `emit`", 2.5),
        ("signet", "direct", "signet-auth process / direct `emit`", None),
        ("oacp", "direct", "`oacp send --sign` / direct `emit`", 1),
    ):
        detail = f"{times[peer] * 1000:.0f} ms against {times[ours] * 1000:.0f} ms"
        yield Result(label, times[peer] / times[ours], detail, at_least=target)
