"""What a payload leaves out, read from the end of a file that the host keeps."""

import json
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ledger.errors import InputError
from ledger.format.times import parse_time
from ledger.vocabulary.tool_results import Result, exited, read_result

_FIRST_LOOK = 256 << 10
_LAST_LOOK = 16 << 20
_OUTPUT_END = 128 << 10  # More than any setting keeps, so that it is recorded as a tail.


def codex_result(transcript: str | None, call_id: str, tool: str | None) -> Result | None:
    """How a call ended, if the transcript says so yet."""
    told = None
    for record in _records_with(transcript, call_id):
        payload = _object(record, "payload")
        item = _object(payload, "item")
        if item.get("id") == call_id and item.get("status") == "declined":
            return Result("denied")
        if item.get("id") == call_id and item.get("type") == "CommandExecution":
            printed = item.get("aggregated_output")
            return exited(item.get("exit_code"), printed if isinstance(printed, str) else "")
        if payload.get("call_id") == call_id and isinstance(text := payload.get("output"), str):
            result = read_result("codex", "exec_command" if tool == "Bash" else tool, text)
            if read_result("codex", None, None, text).outcome == "denied":
                return Result("denied", printed=text)
            told = result
        elif payload.get("call_id") == call_id:
            break  # The call itself: nothing before it is about it.
    return told


def copilot_reply(transcript: str | None, since: str, until: str) -> str | None:
    """The message with which the main agent ended a turn, if it is written yet."""
    for record in _records_with(transcript, '"assistant.message"'):
        if record.get("type") != "assistant.message" or record.get("agentId"):
            continue
        try:
            at = parse_time(str(record.get("timestamp")))
        except InputError:
            continue
        if at <= until:
            data = _object(record, "data")
            is_final = at >= since and not data.get("toolRequests")
            return text if is_final and isinstance(text := data.get("content"), str) else None
    return None


def whole_output_end(output: object) -> str | None:
    """Claude Code gives only the start of a long output, and names a file with all of it."""
    path = output.get("persistedOutputPath") if isinstance(output, dict) else None
    if not isinstance(path, str) or os.path.basename(os.path.dirname(path)) != "tool-results":
        return None
    return _end_of(path, _OUTPUT_END).decode(errors="replace") or None


def _records_with(path: str | None, word: str) -> Iterator[dict[str, Any]]:
    """Newest first. What is wanted is nearly always close to the end."""
    wanted, done = word.encode(errors="replace"), 0
    for size in (_FIRST_LOOK, _LAST_LOOK) if path else ():
        end = _end_of(str(path), size)
        # The first look began inside a line, which this one reads whole.
        for line in reversed(end[: len(end) - done].split(b"\n")):
            with suppress(ValueError, RecursionError):
                if wanted in line and isinstance(record := json.loads(line), dict):
                    yield record
        if len(end) < size:
            return
        done = len(end.partition(b"\n")[2])


def _end_of(path: str, size: int) -> bytes:
    with suppress(OSError, ValueError):
        if stat.S_ISREG((found := os.stat(path)).st_mode):
            with open(path, "rb") as file:
                file.seek(max(found.st_size - size, 0))
                return file.read(size)
    return b""


def _object(fields: dict[str, Any], name: str) -> dict[str, Any]:
    return value if isinstance(value := fields.get(name), dict) else {}
