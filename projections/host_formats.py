"""Reads the tool calls, results and notices that events hold in their host's own words.

Events keep a tool's `input` and `output` as the host gave them, and the oldest keep nothing else of
a call. So replay must read the formats of Claude Code, Codex, Gemini and Copilot for good, and it
cannot import their modules in `commands/record/hosts/`. Those read the same formats from here.
Another host needs nothing here: its module gives each event a `kind` and an `outcome`.

No host's word for success is believed of a shell command: three of the four use it for any command
that ran. Where the status is not told, or was cut off, the outcome is `unknown`.
"""

import re
import shlex
from typing import Any, Final

import msgspec

# How the events of some hosts differ from the usual.
JOINS_REPLIES: Final = frozenset({"gemini"})  # A hook's reply holds all the text of a turn.
MAKES_UP_CALL_IDS: Final = frozenset({"gemini", "copilot"})  # So the transcript has other ids.
UNMARKED_STOP_HOOKS: Final = frozenset({"gemini", "copilot"})  # Their reason comes as a prompt.
REPORTS_TYPED_COMMANDS: Final = frozenset({"claude-code"})  # Beside the prompt, not in its place.

# What hosts put in the environment of an agent's command: its session's id, or else a mere sign.
SESSION_VARIABLES: Final = (
    "CLAUDE_CODE_SESSION_ID",
    "CODEX_SESSION_ID",
    "COPILOT_AGENT_SESSION_ID",
)
PRESENCE_VARIABLES: Final = {"gemini": "GEMINI_CLI"}

GUARD_MARK: Final = "[ledger guard]"  # All that the guard tells an agent starts so.
SUBAGENT_TOOL: Final = "invoke_agent"  # Gemini's. Its call stands for a subagent's start and stop.
PROCESS_LIST_TOOL: Final = "list_background_processes"  # Gemini's.
POLL_TOOLS: Final = ("TaskOutput", "BashOutput", "read_bash", "write_bash", "write_stdin")
SHELL_TOOLS: Final = frozenset(
    {"Bash", "bash", "Shell", "shell", "run_shell_command", "exec_command", "shell_command"}
    | {"local_shell", "container.exec", "PowerShell", "powershell", "Monitor"}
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
_FOLDER_KEYS: Final = ("workdir", "dir_path", "directory", "cwd")
_PATCHED: Final = r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): ([^\r\n]+)"
_ADDED: Final = r"(?m)^\*\*\* Add File: ([^\r\n]+)"
_NOTICE_TAGS: Final = ("<task-notification>", "<system_notification>", "<subagent_notification>")

_END: Final = 400  # A status lies within this many characters of the start or the end.
_DENIED: Final = (
    r"(?:Error: |<tool_use_error>)?(?:"
    r"(?:PreToolUse:\S+ hook|Hook PreToolUse:\S+ denied|Permission to use |Permission for this )"
    r"|Claude requested permissions|The user doesn't want to|User rejected tool use"
    r"|This (?:Bash )?command (?:requires approval|contains multiple operations)"
    r"|Tool execution (?:blocked|denied|for .* denied)|Denied by |denied\Z|rejected\Z"
    r"|(?:Command|Tool call) blocked by PreToolUse hook|(?:exec command|patch) rejected)"
)
_NOT_STARTED: Final = (
    r"<tool_use_error>|(?:Error: )?(?:Sibling tool call errored|Cancelled: |InputValidationError)"
    r"|\[Request interrupted by user for tool use\]|\[Operation Cancelled\]|cancelled\Z"
    r"|failed to parse function arguments"
)
_GEMINI_END: Final = (
    r"(?:\nExit Code: (?P<code>-?\d{1,10}|\(none\)))?(?:\nSignal: (?P<signal>[^\n]+))?"
    r"(?:\nBackground PIDs: [^\n]*)?"
    r"(?:\nProcess Group PGID: [^\n]*(?:\n</untrusted_context>)?|\n</untrusted_context>)\s*\Z"
)
_GEMINI_EXITED: Final = r"(?m)^- \[PID (\d+)\] EXITED: .*\(Exit Code: (-?\d{1,10})\)"
_COPILOT_END: Final = r"\n?<(?:shellId: (\S+) completed|exited) with exit code (-?\d{1,10})>\s*\Z"
_COPILOT_RUNNING: Final = (
    r"<command (?:started in (?:detached )?background with|with) shellId: ([^\s>.]+)[^>]*>\s*\Z"
)
_CODEX_STATUS: Final = (
    r"(?m)^(?:(?:Exit code:|Process exited with code) (-?\d{1,10})"
    r"|Process running with session ID (\d+))$"
)


class ToolCall(msgspec.Struct, gc=False):
    kind: str  # shell, read, edit or other
    command: str | None = None
    paths: list[str] = []


class ToolResult(msgspec.Struct, gc=False):
    outcome: str  # ok, failed, denied or unknown
    exit_code: int | None = None
    background: bool = False
    task_id: str | None = None
    printed: str = ""  # A shell command's output, without what the host put around it.


