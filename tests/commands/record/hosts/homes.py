"""Copies of the captured home folders, small transcripts, and what an import made of them."""

import json
import shutil
from pathlib import Path

from ledger.chain import Chain
from ledger.format import jsondata
from loop_ledger.commands.sources.detection import import_path

CAPTURES = Path(__file__).parents[3] / "captures"
HOSTS = ("claude-code", "codex", "codex-code-mode", "gemini", "copilot")
AT = "2026-01-15T09:30:00.000Z"


def copy_capture(host, home=None, cwd="/home/dev/shop"):
    """Returns the main transcript."""
    home = home or Path.home()
    [source] = (CAPTURES / host).glob(".*")
    folder = Path(shutil.copytree(source, home / source.name, dirs_exist_ok=True))
    for file in folder.rglob("*.json*"):
        file.write_text(file.read_text().replace("/home/dev/shop", str(cwd)))
    return max(folder.rglob("*.jsonl"), key=lambda file: file.stat().st_size)


def write(name, *records):
    path = Path.home() / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def recorded(*types):
    """Each session event as its data, with `seq`, `type`, `stream` and `at` added."""
    with Chain() as chain:
        entries = chain.reader.entries(range(1, chain.reader.stored.size() + 1))
    return [
        jsondata.decode(entry.data or b"{}")
        | {"seq": h.seq, "type": h.type, "stream": h.stream, "at": h.occurred_at}
        for entry in entries
        if (h := entry.header).stream != "ledger" and (not types or h.type in types)
    ]


def results():
    return [event for event in recorded() if "tool" in event and "outcome" in event]


def tokens():
    names = ("input", "cache_read", "cache_write", "output")
    usage = recorded("session.usage")
    return {name: sum(event[f"{name}_tokens"] for event in usage) for name in names}


def added(path=None):
    report = import_path(str(path or Path.home()))
    assert report.notices == []
    return report.added
