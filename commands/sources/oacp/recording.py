"""Turns what is new in a project's message files into events. Import and intake both use it."""

from collections.abc import Callable, Iterable, Sequence

from ledger.chain import Chain
from ledger.format.entry import Entry
from ledger.vocabulary import review
from ledger.vocabulary.base import Payload
from ledger.vocabulary.common import ArchiveStored, MessageSent, SourceChanged
from loop_ledger.commands.sources.oacp.acceptance import FORMAT, MessageFile, Pins, message_files
from loop_ledger.commands.sources.oacp.expiry import EXPIRED, why_expired
from loop_ledger.commands.sources.oacp.incoming import BODIES, translate
from loop_ledger.commands.sources.oacp.packets import read_packet
from loop_ledger.commands.sources.oacp.recorded import Recorded, facts_of
from loop_ledger.commands.sources.oacp.records import Record
from loop_ledger.commands.sources.oacp.refiling import refile
from loop_ledger.commands.sources.oacp.signatures import MAX_SIZE, UNSIGNED, VERIFIED
from loop_ledger.commands.sources.oacp.workspace import ARCHIVE, Project
from loop_ledger.projections.loop.inputs import replay_order
from loop_ledger.projections.loop.policy import project_stream


class Survey:
    """One pass over a project's files: those that are held, and the events that are missing."""

    def __init__(
        self,
        chain: Chain,
        project: Project,
        find_streams: Callable[[], Iterable[str]],
        *,
        agent: str | None = None,
        trust_unsigned: bool = False,
    ) -> None:
        self.project, self.pins = project, Pins(project)
        # Files first: a command records before it delivers, so none of its files can look new.
        self.files = message_files(project, self.pins, agent)
        self.recorded = Recorded(chain, project, find_streams())
        self.held: dict[MessageFile, str] = {}  # With the reason.
        self.changed: dict[MessageFile, str] = {}
        self.accepted: dict[MessageFile, str] = {}  # With the stream.
        self.messages: dict[str, list[Record]] = {}  # The new ones, by stream.
        self.remarks: list[Record] = []
        self.refilings: list[Record] = []
        self._trust_unsigned = trust_unsigned
        self._stream_of_digest: dict[str, str] = {}
        self._expired: set[MessageFile] = set()
        self._survey()

    def records(self) -> list[Record]:
        """In the order of replay, so that `--until SEQ` shows a loop as it once stood."""
        ordered = []
        for records in self.messages.values():
            pairs = [(record.at, _as_message(record.payload)) for record in records]
            ordered += [records[index] for index in replay_order(pairs)]
        return ordered + self.refilings + self.remarks

    def _survey(self) -> None:
        fresh = [file for file in self.files if self._is_fresh(file)]
        for file in fresh:
            if file.copy.sha256 in self._stream_of_digest:
                continue  # Another copy of bytes that were accepted before.
            if reason := file.why_held(trust_unsigned=self._trust_unsigned):
                self.held[file] = reason
            elif reason := self._why_expired(file):
                self.held[file] = reason
                self._expired.add(file)
        requests = (file for file in fresh if file.content.kind == "review_request")
        for file in sorted(requests, key=lambda file: file.time):
            self.recorded.note_request(file, held=file in self.held or bool(file.envelope.fault))
        for file in self.files:
            self._refile(file)
        for file in fresh:
            if file not in self.held and file not in self.changed:
                self._accept(file)
        for file, reason in self.held.items():
            self._hold(file, reason)
        for file, stream in self.accepted.items():
            self._remark_on_copies(file, stream)

    def _why_expired(self, file: MessageFile) -> str | None:
        earlier = map(facts_of, self.recorded.series(file, "held"))
        was_held = any((f.status, f.digest) == (EXPIRED, file.copy.sha256) for f in earlier)
        return why_expired(file, self.files, was_held=was_held)

    def _refile(self, file: MessageFile) -> None:
        """Move what was recorded of a file before its request came into that request's loop."""
        if file in self.changed or (stream := self.recorded.better_stream(file)) is None:
            return
        self.refilings += refile(file, stream, self.recorded)
        if file in self.accepted:
            self.accepted[file] = self._stream_of_digest[file.copy.sha256] = stream
            self.recorded.advance(stream, file.time)

    def _is_fresh(self, file: MessageFile) -> bool:
        """Whether these bytes are still to be judged. A status, once recorded, is kept."""
        entry = self.recorded.entry(file)
        if entry is None and (earlier := self.recorded.series(file, "held")):
            entry = next((held for held in earlier if held.data is None), None)
        if entry is None:
            return True
        if entry.data is None:  # Redacted, and it must not come back under another name either.
            self._stream_of_digest[file.copy.sha256] = entry.header.stream
            return False
        facts = facts_of(entry)
        if facts.digest == file.copy.sha256:
            self.accepted[file] = self._stream_of_digest[facts.digest] = entry.header.stream
            return False
        if not file.copy.error:
            self._note_change(file, entry)
        return True

    def _note_change(self, file: MessageFile, entry: Entry) -> None:
        facts, copy = facts_of(entry), file.copy
        before = facts.imported_from.kid if facts.imported_from else None
        if before and file.checked.kid not in (None, before):
            change = "key-changed"
        elif facts.attachments and len(copy.content) < facts.attachments[0].size:
            change = "cut-short" if file.checked.status != VERIFIED else "altered"
        else:
            change = "altered"
        detail = self.changed[file] = f"its digest was {facts.digest} in entry {entry.header.seq}"
        payload = SourceChanged(FORMAT, copy.label, change, detail, copy.sha256)
        self._remark_once(file, entry.header.stream, payload, "changed")

    def _accept(self, file: MessageFile) -> None:
        if stream := self._stream_of_digest.get(file.copy.sha256):
            self.accepted[file] = stream
            return
        message, attachments = translate(file.content), [(file.copy.label, file.copy.content)]
        payload: Payload = message
        stream = self.recorded.stream_of(file)
        if isinstance(message, review.Requested):
            message.project = self.project.name
        elif isinstance(message, review.Judgement) and message.findings_packet is not None:
            if packet := read_packet(self.project, message):
                attachments.append((message.findings_packet, packet))
        elif self._is_outside_loops(file, message):
            stream, payload = project_stream(self.project.name), _plain_message(file)
        holder = self.recorded.holders.setdefault(
            message.message_id or file.copy.sha256, (stream, file.copy.label)
        )
        if holder[0] != stream and file.checked.status == VERIFIED:
            message.collides_with, payload = holder[1], message
        self.accepted[file] = self._stream_of_digest[file.copy.sha256] = stream
        self.recorded.advance(stream, file.time)
        record = Record(file, stream, payload, file.id_of(), file.time, attachments)
        self.messages.setdefault(stream, []).append(record)

    def _is_outside_loops(self, file: MessageFile, message: review.Message) -> bool:
        if message.malformed or file.content.kind in BODIES:
            return False
        is_talk = isinstance(message, review.Note | review.Question)
        return file.content.pr is None or (is_talk and not self.recorded.has_loop(file.content.pr))

    def _hold(self, file: MessageFile, reason: str) -> None:
        envelope, copy = file.envelope, file.copy
        earlier = self.recorded.entry(file) or self.recorded.entry(file, "held/0")
        stream = earlier.header.stream if earlier else self.recorded.stream_of(file, held=True)
        if file not in self.changed:
            stream = self.recorded.better_stream(file) or stream
        status = EXPIRED if file in self._expired else file.checked.status
        payload = review.Held(
            status,
            None if status == UNSIGNED and reason == "it has no signature" else reason[:300],
            envelope.id,
            envelope.kind,
            file.recipient,
        )
        keeps = [(copy.label, copy.content)] * (0 < len(copy.content) <= MAX_SIZE)
        self._remark_once(file, stream, payload, "held", keeps)
        self._remark_on_copies(file, stream)

    def _remark_on_copies(self, file: MessageFile, stream: str) -> None:
        if file.differing_outbox and not self.recorded.entry(file, "mismatch"):
            self._remark(
                file, stream, review.CopiesDiffer(file.differing_outbox.sha256), "mismatch"
            )
        if file.copy.box == ARCHIVE and not self.recorded.has_archived(file, stream):
            self._remark(file, stream, archived(file), "archive")
            # The move has no time of its own. It is known to be no earlier than what was read.
            self.remarks[-1].at = max(file.time, self.recorded.newest.get(stream, ""))

    def _remark_once(
        self,
        file: MessageFile,
        stream: str,
        payload: Payload,
        what: str,
        attachments: Sequence[tuple[str, bytes]] = (),
    ) -> None:
        earlier = self.recorded.series(file, what)
        if all(e.data and facts_of(e).digest != file.copy.sha256 for e in earlier):
            self._remark(file, stream, payload, f"{what}/{len(earlier)}")
            self.remarks[-1].attachments = attachments

    def _remark(self, file: MessageFile, stream: str, payload: Payload, what: str) -> None:
        self.remarks.append(Record(file, stream, payload, file.id_of(what), file.time))


class ArchivedMessage(ArchiveStored):
    message_id: str | None = None


def archived(file: MessageFile) -> ArchivedMessage:
    path = f"agents/{file.copy.agent}/{ARCHIVE}/{file.copy.label}"
    return ArchivedMessage(path, file.copy.sha256, message_id=file.envelope.id)


class _IdentifiedMessage(MessageSent):
    message_id: str | None = None


def _plain_message(file: MessageFile) -> MessageSent:
    envelope, to = file.envelope, file.envelope.recipients
    return _IdentifiedMessage(
        to[0] if len(to) == 1 else to,
        envelope.text("subject"),
        file.content.text,
        file.content.kind,
        envelope.parent_id,
        envelope.id,
    )


def _as_message(payload: Payload) -> review.Message:
    return payload if isinstance(payload, review.Message) else review.Message()
