"""Reads an OACP message into the ledger's vocabulary.

A message is an envelope and a body. A verdict also names a findings packet, which is not signed.
"""

import os
import re
from contextlib import suppress
from hashlib import sha256
from itertools import accumulate
from typing import Any, Final

import msgspec

from ledger.format.entry import is_name
from ledger.format.times import is_stored_form
from ledger.text import shorten
from ledger.vocabulary import review
from ledger.vocabulary.review import CommandRun, Finding, Judgement, Lgtm, Message, Packet
from loop_ledger.commands.sources.oacp import plain_yaml, signatures
from loop_ledger.commands.sources.oacp.plain_yaml import fit
from loop_ledger.commands.sources.oacp.workspace import MAX_SIZE, Project, read_bounded
from loop_ledger.projections.loop.policy import RESOLVED, is_echo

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
_VERDICT = ("round", "validated_head", "findings_packet", "withheld_side_effects")
# For each OACP type: its event, the required body fields with stand-ins, and the optional ones.
BODIES: dict[str, tuple[type[Message], dict[str, object], tuple[str, ...]]] = {
    "review_request": (
        review.Requested,
        {"pr": 0, "branch": "", "diff_summary": ""},
        (
            "repo", "round", "review_round", "max_rounds", "declared_head", "requested_head",
            "max_turns_reviewer", "max_runtime_s_reviewer", "side_effects", "artifact_class",
            "supersedes_message_id", "supersede_reason", "human_direction", "task_id",
        ),
    ),
    "review_feedback": (
        review.Feedback,
        {"findings_packet": "", "round": 0, "blocking_count": 0},
        (*_VERDICT, "escalation"),
    ),
    "review_addressed": (
        review.Addressed,
        {"commit_sha": "?", "changes_summary": "", "round": 0},
        ("touched_files", "addressed_finding_ids", "human_direction"),
    ),
    "review_lgtm": (review.Lgtm, {"quality_gate_result": "fail", "merge_ready": False}, _VERDICT),
}  # fmt: skip
_MOST_EXPANDED = 250_000  # With its findings, an event must still fit the limit on data.
_DIGITS = re.compile(r"[0-9]{1,15}").fullmatch
_IN_EVERY_PACKET = ("packet_id", "reviewer", "round", "created_at_utc", "reviewed_head", "summary")
_SUMMARY = ("round", "reviewed_head", "verdict", "blocking_count", "non_blocking_count")
_MOST_RECORDED = MAX_SIZE // 2


class Envelope:
    """The fields of a message file, none of them trusted. `unreadable` says why there are few."""

    def __init__(self, content: bytes) -> None:
        self.unreadable: str | None = None
        try:
            if len(content) > MAX_SIZE:
                raise plain_yaml.YamlError("it is over 1 MiB")
            fields = plain_yaml.load(signatures.split(content)[0], typed=False)
            if not isinstance(fields, dict):
                raise plain_yaml.YamlError("it is not a YAML mapping")
        except plain_yaml.YamlError as error:
            self.unreadable = str(error)
            fields = dict(_LABEL_LINES.findall(content[:4096].decode(errors="replace")))
        self.fields: dict[str, Any] = fields
        self.id = self.text("id")
        self.kind = self.text("type")
        self.sender = self.text("from", 64)
        self.parent_id = self.text("parent_message_id")
        self.conversation_id = self.text("conversation_id")
        to = fields.get("to")
        listed = to if isinstance(to, list) else [to]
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
        to = fields.get("to")
        sender = fields["from"]
        if isinstance(to, list) and (len(to) != len(self.recipients) or sender in to):
            return "`to` must list 1 to 10 agents, without the sender"
        if not self.recipients or not is_name(sender):
            return "`from` and `to` must be agents' names"
        return None if self.time else "`created_at_utc` is not like 2026-01-15T09:30:00Z"


def _stored_time(text: str) -> str | None:
    stored = text[:-1] + ".000000Z"
    return stored if text.endswith("Z") and is_stored_form(stored) else None


def render(fields: dict[str, str | None], body: str) -> bytes:
    """Write an envelope with one key a line, since `oacp` finds parents by reading lines."""
    lines = [f"{key}: {_scalar(key, value)}\n" for key, value in fields.items() if value]
    indented = "".join(f"  {line}\n" for line in body.rstrip("\n").split("\n"))
    return ("".join(lines) + "body: |\n" + indented).encode()


def _scalar(key: str, value: str) -> str:
    is_plain = key == "related_pr" or (_PLAIN(value) and plain_yaml.load(value) == value)
    return value if is_plain else plain_yaml.quoted(value)