class TaskEnding(msgspec.Struct, gc=False):
    """The end of a background call, which is named by either id."""

    call_id: str | None
    task_id: str | None
    outcome: str
    exit_code: int | None = None
    printed: str = ""


def read_call(tool: str | None, given: object) -> ToolCall:
    """Say what kind of call this is, and which command or paths it names."""
    arguments = given if isinstance(given, dict) else {}
    if tool == "Monitor" and "command" not in arguments:  # It watches a socket.
        return ToolCall("other")
    if tool in SHELL_TOOLS:
        command = arguments.get("command", arguments.get("cmd", given))
        return ToolCall("shell", command_line(command))
    if tool == "apply_patch":
        texts = [text for text in (given, *arguments.values()) if isinstance(text, str)]
        paths = [path.strip() for text in texts for path in re.findall(_PATCHED, text)]
        return ToolCall("edit", paths=list(dict.fromkeys(paths)))
    if tool in _READ_TOOLS or (tool in _EDIT_TOOLS and arguments.get("command") == "view"):
        return ToolCall("read", paths=_paths_in(arguments))
    if tool in _EDIT_TOOLS:
        return ToolCall("edit", paths=_paths_in(arguments))
    return ToolCall("other")


def command_line(given: object) -> str | None:
    if isinstance(given, list) and all(isinstance(word, str) for word in given):
        is_wrapped = len(given) == 3 and given[0].endswith("sh") and given[1] in ("-c", "-lc")
        return str(given[2]) if is_wrapped else shlex.join(given)
    return given if isinstance(given, str) else None


def folder_named(given: object) -> str:
    """Return the folder in which a call's arguments say to run its command, or ""."""
    return first_text(given, *_FOLDER_KEYS) if isinstance(given, dict) else ""


def _paths_in(arguments: dict[str, object]) -> list[str]:
    named = next((arguments[key] for key in _PATH_KEYS if arguments.get(key)), None)
    paths = named if isinstance(named, list) else [named]
    return [path for path in paths if isinstance(path, str)]


def files_created(tool: str | None, given: object, output: object) -> list[str]:
    """Return the files that an edit says were new, as it names them."""
    arguments = given if isinstance(given, dict) else {}
    if tool == "apply_patch":
        texts = [text for text in (given, *arguments.values()) if isinstance(text, str)]
        return [path.strip() for text in texts for path in re.findall(_ADDED, text)]
    said = first_text(output, "type", "llmContent") if isinstance(output, dict) else output
    is_new = isinstance(said, str) and re.match("[Cc]reate|File created|Successfully created", said)
    return _paths_in(arguments) if is_new or tool == "create" else []


def read_result(
    host: str, tool: str | None, output: object, error: str | None = None
) -> ToolResult:
    """Say how a call ended. `error` is the host's text for a failure: an event's `reason`."""
    result = _read_shell(host, tool, output, error) if tool in SHELL_TOOLS else None
    if result and result.outcome != "unknown":
        return result
    if failure := error or failure_in(output):
        outcome = "denied" if is_denial(failure) else "failed"
        return ToolResult(outcome, printed=result.printed if result else "")
    if tool == "apply_patch" and isinstance(output, str):
        return ToolResult(read_codex_shell(output).outcome)
    return result or ToolResult("ok")


def is_denial(error: str) -> bool:
    """Whether a host's text for a failure says that the call was not allowed to run."""
    return re.match(_DENIED, error) is not None


def never_started(error: str | None) -> bool:
    """Whether a host's text for a failure says that it gave a call up before running it."""
    return re.match(_NOT_STARTED, error or "") is not None


def failure_in(output: object) -> str | None:
    """Find a failure that is reported inside an ordinary result."""
    if not isinstance(output, dict):
        return None
    if "llmContent" in output and output.get("error"):
        error = output["error"]
        message = error.get("message") if isinstance(error, dict) else error
        return message if isinstance(message, str) and message else "error"
    code = output.get("exit_code")
    if type(code) is int and code:
        return f"exit code {code}"
    result = output.get("resultType", output.get("result_type"))
    if result in ("failure", "denied", "rejected"):
        return str(result)
    return "error" if output.get("isError") is True else None


def exited(code: object, printed: str = "") -> ToolResult:
    """The result of a command with that exit code, which may be absent or no number."""
    if type(code) is not int or abs(code) >= 1 << 32:
        return ToolResult("unknown", printed=printed)
    return ToolResult("failed" if code else "ok", code, printed=printed)


def first_text(fields: dict[str, Any], *names: str) -> str:
    return next((fields[name] for name in names if isinstance(fields.get(name), str)), "")


