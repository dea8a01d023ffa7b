"""A guarded hook with the starter, against a plain one, Python's start and `git status`."""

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
LARGE = 30_000  # Files.
STARTS = 3  # Of Python: the most that a hook may take in a small repository.
_PRINTED = "tests/test_auth.py::test_token PASSED\n" * 50 + "50 passed in 0.31s\n"


def measure(folder: Path) -> Iterator[Result]:
    yield from _in_a_long_session(_guarded_project(folder / "guard", 500))
    yield from _in_a_large_repository(_guarded_project(folder / "large", scaled(LARGE)))


def _guarded_project(path: Path, files: int) -> Scratch:
    scratch = Scratch(path)
    rules = path.with_suffix(".toml")
    rules.write_bytes(subprocess.check_output([LEDGER, "rules", "starter"]))
    scratch.ledger("rules", "adopt", str(rules), "--as", "owner")
    make_repository(scratch, files)
    return scratch


def _in_a_large_repository(scratch: Scratch) -> Iterator[Result]:
    session = _Session(scratch, "guarded", "--guard", calls=0)
    with server(scratch):
        session.check_that_it_guards()
        times = interleaved(
            max(10, scaled(30)),
            bare=lambda: scratch.python("pass"),
            status=lambda: scratch.process("git", "status"),
            before=session.before,
            after=session.after,
        )
    _check_that_it_never_gave_up(scratch)
    for moment in ("before", "after"):
        beyond = times[moment] - STARTS * times["bare"]
        detail = ", ".join(
            f"{name} {times[name] * 1000:.1f} ms" for name in (moment, "bare", "status")
        )
        title = (
            f"guarded hook {moment} a call, {LARGE:,} files: `git status` beyond {STARTS} starts"
        )
        yield Result(title, beyond / times["status"], detail, at_most=1)


def _in_a_long_session(scratch: Scratch) -> Iterator[Result]:
    plain = _Session(scratch, "plain")
    guarded = _Session(scratch, "guarded", "--guard")
    with server(scratch):
        guarded.check_that_it_guards()
        yield from _compare("served", max(30, scaled(60)), plain, guarded, at_most=1.5)
        yield from _against_pythons_start(scratch, guarded)
    yield from _compare("direct", 5, plain, guarded)
    _check_that_it_never_gave_up(scratch)


def _against_pythons_start(scratch: Scratch, guarded: "_Session") -> Iterator[Result]:
    times = interleaved(
        max(30, scaled(60)),
        bare=lambda: scratch.python("pass"),
        before=guarded.before,
        after=guarded.after,
    )
    for moment in ("before", "after"):
        detail = f"{times[moment] * 1000:.1f} ms against {times['bare'] * 1000:.1f} ms"
        title = f"served guarded hook {moment} a call, as a multiple of `python -c pass`"
        yield Result(title, times[moment] / times["bare"], detail, at_most=STARTS)


def _check_that_it_never_gave_up(scratch: Scratch) -> None:
    with Chain(str(scratch.folder)) as chain:
        entries = chain.reader.stream("session/guarded")
    types = {entry.header.type for entry in entries}
    assert not any(b'"unknown":' in entry.data for entry in entries), "git gave no answer"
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
    def __init__(self, scratch: Scratch, name: str, *flags: str, calls: int = CALLS) -> None:
        self._scratch = scratch
        self._name = name
        self._flags = flags
        self._numbers = count()
        self._call = {}
        drafts = []
        for number in range(calls):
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
        self._hook(self._payload("PreToolUse"))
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
