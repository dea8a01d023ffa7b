"""What one of Codex's completed items says of its call, and its way of counting tokens."""

from ledger.vocabulary.tool_results import Result, exited
from loop_ledger.commands.sources.transcripts.reading import Tokens
from loop_ledger.commands.sources.transcripts.records import (
    Record,
    count_in,
    object_in,
    said_in,
    text_in,
)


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
