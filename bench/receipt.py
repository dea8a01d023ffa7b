"""`ledger receipt` for 20 commits on a large ledger, against a small one. Saved state is warm."""

import json
import os
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.harness import LEDGER, Result, Scratch, interleaved, scaled
from bench.hook_mix import hook_ledger

_COMMITS = 20
_GIT = "git -c user.name=Dev -c user.email=dev@example.com"


def measure(folder: Path) -> Iterator[Result]:
    events = scaled(100_000)
    large = hook_ledger(folder, events)
    small = Scratch(folder / "receipt-small")
    repositories = {}
    for name, ledger in (("large", large), ("small", small)):
        repositories[name] = _record_a_change(ledger, folder / f"receipt-of-{name}")
        _receipt(ledger, repositories[name])
    took = interleaved(
        7,
        large=partial(_receipt, large, repositories["large"]),
        small=partial(_receipt, small, repositories["small"]),
    )
    yield Result(
        f"`receipt` of {_COMMITS} commits, {events:,} events / a small ledger",
        took["large"] / took["small"],
        f"{took['large'] * 1000:.0f} ms against {took['small'] * 1000:.0f} ms",
        at_most=2,
    )


def _receipt(ledger: Scratch, repository: Path) -> float:
    return ledger.process("env", "-C", str(repository), LEDGER, "receipt", "--require", "record")


def _record_a_change(ledger: Scratch, repository: Path) -> Path:
    """An agent makes each commit, between real hooks."""
    repository.mkdir()

    def run(*words: str, given: object = None) -> None:
        text = json.dumps(given).encode()
        subprocess.run(words, cwd=repository, env=ledger.env, input=text, check=True)

    run(
        "sh",
        "-c",
        f"git init -qb main && {_GIT} commit -qm Start --allow-empty && git switch -qc work",
    )
    for number in range(_COMMITS):
        command = f"echo {number} > f{number}.py && git add . && {_GIT} commit -qm {number}"
        call = {"session_id": "change", "cwd": os.fspath(repository), "tool_name": "Bash"}
        call |= {"tool_use_id": f"call-{number}", "tool_input": {"command": command}}
        run(LEDGER, "hook", "claude-code", given=call | {"hook_event_name": "PreToolUse"})
        run("sh", "-c", command)
        run(LEDGER, "hook", "claude-code", given=call | {"hook_event_name": "PostToolUse"})
    return repository
