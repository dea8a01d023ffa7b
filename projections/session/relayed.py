"""Finds the command line that a tool other than the shell was given to run.

That may be an MCP server's terminal, text typed into a running shell, or Codex's JavaScript.
"""

import json
import posixpath
import re
import shlex
from contextlib import suppress
from typing import Any, Final

from loop_ledger.projections.host_formats import command_line, first_text, folder_named

# A program whose name is not known. A line that has it is counted as not read.
UNREAD: Final = "$UNREAD"

SEARCH_TOOLS: Final = frozenset(
    {"Grep", "grep", "rg", "grep_search", "search_file_content", "read_many_files"}
)
_TYPED: Final = {"write_stdin": "chars", "write_bash": "input", "write_powershell": "input"}
_SCRIPT_TOOLS: Final = ("exec", "js_repl")
_RUNS_CODE: Final = r"(?i)exec|eval|run|repl\b"

_STRING: Final = r""""(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'|`(?:\\.|[^`\\])*+`"""
_SCRIPT_PART: Final = (
    rf"(?s){_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)"
    r"|(?P<branch>\b(?:if|switch|catch|while|function)\b|=>|&&|\|\||\?(?!\.))"
    r"|\btools\.(?P<tool>exec_command|shell_command|shell|apply_patch|write_stdin)\b"
    rf"(?:\(\s*(?P<arguments>\{{(?:{_STRING}|[^{{}}\"'`])*+\}}))?"
)
_PROPERTY: Final = rf"""(?s)[{{,]\s*["']?(\w+)["']?\s*:\s*({_STRING})(?=\s*[,}}])"""


def relayed_line(tool: str | None, given: object) -> str | None:
    """Return the line for a call that is not a shell's own. None if it runs no command."""
    if tool in _SCRIPT_TOOLS and isinstance(given, str):
        return "\n".join(_lines_in_script(given)) or None
    if not isinstance(given, dict):
        return None
    if tool in SEARCH_TOOLS:
        return _search_as_cat(tool, given)
    if tool in _TYPED:
        return (
            first_text(given, _TYPED[tool]).replace("{enter}", "\n").strip("\x03\x04\r\n ") or None
        )
    if command := command_line(given.get("command", given.get("cmd"))):
        return _in_folder(command, given)
    runs_code = re.search(_RUNS_CODE, tool or "") and first_text(given, "code", "script")
    return UNREAD if runs_code else None


def _search_as_cat(tool: str | None, given: dict[str, Any]) -> str | None:
    """A search that prints lines reads the files that its glob names."""
    default_mode = "files_with_matches" if tool in ("Grep", "grep", "rg") else "content"
    named = given.get("glob") or given.get("include") or given.get("include_pattern")
    if not named or given.get("output_mode", default_mode) != "content":
        return None
    folder = first_text(given, "path", "dir_path")
    globs = named if isinstance(named, list) else str(named).split()
    paths = [posixpath.join(folder, str(glob)) for glob in globs if not str(glob).startswith("!")]
    return shlex.join(["cat", "--", *paths])


def _lines_in_script(script: str) -> list[str]:
    """Read the commands that JavaScript spells out, up to its first branch. Others are unread."""
    lines = []
    has_branched = False
    for part in re.finditer(_SCRIPT_PART, script):
        has_branched |= bool(part["branch"])
        if not part["tool"]:
            continue
        literals = re.findall(_PROPERTY, part["arguments"] or "")
        given = {name: _value_of(literal) for name, literal in literals}
        if given.get("chars") == "":  # It only asks after a running command.
            continue
        command = first_text(given, "cmd", "command", "chars")
        is_placed = "workdir" not in (part["arguments"] or "") or given.get("workdir")
        is_known = command and is_placed and not has_branched
        lines.append(_in_folder(command, given) if is_known else UNREAD)
    return lines


def _value_of(literal: str) -> str | None:
    """Return the text of a JavaScript string. None for a template that fills in values."""
    if literal.startswith("`") and "${" in literal:
        return None
    as_json = {'"': '\\"', "\\'": "'", "\\`": "`", "\\$": "$"}
    text = re.sub(r'\\.|"', lambda found: as_json.get(found[0], found[0]), literal[1:-1])
    with suppress(ValueError):
        return str(json.loads(f'"{text}"', strict=False))
    return None


def _in_folder(command: str, given: dict[str, Any]) -> str:
    return shlex.join(["env", "-C", folder_named(given) or ".", "bash", "-c", command])
