"""Drafts the importer's events about a run's files, each only if the stream lacks it."""

from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec

from ledger.errors import InputError
from ledger.format import jsondata
from ledger.format.entry import Entry
from ledger.vocabulary.base import Payload
from ledger.vocabulary.cycle import ReviewFile
from ledger.write.drafts import Draft, make_draft
from loop_ledger.commands.masking import ledger_masker
from loop_ledger.commands.sources.archeflow.folder import BadFileError, RunFolder, as_utf8
from loop_ledger.commands.sources.archeflow.log import Line
from loop_ledger.commands.sources.archeflow.review import Review
from loop_ledger.commands.sources.archeflow.spellings import Fields, event_of, role_of
from loop_ledger.commands.sources.job import position_id

FORMAT = "archeflow"
_ORCHESTRATOR = "orchestrator"  # The session that runs ArcheFlow's phases and writes its files.
_LONGEST_KEPT = 200


class Source(msgspec.Struct):
    path: Path
    content: bytes  # For a folder, the list of its files.


class Statements:
    def __init__(self, folder: RunFolder, entries: list[Entry], importer: str) -> None:
        self.folder, self._importer = folder, importer
        self._known = {entry.header.id: entry for entry in entries if entry.role == "importer"}
        self._masker = ledger_masker()
        self._drafted: dict[str, bytes] = {}
        # After a redaction, attaching a file again would bring the erased text back.
        self._may_attach = all(entry.data is not None for entry in entries)

    def origin(self, source: Source, sender: str | None = None) -> Fields:
        return {
            "format": FORMAT,
            "source": self.folder.name_of(source.path),
            "sha256": sha256(source.content).hexdigest(),
            "sender": sender or _ORCHESTRATOR,
            "role": "agent",
        }

    def has_line(self, line: Line) -> bool:
        return self._line_id(line) in self._known

    def of_line(self, line: Line, origin: Fields) -> Draft:
        shape, data = event_of(line.fields)
        sender = (role_of(line.fields) or _ORCHESTRATOR)[:_LONGEST_KEPT]
        origin = origin | {"sender": sender, "position": line.number}
        return self.draft(shape, data, origin, self._line_id(line), line.at)

    def history(self, slot: tuple[object, ...]) -> list[Fields | None]:
        """What was said so far about one file, oldest first. None is a redacted statement."""
        said: list[Fields | None] = []
        while (id := self._slot_id(slot, len(said))) in self._known or id in self._drafted:
            data = self._known[id].data if id in self._known else self._drafted[id]
            said.append(None if data is None else jsondata.decode(data))
        return said

    def of_file(
        self,
        shape: type[Payload],
        fields: Fields,
        source: Source,
        at: str | None = None,
        *,
        attach: bool = False,
        despite_redaction: bool = False,
    ) -> list[Draft]:
        """Nothing, if the last statement about this file says the same or was redacted."""
        slot = (shape.TYPE, fields.get("cycle"), fields.get("role"))
        said = self.history(slot)
        origin = self.origin(source, fields.get("role"))
        id = self._slot_id(slot, len(said))
        if said and said[-1] is None and not despite_redaction:
            return []
        try:
            draft = self.draft(shape, fields, origin, id, at)
            if said and said[-1] and _agree(self._masker.data(said[-1]), draft.data):
                return []
            if attach and self._may_attach:
                draft = self.draft(shape, fields, origin, id, at, [self._attachment(source)])
        except InputError:
            raise BadFileError(source.path, "holds more than an event can (1 MiB)") from None
        self._drafted[id] = draft.data
        return [draft]

    def of_review(
        self, review: Review, cycle: int, at: str | None, *, gated: bool, with_findings: bool
    ) -> list[Draft]:
        """`gated` says that the caller is about to rewrite the file as the gate has it."""
        findings = review.findings if with_findings else []
        ungated = 0 if gated else len(review.downgrades)
        stated = ReviewFile(
            cycle, review.role, review.digest, review.verdict, findings, ungated, review.unreadable
        )
        source = Source(review.path, review.content)
        return self.of_file(ReviewFile, msgspec.to_builtins(stated), source, at, attach=True)

    def reading_of(self, review: Review, cycle: int) -> Fields | None:
        """What is on record of these very bytes. A better reader must not rejudge an old cycle."""
        said = self.history((ReviewFile.TYPE, cycle, review.role))
        if not said or (last := said[-1]) is None:
            return None
        digest = sha256(review.content).hexdigest()
        is_as_gated = last.get("digest") == digest and not last.get("ungated")
        return last if is_as_gated or last["imported_from"]["sha256"] == digest else None

    def draft(
        self,
        shape: type[Payload],
        fields: Fields,
        origin: Fields,
        id: str,
        at: str | None = None,
        files: list[tuple[str, bytes]] | None = None,
    ) -> Draft:
        def made(kept: Fields) -> Draft:
            return make_draft(
                shape.TYPE,
                stream=self.folder.stream,
                actor=self._importer,
                data=kept | {"imported_from": origin},
                id=id,
                at=at,
                attachments=files or (),
            )

        fields = self._masker.data(fields)
        try:
            return made(fields)
        except InputError:
            # Too large or too deep for data. The rules get their fields; the attached file has all.
            known = msgspec.to_builtins(msgspec.convert(fields, shape))
            return made({name: _cut(value) for name, value in known.items()} | {"truncated": True})

    def _attachment(self, source: Source) -> tuple[str, bytes]:
        """Return the file as it is if it holds no secret, and else masked, in UTF-8."""
        readable = source.content
        with suppress(BadFileError):
            readable = as_utf8(source.path, source.content)
        masked = self._masker.file(readable)
        return source.path.name, source.content if masked == readable else masked

    def _line_id(self, line: Line) -> str:
        return position_id(self.folder.stream, "line", line.number)

    def _slot_id(self, slot: tuple[object, ...], edition: int) -> str:
        return position_id(self.folder.stream, *slot, edition)


def _agree(before: Fields, data: bytes) -> bool:
    """A file that was moved to an archive, or saved with other line ends, says nothing new."""
    blank = {"imported_from": None, "_attachments": None}
    return before | blank == jsondata.decode(data) | blank


def _cut(value: object) -> object:
    if isinstance(value, dict):
        return {name: _cut(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_cut(item) for item in value]
    return value[:_LONGEST_KEPT] if isinstance(value, str) else value
