"""A guarded hook against a plain one, with the starter adopted, in a session of 2,000 calls."""

import json
import subprocess
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from bench.harness import LEDGER, Result, Scratch, interleaved, scaled
from bench.serving import make_repository, server
from ledger.chain import Chain
from loop_ledger.commands.masking.settings import Settings
from loop_ledger.commands.record.client import new_token
from loop_ledger.commands.record.hooks.conversation import observe
from loop_ledger.commands.record.hooks.payloads import HookCall
from loop_ledger.commands.record.hooks.recorder import draft_of

CALLS = 2000
_PRINTED = "tests/test_auth.py::test_token PASSED\n" * 50 + "50 passed in 0.31s\n"


def measure(folder: Path) -> Iterator[Result]:
    scratch = Scratch(folder / "guard")
    starter = subprocess.check_output([LEDGER, "rules", "starter"])
    rules = folder / "starter.toml"
    rules.write_bytes(starter)
    scratch.ledger("rules", "adopt", str(rules), "--as", "owner")
    make_repository(scratch)
    plain = _Session(scratch, "plain")
    guarded = _Session(scratch, "guarded", "--guard")
    with server(scratch):
        guarded.check_that_it_guards()
        yield from _compare("served", max(30, scaled(200)), plain, guarded, at_most=1.5)
    yield from _compare("direct", 5, plain, guarded)
    with Chain(str(scratch.folder)) as chain:
        types = {entry.header.type for entry in chain.reader.stream("session/guarded")}
    assert "session.guard.failed" not in types, "a guard that gives up is quick"


def _compare(
    way: str, rounds: int, plain: "_Session", guarded: "_Session", at_most: float | None = None
) -> Iterator[Result]:
    times = interleaved(
        rounds,
        plain_before=plain.before,
        plain_after=plain.after,
        plain_stop=plain.stop,
        guarded_before=guarded.before,
        guarded_after=guarded.after,
        guarded_stop=guarded.stop,
    )
    moments = {"before": "before a call", "after": "after it", "stop": "at a stop with a claim"}
    for moment, words in moments.items():
        own = times[f"guarded_{moment}"]
        floor = times[f"plain_{moment}"]
        detail = f"{own * 1000:.1f} ms against {floor * 1000:.1f} ms"
        yield Result(
            f"{way} guarded hook / plain hook, {words}", own / floor, detail, None, at_most
        )


class _Session:
    def __init__(self, scratch: Scratch, name: str, *flags: str) -> None:
        self._scratch = scratch
        self._name = name
        self._flags = flags
        self._numbers = count()
        self._call = {}
        drafts = []
        for number in range(CALLS):
            self._call = self._earlier_call(number)
            for payload in (self._payload("PreToolUse"), self._result()):
                source = HookCall("claude-code", None, new_token())
                seen = observe(payload, source, Settings(), may_look=False)
                drafts += [draft_of(each, "runtime", Settings()) for each in seen]
        with Chain(str(scratch.folder)) as chain:
            chain.append(drafts)

    def before(self) -> float:
        self._call = self._shell(f"cd . && pytest -q --seed {next(self._numbers)} 2>&1 | tail -60")
        return self._hook(self._payload("PreToolUse"))[0]

    def after(self) -> float:
        return self._hook(self._result())[0]

    def stop(self) -> float:
        self._call = {}
        seconds, answer = self._hook(self._payload("Stop", last_assistant_message="Tests pass."))
        assert not answer, answer
        return seconds

    def check_that_it_guards(self) -> None:
        self._call = self._shell("git push -f")
        assert b"no-force-push" in self._hook(self._payload("PreToolUse"))[1]
        self._call = self._shell("ruff check | tail")
        self._hook(self._payload("PostToolUse", tool_response={"stdout": "Found 1 error."}))
        self._call = {}
        _, answer = self._hook(self._payload("Stop", last_assistant_message="Lint passes."))
        assert b"block" in answer

    def _earlier_call(self, number: int) -> dict[str, object]:
        if number % 4 == 0:
            return self._shell(f"pytest -q tests/test_{number}.py")
        if number % 4 == 1:
            return self._shell(f"grep -rn 'name_{number}' . | head -20")
        given = {"file_path": str(self._scratch.path / f"{number % 500}.py")}
        return self._tool("Read" if number % 4 == 2 else "Edit", given)

    def _shell(self, command: str) -> dict[str, object]:
        return self._tool("Bash", {"command": command})

    def _tool(self, tool: str, given: dict[str, str]) -> dict[str, object]:
        return {"tool_name": tool, "tool_input": given, "tool_use_id": f"t-{next(self._numbers)}"}

    def _result(self) -> bytes:
        return self._payload("PostToolUse", tool_response={"stdout": _PRINTED})

    def _payload(self, event: str, **fields: object) -> bytes:
        named = {"session_id": self._name, "hook_event_name": event, "cwd": str(self._scratch.path)}
        return json.dumps(named | self._call | fields).encode()

    def _hook(self, payload: bytes) -> tuple[float, bytes]:
        words = [LEDGER, "hook", "claude-code", *self._flags]
        started = time.perf_counter()
        answer = subprocess.check_output(words, input=payload, env=self._scratch.env)
        return time.perf_counter() - started, answer
