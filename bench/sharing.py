"""A push of 100 hook events behind 100,000, and CI's check against `verify`, in CPU time."""

import os
import random
import resource
import shutil
import subprocess
import sysconfig
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, islice
from pathlib import Path

import msgspec

from bench.harness import LEDGER, Result, Scratch, interleaved, scaled
from ledger.chain import Chain
from ledger.write.drafts import Draft

_CALLS_PER_SESSION = 100
_COMMANDS = ("pytest -q", "git status", "git diff", "ruff check .", "rg token src", "make build")
_HEAD = "a" * 40


def measure(folder: Path) -> Iterator[Result]:
    events, laptop, remote = scaled(100_000), Scratch(folder / "sharing"), folder / "sharing.git"
    subprocess.run(["git", "init", "-q", "--bare", remote], check=True)
    # So that the remote's growth is what it was sent, and a base for each delta.
    subprocess.run(["git", "-C", remote, "config", "receive.unpackLimit", "1"], check=True)
    drafts = _hook_events()
    _append(laptop, islice(drafts, events))
    _approve(laptop)
    push = partial(laptop.ledger, "push", str(remote))
    first, before = _cpu(push), _bytes_in(remote)
    _append(laptop, islice(drafts, 100))
    again = _cpu(push)
    detail = f"{before / 1e6:.1f} MB for the first {events:,}"
    sent = (_bytes_in(remote) - before) / 1e6
    yield Result("A push of 100 hook events, MB", sent, detail, at_most=1)
    line = subprocess.check_output([LEDGER, "push", remote], env=laptop.env).splitlines()[-1]
    (team := folder / "team.toml").write_bytes(b"[ledgers]\n" + line)
    question = ("--pr", "7", "--head", _HEAD, "--repo", "acme/shop")

    def check() -> None:
        shutil.rmtree(keys := folder / "ci-keys", ignore_errors=True)
        words = [LEDGER, "review", "check", "--remote", str(remote), "--team", str(team), *question]
        env = os.environ | {"LEDGER_KEYS": str(keys)}
        subprocess.run(words, check=True, cwd=folder, env=env, stdout=subprocess.DEVNULL)

    verify = partial(_cpu, partial(laptop.ledger, "verify"))
    times = interleaved(3, check=partial(_cpu, check), verify=verify)
    detail = f"{times['check']:.2f} s, with git's work at both ends, and {times['verify']:.2f} s"
    ratio = times["check"] / times["verify"]
    yield Result("`review check --remote` / `verify`", ratio, detail, at_most=1)
    detail = f"{again:.2f} s; the first push took {first:.1f} s"
    yield Result("That push / `verify`", again / times["verify"], detail)


def _cpu(work: Callable[[], object]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    work()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _bytes_in(remote: Path) -> int:
    return sum(path.stat().st_size for path in remote.glob("objects/pack/*.pack"))


def _append(scratch: Scratch, drafts: Iterator[Draft]) -> None:
    with Chain(str(scratch.folder)) as chain:
        while chunk := list(islice(drafts, 5000)):
            chain.append(chunk)


def _approve(scratch: Scratch) -> None:
    request = {"to": "bob", "pr": 7, "repo": "acme/shop", "branch": "work", "declared_head": _HEAD}
    lgtm = {"to": "alice", "quality_gate_result": "pass", "merge_ready": True}
    for actor, kind, data in (
        ("alice", "review.requested", request | {"diff_summary": "A fix"}),
        ("bob", "review.lgtm", lgtm | {"validated_head": _HEAD}),
    ):
        place = ("--stream", "loop/shop/acme/shop/7", "--as", actor)
        scratch.ledger("emit", kind, *place, "--data", msgspec.json.encode(data).decode())


def _hook_events() -> Iterator[Draft]:
    """Sessions as Claude Code's hooks record them, with Python's own source as their text."""
    sources = sorted(Path(sysconfig.get_paths()["stdlib"]).glob("*.py"))
    corpus = "".join(path.read_text(errors="replace") for path in sources)
    dice = random.Random(18)

    def text(typical: float) -> str:
        start = dice.randrange(len(corpus) - 8000)
        return corpus[start : start + min(8000, int(typical * dice.lognormvariate(0, 1)))]

    for number in count():
        for kind, data in _session(dice, text):
            where = {"host": "claude-code", "cwd": "/shop", "person": "dana@example.com"}
            where |= {"repo": "acme/shop", "branch": f"fix-{number}"}
            stored = msgspec.json.encode(where | data)
            yield Draft(f"session.{kind}", f"session/{number:036}", "runtime", stored)


def _session(
    dice: random.Random, text: Callable[[float], str]
) -> Iterator[tuple[str, dict[str, object]]]:
    head, content = dice.randbytes(20).hex(), dice.randbytes(20).hex()
    yield "started", {}
    for number in range(_CALLS_PER_SESSION):
        if number % 10 == 0:
            yield "prompt", {"text": text(200)}
        path, command = f"/shop/src/part{dice.randrange(40)}.py", dice.choice(_COMMANDS)
        call: dict[str, object] = {"call_id": "toolu_" + dice.randbytes(12).hex()}
        git: dict[str, object] = {"top": "/shop", "head": head, "files": {"content": content}}
        after = git | {"changed": []}
        kind = dice.choice(("read", "read", "edit", "shell", "shell"))
        if kind == "shell":
            call |= {"tool": "Bash", "input": {"command": command}, "command": command, "git": git}
        elif kind == "read":
            call |= {"tool": "Read", "input": {"file_path": path}, "paths": [path]}
        else:
            edit = {"file_path": path, "old_string": text(200), "new_string": text(300)}
            call |= {"tool": "Edit", "input": edit, "paths": [path], "git": git}
            content = dice.randbytes(20).hex()
            after |= {"before": git["files"], "files": {"content": content}, "changed": [path[6:]]}
        yield "tool.requested", call | {"kind": kind}
        result = {"kind": kind, "outcome": "ok", "output": {"stdout": text(1200)}}
        yield "tool.finished", call | result | ({} if kind == "read" else {"git": after})
        if number % 10 == 9:
            yield "reply", {"text": text(500)}
    yield "ended", {}
