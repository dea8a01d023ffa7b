"""What `ledger check` adds to a suite of 10,000 tests, in an agent's call."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench.harness import Result, Scratch, interleaved, scaled

_FILES = 1000
_CASE = '<testcase classname="tests.test_part_{0}.TestCart" name="test_total[{1}]" time="0.001" />'
# The suite only delivers its report, so that its own time does not drown what is added.
_SUITE = "cp ../suite.xml {report}"
_RULES = f'[[check]]\nname = "unit"\nkind = "tests"\nrun = "{_SUITE}"\n'


def measure(folder: Path) -> Iterator[Result]:
    tests = scaled(10_000)
    scratch = _project(folder / "checks" / "project", tests)
    call = {"session_id": "s", "cwd": str(scratch.path), "hook_event_name": "PreToolUse"}
    call |= {"tool_name": "Bash", "tool_use_id": "t"}
    payload = scratch.path.parent / "payload.json"
    payload.write_text(json.dumps(call | {"tool_input": {"command": "ledger check"}}))
    scratch.ledger("hook", "claude-code", stdin=payload)
    scratch.env["CLAUDE_CODE_SESSION_ID"] = "s"
    seconds = interleaved(
        15,
        python=lambda: scratch.python("pass"),
        alone=lambda: scratch.process("bash", "-c", _SUITE.replace("{report}", "../alone.xml")),
        checked=lambda: scratch.ledger("check"),
    )
    added = seconds["checked"] - seconds["alone"]
    detail = (
        f"{added * 1000:.0f} ms with {_FILES:,} files; Python {seconds['python'] * 1000:.1f} ms"
    )
    name = f"`ledger check` adds to {tests:,} tests, in starts of Python"
    yield Result(name, added / seconds["python"], detail, at_most=20)


def _project(path: Path, tests: int) -> Scratch:
    scratch = Scratch(path)
    cases = "".join(_CASE.format(number % 200, number) for number in range(tests))
    (path.parent / "suite.xml").write_text(
        f"<testsuites><testsuite>{cases}</testsuite></testsuites>"
    )
    (path / "ledger.toml").write_text(_RULES)
    (path / ".gitignore").write_text(".ledger/\n")
    for number in range(_FILES):
        (path / f"part_{number}.py").write_text(f"PART = {number}\n")
    author = ("-c", "user.name=Dev", "-c", "user.email=dev@example.com")
    for words in (("init", "-q"), ("add", "."), (*author, "commit", "-qm", "Start")):
        subprocess.run(["git", *words], cwd=path, env=os.environ, check=True)
    return scratch
