"""What an event says, in the few words of a line of the log."""

import shlex
from typing import Any

from ledger.format import jsondata
from ledger.vocabulary.common import SkillCall
from ledger.vocabulary.session import ToolFailed, ToolFinished, Usage
from loop_ledger.projections.host_formats import read_call, read_result

_START = 400


def gist_of(event_type: str, data: bytes) -> str:
    """A call's command, a prompt's text, or else the start of the data."""
    is_observed = event_type == SkillCall.TYPE and (b'"command":' in data or b'"host":' in data)
    if is_observed or event_type.startswith("session."):
        fields = jsondata.decode(data)
        if gist := _call(event_type, fields) or _words(event_type, fields):
            return " ".join(gist[:_START].split())
    return data[:_START].decode(errors="ignore")


def _call(event_type: str, fields: dict[str, Any]) -> str | None:
    command = fields.get("command")
    if isinstance(command, list):  # From `ledger run`.
        return (
            f"{_ending(event_type, fields)}{fields.get('skill')}: {shlex.join(map(str, command))}"
        )
    if not (tool := _text(fields, "tool")):
        return None
    call = read_call(tool, fields.get("input"))
    paths = fields["paths"] if isinstance(fields.get("paths"), list) else call.paths
    what = _text(fields, "command") or call.command or ", ".join(map(str, paths))
    what = what or _text(fields, "skill") or ""
    return _ending(event_type, fields) + (f"{tool}: {what}" if what else tool)


def _ending(event_type: str, fields: dict[str, Any]) -> str:
    outcome, code = _text(fields, "outcome"), fields.get("exit_code")
    if outcome is None and event_type in (ToolFinished.TYPE, ToolFailed.TYPE):  # An older event.
        host, reason = _text(fields, "host") or "", _text(fields, "reason")
        told = read_result(host, _text(fields, "tool"), fields.get("output"), reason)
        outcome, code = told.outcome, told.exit_code
    if code and outcome != "ok":
        return f"[exit {code}] "
    return "" if outcome in (None, "ok") else f"[{outcome}] "


def _words(event_type: str, fields: dict[str, Any]) -> str | None:
    if event_type == Usage.TYPE:
        return f"tokens: {fields.get('input_tokens', 0)} in, {fields.get('output_tokens', 0)} out"
    if event_type == SkillCall.TYPE and not fields.get("typed"):
        return None
    named = (_text(fields, name) for name in ("host", "event", "cause", "agent_type", "outcome"))
    return _text(fields, "text") or " ".join(filter(None, named))


def _text(fields: dict[str, Any], name: str) -> str | None:
    return value if isinstance(value := fields.get(name), str) else None
