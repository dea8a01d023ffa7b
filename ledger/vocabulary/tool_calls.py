"""One shape for a tool call, from any host's tool name and input. `tool_results.py` has its end."""

import re
import shlex
from typing import Final

import msgspec

GUARD_MARK: Final = "[ledger guard]"  # All that the guard tells an agent starts so.
SHELL_TOOLS: Final = frozenset(
    {"Bash", "bash", "Shell", "shell", "run_shell_command", "exec_command", "shell_command"}
    | {"local_shell", "container.exec", "PowerShell", "powershell"}
)
_READ_TOOLS: Final = frozenset(
    {"Read", "NotebookRead", "Grep", "Glob", "LS", "view", "view_image", "grep", "rg", "glob"}
    | {"read_file", "read_many_files", "list_directory", "list_dir", "grep_files"}
    | {"grep_search", "search_file_content"}
)
_EDIT_TOOLS: Final = frozenset(
    {"Write", "Edit", "MultiEdit", "NotebookEdit", "apply_patch", "write_file", "replace"}
    | {"create", "edit", "str_replace", "insert", "str_replace_editor"}
)
_PATH_KEYS: Final = ("file_path", "absolute_path", "notebook_path", "path", "dir_path", "paths")
_PATCHED: Final = r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): ([^\r\n]+)"


class Call(msgspec.Struct, gc=False):
    kind: str
    command: str | None = None
    paths: list[str] = []


def read_call(tool: str | None, given: object) -> Call:
    arguments = given if isinstance(given, dict) else {}
    if tool in SHELL_TOOLS:
        return Call("shell", _command_in(arguments.get("command", arguments.get("cmd", given))))
    if tool == "apply_patch":
        texts = [text for text in (given, *arguments.values()) if isinstance(text, str)]
        paths = [path.strip() for text in texts for path in re.findall(_PATCHED, text)]
        return Call("edit", paths=list(dict.fromkeys(paths)))
    if tool in _READ_TOOLS or (tool in _EDIT_TOOLS and arguments.get("command") == "view"):
        return Call("read", paths=_paths_in(arguments))
    if tool in _EDIT_TOOLS:
        return Call("edit", paths=_paths_in(arguments))
    return Call("other")


def is_notice(text: str | None, agent_id: str | None) -> bool:
    """Whether a prompt is known to be no person's: a subagent's task, or the host's own message."""
    tags = ("<task-notification>", "<system_notification>", "<subagent_notification>")
    return bool(agent_id) or (text or "").lstrip().startswith(tags) or is_guards(text)


def is_guards(text: str | None) -> bool:
    """Gemini and Copilot pass on the reason of a stop hook as if a person had typed it."""
    return (text or "").lstrip().startswith(GUARD_MARK)


def _command_in(given: object) -> str | None:
    if isinstance(given, list) and all(isinstance(word, str) for word in given):
        is_wrapped = len(given) == 3 and given[0].endswith("sh") and given[1] in ("-c", "-lc")
        return str(given[2]) if is_wrapped else shlex.join(given)
    return given if isinstance(given, str) else None


def _paths_in(arguments: dict[str, object]) -> list[str]:
    named = next((arguments[key] for key in _PATH_KEYS if arguments.get(key)), None)
    return [p for p in (named if isinstance(named, list) else [named]) if isinstance(p, str)]
