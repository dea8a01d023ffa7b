"""Importing 500 MB of transcripts, against `emit --batch` of the same events, in CPU time.

With `ccusage` on the PATH, its time for the same folder is shown too. It only sums tokens.
"""

import json
import os
import random
import resource
import shutil
import subprocess
import sysconfig
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from bench.harness import LEDGER, Result, Scratch, scaled

_CALLS_PER_SESSION = 150


def measure(folder: Path) -> Iterator[Result]:
    megabytes = scaled(500)
    home = folder / "transcripts"
    tenth = folder / "transcripts-tenth"
    tokens = write_home(home, megabytes * 1e6)
    write_home(tenth, megabytes * 1e5)
    imported = Scratch(folder / "imported")
    emitted = Scratch(folder / "emitted")
    peak: list[float] = []
    seconds = _cpu(lambda: peak.append(imported.peak_megabytes("import", str(home))))
    batch = folder / "batch.jsonl"
    events, counted = _write_batch(imported, batch)
    if counted != tokens:  # A quick import of the wrong thing must not pass.
        raise SystemExit(f"the import counted {counted} output tokens, not {tokens}")
    floor = _cpu(lambda: emitted.ledger("emit", "--batch", "--as", "importer", stdin=batch))
    again = _cpu(lambda: imported.ledger("import", str(home)))
    detail = f"{seconds:.1f} s and {floor:.1f} s for {events:,} events; {again:.1f} s to repeat"
    name = f"Importing {megabytes} MB of transcripts"
    yield Result(f"{name} / `emit --batch`", seconds / floor, detail, at_most=3)
    small = Scratch(folder / "imported-tenth").peak_megabytes("import", str(tenth))
    detail = f"{peak[0]:.0f} MB and {small:.0f} MB"
    yield Result(f"{name}, peak memory / a tenth of it", peak[0] / small, detail, at_most=1.5)
    if ccusage := shutil.which("ccusage"):
        env = {"PATH": os.environ["PATH"], "HOME": str(home)}
        words = [ccusage, "claude", "daily", "--offline", "--json"]
        said: list[bytes] = []
        peer = _cpu(lambda: said.append(subprocess.check_output(words, env=env)))
        theirs = json.loads(said[0])["totals"]["outputTokens"]
        detail = f"{peer:.1f} s; it counted {theirs:,} output tokens, and we {counted:,}"
        yield Result(f"{name} / `ccusage`", seconds / peer, detail)


def _cpu(work: Callable[[], object]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    work()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _write_batch(scratch: Scratch, path: Path) -> tuple[int, int]:
    """The ledger's events as input for `emit --batch`. Returns their number, and output tokens."""
    events = tokens = 0
    export = subprocess.Popen([LEDGER, "export"], env=scratch.env, stdout=subprocess.PIPE)
    with export, path.open("w") as batch:
        for entry in map(json.loads, export.stdout or ()):
            if (header := entry["header"])["stream"] != "ledger":
                event = {name: header[name] for name in ("type", "stream", "id")}
                event |= {"at": header["occurred_at"], "data": entry["data"]}
                batch.write(json.dumps(event, ensure_ascii=False, separators=(",", ":")) + "\n")
                events += 1
                tokens += entry["data"].get("output_tokens", 0)
    return events, tokens


def write_home(home: Path, size: float) -> int:
    """Claude Code's transcripts, with Python's own source as their text. Returns output tokens."""
    sources = sorted(Path(sysconfig.get_paths()["stdlib"]).glob("*.py"))
    corpus = "".join(path.read_text(errors="replace") for path in sources)
    chance = random.Random(15)
    written = 0
    tokens = 0
    while written < size:
        session = _Session(chance, corpus)
        path = home / ".claude/projects/-home-dev-shop" / f"{session.id}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        written += path.write_text(
            "".join(json.dumps(r, separators=(",", ":")) + "\n" for r in session.records())
        )
        tokens += session.output_tokens
    return tokens


class _Session:
    def __init__(self, chance: random.Random, corpus: str) -> None:
        self._chance = chance
        self._corpus = corpus
        self._at = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=chance.uniform(0, 300))
        self.id = self._new_id()
        self.output_tokens = 0

    def records(self) -> Iterator[dict[str, object]]:
        for number in range(_CALLS_PER_SESSION):
            if number % 15 == 0:
                yield self._record("user", {"content": self._text(50, 1000)})
            tool, given, output, shown = self._call()
            call = {"type": "tool_use", "id": self._new_id(), "name": tool, "input": given}
            usage = {"input_tokens": 9, "cache_read_input_tokens": 40_000, "output_tokens": 200}
            answer = {"id": self._new_id(), "model": "claude-sonnet-4-5", "usage": usage}
            self.output_tokens += usage["output_tokens"]
            thought = {"type": "thinking", "thinking": self._text(100, 2000)}
            for block in (thought, {"type": "text", "text": self._text(30, 500)}, call):
                record = self._record("assistant", answer | {"content": [block]})
                yield record | {"requestId": answer["id"]}
            result = {"type": "tool_result", "tool_use_id": call["id"], "content": shown}
            yield self._record("user", {"content": [result]}) | {"toolUseResult": output}

    def _call(self) -> tuple[str, object, object, str]:
        text = self._text(200, 30_000)
        path = "/home/dev/shop/cart.py"
        tool = self._chance.choice(("Bash", "Read", "Edit"))
        if tool == "Bash":
            return tool, {"command": "pytest -q"}, {"stdout": text, "stderr": ""}, text
        if tool == "Read":
            return tool, {"file_path": path}, {"file": {"filePath": path, "content": text}}, text
        old = self._text(50, 1500)
        new = self._text(50, 1500)
        patch = [{"lines": (old + new).splitlines()}]
        output = {
            "oldString": old,
            "newString": new,
            "originalFile": text,
            "structuredPatch": patch,
        }
        return tool, {"file_path": path, "old_string": old, "new_string": new}, output, "Updated."

    def _record(self, role: str, message: dict[str, object]) -> dict[str, object]:
        self._at += timedelta(seconds=2)
        return {
            "type": role,
            "uuid": self._new_id(),
            "sessionId": self.id,
            "timestamp": f"{self._at:%Y-%m-%dT%H:%M:%S}.000Z",
            "cwd": "/home/dev/shop",
            "gitBranch": "main",
            "version": "2.1.358",
            "message": {"role": role} | message,
        }

    def _text(self, least: int, most: int) -> str:
        size = int(least * (most / least) ** self._chance.random())
        start = self._chance.randrange(len(self._corpus) - size)
        return self._corpus[start : start + size]

    def _new_id(self) -> str:
        return str(uuid.UUID(int=self._chance.getrandbits(128)))
