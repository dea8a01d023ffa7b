"""Reads what a ledger holds of one OACP project, and finds the stream that a message belongs in."""

from collections.abc import Iterable
from math import inf

import msgspec

from ledger.chain import Chain
from ledger.format.attachments import Attachment
from ledger.format.entry import Entry
from ledger.vocabulary.base import ImportedFrom
from ledger.vocabulary.common import ArchiveStored, MessageSent
from ledger.vocabulary.review import Refiled, Requested
from loop_ledger.commands.sources.oacp.message_files import MessageFile
from loop_ledger.commands.sources.oacp.messages import translate
from loop_ledger.commands.sources.oacp.workspace import Project
from loop_ledger.projections.loop.policy import identity_in, loop_stream, project_stream
from loop_ledger.projections.upgrades import earlier_stream

AGAIN = "/again"  # Ends the id of an entry that was refiled.


class _Origin(ImportedFrom):
    kid: str | None = None


class RecordedFields(msgspec.Struct):
    """The fields of a recorded event that matter here."""

    message_id: str | None = None
    conversation_id: str | None = None
    to: str | list[str] | None = None
    status: str | None = None
    sha256: str | None = None
    seq: int | None = None
    imported_from: _Origin | None = None
    attachments: list[Attachment] = msgspec.field(default_factory=list, name="_attachments")

    @property
    def digest(self) -> str | None:
        """The digest of the message file, which a command attaches first."""
        if self.imported_from:
            return self.imported_from.sha256
        return self.attachments[0].sha256 if self.attachments else None


_decode = msgspec.json.Decoder(RecordedFields).decode


def fields_of(entry: Entry) -> RecordedFields:
    try:
        return _decode(entry.data or b"{}")
    except msgspec.ValidationError:
        return RecordedFields()


class _Opened(msgspec.Struct):
    at: str
    conversations: set[str | None]