class MessageContent:
    """A message's body as a mapping, if it is one, and the pull request that it is about."""

    def __init__(self, envelope: Envelope) -> None:
        self.envelope = envelope
        self.kind = envelope.kind or "unknown"
        self.text = envelope.text("body", MAX_BODY) or ""
        self.body: dict[str, Any] = {}
        self.not_a_mapping: str | None = "its body is not a mapping"
        self.unbounded: str | None = None
        if self.kind in BODIES or self.kind == "notification":
            self._parse_body()
        named = envelope.text("related_pr") or _scalar_text(self.body.get("pr")) or ""
        self.pr = int(named) if _DIGITS(named) else None
        repo = self.body.get("repo")
        self.repo = repo if type(repo) is str and repo else None

    def _parse_body(self) -> None:
        raw = self.envelope.fields.get("body")
        try:
            body = plain_yaml.load(raw[: 2 * MAX_BODY]) if type(raw) is str else None
            if body and "*" in str(raw) and len(ascii(body)) > _MOST_EXPANDED:
                raise plain_yaml.UnboundedError("its aliases expand past what can be recorded")
        except plain_yaml.YamlError as error:
            self.not_a_mapping = f"its body is not a mapping: {error}"
            # A notification's body is usually prose, which owes YAML nothing.
            if isinstance(error, plain_yaml.UnboundedError) and self.kind in BODIES:
                self.unbounded = str(error)
        else:
            if isinstance(body, dict):
                self.body = body
                self.not_a_mapping = None


def translate(content: MessageContent) -> Message:
    """Turn a message into the event that it stands for."""
    envelope = content.envelope
    message: Message
    if fault := envelope.fault:
        message = _note(content, fault)
    elif content.kind in BODIES:
        message = _review_message(content)
    elif content.kind == "notification":
        message = _notice(content)
    elif content.kind == "question":
        message = review.Question(body=content.text)
    else:
        message = _note(content)
    to = envelope.recipients
    message.to = to[0] if len(to) == 1 else to or None
    message.message_id = envelope.id
    message.parent_message_id = envelope.parent_id
    message.conversation_id = envelope.conversation_id
    return message


def _note(content: MessageContent, fault: str | None = None) -> review.Note:
    subject = content.envelope.text("subject")
    return review.Note(body=content.text, subject=subject, kind=content.kind, malformed=fault)


def _notice(content: MessageContent) -> Message:
    subject = content.envelope.text("subject") or ""
    text = content.text
    if "author pause" in f"{subject}\n{text}".lower():
        return review.Paused(reason=text)
    if subject.lower().startswith("review escalation"):
        is_timeout = "timeout" in text.lower() and not is_echo(text)
        return review.TimedOut(reason=text) if is_timeout else review.Escalated(reason=text)
    for key, value in content.body.items():
        if type(key) is str and key.lower() == "merge_sha":
            return review.Merged(merge_sha=_scalar_text(value))
    return _note(content)


def _review_message(content: MessageContent) -> Message:
    if content.pr is None:
        return _note(content, "it names no pull request")
    shape, required, optional = BODIES[content.kind]
    body = content.body | {"task_id": _scalar_text(content.body.get("task_id")), "to": "?"}
    for name, older in (("round", "review_round"), ("declared_head", "requested_head")):
        if body.get(name) in (None, body.get(older)):
            body[name] = body.pop(older, None)
    message, missing = fit(shape, body, ("to", *required, *optional), required | {"to": "?"})
    fault = content.not_a_mapping
    if missing and not fault:
        fault = f"its body lacks a usable {', '.join(f'`{name}`' for name in missing)}"
    if isinstance(message, review.Requested):
        if not fault and message.pr != content.pr:
            fault = f"`pr` is {message.pr}, and `related_pr` is {content.pr}"
        message.pr = content.pr
        message.malformed = fault
        return message
    if fault:
        return _note(content, fault)
    if isinstance(message, review.Judgement):
        message.nits = _nits(body.get("nits"))
    if isinstance(message, review.Judgement | review.Addressed):
        message.telemetry = _telemetry(content)
    return message


def _nits(given: object) -> list[review.Nit]:
    if not given:
        return []
    listed = given if isinstance(given, list) else [None]
    texts = (
        {key: _scalar_text(value) for key, value in nit.items()} if isinstance(nit, dict) else {}
        for nit in listed
    )
    return [fit(review.Nit, nit, review.Nit.__struct_fields__, {})[0] for nit in texts]


def _telemetry(content: MessageContent) -> review.Telemetry | None:
    """Take each figure from the body, or else from the envelope, where all are strings."""
    given: dict[str, object] = {}
    for name in TELEMETRY:
        if (text := content.envelope.text(name)) is not None:
            with suppress(plain_yaml.YamlError):
                given[name] = text if name == "model" else plain_yaml.load(text)
    given |= {name: content.body[name] for name in TELEMETRY if name in content.body}
    nested = content.body.get("telemetry")
    if isinstance(nested, dict):
        given |= {name: value for name, value in nested.items() if value is not None}
    telemetry = fit(review.Telemetry, given, TELEMETRY, {})[0]
    return telemetry if any(v is not None for v in msgspec.structs.astuple(telemetry)) else None