def _read_shell(host: str, tool: str | None, output: object, error: str | None) -> ToolResult:
    if error and (found := re.match(r"(?:Error: )?Exit code (-?\d{1,10})(?:\n|\Z)", error)):
        return exited(int(found[1]), error[found.end() :])
    if isinstance(output, str):
        if host == "gemini":
            return _read_gemini_shell(output, None)
        if host == "copilot":
            return read_copilot_shell(output)
        if tool == "Bash":  # Codex's hooks call the tool so, and give its bare output.
            return ToolResult("unknown", printed=output)
        return read_codex_shell(output)
    if not isinstance(output, dict):
        return ToolResult("unknown", printed=error or "")
    if "exit_code" in output:
        printed = first_text(output, "aggregated_output", "output", "stdout")
        return exited(output["exit_code"], printed)
    if isinstance(output.get("metadata"), dict):
        return exited(output["metadata"].get("exit_code"), first_text(output, "output"))
    if "llmContent" in output:
        return _read_gemini_shell(first_text(output, "llmContent"), output.get("returnDisplay"))
    if task := first_text(output, "taskId"):  # Claude Code's Monitor.
        return ToolResult("unknown", background=True, task_id=task)
    if "stdout" in output and not error:
        return _read_claude_shell(output)
    return read_copilot_shell(copilot_text(output))


def copilot_text(output: dict[str, Any]) -> str:
    return first_text(output, "textResultForLlm", "text_result_for_llm", "content")


def _read_claude_shell(output: dict[str, Any]) -> ToolResult:
    streams = (first_text(output, "stdout"), first_text(output, "stderr"))
    printed = "\n".join(filter(None, streams))
    if task := first_text(output, "backgroundTaskId"):
        return ToolResult("unknown", background=True, task_id=task, printed=printed)
    if output.get("interrupted") is True:
        return ToolResult("failed", printed=printed)
    if meaning := first_text(output, "exitMeaning", "returnCodeInterpretation"):
        # The code is not 0, and yet the command did not fail, as when grep finds nothing.
        return ToolResult("ok", 1 if meaning == "no_match" else None, printed=printed)
    return exited(0, printed)


def _read_gemini_shell(text: str, shown: object) -> ToolResult:
    started = re.search(r"(?m)^Command .{0,40}background.{0,40}?PID: (\d+)", text[:_END])
    if started and "Output: " not in text[: started.start()]:
        return ToolResult("unknown", background=True, task_id=started[1])
    start = max(len(text) - _END, 0)
    printed = text.partition("Output: ")[2] or text
    end = re.search(_GEMINI_END, text[start:])
    if "Output: " not in text or not end:
        return ToolResult("unknown", printed=printed)
    body = text[: start + end.start()].partition("Output: ")[2]
    if end["signal"] not in (None, "(none)") or end["code"] == "(none)":
        return ToolResult("failed", printed=body)
    if end["code"] is None:
        return exited(0, body)
    # The command may have printed that line itself. What the user was shown has only its own.
    own = f"{body}\nExit Code: {end['code']}"
    if isinstance(shown, str) and shown.strip() == own.strip():
        return exited(0, own)
    return exited(int(end["code"]), body)


def read_copilot_shell(text: str) -> ToolResult:
    start = max(len(text) - _END, 0)
    if end := re.search(_COPILOT_END, text[start:]):
        return exited(int(end[2]), text[: start + end.start()])
    if running := re.search(_COPILOT_RUNNING, text[start:]):
        return ToolResult("unknown", background=True, task_id=running[1])
    return ToolResult("unknown", printed=text)


def read_codex_shell(text: str) -> ToolResult:
    header, has_header, printed = text.partition("\nOutput:\n")
    status = re.search(_CODEX_STATUS, header) if has_header and len(header) <= _END else None
    if not status:
        is_refused = text.startswith("apply_patch verification failed")
        return ToolResult("failed" if is_refused else "unknown", printed=text)
    if status[2]:
        return ToolResult("unknown", background=True, task_id=status[2], printed=printed)
    return exited(int(status[1]), printed)


def is_notice(text: str | None, agent_id: str | None) -> bool:
    """Whether a prompt is known to be no person's: a subagent's task, or the host's own message."""
    return bool(agent_id) or (text or "").lstrip().startswith(_NOTICE_TAGS) or is_guards(text)


def is_guards(text: str | None) -> bool:
    """Whether a prompt is the guard's own words, which some hosts pass on as a person's."""
    return (text or "").lstrip().startswith(GUARD_MARK)


def ending_in_notice(text: str | None) -> TaskEnding | None:
    """Read the prompt in which Claude Code tells of a background call's end."""
    if not text or not text.lstrip().startswith("<task-notification>"):
        return None

    def tagged(name: str) -> str | None:
        found = re.search(f"<{name}>([^<]*)</{name}>", text)
        return found[1] if found else None

    status = tagged("status")
    if status not in ("completed", "failed", "killed", "stopped"):
        return None
    if code := re.search(r"exit code (-?\d{1,10})\)?</summary>", text):
        result = exited(int(code[1]))
    else:
        result = ToolResult("ok" if status == "completed" else "failed")
    return TaskEnding(tagged("tool-use-id"), tagged("task-id"), result.outcome, result.exit_code)


def endings_in_list(text: str) -> list[TaskEnding]:
    """Read Gemini's list of background processes."""
    return [
        TaskEnding(None, task, exited(int(code)).outcome, int(code))
        for task, code in re.findall(_GEMINI_EXITED, text)
    ]
