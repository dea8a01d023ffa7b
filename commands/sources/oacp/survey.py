"""Turns what is new in a project's message files into events, for `import` and `review intake`."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec

from ledger.chain import Chain
from ledger.format import jsondata
from ledger.format.entry import Entry
from ledger.vocabulary import review
from ledger.vocabulary.base import Payload
from ledger.vocabulary.common import ArchiveStored, MessageSent, SourceChanged
from ledger.vocabulary.review import Continuation, Moved, Refiled, Requested
from ledger.write.drafts import Draft, make_draft
from loop_ledger.commands.sources.oacp import signatures
from loop_ledger.commands.sources.oacp.message_files import (
    EXPIRED,
    FORMAT,
    MessageFile,
    Pins,
    message_files,
    why_expired,
)
from loop_ledger.commands.sources.oacp.messages import BODIES, read_packet, translate
from loop_ledger.commands.sources.oacp.recorded import AGAIN, RecordedMessages, fields_of
from loop_ledger.commands.sources.oacp.signatures import UNSIGNED, VERIFIED
from loop_ledger.commands.sources.oacp.workspace import ARCHIVE, MAX_SIZE, Project
from loop_ledger.projections.loop.inputs import SHAPES, replay_order
from loop_ledger.projections.loop.policy import identity_in, project_stream
from loop_ledger.projections.loop.state import FINAL, Loop
from loop_ledger.queries.audit.stream import load_stream, rehearse

_SHAPES: dict[str, type[Payload]] = SHAPES | {ArchiveStored.TYPE: ArchiveStored}


class PendingEvent(msgspec.Struct):
    """An event that is yet to be written, about one file."""

    file: MessageFile
    stream: str
    payload: Payload
    id: str
    at: str
    attachments: Sequence[tuple[str, bytes]] = ()
    stored: dict[str, object] | None = None  # For a copy of an entry: its data, written as it is.

    def draft(self, importer: str) -> Draft:
        file = self.file
        origin = {
            "format": FORMAT,
            "source": file.copy.label,
            "sha256": file.copy.sha256,
            "sender": file.sender,
            "role": "agent",
            "signature": file.checked.status,
            "kid": file.checked.kid,
        }
        data = self.stored or msgspec.to_builtins(self.payload) | {"imported_from": origin}
        masker = file.project.masker
        # A signature holds only for the exact bytes. `ledger push` looks through those.
        attachments = [
            (name, content if signatures.split(content)[1] else masker.file(content))
            for name, content in self.attachments
        ]
        return make_draft(
            self.payload.TYPE,
            stream=self.stream,
            actor=importer,
            data=masker.data(data),
            id=self.id,
            at=self.at,
            attachments=attachments,
        )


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
        self.project = project
        self.pins = Pins(project)
        # Files first: a command records before it delivers, so none of its files can look new.
        self.files = message_files(project, self.pins, agent)
        self.recorded = RecordedMessages(chain, project, find_streams())
        self.held: dict[MessageFile, str] = {}  # With the reason.
        self.changed: dict[MessageFile, str] = {}
        self.accepted: dict[MessageFile, str] = {}  # With the stream.
        self.messages: dict[str, list[PendingEvent]] = {}  # The new ones, by stream.
        self.remarks: list[PendingEvent] = []
        self.refilings: list[PendingEvent] = []
        self._trust_unsigned = trust_unsigned
        self._stream_of_digest: dict[str, str] = {}
        self._expired: set[MessageFile] = set()
        self._survey()

    def records(self) -> list[PendingEvent]:
        """List the new events in replay's order, so that `--until` shows a loop as it stood."""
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
        earlier = map(fields_of, self.recorded.series(file, "held"))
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
        fields = fields_of(entry)
        if fields.digest == file.copy.sha256:
            self.accepted[file] = self._stream_of_digest[fields.digest] = entry.header.stream
            return False
        if not file.copy.error:
            self._note_change(file, entry)
        return True

    def _note_change(self, file: MessageFile, entry: Entry) -> None:
        fields = fields_of(entry)
        copy = file.copy
        before = fields.imported_from.kid if fields.imported_from else None
        if before and file.checked.kid not in (None, before):
            change = "key-changed"
        elif fields.attachments and len(copy.content) < fields.attachments[0].size:
            change = "cut-short" if file.checked.status != VERIFIED else "altered"
        else:
            change = "altered"
        detail = self.changed[file] = f"its digest was {fields.digest} in entry {entry.header.seq}"
        payload = SourceChanged(FORMAT, copy.label, change, detail, copy.sha256)
        self._remark_once(file, entry.header.stream, payload, "changed")

    def _accept(self, file: MessageFile) -> None:
        if stream := self._stream_of_digest.get(file.copy.sha256):
            self.accepted[file] = stream
            return
        message = translate(file.content)
        attachments = [(file.copy.label, file.copy.content)]
        payload: Payload = message
        stream = self.recorded.stream_of(file)
        if isinstance(message, review.Requested):
            message.project = self.project.name
        elif isinstance(message, review.Judgement) and message.findings_packet is not None:
            if packet := read_packet(self.project, message):
                attachments.append((message.findings_packet, packet))
        elif self._is_outside_loops(file, message):
            stream = project_stream(self.project.name)
            payload = _plain_message(file)
        holder = self.recorded.holders.setdefault(
            message.message_id or file.copy.sha256, (stream, file.copy.label)
        )
        if holder[0] != stream and file.checked.status == VERIFIED:
            message.collides_with = holder[1]
            payload = message
        self.accepted[file] = self._stream_of_digest[file.copy.sha256] = stream
        self.recorded.advance(stream, file.time)
        record = PendingEvent(file, stream, payload, file.id_of(), file.time, attachments)
        self.messages.setdefault(stream, []).append(record)

    def _is_outside_loops(self, file: MessageFile, message: review.Message) -> bool:
        if message.malformed or file.content.kind in BODIES:
            return False
        is_talk = isinstance(message, review.Note | review.Question)
        return file.content.pr is None or (is_talk and not self.recorded.has_loop(file.content.pr))

    def _hold(self, file: MessageFile, reason: str) -> None:
        envelope = file.envelope
        copy = file.copy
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
        attachments = [(copy.label, copy.content)] if 0 < len(copy.content) <= MAX_SIZE else []
        self._remark_once(file, stream, payload, "held", attachments)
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
        if all(e.data and fields_of(e).digest != file.copy.sha256 for e in earlier):
            self._remark(file, stream, payload, f"{what}/{len(earlier)}")
            self.remarks[-1].attachments = attachments

    def _remark(self, file: MessageFile, stream: str, payload: Payload, what: str) -> None:
        self.remarks.append(PendingEvent(file, stream, payload, file.id_of(what), file.time))


