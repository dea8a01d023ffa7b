"""Home folders with Claude Code's transcripts: copies of real ones, or generated ones."""

import json
import os
import random
import shutil
import sysconfig
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

from bench.commands import any_command
from bench.harness import scaled
from loop_ledger.commands.sources.transcripts import Faults, transcripts_at

_CALLS_PER_SESSION = 150


@cache
def large_home(folder: Path) -> Path:
    """Up to 300 MB of the transcripts below BENCH_TRANSCRIPTS, or 300 MB of generated ones."""
    home = folder / "home"
    if real := os.environ.get("BENCH_TRANSCRIPTS"):
        _copy_real(Path(real).resolve(), home, scaled(300) * 1e6)
    else:
        write_home(home, scaled(300) * 1e6)
    return home


@cache
def small_home(folder: Path) -> Path:
    """One small transcript."""
    write_home(folder / "small-home", 1, calls=10)
    return folder / "small-home"


def _copy_real(source: Path, home: Path, size: float) -> None:
    """One host's alone, so that every peer reads the same files."""
    found = [each.path for each in transcripts_at(source, Faults()) if each.host == "claude-code"]
    if not found:
        raise SystemExit(f"{source} holds no transcript of Claude Code")
    random.Random(15).shuffle(found)
    for path in found:
        project = "-".join(path.parent.relative_to(source.parent).parts)
        copy = home / ".claude/projects" / project / path.name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
        size -= copy.stat().st_size
        if size <= 0:
            return


def write_home(home: Path, size: float, calls: int = _CALLS_PER_SESSION) -> None:
    """Generate transcripts, with Python's own source as their text."""
    sources = sorted(Path(sysconfig.get_paths()["stdlib"]).glob("*.py"))
    corpus = "".join(path.read_text(errors="replace") for path in sources)
    chance = random.Random(15)
    written = 0
    while written < size:
        session = _Session(chance, corpus)
        path = home / ".claude/projects/-home-dev-shop" / f"{session.id}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        written += path.write_text(
            "".join(json.dumps(r, separators=(",", ":")) + "\n" for r in session.records(calls))
        )


class _Session:
    def __init__(self, chance: random.Random, corpus: str) -> None:
        self._chance = chance
        self._corpus = corpus
        self._at = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=chance.uniform(0, 300))
        self.id = self._new_id()

    def records(self, calls: int) -> Iterator[dict[str, object]]:
        for number in range(calls):
            if number % 15 == 0:
                yield self._record("user", {"content": self._text(50, 1000)})
            tool, given, output, shown = self._call()
            call = {"type": "tool_use", "id": self._new_id(), "name": tool, "input": given}
            usage = {"input_tokens": 9, "cache_read_input_tokens": 40_000, "output_tokens": 200}
            answer = {"id": self._new_id(), "model": "claude-sonnet-4-5", "usage": usage}
            thought = {"type": "thinking", "thinking": self._text(100, 2000)}
            for block in (thought, {"type": "text", "text": self._text(30, 500)}, call):
                record = self._record("assistant", answer | {"content": [block]})
                yield record | {"requestId": answer["id"]}
            result = {"type": "tool_result", "tool_use_id": call["id"], "content": shown}
            yield self._record("user", {"content": [result]}) | {"toolUseResult": output}

    def _call(self) -> tuple[str, object, object, str]:
        text = self._text(200, 30_000)
        path = f"/home/dev/shop/src/module_{self._chance.randrange(300)}.py"
        tool = self._chance.choice(("Bash", "Read", "Edit"))
        if tool == "Bash":
            given = {"command": any_command(self._chance)}
            return tool, given, {"stdout": text, "stderr": ""}, text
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
