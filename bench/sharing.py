"""A push of 100 hook events behind 100,000, and CI's check against `verify` on the laptop."""

import resource
import shutil
import subprocess
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import msgspec

from bench.harness import LEDGER, Result, Scratch, interleaved, scaled
from bench.hook_mix import EVENTS_A_SESSION, hook_drafts
from ledger.chain import Chain
from ledger.write.drafts import Draft


def measure(folder: Path) -> Iterator[Result]:
    events = max(scaled(100_000), 6 * EVENTS_A_SESSION)  # The first loop follows five sessions.
    laptop = Scratch(folder / "sharing")
    remote = folder / "sharing.git"
    subprocess.run(["git", "init", "-q", "--bare", remote], check=True)
    # So that the remote grows by what it was sent, and a base for each delta.
    subprocess.run(["git", "-C", remote, "config", "receive.unpackLimit", "1"], check=True)
    drafts = hook_drafts()
    _append(laptop, islice(drafts, events))
    first = laptop.ledger("push", str(remote))
    before = _bytes_in(remote)
    _append(laptop, islice(drafts, 100))
    again = laptop.ledger("push", str(remote))
    sent = _bytes_in(remote) - before
    detail = f"{again:.1f} s; the first {events:,} took {before / 1e6:.1f} MB and {first:.1f} s"
    yield Result("A push of 100 hook events, MB", sent / 1e6, detail, at_most=1)

    line = subprocess.check_output([LEDGER, "push", remote], env=laptop.env).splitlines()[-1]
    team = folder / "team.toml"
    team.write_bytes(b"[ledgers]\n" + line)
    question = ("review", "check", "--remote", str(remote), "--team", str(team), *_approved())
    runs = {"check": partial(laptop.ledger, *question), "verify": partial(laptop.ledger, "verify")}
    for clock, timed in (("time", lambda run: run()), ("CPU time", _cpu)):
        took = interleaved(3, **{name: partial(timed, run) for name, run in runs.items()})
        name = f"`review check --remote` / `verify`, {clock}"
        detail = f"{took['check']:.2f} s, with git at both ends, against {took['verify']:.2f} s"
        yield Result(name, took["check"] / took["verify"], detail, at_most=1)
    shutil.rmtree(laptop.path)


def _approved() -> tuple[str, ...]:
    drafts = (draft for draft in hook_drafts() if draft.type == "review.requested")
    asked = msgspec.json.decode(next(drafts).data)
    return "--pr", str(asked["pr"]), "--head", asked["declared_head"], "--repo", asked["repo"]


def _cpu(work: partial[float]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    work()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _bytes_in(remote: Path) -> int:
    return sum(path.stat().st_size for path in remote.glob("objects/pack/*.pack"))


def _append(scratch: Scratch, drafts: Iterator[Draft]) -> None:
    with Chain(str(scratch.folder)) as chain:
        while chunk := list(islice(drafts, 1000)):
            chain.append(chunk)
