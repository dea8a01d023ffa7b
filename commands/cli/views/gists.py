"""What an event says, in the few words of a line of the log."""

import shlex
from typing import Any

import msgspec

from ledger.format import jsondata
from ledger.vocabulary.common import SkillCall
from ledger.vocabulary.session import ToolFailed, ToolFinished, Usage
from loop_ledger.projections.upgrades import CallData, upgrade_request, upgrade_result

_START = 400


def gist_of(event_type: str, data: bytes) -> str:
    """A call's command, a prompt's text, or else the start of the data."""
    is_observed = event_type == SkillCall.TYPE and (b'"command":' in data or b'"host":' in data)
    if is_observed or event_type.startswith("session."):
        fields = jsondata.decode(data)
        if gist := _call(event_type, data, fields.get("skill")) or _words(event_type, fields):
            return " ".join(gist[:_START].split())
    return data[:_START].decode(errors="ignore")


def _call(event_type: str, data: bytes, skill: object) -> str | None:
    try:
        call = msgspec.json.decode(data, type=CallData)
    except msgspec.DecodeError:
        return None
    if event_type in (ToolFinished.TYPE, ToolFailed.TYPE):
        upgrade_result(event_type, call)
    if isinstance(call.command, list):  # From `ledger run`.
        return f"{_ending(call)}{skill}: {shlex.join(call.command)}"
    if not call.tool:
        return None
    upgrade_request(call)
    what = call.command or ", ".join(call.paths) or skill
    return _ending(call) + (f"{call.tool}: {what}" if what else call.tool)


def _ending(call: CallData) -> str:
    if call.exit_code and call.outcome != "ok":
        return f"[exit {call.exit_code}] "
    return "" if call.outcome in (None, "ok") else f"[{call.outcome}] "


def _words(event_type: str, fields: dict[str, Any]) -> str | None:
    if event_type == Usage.TYPE:
        return f"tokens: {fields.get('input_tokens', 0)} in, {fields.get('output_tokens', 0)} out"
    if event_type == SkillCall.TYPE and not fields.get("typed"):
        return None
    named = (_text(fields, name) for name in ("host", "event", "cause", "agent_type", "outcome"))
    return _text(fields, "text") or " ".join(filter(None, named))


def _text(fields: dict[str, Any], name: str) -> str | None:
    return value if isinstance(value := fields.get(name), str) else None
