"""Pairs the copies of each message, and decides whether it is accepted or held."""

import re
from collections.abc import Iterable
from functools import cached_property

from ledger.errors import InputError
from ledger.format.times import is_stored_form, now, parse_time
from loop_ledger.commands.sources.job import position_id
from loop_ledger.commands.sources.oacp import signatures
from loop_ledger.commands.sources.oacp.messages import Envelope, MessageContent
from loop_ledger.commands.sources.oacp.signatures import (
    INVALID,
    UNSIGNED,
    VERIFIED,
    Pin,
    SignatureCheck,
    read_pins,
)
from loop_ledger.commands.sources.oacp.workspace import (
    ARCHIVE,
    INBOX,
    MAX_SIZE,
    OUTBOX,
    MessageCopy,
    Project,
)

FORMAT = "oacp"
_NAME_TIME = re.compile(r"(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)_", re.ASCII).match
EXPIRED = "expired"


def slot_id(project: Project, recipient: str, name: str, what: str = "message") -> str:
    """Make the event id for a file's place. Commands use it too, so an import knows their files."""
    return position_id(FORMAT, project.name, recipient, name, what)


class Pins:
    """Each recipient's pins, read once."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._read: dict[str, dict[str, Pin]] = {}
        self.defects: dict[str, str] = {}

    def of(self, agent: str) -> dict[str, Pin]:
        if agent not in self._read:
            self._read[agent], defect = read_pins(self._project, agent)
            if defect:
                self.defects[agent] = defect
        return self._read[agent]


class MessageFile:
    """One message, by the copy that decides its status. Nothing is parsed until it is needed."""

    def __init__(
        self,
        project: Project,
        pins: Pins,
        copy: MessageCopy,
        sent: list[MessageCopy],
        slot: str = "",
    ) -> None:
        self.project = project
        self.copy = copy
        self._pins = pins
        self._slot = copy.name + slot
        differs = sent and all(other.sha256 != copy.sha256 for other in sent)
        self.differing_outbox = sent[0] if differs else None

    @cached_property
    def envelope(self) -> Envelope:
        return Envelope(self.copy.content)

    @cached_property
    def content(self) -> MessageContent:
        return MessageContent(self.envelope)

    @property
    def sender(self) -> str | None:
        return self.envelope.sender

    @property
    def recipient(self) -> str:
        if self.copy.box != OUTBOX:
            return self.copy.agent
        return next(iter(self.envelope.recipients), "-")

    @property
    def time(self) -> str:
        """When the message says that it was sent. The time of the import would move the clock."""
        if self.envelope.time:
            return self.envelope.time
        named = _NAME_TIME(self.copy.name)
        guess = "{}-{}-{}T{}:{}:{}.000000Z".format(*named.groups()) if named else ""
        return guess if is_stored_form(guess) else "1970-01-01T00:00:00.000000Z"

    def id_of(self, what: str = "message") -> str:
        return slot_id(self.project, self.recipient, self._slot, what)

    @cached_property
    def checked(self) -> SignatureCheck:
        if self.copy.error:
            return SignatureCheck("unreadable", self.copy.error)
        checked = self._check(self.recipient)
        if checked.status == VERIFIED:
            to = self.envelope.recipients
            if to and self.recipient not in to:  # A third party's pins vouch for nothing.
                checked = self._check(to[0])
        return checked

    def _check(self, recipient: str) -> SignatureCheck:
        def claimed() -> object:
            return None if self.envelope.unreadable else self.envelope.fields.get("from")

        checked = signatures.check(self.copy.content, self._pins.of(recipient), claimed)
        if checked.status == "untrusted":
            defect = self._pins.defects.get(recipient)
            why = f"the pins of {recipient} are unusable: {defect}"
            checked.reason = why if defect else f"{recipient} has not pinned its key"
        elif checked.status == INVALID and len(self.copy.content) <= MAX_SIZE:
            checked.reason = self.envelope.unreadable or checked.reason
        return checked

    def why_held(self, *, trust_unsigned: bool) -> str | None:
        status = self.checked.status
        if status != VERIFIED and not (status == UNSIGNED and trust_unsigned):
            return self.checked.reason or self.envelope.unreadable or "it has no signature"
        return self.envelope.unreadable or self.content.unbounded


def message_files(project: Project, pins: Pins, agent: str | None = None) -> list[MessageFile]:
    """List a project's messages, or only those to and from `agent`, in order of file name."""
    agents = project.agents()
    sent: dict[str, list[MessageCopy]] = {}
    received: dict[tuple[str, str], list[MessageCopy]] = {}
    for box in (OUTBOX, INBOX, ARCHIVE):
        for owner in agents:
            for copy in project.copies(owner, box):
                if box == OUTBOX:
                    sent.setdefault(copy.name, []).append(copy)
                else:
                    received.setdefault((owner, copy.name), []).append(copy)
    files = []
    for (owner, name), copies in received.items():
        twins = sent.get(name, [])
        is_ours = name[14:].startswith(f"_{agent}_") or any(t.agent == agent for t in twins)
        if agent in (None, owner) or is_ours:
            # The same bytes in the inbox and the archive are a move that has not finished.
            is_one = copies[0].sha256 == copies[-1].sha256
            files.append(MessageFile(project, pins, copies[0 if is_one else -1], twins))
            if not is_one:  # A newcomer with an archived file's name.
                files.append(MessageFile(project, pins, copies[0], [], "/pending"))
    delivered = {name for _, name in received}
    files += [
        MessageFile(project, pins, copy, [])
        for name in sent.keys() - delivered
        for copy in sent[name]
        if agent in (None, copy.agent)
    ]
    return sorted(files, key=lambda file: (file.copy.name, file.copy.agent, file.copy.box))


def why_expired(file: MessageFile, others: Iterable[MessageFile], *, was_held: bool) -> str | None:
    """Say why an approval has lapsed: nobody acted on it before its `expires_at`.

    Only approvals lapse. Feedback and escalations count however late they are read. `was_held` says
    that it was found expired before, which archiving does not undo.
    """
    if file.content.kind != "review_lgtm" or not (given := file.envelope.text("expires_at")):
        return None
    try:
        expires_at = parse_time(given)
    except InputError:
        return "its `expires_at` is not a time, so it may have expired"
    if not was_held and file.time < expires_at:
        # The time of a move to the archive is unknown, and what cannot be known accuses nobody.
        if now() < expires_at or file.copy.box == ARCHIVE:
            return None
        for other in others:
            is_answer = (other.sender, other.content.pr) == (file.recipient, file.content.pr)
            if is_answer and file.time < other.time <= expires_at:
                return None
    return f"it expired at {given}, so ask for the approval again"
