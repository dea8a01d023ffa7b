"""Writes an event of ours as the signed message that an OACP peer expects, and delivers it.

Delivering twice sends nothing twice.
"""

import os
import secrets
import textwrap
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from ledger.chain import Chain
from ledger.errors import InputError, StoreUnavailableError
from ledger.format.entry import Entry, is_name
from ledger.text import printable
from ledger.vocabulary import review
from loop_ledger.commands.sources.oacp import plain_yaml, signatures
from loop_ledger.commands.sources.oacp.message_files import slot_id
from loop_ledger.commands.sources.oacp.messages import (
    BODIES,
    MAX_BODY,
    Envelope,
    MessageContent,
    packet_path,
    render,
    translate,
    write_packet,
)
from loop_ledger.commands.sources.oacp.recorded import fields_of
from loop_ledger.commands.sources.oacp.signatures import read_pins, signing_keys
from loop_ledger.commands.sources.oacp.workspace import (
    ARCHIVE,
    INBOX,
    OUTBOX,
    Project,
    read_bounded,
    write_new,
)
from loop_ledger.projections.loop.state import Loop

_KINDS = {shape: kind for kind, (shape, _, _) in BODIES.items()}


def compose(
    project: Project, loop: Loop, message: review.Message, sender: str, time: str
) -> list[tuple[str, bytes]]:
    """Return the name and bytes of the signed file, then of its packet. Nothing is written."""
    recipient = str(message.to)
    created_at = time[:19] + "Z"
    packet = []
    _require_acquainted(project, sender, recipient)
    if isinstance(message, review.Judgement):
        if not message.commands_run:
            raise InputError("an OACP packet lists the commands that you ran. Add --ran COMMAND.")
        topic = f"pr{loop.pr}-{(loop.branch or '').rpartition('/')[2]}"
        content = write_packet(
            project, message, topic=topic, reviewer=sender, created_at=created_at
        )
        packet = [(str(message.findings_packet), content)]
    kind, subject, body = _wording(loop, message)
    if len(body) > MAX_BODY:
        raise InputError(f"an OACP body holds {MAX_BODY:,} characters. Shorten the text.")
    fields = {
        "id": message.message_id,
        "from": sender,
        "to": recipient,
        "type": kind,
        "priority": "P1",
        "created_at_utc": created_at,
        "related_pr": str(loop.pr),
        "conversation_id": message.conversation_id,
        "parent_message_id": message.parent_message_id,
        "subject": subject,
    }
    signed = signatures.sign(render(fields, body), signing_keys(project, sender))
    require_accepted(project, signed, sender, recipient)
    heard = translate(MessageContent(Envelope(signed)))
    if type(heard) is not type(message) or heard.malformed:
        how = heard.malformed or f"it would read as {heard.TYPE}"
        raise InputError(f"a peer would misread this message: {how}. Reword the text.")
    stamp = "".join(filter(str.isdigit, created_at))
    return [(f"{stamp}_{sender}_{kind}_{secrets.token_hex(2)}.yaml", signed), *packet]


def _require_acquainted(project: Project, sender: str, recipient: str) -> None:
    for agent in (sender, recipient):
        if agent not in project.agents():
            raise InputError(
                f"{agent} is not an agent of the OACP project {project.name}. "
                f"Check the name, or run `oacp agent add {project.name} {agent}`."
            )
    pins, defect = read_pins(project, sender)
    if not any(pin.agent == recipient and pin.public_key for pin in pins.values()):
        raise _not_pinned(project, sender, recipient, defect)


def require_accepted(project: Project, content: bytes, sender: str, recipient: str) -> None:
    pins, defect = read_pins(project, recipient)
    checked = signatures.check(content, pins, lambda: sender)
    if checked.status != signatures.VERIFIED:
        raise _not_pinned(project, recipient, sender, defect or checked.reason)


def _not_pinned(project: Project, truster: str, signer: str, why: str | None) -> InputError:
    return InputError(
        f"{truster} would not accept a message from {signer} ({why or 'no key is pinned'}). Run "
        f"`oacp trust import <{signer}'s .pub.json> --project {project.name} --agent {truster}`.",
        code="not-pinned",
    )


