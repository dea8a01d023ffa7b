"""What one of Codex's items says of its call, and its way of counting tokens."""

from typing import Final
from urllib.parse import unquote

from ledger.vocabulary.tool_results import Result, exited, read_result
from loop_ledger.commands.sources.transcripts.reading import Tokens
from loop_ledger.commands.sources.transcripts.records import (
    Record,
    count_in,
    object_in,
    said_in,
    text_in,
    unpacked,
)

_NOT_RUN: Final = ("failed in sandbox", "error: ", "execution error", "failed to parse", "aborted")


def call_in(kind: str, item: Record) -> tuple[str, object]:
    if kind == "CommandExecution":
        return "exec_command", {"cmd": item.get("command")}
    if kind == "McpToolCall":
        return f"mcp__{item.get('server')}__{item.get('tool')}", item.get("arguments")
    lines = ["*** Begin Patch"]
    for path, change in object_in(item, "changes").items():
        lines.append(f"*** {change['type'].title()} File: {path}")
        if moved := text_in(change, "move_path"):
            lines.append(f"*** Move to: {moved}")
        if change["type"] == "add":
            lines += (f"+{line}" for line in said_in(change, "content").splitlines())
        lines += said_in(change, "unified_diff").splitlines()
    return "apply_patch", "\n".join([*lines, "*** End Patch"])


def result_in(kind: str, item: Record, printed: str) -> Result:
    if item.get("status") == "declined":
        return Result("denied")
    if kind == "CommandExecution":
        return exited(item.get("exit_code"), printed)
    has_failed = item.get("status") == "failed" or item.get("success") is False
    return Result("failed" if has_failed else "ok")


def tokens_in(usage: Record) -> Tokens:
    read = count_in(usage, "cached_input_tokens")
    written = count_in(usage, "cache_write_input_tokens")
    fresh = max(count_in(usage, "input_tokens") - read - written, 0)
    return Tokens(fresh, read, written, count_in(usage, "output_tokens"))


def output_in(item: Record) -> tuple[object, str | None]:
    """What the model was told of a call, and the error if the call never ran."""
    text = said_in(item, "output") or said_in(object_in(item, "output"), "content")
    output = unpacked(text)
    if isinstance(output, dict) and "exit_code" in object_in(output, "metadata"):
        output = {"exit_code": output["metadata"]["exit_code"], "output": output.get("output")}
    is_denied = bool(text) and read_result("codex", None, None, text).outcome == "denied"
    return output, text if is_denied or text.startswith(_NOT_RUN) else None


def folder_in(fields: Record, cwd: str | None) -> str | None:
    folder = text_in(fields, "workdir") or text_in(fields, "cwd") or ""
    if folder.startswith("file://"):
        return unquote(folder.removeprefix("file://"))
    if folder and cwd and not folder.startswith("/") and ":" not in folder:
        return f"{cwd}/{folder}"
    return folder or cwd
