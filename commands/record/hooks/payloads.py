"""Parses any host's hook payload by itself. Every field is optional, and nothing is refused."""

import json
import re
from contextlib import suppress
from typing import Any

import msgspec

from ledger.vocabulary import session
from ledger.vocabulary.base import Payload
from ledger.vocabulary.common import SkillCall
from loop_ledger.commands.record.hosts.host import Host, KindAndData, argument, folder_of
from loop_ledger.commands.record.hosts.messages import Fields, HookMessage
from loop_ledger.projections.host_formats import ToolResult, failure_in

_RESULTS = (session.ToolFinished, session.ToolFailed)


class HookCall(msgspec.Struct):
    """What is known of a hook's run beside its payload."""

    host: str
    event: str | None  # From the command line, for a host that leaves it out of the payload.
    token: str
    acting_as: str | None = None


class _Payload:
    """Gives each field up once, under any of its spellings. What is left is kept as `details`."""

    def __init__(self, fields: Fields) -> None:
        self.rest = fields

    def take(self, *names: str) -> Any:
        return next((self.rest.pop(name) for name in names if name in self.rest), None)

    def text(self, *names: str) -> str | None:
        return self.take(*(name for name in names if isinstance(self.rest.get(name), str))) or None


def parse_payload(raw: bytes, call: HookCall, host: Host) -> HookMessage:
    text = raw.decode(json.detect_encoding(raw), "replace")
    with suppress(ValueError, RecursionError):
        fields = json.loads(text, strict=False)
        if isinstance(fields, dict):
            return _parse_object(_Payload(fields), call, host)
    found = re.search(r'"session_?[iI]d"\s*:\s*"([\w.-]+)"', text[:4096])
    return HookMessage(
        kind=session.Unreadable,
        data={"host": host.name, "event": call.event, "text": text},
        token=call.token,
        conversation=found[1] if found else None,
    )


def _parse_object(payload: _Payload, call: HookCall, host: Host) -> HookMessage:
    conversation = payload.text("session_id", "sessionId", "conversation_id")
    data: Fields = {
        "host": host.name,
        "event": payload.text("hook_event_name") or call.event,
        "cwd": payload.text("cwd"),
        "model": payload.text("model"),
        "agent_id": payload.text("agent_id", "agentId"),
        "agent_type": payload.text("agent_type", "agentType", "agentName", "agent_name"),
        "acting_as": call.acting_as or None,
    }
    transcript = payload.text("transcript_path", "transcriptPath")  # Short-lived, so not recorded.
    payload.take("user_email")
    if conversation and conversation == data["agent_id"]:  # A subagent may give its own id.
        conversation = payload.text("parentAgentId") or conversation
    named = host.event_kind(data["event"])
    kind, data = _parse_event(named, payload, data, host)
    data["details"] = payload.rest
    return HookMessage(
        kind=kind,
        data=data,
        token=call.token,
        conversation=conversation,
        transcript=transcript,
        is_request=named is session.ToolRequested,
        is_result=named in _RESULTS,
    )


def _parse_event(kind: type[Payload], payload: _Payload, data: Fields, host: Host) -> KindAndData:
    if kind is session.ToolRequested:
        data |= _parse_call(payload, data["cwd"], host)
        if host.is_subagent_tool(data["tool"]):
            agent_type = argument(data["input"], "agent_name")
            return session.SubagentStarted, data | {"agent_type": agent_type}
    elif kind in _RESULTS:
        return _parse_result(kind, payload, data | _parse_call(payload, data["cwd"], host), host)
    elif kind in (session.SessionStarted, session.SessionEnded):
        data["cause"] = payload.text("source", "reason")
    elif kind in (session.Reply, session.SubagentStopped):
        data["text"] = payload.text("last_assistant_message", "prompt_response", "response")
    elif kind is session.Prompt:
        return host.prompt_event(data | {"text": payload.text("prompt")})
    elif kind is SkillCall:
        skill = payload.text("command_name")
        if not skill:
            return session.Other, data
        data |= {"skill": skill, "typed": True}
        data |= {"input": payload.take("command_args") or None, "text": payload.text("prompt")}
    return kind, data


def _parse_call(payload: _Payload, cwd: str | None, host: Host) -> Fields:
    tool = payload.text("tool_name", "toolName")
    given = payload.take("tool_input", "toolArgs")
    if isinstance(given, str) and given.startswith("{"):  # It may come as JSON text.
        with suppress(ValueError, RecursionError):
            given = json.loads(given)
    call = {"tool": tool, "call_id": payload.text("tool_use_id"), "input": given}
    call |= host.read_call(tool, given)
    return call | {"cwd": folder_of(given, cwd) if call["kind"] == "shell" else cwd}


def _parse_result(kind: type[Payload], payload: _Payload, data: Fields, host: Host) -> KindAndData:
    data["output"] = payload.take("tool_response", "toolResult", "tool_result")
    duration: Any = payload.rest.get("duration_ms")
    if type(duration) in (int, float) and 0 <= duration < 1e15:
        data["duration_ms"] = payload.take("duration_ms")
    data["reason"] = payload.text("error", "reason") or failure_in(data["output"])
    result = host.read_result(data["tool"], data["output"], data["reason"])
    if data["event"].lower() == "permissiondenied":
        result = ToolResult("denied")
    elif kind is session.ToolFailed and result.outcome not in ("failed", "denied"):
        result = ToolResult("failed")
    return host.result_event(data, result)