def _wording(loop: Loop, message: review.Message) -> tuple[str, str, str]:
    """Return the message's OACP type, subject and body."""
    pr = loop.pr
    number = getattr(message, "round", None)
    match message:
        case review.Requested():
            subject = f"Review: PR #{pr} (round {number})"
        case review.Feedback():
            subject = f"Review feedback: round {number} (#{pr})"
        case review.Addressed():
            subject = f"Feedback addressed: round {number} (#{pr})"
        case review.Lgtm():
            subject = f"LGTM: PR #{pr}"
        case review.Question():
            about = f" on {message.finding_id}" if message.finding_id else ""
            return "question", f"Question{about} (#{pr})", _prose(message.body)
        case review.Paused():
            body = f"Author pause: {loop.head} is about to be replaced.\nReason: {message.reason}"
            return "notification", f"Author pause: PR #{pr}", _prose(body)
        case review.Escalated() | review.TimedOut():
            reason = message.reason
            if isinstance(message, review.TimedOut):
                reason = f"timeout; {reason}"
            return "notification", f"Review escalation: PR #{pr}", _prose(f"Reason: {reason}")
        case review.Merged():
            body = plain_yaml.dump({"merge_sha": message.merge_sha or message.head})
            return "notification", f"Done: PR #{pr}", body
    return _KINDS[type(message)], subject, plain_yaml.dump(_body(loop, message))


def _prose(text: str) -> str:
    """Reduce a text to what a block scalar holds as it is."""
    lines = textwrap.dedent(text.expandtabs()).strip().splitlines()
    return "\n".join(map(printable, lines))


def _body(loop: Loop, message: review.Message) -> dict[str, Any]:
    _, required, optional = BODIES[_KINDS[type(message)]]
    fields = msgspec.to_builtins(message)
    body = {name: fields[name] for name in (*required, *optional) if name in fields}
    body["review_round"] = body["round"]
    if isinstance(message, review.Requested):
        body["requested_head"] = message.declared_head
        if message.supersedes_message_id and loop.head not in (None, message.declared_head):
            body["void_head"] = loop.head
    elif isinstance(message, review.Addressed):
        body["validated_head"] = message.commit_sha
    elif isinstance(message, review.Judgement):
        body = {"quality_gate_result": "fail", "merge_ready": False} | body
        body |= {name: fields[name] for name in ("nits", "telemetry") if name in fields}
    return body | ({"task_id": loop.task_id} if loop.task_id else {})


def deliver_newest(chain: Chain, project: Project, entries: list[Entry], sender: str) -> list[str]:
    """Finish sending the last message that `sender` recorded in a loop. Returns new paths.

    Each step does this before it records, so no older message can be left unsent.
    """
    for entry in reversed(entries):
        if entry.header.actor != sender:
            continue
        fields = fields_of(entry)
        to = fields.to
        if not fields.attachments or type(to) is not str or not is_name(to):
            continue
        name = fields.attachments[0].name
        if entry.header.id != slot_id(project, to, name) or os.path.basename(name) != name:
            continue
        # The sender's copy is written last, so it marks a delivery that is complete.
        if os.path.lexists(project.folder(sender, OUTBOX, name)):
            return []
        files = [(f.name, chain.reader.attachment(entry, f.sha256)) for f in fields.attachments]
        try:
            return _deliver(project, sender, to, [(n, c) for n, c in files if c is not None], name)
        except OSError as error:
            raise StoreUnavailableError(
                f"entry {entry.header.seq} is recorded, but its message is not delivered "
                f"({error}). Fix that, then run the same command again.",
                code="not-delivered",
            ) from None
    return []


def _deliver(
    project: Project, sender: str, recipient: str, files: list[tuple[str, bytes]], name: str
) -> list[str]:
    packets = dict(files)
    if (message := packets.pop(name, None)) is None:
        return []  # Erased on the record.
    written = [
        Path(path)
        for named, content in packets.items()
        if (path := packet_path(project, named)) and write_new(Path(path), content)
    ]
    inbox, archive = (project.folder(recipient, box, name) for box in (INBOX, ARCHIVE))
    if not inbox.exists() and not archive.exists() and write_new(inbox, message):
        written.append(inbox)
    with suppress(FileNotFoundError):  # A quick peer may have archived it.
        require_accepted(project, read_bounded(inbox), sender, recipient)
    outbox = project.folder(sender, OUTBOX, name)
    if write_new(outbox, message):
        written.append(outbox)
    return [str(path) for path in written]
