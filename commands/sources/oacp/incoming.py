"""What an accepted message file says, in the ledger's vocabulary."""

import re
from contextlib import suppress
from typing import Any

import msgspec

from ledger.vocabulary import review
from ledger.vocabulary.review import Message
from loop_ledger.commands.sources.oacp import plain_yaml
from loop_ledger.commands.sources.oacp.envelope import MAX_BODY, TELEMETRY, Envelope
from loop_ledger.commands.sources.oacp.fitting import fit
from loop_ledger.projections.loop.policy import is_echo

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


class Content:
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
        self.repo = repo if type(repo := self.body.get("repo")) is str and repo else None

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
                self.body, self.not_a_mapping = body, None


def translate(content: Content) -> Message:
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


def _note(content: Content, fault: str | None = None) -> review.Note:
    subject = content.envelope.text("subject")
    return review.Note(body=content.text, subject=subject, kind=content.kind, malformed=fault)


def _notice(content: Content) -> Message:
    subject, text = content.envelope.text("subject") or "", content.text
    if "author pause" in f"{subject}\n{text}".lower():
        return review.Paused(reason=text)
    if subject.lower().startswith("review escalation"):
        is_timeout = "timeout" in text.lower() and not is_echo(text)
        return review.TimedOut(reason=text) if is_timeout else review.Escalated(reason=text)
    for key, value in content.body.items():
        if type(key) is str and key.lower() == "merge_sha":
            return review.Merged(merge_sha=_scalar_text(value))
    return _note(content)


def _review_message(content: Content) -> Message:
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
        message.pr, message.malformed = content.pr, fault
        return message
    if fault:
        return _note(content, fault)
    if isinstance(message, review.Judgement):
        message.nits = _nits(body.get("nits"))
    if isinstance(message, review.Judgement | review.Addressed):
        message.telemetry = _telemetry(content)
    return message


def _nits(given: object) -> list[review.Nit]:
    listed = given if isinstance(given, list) else [None] * bool(given)
    texts = (
        {key: _scalar_text(value) for key, value in nit.items()} if isinstance(nit, dict) else {}
        for nit in listed
    )
    return [fit(review.Nit, nit, review.Nit.__struct_fields__, {})[0] for nit in texts]


def _telemetry(content: Content) -> review.Telemetry | None:
    """Each figure from the body, or else from the envelope, where all are strings."""
    given: dict[str, object] = {}
    for name in TELEMETRY:
        if (text := content.envelope.text(name)) is not None:
            with suppress(plain_yaml.YamlError):
                given[name] = text if name == "model" else plain_yaml.load(text)
    given |= {name: content.body[name] for name in TELEMETRY if name in content.body}
    if isinstance(nested := content.body.get("telemetry"), dict):
        given |= {name: value for name, value in nested.items() if value is not None}
    telemetry = fit(review.Telemetry, given, TELEMETRY, {})[0]
    return telemetry if any(v is not None for v in msgspec.structs.astuple(telemetry)) else None


def _scalar_text(value: object) -> str | None:
    return str(value) if type(value) in (str, int, float) else None