class ArchivedMessage(ArchiveStored):
    message_id: str | None = None


def archived(file: MessageFile) -> ArchivedMessage:
    path = f"agents/{file.copy.agent}/{ARCHIVE}/{file.copy.label}"
    return ArchivedMessage(path, file.copy.sha256, message_id=file.envelope.id)


class _IdentifiedMessage(MessageSent):
    message_id: str | None = None


def _plain_message(file: MessageFile) -> MessageSent:
    envelope = file.envelope
    to = file.envelope.recipients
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


def refile(file: MessageFile, stream: str, recorded: RecordedMessages) -> Iterator[PendingEvent]:
    """Record a file's entries again in `stream`, with a marker that voids each first record.

    Only a request says what repository a file is about, and an entry cannot leave its stream. Each
    copy comes before its marker, so an import that is killed between them loses nothing.
    """
    slots = [recorded.entry(file, what) for what in ("mismatch", "archive", "feedback", "message")]
    for entry in [*recorded.series(file, "held"), *filter(None, slots)]:
        header = entry.header
        if entry.role == "importer" and entry.data is not None and header.stream != stream:
            yield _copy(file, entry, stream, recorded)
            marker = Refiled(header.seq, stream)
            yield PendingEvent(file, header.stream, marker, f"{header.id}/left", header.occurred_at)


def _copy(file: MessageFile, entry: Entry, stream: str, recorded: RecordedMessages) -> PendingEvent:
    data = jsondata.decode(entry.data or b"{}")
    data.pop("_attachments", None)
    payload: Payload
    if entry.header.type == MessageSent.TYPE:  # Talk, from before there was a loop to be about.
        payload = translate(file.content)
        data = msgspec.to_builtins(payload) | {"imported_from": data["imported_from"]}
    else:
        payload = msgspec.convert(data, _SHAPES[entry.header.type])
    id = entry.header.id + AGAIN
    at = entry.header.occurred_at
    return PendingEvent(file, stream, payload, id, at, recorded.attachments(entry), data)


def drafts_of(
    chain: Chain, records: list[PendingEvent], streams: Iterable[str], importer: str
) -> Iterator[Draft]:
    """Draft the events, and link the streams of a loop that went on in another project.

    A fold sees one stream, so each side is told about the other.
    """
    by_stream: dict[str, list[PendingEvent]] = {stream: [] for stream in streams}
    for record in records:
        by_stream.setdefault(record.stream, []).append(record)
    twins: dict[tuple[str | None, int | None], list[str]] = {}
    for stream in by_stream:
        twins.setdefault(identity_in(stream)[1:], []).append(stream)
    moves = []
    for record in sorted(filter(_is_replacement, records), key=lambda record: record.at):
        for other in twins[identity_in(record.stream)[1:]]:
            if other == record.stream:
                continue
            drafts = [earlier.draft(importer) for earlier in by_stream[other]]
            loop = rehearse(chain, load_stream(chain, other), drafts).after.states.get("loops")
            if loop and _continue(record, loop):
                id = record.file.id_of("moved")
                moves.append(PendingEvent(record.file, other, Moved(record.stream), id, record.at))
                by_stream[other].append(moves[-1])
                break
    return (record.draft(importer) for record in records + moves)


def _is_replacement(record: PendingEvent) -> bool:
    return isinstance(record.payload, Requested) and bool(record.payload.supersedes_message_id)


def _continue(record: PendingEvent, loop: Loop) -> bool:
    """Mark the request as going on from `loop`, if it may replace one of that loop's."""
    request = record.payload
    assert isinstance(request, Requested)
    target = loop.request_named(request.supersedes_message_id)
    if target is None or loop.author != record.file.sender:
        return False
    if loop.state in FINAL or loop.halted:  # Moving is no way around a human.
        return False
    live_round = target.round if target.status == "live" else None
    request.continues = Continuation(loop.stream, loop.rounds_used, loop.cap, live_round)
    return True
