"""How a tool call ended, from what any host says of it. Read it before long text is cut.

No host's word for success is believed of a shell command: three of the four use it for any command
that ran. Where the status is not told, or was cut off, the outcome is `unknown`.
"""

import re
from typing import Any, Final

import msgspec

from ledger.vocabulary.tool_calls import SHELL_TOOLS, read_call

_END: Final = 400  # A status lies within this many characters of the start or the end.
_DENIED: Final = (
    r"(?:Error: |<tool_use_error>)?(?:"
    r"(?:PreToolUse:\S+ hook|Hook PreToolUse:\S+ denied|Permission to use |Permission for this )"
    r"|Claude requested permissions|The user doesn't want to|User rejected tool use"
    r"|This (?:Bash )?command (?:requires approval|contains multiple operations)"
    r"|Tool execution (?:blocked|denied|for .* denied)|Denied by |denied\Z|rejected\Z"
    r"|(?:Command|Tool call) blocked by PreToolUse hook|(?:exec command|patch) rejected)"
)
_GEMINI_END: Final = (
    r"(?:\nExit Code: (?P<code>-?\d{1,10}|\(none\)))?(?:\nSignal: (?P<signal>[^\n]+))?"
    r"(?:\nBackground PIDs: [^\n]*)?"
    r"(?:\nProcess Group PGID: [^\n]*(?:\n</untrusted_context>)?|\n</untrusted_context>)\s*\Z"
)
_COPILOT_END: Final = r"\n?<(?:shellId: (\S+) completed|exited) with exit code (-?\d{1,10})>\s*\Z"
_COPILOT_RUNNING: Final = (
    r"<command (?:started in (?:detached )?background with|with) shellId: ([^\s>.]+)[^>]*>\s*\Z"
)
_CODEX_STATUS: Final = (
    r"(?m)^(?:(?:Exit code:|Process exited with code) (-?\d{1,10})"
    r"|Process running with session ID (\d+))$"
)


class Result(msgspec.Struct, gc=False):
    outcome: str
    exit_code: int | None = None
    background: bool = False
    task_id: str | None = None
    printed: str = ""  # A shell command's output, without what the host put around it.


class Ending(msgspec.Struct, gc=False):
    """The end of a background call, which is named by either id."""

    call_id: str | None
    task_id: str | None
    outcome: str
    exit_code: int | None = None
    printed: str = ""


def read_result(host: str, tool: str | None, output: object, error: str | None = None) -> Result:
    """`error` is the host's text for a call that it reports as failed: an event's `reason`."""
    result = _read_shell(host, tool, output, error) if tool in SHELL_TOOLS else None
    if result and result.outcome != "unknown":
        return result
    if failure := error or failure_in(output):
        outcome = "denied" if re.match(_DENIED, failure) else "failed"
        return Result(outcome, printed=result.printed if result else "")
    if tool == "apply_patch" and isinstance(output, str):
        return Result(_read_codex(output).outcome)
    return result or Result("ok")


def call_fields(tool: str | None, given: object) -> dict[str, Any]:
    """The fields of a request, to go beside `tool` and `input`."""
    call = read_call(tool, given)
    return {"kind": call.kind, "command": call.command, "paths": call.paths or None}


def result_fields(result: Result) -> dict[str, Any]:
    """The fields of a result. Cleaning cuts `output_tail` to its end, or drops it if all fits."""
    return {
        "outcome": result.outcome,
        "exit_code": result.exit_code,
        "background": result.background or None,
        "task_id": result.task_id,
        "output_tail": result.printed or None,
    }


def failure_in(output: object) -> str | None:
    """Gemini, Codex and Copilot can report a failure inside an ordinary result."""
    if not isinstance(output, dict):
        return None
    if "llmContent" in output and (error := output.get("error")):
        message = error.get("message") if isinstance(error, dict) else error
        return message if isinstance(message, str) and message else "error"
    if type(code := output.get("exit_code")) is int and code:
        return f"exit code {code}"
    result = output.get("resultType", output.get("result_type"))
    if result in ("failure", "denied", "rejected"):
        return str(result)
    return "error" if output.get("isError") is True else None


def ending_in_notice(text: str | None) -> Ending | None:
    """Claude Code tells of a background call's end in a prompt."""
    if not text or not text.lstrip().startswith("<task-notification>"):
        return None

    def tagged(name: str) -> str | None:
        found = re.search(f"<{name}>([^<]*)</{name}>", text)
        return found[1] if found else None

    if (status := tagged("status")) not in ("completed", "failed", "killed", "stopped"):
        return None
    code = re.search(r"exit code (-?\d{1,10})\)?</summary>", text)
    result = exited(int(code[1])) if code else Result("ok" if status == "completed" else "failed")
    return Ending(tagged("tool-use-id"), tagged("task-id"), result.outcome, result.exit_code)