def _scalar_text(value: object) -> str | None:
    return str(value) if type(value) in (str, int, float) else None


def packet_path(project: Project, named: str) -> str | None:
    """Return the path of a packet, if its name keeps it inside the project."""
    parts = named.split("/")
    root = str(project.path)
    if not parts[0] or ".." in parts or "\0" in named or len(named) > 1000:
        return None
    if not named.endswith(".yaml"):
        return None
    steps = list(accumulate([root, *filter(None, parts)], "{}/{}".format))[1:]
    if not any(map(os.path.islink, steps)):
        return steps[-1]
    path = os.path.realpath(steps[-1])
    return path if path.startswith(os.path.realpath(root) + os.sep) else None


def read_packet(project: Project, verdict: Judgement) -> bytes | None:
    """Fill `verdict` from the packet that it names. Returns the bytes that were read."""
    if (path := packet_path(project, verdict.findings_packet or "")) is None:
        verdict.packet = Packet(fault="its path is not a .yaml file inside the project")
        return None
    try:
        content = read_bounded(path)
    except OSError as error:
        verdict.packet = Packet(fault=f"it cannot be read: {error.strerror}")
        return None
    if len(content) > MAX_SIZE:
        verdict.packet = Packet(fault="it is over 1 MiB")
        return None
    take_packet(content, verdict)
    return content


def take_packet(content: bytes, verdict: Judgement) -> None:
    try:
        verdict.packet = _parse(plain_yaml.load(content), verdict)
    except plain_yaml.YamlError as error:
        verdict.packet = Packet(fault=str(error))
    verdict.packet.sha256 = sha256(content).hexdigest()


def _parse(fields: object, verdict: Judgement) -> Packet:
    if not isinstance(fields, dict) or not isinstance(fields.get("findings"), list):
        return Packet(fault="it is not a mapping with a list of `findings`")
    gaps = [name for name in _IN_EVERY_PACKET if fields.get(name) is None]
    findings = []
    commands = []
    for given in fields["findings"]:
        line = given.get("line") if isinstance(given, dict) else None
        if type(line) is str and re.fullmatch(r"[0-9]{1,9}", line):
            given = given | {"line": int(line)}
        blocks = isinstance(given, dict) and given.get("severity") not in ("P2", "P3")
        needed = {"id": "?", "severity": "?", "blocking": blocks, "status": "?"}
        finding, missing = fit(
            Finding, given, Finding.__struct_fields__, needed | {"recommendation": ""}
        )
        findings.append(finding)
        gaps += [f"{name}` of `{finding.id}" for name in missing]
    for given in commands_in(fields):
        run, missing = fit(CommandRun, given, ("command", "result"), {"command": "", "result": ""})
        commands.append(run)
        gaps += missing
    if len(msgspec.json.encode([findings, commands])) > _MOST_RECORDED:
        return Packet(fault="its findings are too large to record")
    verdict.findings = findings
    verdict.commands_run = commands
    summary = fields["summary"] if isinstance(fields.get("summary"), dict) else {}
    packet, _ = fit(Packet, fields | summary, _SUMMARY, {})
    packet.fault = f"`{gaps[0]}` is missing or mistyped"[:300] if gaps else None
    return packet


def commands_in(fields: dict[str, Any]) -> list[object]:
    checks = fields.get("qa_validation")
    listed = checks.get("commands_run") if isinstance(checks, dict) else None
    return listed if isinstance(listed, list) else []


def write_packet(
    project: Project, verdict: Judgement, *, topic: str, reviewer: str, created_at: str
) -> bytes:
    """Render the packet of `verdict`, and name it there with a path that is still free."""
    topic = re.sub(r"[^A-Za-z0-9]+", "-", topic).strip("-")[:60]
    stem = f"{created_at[:10].replace('-', '')}_{topic}"
    attempt = 1
    packet_id = f"{stem}_{reviewer}_r{verdict.round}"
    while (project.path / "packets/findings" / f"{packet_id}.yaml").exists():
        attempt += 1
        packet_id = f"{stem}-{attempt}_{reviewer}_r{verdict.round}"
    blocks = [f.blocking for f in verdict.findings or [] if f.status not in RESOLVED]
    fields = {
        "packet_id": packet_id,
        "reviewer": reviewer,
        "round": verdict.round,
        "created_at_utc": created_at,
        "reviewed_head": verdict.validated_head,
        "summary": {
            "verdict": "pass" if type(verdict) is Lgtm else "fail",
            "blocking_count": sum(blocks),
            "non_blocking_count": len(blocks) - sum(blocks),
        },
        "findings": msgspec.to_builtins(verdict.findings or []),
        "qa_validation": {"commands_run": msgspec.to_builtins(verdict.commands_run or [])},
    }
    verdict.findings_packet = f"packets/findings/{packet_id}.yaml"
    content = plain_yaml.dump(fields).encode()
    take_packet(content, verdict)
    return content
