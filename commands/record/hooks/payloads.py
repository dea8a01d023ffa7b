"""Reads any host's hook payload as one event. Every field is optional, and nothing is refused."""

import io
import json
import re
from contextlib import suppress
from hashlib import sha256
from typing import Any

import msgspec

from ledger.errors import InputError
from ledger.files.encodings import utf8_blocks
from ledger.vocabulary import session
from ledger.vocabulary.base import Payload
from ledger.vocabulary.common import SkillCall
from loop_ledger.commands.record.hooks.cleaning import clean, label
from loop_ledger.commands.record.hooks.observations import Observation, stream_named, time_of
from loop_ledger.commands.record.hooks.settings import Settings

# By the host's name for the event, in lower case: Copilot spells each in two ways.
_KINDS: dict[str, type[Payload]] = {
    "sessionstart": session.SessionStarted,
    "sessionend": session.SessionEnded,
    "userpromptsubmit": session.Prompt,
    "userpromptsubmitted": session.Prompt,
    "beforeagent": session.Prompt,
    "userpromptexpansion": SkillCall,
    "stop": session.Reply,
    "agentstop": session.Reply,
    "afteragent": session.Reply,
    "pretooluse": session.ToolRequested,
    "beforetool": session.ToolRequested,
    "posttooluse": session.ToolFinished,
    "aftertool": session.ToolFinished,
    "posttoolusefailure": session.ToolFailed,
    "permissiondenied": session.ToolFailed,
    "subagentstart": session.SubagentStarted,
    "subagentstop": session.SubagentStopped,
}
_TOOL_KINDS = (session.ToolRequested, session.ToolFinished, session.ToolFailed)
_SKILL_TOOLS = ("Skill", "skill", "activate_skill")
_SUBAGENT_TOOL = "invoke_agent"  # Gemini has no events of its own for subagents.
_TYPED_COMMAND = r"\s*[/$]([a-z][a-z0-9:_-]{0,99})(?:\s|\Z)"
_NO_SESSION = "unknown"

Reading = tuple[type[Payload], dict[str, Any]]


class Source(msgspec.Struct):
    host: str
    event: str | None  # From the command line, for a host that leaves it out of the payload.
    token: str


