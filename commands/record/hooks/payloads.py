"""Reads any host's hook payload by itself. Every field is optional, and nothing is refused."""

import io
import json
import re
from contextlib import suppress
from typing import Any

import msgspec

from ledger.errors import InputError
from ledger.files.encodings import utf8_blocks
from ledger.vocabulary import session
from ledger.vocabulary.base import Payload
from ledger.vocabulary.common import SkillCall
from ledger.vocabulary.tool_calls import is_notice
from ledger.vocabulary.tool_results import (
    Ending,
    Result,
    call_fields,
    ending_in_notice,
    failure_in,
    read_result,
    result_fields,
)
from loop_ledger.commands.record.hooks.delivery import Delivery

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
BATCH_EVENT = "PostToolBatch"
SUBAGENT_TOOL = "invoke_agent"  # Gemini has no events of its own for subagents.
_TYPED_COMMAND = r"\s*[/$]([a-z][a-z0-9:_-]{0,99})(?:\s|\Z)"

Reading = tuple[type[Payload], dict[str, Any]]


class Source(msgspec.Struct):
    host: str
    event: str | None  # From the command line, for a host that leaves it out of the payload.
    token: str
    acting_as: str | None = None


class _Fields:
    """A payload that gives each field up once, so that what is left can be kept as details."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.rest = dict(fields)

    def take(self, *names: str) -> Any:
        return next((self.rest.pop(name) for name in names if name in self.rest), None)

    def text(self, *names: str) -> str | None:
        return self.take(*(name for name in names if isinstance(self.rest.get(name), str))) or None


def read_payload(raw: bytes, source: Source) -> Delivery:
    text = _as_text(raw)
    with suppress(ValueError, RecursionError):
        if isinstance(payload := json.loads(text, strict=False), dict):
            return _read_object(_Fields(payload), source)
    found = re.search(r'"session_?[iI]d"\s*:\s*"([\w.-]+)"', text[:4096])
    data = {"host": source.host, "event": source.event, "text": text}
    return Delivery(session.Unreadable, data, found[1] if found else None)


def result_of(data: dict[str, Any], result: Result) -> Reading:
    """The event for a call that ended so."""
    data = data | result_fields(result)
    has_failed = result.outcome in ("failed", "denied")
    if has_failed and not data.get("reason"):
        data["reason"] = f"exit code {result.exit_code}" if result.exit_code else result.outcome
    arguments = _Fields(data["input"] if isinstance(data.get("input"), dict) else {})
    if data["tool"] in _SKILL_TOOLS and (skill := arguments.text("skill", "name", "skill_name")):
        return SkillCall, data | {"skill": skill, "ok": not has_failed}
    if has_failed:
        return session.ToolFailed, data
    if data["tool"] == SUBAGENT_TOOL:
        return session.SubagentStopped, data | {"agent_type": arguments.text("agent_name")}
    return session.ToolFinished, data


def ending_fields(ending: Ending) -> dict[str, Any]:
    fields = msgspec.structs.asdict(ending)
    printed = fields.pop("printed") or None
    return fields | {"text": printed, "output_tail": printed}


def _as_text(raw: bytes) -> str:
    with suppress(InputError):
        raw = b"".join(utf8_blocks(io.BytesIO(raw)))
    return raw.decode(errors="replace")


def _read_object(fields: _Fields, source: Source) -> Delivery:
    conversation = fields.text("session_id", "sessionId", "conversation_id")
    event = fields.text("hook_event_name") or source.event
    host = source.host or "unknown"
    data: dict[str, Any] = {
        "host": host,
        "event": event,
        "cwd": fields.text("cwd"),
        "model": fields.text("model"),
        "agent_id": fields.text("agent_id", "agentId"),
        "agent_type": fields.text("agent_type", "agentType", "agentName", "agent_name"),
        "acting_as": source.acting_as or None,
    }
    transcript = fields.text("transcript_path", "transcriptPath")  # Short-lived, so not recorded.
    fields.take("user_email")
    if conversation and conversation == data["agent_id"]:  # Inside a subagent of Copilot's.
        conversation = fields.text("parentAgentId") or conversation
    named = _KINDS.get((event or "").lower(), session.Other)
    kind, data = _read(named, fields, data)
    is_request = named is session.ToolRequested
    is_result = named in _TOOL_KINDS and not is_request
    data["details"] = fields.rest
    return Delivery(kind, data, conversation, transcript, is_request, is_result)


def _read(kind: type[Payload], fields: _Fields, data: dict[str, Any]) -> Reading:
    if kind in _TOOL_KINDS:
        return _read_tool_call(kind, fields, data)
    if kind in (session.SessionStarted, session.SessionEnded):
        return kind, data | {"cause": fields.text("source", "reason")}
    if kind in (session.Reply, session.SubagentStopped):
        text = fields.text("last_assistant_message", "prompt_response", "response")
        return kind, data | {"text": text}
    if kind is session.Prompt:
        return read_prompt(data | {"text": fields.text("prompt")})
    if kind is SkillCall:
        if not (skill := fields.text("command_name")):
            return session.Other, data
        said = {"input": fields.take("command_args") or None, "text": fields.text("prompt")}
        return kind, data | {"skill": skill, "typed": True, **said}
    return kind, data


def read_prompt(data: dict[str, Any]) -> Reading:
    if ending := ending_in_notice(data["text"]):
        return session.TaskEnded, ending_fields(ending) | data
    if is_notice(data["text"], data["agent_id"]):
        return session.Notice, data
    # Claude Code reports a typed command by itself. In the others it is only a prompt.
    if data["host"] != "claude-code" and (typed := re.match(_TYPED_COMMAND, data["text"] or "")):
        return SkillCall, data | {"skill": typed[1], "typed": True}
    return session.Prompt, data


def _read_tool_call(kind: type[Payload], fields: _Fields, data: dict[str, Any]) -> Reading:
    tool, given = fields.text("tool_name", "toolName"), fields.take("tool_input", "toolArgs")
    if isinstance(given, str) and given.startswith("{"):  # Copilot may send it as JSON text.
        with suppress(ValueError, RecursionError):
            given = json.loads(given)
    data |= {"tool": tool, "call_id": fields.text("tool_use_id"), "input": given}
    data |= call_fields(tool, given)
    if kind is session.ToolRequested:
        if tool != SUBAGENT_TOOL:
            return kind, data
        name = _Fields(given if isinstance(given, dict) else {}).text("agent_name")
        return session.SubagentStarted, data | {"agent_type": name}
    data["output"] = fields.take("tool_response", "toolResult", "tool_result")
    duration = fields.rest.get("duration_ms")
    if type(duration) in (int, float) and 0 <= duration < 1e15:  # type: ignore[operator]
        data["duration_ms"] = fields.take("duration_ms")
    data["reason"] = fields.text("error", "reason") or failure_in(data["output"])
    result = read_result(data["host"], tool, data["output"], data["reason"])
    if data["event"].lower() == "permissiondenied":
        result = Result("denied")
    elif kind is session.ToolFailed and result.outcome not in ("failed", "denied"):
        result = Result("failed")
    return result_of(data, result)