class RecordedMessages:
    """A project's entries, by the file that each is about, and the loops that they open."""

    def __init__(self, chain: Chain, project: Project, streams: Iterable[str]) -> None:
        self._project = project.name
        self._reader = chain.reader
        self._has_new_loop = False
        self._by_id: dict[str, list[Entry]] = {}
        self._loops: dict[int, dict[str, _Opened]] = {}
        self._claimed: dict[int, dict[str, _Opened]] = {}  # By requests that were held.
        self._asked_in: dict[str | None, tuple[float, str]] = {}  # By id: first seq, and stream.
        self.holders: dict[str, tuple[str, str]] = {}  # Each message id's stream and file.
        self.newest: dict[str, str] = {}  # The time of each stream's last input.
        own = project_stream(self._project)
        prefix = f"loop/{own.removeprefix('oacp/')}/"
        names = (own, *sorted(name for name in streams if name.startswith(prefix)))
        entries = [entry for stream in names for entry in chain.reader.stream(stream)]
        markers = [e for e in entries if e.header.type == Refiled.TYPE and e.role == "importer"]
        left = {seq for marker in markers for seq in (marker.header.seq, fields_of(marker).seq)}
        for entry in entries:
            if entry.header.seq not in left:
                self._take(entry)
        for same_slot in self._by_id.values():
            same_slot.sort(key=lambda entry: entry.header.id)  # An original before its copy.

    def _take(self, entry: Entry) -> None:
        header = entry.header
        fields = fields_of(entry)
        self._by_id.setdefault(header.id.partition(AGAIN)[0], []).append(entry)
        if header.type == ArchiveStored.TYPE or fields.status:
            return
        self.advance(header.stream, header.occurred_at)
        if fields.message_id and fields.imported_from and fields.imported_from.source:
            self.holders.setdefault(fields.message_id, (header.stream, fields.imported_from.source))
        if header.type == Requested.TYPE and (pr := identity_in(header.stream)[2]) is not None:
            _open(self._loops, pr, header.stream, header.occurred_at, fields.conversation_id)
            self._note_asking(fields.message_id, header.seq, header.stream)

    def _note_asking(self, message_id: str | None, seq: float, stream: str) -> None:
        if message_id and (message_id not in self._asked_in or seq < self._asked_in[message_id][0]):
            self._asked_in[message_id] = seq, stream

    def advance(self, stream: str, time: str) -> None:
        self.newest[stream] = max(time, self.newest.get(stream, time))

    def entry(self, file: MessageFile, what: str = "message") -> Entry | None:
        """Find the entry in one of a file's slots. An agent's counts only if it fits the file."""
        for entry in self._by_id.get(file.id_of(what), ()) if self._by_id else ():
            if entry.role == "importer" or (what == "message" and _records_sending(entry, file)):
                return entry
        return None

    def has_archived(self, file: MessageFile, stream: str) -> bool:
        for entry in self._by_id.get(file.id_of("archive"), ()) if self._by_id else ():
            if entry.role == "importer" or _records_archiving(entry, file, stream):
                return True
        return False

    def series(self, file: MessageFile, what: str) -> list[Entry]:
        """List the entries of a kind that one file may earn again as it changes."""
        entries: list[Entry] = []
        while entry := self.entry(file, f"{what}/{len(entries)}"):
            entries.append(entry)
        return entries

    def note_request(self, file: MessageFile, *, held: bool) -> None:
        """Let a request open its loop. A held one only shows where its like should gather."""
        if (pr := file.content.pr) is not None:
            conversation = file.envelope.conversation_id
            loops = self._claimed if held else self._loops
            stream = self._stream_among(loops.get(pr, {}), file)
            self._has_new_loop |= pr not in self._loops and not held
            _open(loops, pr, stream, file.time, conversation)
            if not held:
                self._note_asking(file.envelope.id, inf, stream)

    def stream_of(self, file: MessageFile, *, held: bool = False) -> str:
        if (pr := file.content.pr) is None:
            return project_stream(self._project)
        if held and pr in self._loops:
            return self._stream_among(self._loops[pr], file, believe=False)
        return self._stream_among(self._loops.get(pr) or self._claimed.get(pr, {}), file)

    def better_stream(self, file: MessageFile) -> str | None:
        """Find where a file belongs, if it was put elsewhere before its request had come."""
        accepted = self.entry(file)
        entry = accepted or self.entry(file, "held/0")
        if entry is None or entry.role != "importer" or entry.data is None:
            return None
        header = entry.header
        fields = fields_of(entry)
        if header.type == MessageSent.TYPE:  # Parsing all of these at every import would be slow.
            if not self._has_new_loop or file.content.kind not in ("notification", "question"):
                return None
        elif (pr := identity_in(header.stream)[2]) is None:
            return None
        elif opened := self._loops.get(pr, {}).get(header.stream):
            if accepted is None or fields.conversation_id in opened.conversations:
                return None
            if not self._is_elsewhere(fields.conversation_id, pr):
                return None
        if fields.digest != file.copy.sha256:
            return None
        stream = self.stream_of(file, held=accepted is None)
        is_loop = stream in self._loops.get(file.content.pr or 0, ())
        return stream if is_loop and stream != header.stream else None

    def _is_elsewhere(self, conversation: str | None, pr: int) -> bool:
        loops = self._loops[pr].values()
        return conversation is not None and any(conversation in o.conversations for o in loops)

    def attachments(self, entry: Entry) -> list[tuple[str, bytes]]:
        """Read those of an entry's attachments that were not erased."""
        listed = fields_of(entry).attachments
        found = [(item.name, self._reader.attachment(entry, item.sha256)) for item in listed]
        return [(name, content) for name, content in found if content is not None]

    def has_loop(self, pr: int | None) -> bool:
        return pr in self._loops

    def _stream_among(
        self, loops: dict[str, _Opened], file: MessageFile, *, believe: bool = True
    ) -> str:
        pr = file.content.pr or 0
        conversation = file.envelope.conversation_id
        named = loop_stream(self._project, file.content.repo, pr)
        earlier = earlier_stream(named, file.content.repo)
        if earlier in loops:
            named = earlier
        same = [name for name, loop in loops.items() if conversation in loop.conversations]
        if file.content.repo and (believe or named in loops):
            unnamed = loop_stream(self._project, None, pr)
            return unnamed if named not in loops and unnamed in same else named
        # Two repositories may share a conversation id, which is only a day, a name and a number.
        _, parents = self._asked_in.get(file.envelope.parent_id, (0, ""))
        if parents in same:
            return parents
        return max(same or loops, key=lambda name: (loops[name].at, name), default=named)


def _records_sending(entry: Entry, file: MessageFile) -> bool:
    """Whether an agent's entry records that it sent this file.

    Anyone can sign an event under a slot's id, and so try to keep that file from an import.
    """
    header = entry.header
    fields = fields_of(entry)
    content = file.content
    _, repo, pr = identity_in(header.stream)
    if fields.digest != file.copy.sha256:  # Erased, or else a change that will be flagged.
        is_named = file.copy.name[14:].startswith(f"_{header.actor}_review_")
        if not is_named and header.actor != file.sender:
            return False
        if entry.data is None or content.pr is None:
            return True
    elif header.actor != file.sender or header.type != translate(content).TYPE:
        return False
    named = identity_in(loop_stream("-", content.repo, 0))[1]
    return pr == content.pr and (None in (repo, named) or str(repo).lower() == str(named).lower())


def _records_archiving(entry: Entry, file: MessageFile, stream: str) -> bool:
    header = entry.header
    fields = fields_of(entry)
    if (header.type, header.actor, header.stream) != (ArchiveStored.TYPE, file.recipient, stream):
        return False
    told = (fields.sha256, fields.message_id)
    return entry.data is None or told == (file.copy.sha256, file.envelope.id)


def _open(
    loops: dict[int, dict[str, _Opened]], pr: int, stream: str, at: str, conversation: str | None
) -> None:
    opened = loops.setdefault(pr, {}).setdefault(stream, _Opened(at, set()))
    opened.conversations.add(conversation)
