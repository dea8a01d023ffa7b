"""What a ledger already holds of one OACP project, and which stream a message belongs in."""

from collections.abc import Iterable

import msgspec

from ledger.chain import Chain
from ledger.format import Entry
from ledger.vocabulary.base import ImportedFrom
from ledger.vocabulary.common import ArchiveStored
from ledger.vocabulary.review import Requested
from loop_ledger.commands.oacp.screening import MessageFile
from loop_ledger.commands.oacp.workspace import Project
from loop_ledger.projections.loop.policy import identity_in, loop_stream, project_stream


class _Attached(msgspec.Struct):
    name: str
    sha256: str
    size: int


class _Origin(ImportedFrom):
    kid: str | None = None


class Facts(msgspec.Struct):
    """The fields of a recorded event that matter here."""

    message_id: str | None = None
    conversation_id: str | None = None
    to: str | list[str] | None = None
    status: str | None = None
    sha256: str | None = None
    imported_from: _Origin | None = None
    attachments: list[_Attached] = msgspec.field(default_factory=list, name="_attachments")

    @property
    def digest(self) -> str | None:
        """Of the message file. A command attaches that first."""
        if self.imported_from:
            return self.imported_from.sha256
        return self.attachments[0].sha256 if self.attachments else None


_decode = msgspec.json.Decoder(Facts).decode


def facts_of(entry: Entry) -> Facts:
    try:
        return _decode(entry.data or b"{}")
    except msgspec.ValidationError:
        return Facts()


class _Opened(msgspec.Struct):
    at: str
    conversations: set[str | None]


class Recorded:
    def __init__(self, chain: Chain, project: Project, streams: Iterable[str]) -> None:
        self._project = project.name
        self._by_id: dict[str, list[Entry]] = {}
        self._loops: dict[int, dict[str, _Opened]] = {}
        self._claimed: dict[int, dict[str, _Opened]] = {}  # By requests that were held.
        self.holders: dict[str, tuple[str, str]] = {}  # Each message id's stream and file.
        self.newest: dict[str, str] = {}  # The time of each stream's last input.
        own = project_stream(self._project)
        prefix = f"loop/{own.removeprefix('oacp/')}/"
        for stream in (own, *sorted(name for name in streams if name.startswith(prefix))):
            for entry in chain.reader.stream(stream):
                self._take(entry)

    def _take(self, entry: Entry) -> None:
        header, facts = entry.header, facts_of(entry)
        self._by_id.setdefault(header.id, []).append(entry)
        if header.type == ArchiveStored.TYPE or facts.status:
            return
        self.advance(header.stream, header.occurred_at)
        if facts.message_id and facts.imported_from and facts.imported_from.source:
            self.holders.setdefault(facts.message_id, (header.stream, facts.imported_from.source))
        if header.type == Requested.TYPE and (pr := identity_in(header.stream)[2]) is not None:
            _open(self._loops, pr, header.stream, header.occurred_at, facts.conversation_id)

    def advance(self, stream: str, time: str) -> None:
        self.newest[stream] = max(time, self.newest.get(stream, time))

    def entry(self, file: MessageFile, what: str = "message") -> Entry | None:
        """The record in one of a file's slots. An agent cannot fill a slot for another."""
        for entry in self._by_id.get(file.id_of(what), ()) if self._by_id else ():
            if entry.role == "importer":
                return entry
            if what == "archive" and entry.header.type == ArchiveStored.TYPE:
                if entry.header.actor == file.recipient:
                    return entry
            elif what == "message" and self._sent_by(entry.header.actor, file):
                return entry
        return None

    def _sent_by(self, actor: str, file: MessageFile) -> bool:
        return file.copy.name[14:].startswith(f"_{actor}_review_") or actor == file.sender

    def series(self, file: MessageFile, what: str) -> list[Entry]:
        """The records of a kind that one file may earn again as it changes."""
        entries: list[Entry] = []
        while entry := self.entry(file, f"{what}/{len(entries)}"):
            entries.append(entry)
        return entries

    def note_request(self, file: MessageFile, *, held: bool) -> None:
        """Let a request open its loop. A held one only shows where its like should gather."""
        if (pr := file.content.pr) is not None:
            conversation = file.envelope.text("conversation_id")
            loops = self._claimed if held else self._loops
            _open(loops, pr, self._stream_among(loops.get(pr, {}), file), file.time, conversation)

    def stream_of(self, file: MessageFile, *, held: bool = False) -> str:
        if (pr := file.content.pr) is None:
            return project_stream(self._project)
        if held and pr in self._loops:
            return self._stream_among(self._loops[pr], file, believe=False)
        return self._stream_among(self._loops.get(pr) or self._claimed.get(pr, {}), file)

    def has_loop(self, pr: int | None) -> bool:
        return pr in self._loops

    def _stream_among(
        self, loops: dict[str, _Opened], file: MessageFile, *, believe: bool = True
    ) -> str:
        pr, conversation = file.content.pr or 0, file.envelope.text("conversation_id")
        named = loop_stream(self._project, file.content.repo, pr)
        same = [name for name, loop in loops.items() if conversation in loop.conversations]
        if file.content.repo and (believe or named in loops):
            unnamed = loop_stream(self._project, None, pr)
            return unnamed if named not in loops and unnamed in same else named
        return max(same or loops, key=lambda name: (loops[name].at, name), default=named)


def _open(
    loops: dict[int, dict[str, _Opened]], pr: int, stream: str, at: str, conversation: str | None
) -> None:
    opened = loops.setdefault(pr, {}).setdefault(stream, _Opened(at, set()))
    opened.conversations.add(conversation)