def ending_in_poll(tool: str | None, given: object, output: object) -> Ending | None:
    """An agent may ask after a background command, and be told that it has ended."""
    arguments = given if isinstance(given, dict) else {}
    fields = output if isinstance(output, dict) else {}
    if tool in ("TaskOutput", "BashOutput"):
        task = fields["task"] if isinstance(fields.get("task"), dict) else fields
        result = exited(task.get("exitCode"), _text(task, "output", "stdout"))
    elif tool in ("read_bash", "write_bash"):
        result = _read_copilot(_text(fields, "textResultForLlm", "text_result_for_llm", "content"))
    elif tool == "write_stdin" and isinstance(output, str):
        result = _read_codex(output)
    else:
        return None
    named = [
        arguments[k] for k in ("task_id", "bash_id", "shellId", "session_id") if k in arguments
    ]
    if result.exit_code is None or not named:
        return None
    return Ending(None, str(named[0]), result.outcome, result.exit_code, result.printed)


def exited(code: object, printed: str = "") -> Result:
    if type(code) is not int or abs(code) >= 1 << 32:
        return Result("unknown", printed=printed)
    return Result("failed" if code else "ok", code, printed=printed)


def _text(fields: dict[str, Any], *names: str) -> str:
    return next((fields[name] for name in names if isinstance(fields.get(name), str)), "")


def _read_shell(host: str, tool: str | None, output: object, error: str | None) -> Result:
    if error and (found := re.match(r"(?:Error: )?Exit code (-?\d{1,10})(?:\n|\Z)", error)):
        return exited(int(found[1]), error[found.end() :])
    if isinstance(output, str):
        if host == "gemini":
            return _read_gemini(output, None)
        if host == "copilot":
            return _read_copilot(output)
        # Codex's hooks call the tool Bash, and give its bare output.
        return Result("unknown", printed=output) if tool == "Bash" else _read_codex(output)
    if not isinstance(output, dict):
        return Result("unknown", printed=error or "")
    if "exit_code" in output:
        return exited(output["exit_code"], _text(output, "aggregated_output", "output", "stdout"))
    if isinstance(output.get("metadata"), dict):
        return exited(output["metadata"].get("exit_code"), _text(output, "output"))
    if "llmContent" in output:
        return _read_gemini(_text(output, "llmContent"), output.get("returnDisplay"))
    if "stdout" in output and not error:
        return _read_claude(output)
    return _read_copilot(_text(output, "textResultForLlm", "text_result_for_llm", "content"))


def _read_claude(output: dict[str, Any]) -> Result:
    printed = "\n".join(filter(None, (_text(output, "stdout"), _text(output, "stderr"))))
    if task := _text(output, "backgroundTaskId"):
        return Result("unknown", background=True, task_id=task, printed=printed)
    if output.get("interrupted") is True:
        return Result("failed", printed=printed)
    if meaning := _text(output, "exitMeaning", "returnCodeInterpretation"):  # Not 0, yet no fault.
        return Result("ok", 1 if meaning == "no_match" else None, printed=printed)
    return exited(0, printed)


def _read_gemini(text: str, shown: object) -> Result:
    started = re.search(r"(?m)^Command .{0,40}background.{0,40}?PID: (\d+)", text[:_END])
    if started and "Output: " not in text[: started.start()]:
        return Result("unknown", background=True, task_id=started[1])
    start = max(len(text) - _END, 0)
    printed = text.partition("Output: ")[2] or text
    if "Output: " not in text or not (end := re.search(_GEMINI_END, text[start:])):
        return Result("unknown", printed=printed)
    body = text[: start + end.start()].partition("Output: ")[2]
    if end["signal"] not in (None, "(none)") or end["code"] == "(none)":
        return Result("failed", printed=body)
    if end["code"] is None:
        return exited(0, body)
    # The command may have printed that line itself. What the user was shown has only its own.
    own = f"{body}\nExit Code: {end['code']}"
    if isinstance(shown, str) and shown.strip() == own.strip():
        return exited(0, own)
    return exited(int(end["code"]), body)


def _read_copilot(text: str) -> Result:
    start = max(len(text) - _END, 0)
    if end := re.search(_COPILOT_END, text[start:]):
        return exited(int(end[2]), text[: start + end.start()])
    if running := re.search(_COPILOT_RUNNING, text[start:]):
        return Result("unknown", background=True, task_id=running[1])
    return Result("unknown", printed=text)


def _read_codex(text: str) -> Result:
    header, has_header, printed = text.partition("\nOutput:\n")
    if not has_header or len(header) > _END or not (status := re.search(_CODEX_STATUS, header)):
        is_refused = text.startswith("apply_patch verification failed")
        return Result("failed" if is_refused else "unknown", printed=text)
    if status[2]:
        return Result("unknown", background=True, task_id=status[2], printed=printed)
    return exited(int(status[1]), printed)
