"""A message's envelope: reading it, what can be wrong with it, and writing it."""

import re
from typing import Any, Final

from ledger.format.entry import is_name
from ledger.format.times import is_stored_form
from ledger.text import shorten
from loop_ledger.commands.sources.oacp import plain_yaml, signatures

MAX_BODY: Final = 20_000
TELEMETRY: Final = (
    "model", "turns", "input_tokens", "output_tokens", "wall_time_s", "est_cost_usd",
)  # fmt: skip
_REQUIRED = ("id", "from", "to", "type", "priority", "created_at_utc", "subject", "body")
_OPTIONAL = (
    "expires_at", "channel", "autonomy_hint", "related_packet", "related_pr", "conversation_id",
    "parent_message_id", "context_keys", "auth",
)  # fmt: skip
_KNOWN = frozenset(_REQUIRED + _OPTIONAL)
_WITH_TELEMETRY = ("review_feedback", "review_addressed", "review_lgtm")
_TYPES = (
    "review_request", *_WITH_TELEMETRY, "notification", "question", "follow_up", "task_request",
    "handoff", "handoff_complete", "brainstorm_request", "brainstorm_followup",
)  # fmt: skip
_SHAPES = {
    field: re.compile(shape, re.ASCII | re.DOTALL).fullmatch
    for field, shape in {
        "id": ".{1,200}",
        "type": "|".join(_TYPES),
        "priority": "P[0-3]",
        "subject": ".{1,200}",
        "body": f".{{1,{MAX_BODY}}}",
        "related_pr": r"\d{1,15}",
        "conversation_id": r"conv-\d{8}-[A-Za-z0-9._-]{1,64}-\d{1,6}",
        "parent_message_id": ".{1,200}",
    }.items()
}
_LABEL_LINES = re.compile(
    r"""^(id|from|to|type|related_pr|conversation_id|created_at_utc): *["']?([\w.:-]{1,200})""",
    re.ASCII | re.MULTILINE,
)
_PLAIN = re.compile(r"[A-Za-z][A-Za-z0-9._/-]*").fullmatch


class Envelope:
    """The fields of a message file, none of them trusted. `unreadable` says why there are few."""

    def __init__(self, content: bytes) -> None:
        self.unreadable: str | None = None
        try:
            if len(content) > signatures.MAX_SIZE:
                raise plain_yaml.YamlError("it is over 1 MiB")
            fields = plain_yaml.load(signatures.split(content)[0], typed=False)
            if not isinstance(fields, dict):
                raise plain_yaml.YamlError("it is not a YAML mapping")
        except plain_yaml.YamlError as error:
            self.unreadable = str(error)
            fields = dict(_LABEL_LINES.findall(content[:4096].decode(errors="replace")))
        self.fields: dict[str, Any] = fields
        self.id, self.kind, self.sender = self.text("id"), self.text("type"), self.text("from", 64)
        self.parent_id = self.text("parent_message_id")
        self.conversation_id = self.text("conversation_id")
        listed = to if isinstance(to := fields.get("to"), list) else [to]
        self.recipients = [name for name in listed[:10] if type(name) is str and is_name(name)]
        self.time = _stored_time(self.text("created_at_utc") or "")
        self.fault = self._find_fault()

    def text(self, field: str, limit: int = 200) -> str | None:
        value = self.fields.get(field)
        return (value.strip()[:limit] or None) if type(value) is str else None

    def _find_fault(self) -> str | None:
        fields = self.fields
        allowed = TELEMETRY if fields.get("type") in _WITH_TELEMETRY else ()
        for field, value in fields.items():
            if field not in _KNOWN and field not in allowed:
                return f"the envelope has the unknown key `{shorten(field)}`"
            if type(value) is not str and field != "to":
                return f"`{field}` is not a single value"
        for field in _REQUIRED:
            if field != "to" and not fields.get(field, "").strip():
                return f"the envelope lacks `{field}`"
        for field, fits in _SHAPES.items():
            if (value := fields.get(field, "").strip()) and not fits(value):
                return f"`{field}` is too long, or not in OACP's form"
        to, sender = fields.get("to"), fields["from"]
        if isinstance(to, list) and (len(to) != len(self.recipients) or sender in to):
            return "`to` must list 1 to 10 agents, without the sender"
        if not self.recipients or not is_name(sender):
            return "`from` and `to` must be agents' names"
        return None if self.time else "`created_at_utc` is not like 2026-01-15T09:30:00Z"


def _stored_time(text: str) -> str | None:
    stored = text[:-1] + ".000000Z"
    return stored if text.endswith("Z") and is_stored_form(stored) else None


def render(fields: dict[str, str | None], body: str) -> bytes:
    """One key a line, in the order given, as `oacp` also finds parents by reading lines."""
    lines = [f"{key}: {_scalar(key, value)}\n" for key, value in fields.items() if value]
    indented = "".join(f"  {line}\n" for line in body.rstrip("\n").split("\n"))
    return ("".join(lines) + "body: |\n" + indented).encode()


def _scalar(key: str, value: str) -> str:
    is_plain = key == "related_pr" or (_PLAIN(value) and plain_yaml.load(value) == value)
    return value if is_plain else plain_yaml.quoted(value)
