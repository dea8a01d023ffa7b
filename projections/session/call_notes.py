"""The notes of a call: its request, its result and its end in the background."""

import re
import shlex
from itertools import islice
from zlib import crc32

import msgspec
from msgspec.structs import replace

from ledger.text import shorten
from ledger.vocabulary import session
from ledger.vocabulary.tool_calls import read_call
from ledger.vocabulary.tool_results import read_result
from loop_ledger.projections.session import notes
from loop_ledger.projections.session.changes import is_plugin
from loop_ledger.projections.session.claims.outputs import (
    Shown,
    end_of_log,
    may_be_log,
    may_run_something,
    read_output,
)
from loop_ledger.projections.session.recorded import Recorded, decoded, shared
from loop_ledger.projections.session.shell import read_line
from loop_ledger.projections.session.state import LEDGER_RUN, Where

_KEPT_TAIL = 240
_KEPT_VALUE = 100
_KEPT_VALUES = 10
_OUTCOMES = {name: name for name in ("ok", "failed", "denied", "unknown")}
_KINDS = {name: name for name in ("shell", "read", "edit", "other")}
_POLLS = ("TaskOutput", "BashOutput", "read_bash", "write_bash", "write_stdin")
_ABOUT = ("skill", "name", "description", "agent_name", "pattern", "query", "url", "chars")
_COMMITTED = re.compile(r"^\[[^\]\n]{1,200} ([0-9a-f]{7,64})\] (.{0,200})", re.M)
_STOPPED = re.compile(r"interrupt|timed out|cancel|abort|<tool_use_error>|[Ss]ignal", re.I)


def request_note(data: Recorded) -> notes.Request:
    return notes.Request(_caller(data), data.late, _asked(data), data.git_facts())


def task_end_note(data: Recorded) -> notes.TaskEnd:
    is_output = data.text and not data.text.lstrip().startswith("<task-notification>")
    printed = end_of_log("log", data.output_tail or data.text or "") if is_output else None
    outcome = _OUTCOMES.get(data.outcome or "", "unknown")
    ended = (data.call_id, data.task_id, outcome, data.exit_code)
    return notes.TaskEnd(data.where(), data.late, *ended, printed, data.git_facts())


def _caller(data: Recorded) -> Where:
    """Gemini's call to a subagent is recorded under the subagent's id, but is its parent's."""
    where = data.where()
    return replace(where, agent_id=None) if data.tool == "invoke_agent" else where


def _asked(data: Recorded) -> notes.Asked:
    kind, command, paths = data.kind, data.command, data.paths
    if isinstance(command, list):
        command = shlex.join(command)
    given = None if kind and (command or paths) else decoded(data.input)
    if kind is None:
        kind, command, named = msgspec.structs.astuple(read_call(data.tool, given))
        paths = tuple(named)
    about, digest = "", ""
    if not command and not paths:
        about = _about(data.tool, given) or data.skill or ""
        digest = (data.digest_of("input") or "")[:16] if given is None else _checksum(given)
    is_cut = bool(data.cut) and kind == "shell" and _is_command_cut(data)
    kind = _KINDS.get(kind, "other")
    what = (shared(command), is_cut, shared(paths), about, digest)
    return shared(notes.Asked(data.call_id or None, shared(data.tool), kind, *what))


def _is_command_cut(data: Recorded) -> bool:
    return any(cut.field.startswith(("command", "input.command", "input.cmd")) for cut in data.cut)


def _about(tool: str | None, given: object) -> str:
    if is_plugin(tool) and isinstance(given, dict):
        short = {name: value for name, value in given.items() if len(str(value)) <= _KEPT_VALUE}
        return msgspec.json.encode(dict(islice(short.items(), _KEPT_VALUES))).decode()
    named = map(given.get, _ABOUT) if isinstance(given, dict) else ()
    return shorten(next((text for text in named if text and isinstance(text, str)), ""))


def _checksum(given: object) -> str:
    return f"{crc32(msgspec.json.encode(given, order='sorted')):x}"


def result_note(event_type: str, data: Recorded) -> notes.Result:
    asked = _asked(data)
    outcome, code = _OUTCOMES.get(data.outcome or ""), data.exit_code
    background, task_id = data.background, data.task_id
    if data.tool == LEDGER_RUN:
        outcome = "ok" if data.ok else "failed"
    elif outcome is None:
        told = read_result(data.host or "", data.tool, decoded(data.output), data.reason)
        outcome, code, background, task_id, _ = msgspec.structs.astuple(told)
        has_failed = event_type == session.ToolFailed.TYPE or data.ok is False
        if has_failed and outcome != "denied":
            outcome = "failed"
    ending = (outcome, code, background, task_id)
    result = notes.Result(_caller(data), data.late, asked, data.git_facts(), *ending)
    if outcome == "denied":
        return result
    if asked.kind == "shell":
        _read_shell(result, data)
    elif data.tool in _POLLS or (asked.kind == "read" and any(map(may_be_log, asked.paths))):
        result.shown = Shown(log=end_of_log("log", _texts_in(decoded(data.output))))
    return result


def _read_shell(result: notes.Result, data: Recorded) -> None:
    if not (command := result.asked.command):
        # A late result may lack its command. The request has it, and the fold reads this then.
        result.tail = (printed := _printed(data)) and end_of_log("log", printed)
        return
    commands = read_line(command).commands
    is_active = any(map(may_run_something, commands))
    printed = _printed(data) if is_active or may_be_log(command) else ""
    was_stopped = result.outcome == "failed" and result.exit_code is None and _was_stopped(data)
    code = None if was_stopped else code_of(result.outcome, result.exit_code)
    result.shown = read_output(
        command, code, printed, finished=not (result.background or was_stopped)
    )
    if printed and is_active:
        result.tail = printed.rstrip()[-_KEPT_TAIL:]
        if any(c.words[:2] in (("git", "commit"), ("git", "cherry-pick")) for c in commands):
            result.commits = tuple(_COMMITTED.findall(printed))


def code_of(outcome: str, exit_code: int | None) -> int | None:
    """Some hosts tell only whether a command failed."""
    return {"ok": 0, "failed": 1}.get(outcome) if exit_code is None else exit_code


def _was_stopped(data: Recorded) -> bool:
    if data.tool == LEDGER_RUN or (data.details and data.details.is_interrupt is True):
        return True
    return data.reason in (None, "failed") or bool(_STOPPED.search(data.reason or "", 0, 200))


def _printed(data: Recorded) -> str | None:
    """None if the record lacks it."""
    output = decoded(data.output)
    if data.tool == LEDGER_RUN or (output is None and data.reason is None):
        return data.output_tail
    printed = read_result(data.host or "", data.tool, output, data.reason).printed
    if data.output_tail:
        return f"{printed}\n{data.output_tail}"
    return printed


def _texts_in(value: object) -> str:
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return "\n".join(filter(None, map(_texts_in, parts)))
    return value if isinstance(value, str) else ""
