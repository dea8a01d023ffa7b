"""What `ledger log` and `ledger show` print of an entry."""

import shlex
from typing import Any

import msgspec

from ledger.format import jsondata
from ledger.format.attachments import attachments_in
from ledger.format.entry import SHOWN_FIELDS, Entry
from ledger.format.trust import Trust
from ledger.text import one_line, shorten
from ledger.vocabulary.common import SkillCall
from ledger.vocabulary.session import ToolFailed, ToolFinished, Usage
from loop_ledger.commands.terminal import console
from loop_ledger.projections.upgrades import CallData, upgrade_request, upgrade_result

_START = 400


def as_json(entry: Entry) -> bytes:
    """The columns of the SQL table `events`, with the data as it is stored."""
    header = entry.header
    fields = {name: getattr(header, name) for name in SHOWN_FIELDS}
    fields |= {"role": entry.role, "hash": entry.hash, "data": msgspec.Raw(entry.data or b"null")}
    return console.safe_json(msgspec.json.encode(fields))


def as_line(entry: Entry) -> str:
    header = entry.header
    data = "(redacted)" if entry.data is None else shorten(gist_of(header.type, entry.data))
    when = header.occurred_at[:19] + "Z"
    return f"{header.seq:>5}  {when}  {header.stream}  {header.type}  {header.actor}  {data}"


def as_page(entry: Entry, trust: Trust) -> list[str]:
    header = entry.header
    lines = [
        f"Entry {header.seq}: {header.type} (signature checked)",
        f"  stream    {header.stream}, version {header.version}",
        f"  actor     {header.actor} ({entry.role}), key {header.key}",
        f"  occurred  {header.occurred_at}",
        f"  recorded  {header.recorded_at}",
        f"  id        {header.id}",
        f"  hash      {entry.hash}",
    ]
    if entry.data is None:
        redaction = trust.redactions[header.seq]
        return [*lines, f"Redacted by entry {redaction.seq}: {redaction.reason}"]
    lines += msgspec.json.format(entry.data, indent=2).decode().split("\n")
    if attachments_in(entry.data):
        lines.append(
            f"Get an attachment with `ledger show {header.seq} --attachment NAME -o FILE`."
        )
    return lines


def gist_of(event_type: str, data: bytes) -> str:
    """A call's command, a prompt's text, or else the start of the data."""
    is_observed = event_type == SkillCall.TYPE and (b'"command":' in data or b'"host":' in data)
    if is_observed or event_type.startswith("session."):
        fields = jsondata.decode(data)
        if gist := _call(event_type, data, fields.get("skill")) or _words(event_type, fields):
            return one_line(gist[:_START])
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