class _Fields:
    """A payload that gives each field up once, so that what is left can be kept as details."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.rest = dict(fields)

    def take(self, *names: str) -> Any:
        return next((self.rest.pop(name) for name in names if name in self.rest), None)

    def text(self, *names: str) -> str | None:
        return self.take(*(name for name in names if isinstance(self.rest.get(name), str))) or None


def observe(raw: bytes, source: Source, settings: Settings) -> Observation:
    text = _as_text(raw)
    try:
        if isinstance(payload := json.loads(text, strict=False), dict):
            return _observe_object(_Fields(payload), source, settings)
    except (ValueError, RecursionError):
        pass
    found = re.search(r'"session_?[iI]d"\s*:\s*"([\w.-]+)"', text[:4096])
    data = clean({"host": source.host, "event": source.event, "text": text}, settings)
    stream = _stream_of(found and found[1], settings)
    return Observation(session.Unreadable.TYPE, stream, source.token, time_of(source.token), data)


def _as_text(raw: bytes) -> str:
    with suppress(InputError):
        raw = b"".join(utf8_blocks(io.BytesIO(raw)))
    return raw.decode(errors="replace")


def _stream_of(conversation: str | None, settings: Settings) -> str:
    # Without the host's name: Copilot and Cursor also run Claude Code's hooks.
    return stream_named(session.STREAM_PREFIX + label(conversation or _NO_SESSION, settings))


def _observe_object(fields: _Fields, source: Source, settings: Settings) -> Observation:
    conversation = fields.text("session_id", "sessionId", "conversation_id")
    event = fields.text("hook_event_name") or source.event
    data: dict[str, Any] = {
        "host": source.host or "unknown",
        "event": event,
        "cwd": fields.text("cwd"),
        "model": fields.text("model"),
        "agent_id": fields.text("agent_id", "agentId"),
        "agent_type": fields.text("agent_type", "agentName", "agent_name"),
    }
    fields.take("transcript_path", "transcriptPath")  # The same in every event, and short-lived.
    fields.take("user_email")
    kind, particulars = _read(_KINDS.get((event or "").lower(), session.Other), fields, source.host)
    data |= particulars
    id = source.token
    if call_id := data.get("call_id"):
        # Some model providers number their calls afresh in each turn and subagent.
        turn = [fields.rest.get("turn_id"), data["agent_id"], data["tool"]]
        call = json.dumps([conversation, (event or "").lower(), call_id, *turn])
        id = "hook-" + sha256(call.encode()).hexdigest()[:40]
    cleaned = clean(data | {"details": fields.rest}, settings)
    stream = _stream_of(conversation, settings)
    return Observation(kind.TYPE, stream, id, time_of(source.token), cleaned)


def _read(kind: type[Payload], fields: _Fields, host: str) -> Reading:
    if kind in _TOOL_KINDS:
        return _read_tool_call(kind, fields)
    if kind in (session.SessionStarted, session.SessionEnded):
        return kind, {"cause": fields.text("source", "reason")}
    if kind in (session.Reply, session.SubagentStopped):
        return kind, {"text": fields.text("last_assistant_message", "prompt_response", "response")}
    if kind is session.Prompt:
        text = fields.text("prompt")
        # Claude Code reports a typed command by itself. In the others it is only a prompt.
        if host != "claude-code" and (typed := re.match(_TYPED_COMMAND, text or "")):
            return SkillCall, {"skill": typed[1], "typed": True, "text": text}
        return kind, {"text": text}
    if kind is SkillCall:
        if not (skill := fields.text("command_name")):
            return session.Other, {}
        said = {"input": fields.take("command_args") or None, "text": fields.text("prompt")}
        return kind, {"skill": skill, "typed": True, **said}
    return kind, {}


def _read_tool_call(kind: type[Payload], fields: _Fields) -> Reading:
    tool, given = fields.text("tool_name", "toolName"), fields.take("tool_input", "toolArgs")
    if isinstance(given, str) and given.startswith("{"):  # Copilot may send it as JSON text.
        with suppress(ValueError, RecursionError):
            given = json.loads(given)
    data = {"tool": tool, "call_id": fields.text("tool_use_id"), "input": given}
    if kind is not session.ToolRequested:
        data["output"] = fields.take("tool_response", "toolResult", "tool_result")
        duration = fields.rest.get("duration_ms")
        if type(duration) in (int, float) and 0 <= duration < 1e15:  # type: ignore[operator]
            data["duration_ms"] = fields.take("duration_ms")
        data["reason"] = fields.text("error", "reason") or _failure_in(data["output"])
        kind = session.ToolFailed if data["reason"] else kind
    arguments = _Fields(given if isinstance(given, dict) else {})
    if tool == _SUBAGENT_TOOL and kind is not session.ToolFailed:
        kind = session.SubagentStarted if kind is session.ToolRequested else session.SubagentStopped
        return kind, data | {"agent_type": arguments.text("agent_name")}
    is_skill = tool in _SKILL_TOOLS and kind is not session.ToolRequested
    if is_skill and (skill := arguments.text("skill", "name", "skill_name")):
        return SkillCall, data | {"skill": skill, "ok": kind is session.ToolFinished}
    return kind, data


def _failure_in(output: object) -> str | None:
    """Gemini, Codex and Copilot can report a failure inside an ordinary result."""
    if not isinstance(output, dict):
        return None
    if "llmContent" in output and (error := output.get("error")):
        message = error.get("message") if isinstance(error, dict) else error
        return message if isinstance(message, str) and message else "error"
    if type(code := output.get("exit_code")) is int and code:
        return f"exit code {code}"
    if (result := output.get("resultType", output.get("result_type"))) in ("failure", "denied"):
        return str(result)
    return "error" if output.get("isError") is True else None
