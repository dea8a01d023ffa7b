"""Drafts the events for what an `.archeflow/` folder holds and the ledger lacks.

`ledger import` does that for every run, and `ledger act` for its own before it decides.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

import msgspec

from ledger.errors import InputError
from ledger.format import jsondata
from ledger.format.entry import Entry
from ledger.text import storable
from ledger.vocabulary import cycle as words
from ledger.vocabulary.base import Payload
from ledger.vocabulary.common import ArchiveStored, SourceChanged
from ledger.vocabulary.cycle import ReviewFile
from ledger.write.drafts import Draft, make_draft
from loop_ledger.commands.masking import ledger_masker
from loop_ledger.commands.sources.archeflow import FORMAT, formats
from loop_ledger.commands.sources.archeflow.folder import (
    BadFileError,
    RunFolder,
    as_utf8,
    is_run_id,
)
from loop_ledger.commands.sources.archeflow.formats import (
    Fields,
    data_of,
    decision_of,
    event_of,
    role_of,
)
from loop_ledger.commands.sources.archeflow.log import Log, LogLine, OwnLines
from loop_ledger.commands.sources.archeflow.review import Review, read_review
from loop_ledger.commands.sources.job import ImportJob, position_id
from loop_ledger.queries.audit.stream import Loaded, load_stream

_ORCHESTRATOR = "orchestrator"  # The session that runs ArcheFlow's phases and writes its files.
_LONGEST_KEPT = 200


class SourceFile(msgspec.Struct):
    path: Path
    content: bytes  # For a folder, the list of its files.


class RunDrafter:
    """Drafts the importer's events about one run's files, each only if the stream lacks it."""

    def __init__(self, folder: RunFolder, entries: list[Entry], importer: str) -> None:
        self.folder = folder
        self._importer = importer
        self._known = {entry.header.id: entry for entry in entries if entry.role == "importer"}
        self._masker = ledger_masker()
        self._drafted: dict[str, bytes] = {}
        # After a redaction, attaching a file again would bring the erased text back.
        self._may_attach = all(entry.data is not None for entry in entries)

    def origin(self, source: SourceFile, sender: str | None = None) -> Fields:
        return {
            "format": FORMAT,
            "source": self.folder.name_of(source.path),
            "sha256": sha256(source.content).hexdigest(),
            "sender": sender or _ORCHESTRATOR,
            "role": "agent",
        }

    def has_line(self, line: LogLine) -> bool:
        return self._line_id(line) in self._known

    def of_line(self, line: LogLine, origin: Fields) -> Draft:
        shape, data = event_of(line.fields)
        sender = (role_of(line.fields) or _ORCHESTRATOR)[:_LONGEST_KEPT]
        origin = origin | {"sender": sender, "position": line.number}
        return self.draft(shape, data, origin, self._line_id(line), line.at)

    def history(self, slot: tuple[object, ...]) -> list[Fields | None]:
        """Return the data of the events about one file, oldest first. None is a redacted one."""
        earlier: list[Fields | None] = []
        while (id := self._slot_id(slot, len(earlier))) in self._known or id in self._drafted:
            data = self._known[id].data if id in self._known else self._drafted[id]
            earlier.append(None if data is None else jsondata.decode(data))
        return earlier

    def of_file(
        self,
        shape: type[Payload],
        fields: Fields,
        source: SourceFile,
        at: str | None = None,
        *,
        attach: bool = False,
        despite_redaction: bool = False,
    ) -> list[Draft]:
        """Draft an event about a file, unless the last one says the same or was redacted."""
        slot = (shape.TYPE, fields.get("cycle"), fields.get("role"))
        earlier = self.history(slot)
        origin = self.origin(source, fields.get("role"))
        id = self._slot_id(slot, len(earlier))
        if earlier and earlier[-1] is None and not despite_redaction:
            return []
        try:
            draft = self.draft(shape, fields, origin, id, at)
            if earlier and earlier[-1] and _agree(self._masker.data(earlier[-1]), draft.data):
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
        """Draft the event about a review file.

        `gated` says that the caller is about to rewrite the file as the evidence gate has it.
        """
        findings = review.findings if with_findings else []
        ungated = 0 if gated else len(review.downgrades)
        stated = ReviewFile(
            cycle, review.role, review.digest, review.verdict, findings, ungated, review.unreadable
        )
        source = SourceFile(review.path, review.content)
        return self.of_file(ReviewFile, msgspec.to_builtins(stated), source, at, attach=True)

    def reading_of(self, review: Review, cycle: int) -> Fields | None:
        """Return the recorded reading of these very bytes, if there is one.

        A better reader must not judge an old cycle anew.
        """
        earlier = self.history((ReviewFile.TYPE, cycle, review.role))
        if not earlier or (last := earlier[-1]) is None:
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

    def _attachment(self, source: SourceFile) -> tuple[str, bytes]:
        """Return the file as it is if it holds no secret, and else masked, in UTF-8."""
        readable = source.content
        with suppress(BadFileError):
            readable = as_utf8(source.path, source.content)
        masked = self._masker.file(readable)
        return source.path.name, source.content if masked == readable else masked

    def _line_id(self, line: LogLine) -> str:
        return position_id(self.folder.stream, "line", line.number)

    def _slot_id(self, slot: tuple[object, ...], edition: int) -> str:
        return position_id(self.folder.stream, *slot, edition)


def _agree(before: Fields, data: bytes) -> bool:
    """Whether two events say the same, though the file moved or its line ends changed."""
    blank = {"imported_from": None, "_attachments": None}
    return before | blank == jsondata.decode(data) | blank


def _cut(value: object) -> object:
    if isinstance(value, dict):
        return {name: _cut(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_cut(item) for item in value]
    return value[:_LONGEST_KEPT] if isinstance(value, str) else value


class SharedFiles:
    """The files that all runs of a folder share, read once."""

    def __init__(self, folder: RunFolder) -> None:
        self.faults: list[BadFileError] = []
        self.budget: tuple[float | None, SourceFile] | None = None
        self.statuses: dict[str, tuple[LogLine, SourceFile]] = {}
        try:
            if (content := folder.read(folder.config)) is not None:
                source = SourceFile(folder.config, content)
                self.budget = formats.budget_in(folder.config, content), source
        except BadFileError as error:
            self.faults.append(error)
        try:
            index = Log(folder.index, folder.read(folder.index) or b"", required="run_id")
            source = SourceFile(folder.index, index.content)
            self.statuses = {line.fields["run_id"]: (line, source) for line in index.lines}
            self.faults += [BadFileError(folder.index, fault) for fault in index.faults()]
        except BadFileError as error:
            self.faults.append(error)


class RunImport:
    """Reads a run's folder, and leaves in `drafts` the events that its stream lacks.

    It writes nothing. A bad file lands in `faults`, and the rest goes on.
    """

    def __init__(
        self, folder: RunFolder, shared: SharedFiles, loaded: Loaded, importer: str
    ) -> None:
        self.folder = folder
        self.drafter = RunDrafter(folder, loaded.entries, importer)
        self.drafts: list[Draft] = []
        self.faults: list[BadFileError] = []
        self.log: Log | None = None
        self.change: tuple[str, str] | None = None  # How the log departs from what was read.
        self.open_lines: list[LogLine] = []  # Those after the last boundary.
        self.unwritten: list[Entry] = []  # Events of `ledger act` that the log lacks.
        self._shared = shared
        self._own = OwnLines(loaded)
        readings = self.drafter.history((words.LogFile.TYPE, None, None))
        self.readings = [reading for reading in readings if reading]
        with self._noting():
            if (content := folder.read(folder.log)) is not None:
                self.log = Log(folder.log, content)
        if self.log is not None:
            self.faults += [BadFileError(folder.log, fault) for fault in self.log.faults()]
            with self._noting():
                self._take_log(self.log, SourceFile(folder.log, self.log.content))
        if self.change is None:
            self.unwritten = self._own.unwritten()
            with self._noting():
                self._take_status()

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except BadFileError as error:
            self.faults.append(error)

    def _take_log(self, log: Log, source: SourceFile) -> None:
        if change := self._change_in(log):
            self.change = change
            changed = SourceChanged(FORMAT, self.folder.name_of(source.path), *change)
            fields = msgspec.to_builtins(changed) | {"digest": log.digest(log.settled)}
            self.drafts += self.drafter.of_file(SourceChanged, fields, source, attach=True)
            return
        fresh = {}
        own = set()
        for line in log.lines:
            if self.drafter.has_line(line):
                continue
            if self._own.claim(line):
                own.add(line.number)
            else:
                fresh[line.number] = line
        # A later change of budget says nothing about a run that had ended by then.
        if log.lines and (fresh or not self.drafter.history((words.BudgetSet.TYPE, None, None))):
            self.drafts += self.budget(next(iter(fresh.values()), log.lines[0]).at)
        origin = self.drafter.origin(source)
        cycle = 0
        for line in log.lines:
            ends_cycle = line.fields["type"] == "cycle.boundary"
            is_foreign_end = ends_cycle and line.number not in own
            cycle += ends_cycle
            if is_foreign_end:
                self._take_cycle(cycle, line, log)
            if line.number in fresh:
                self._take_line(line, origin)
            if is_foreign_end:
                with self._noting():
                    self._take_archive(cycle, line)
            if ends_cycle:
                self.open_lines = []
            else:
                self.open_lines.append(line)
        reading = {"lines": log.settled, "digest": log.digest(log.settled), "skipped": log.bad[:99]}
        at = log.lines[-1].at if log.lines else None
        self.drafts += self.drafter.of_file(
            words.LogFile, reading, source, at, attach=True, despite_redaction=bool(fresh)
        )

    def budget(self, at: str | None = None) -> list[Draft]:
        if self._shared.budget is None:
            return []
        usd, source = self._shared.budget
        fields = {"budget_usd": usd}
        return self.drafter.of_file(words.BudgetSet, fields, source, at, despite_redaction=True)

    def _change_in(self, log: Log) -> tuple[str, str] | None:
        """Say how the log differs from its last reading. Growing is no change."""
        for reading in self.readings[-1:]:
            with suppress(msgspec.ValidationError):
                before = msgspec.convert(reading, words.LogFile)
                if log.settled < before.lines:
                    return "cut-short", f"it had {before.lines} lines, and now has {log.settled}"
                if log.digest(before.lines) != before.digest:
                    return "altered", f"its first {before.lines} lines are not the same"
        return None

    def _take_line(self, line: LogLine, origin: dict[str, object]) -> None:
        try:
            self.drafts.append(self.drafter.of_line(line, origin))
        except InputError:
            fault = f"holds more in line {line.number} than an event can (1 MiB); it was skipped"
            self.faults.append(BadFileError(self.folder.log, fault))

    def _take_status(self) -> None:
        if found := self._shared.statuses.get(self.folder.run_id):
            line, source = found
            if (status := line.fields.get("status")) and isinstance(status, str):
                fields = {"status": status}
                self.drafts += self.drafter.of_file(words.IndexFile, fields, source, line.at)

    def _take_cycle(self, cycle: int, boundary: LogLine, log: Log) -> None:
        """Draft the events for the files of a cycle that has ended. Until then they may change."""
        folder = self.folder
        at = boundary.at
        with self._noting():
            path = folder.findings(cycle)
            if (content := folder.read(path)) is not None:
                fields = {"cycle": cycle, "findings": formats.findings_in(path, content)}
                self.drafts += self.drafter.of_file(
                    words.FindingsListed, fields, SourceFile(path, content), at
                )
        with self._noting():
            for path in (folder.convergence(cycle), folder.archive(cycle) / "convergence.json"):
                if (content := folder.read(path)) is not None:
                    claim = formats.convergence_in(path, content)
                    fields = {"cycle": cycle, "convergence": claim}
                    self.drafts += self.drafter.of_file(
                        words.ConvergenceFile, fields, SourceFile(path, content), at
                    )
                    break
        verdicts = (line for line in self.open_lines if line.fields["type"] == "review.verdict")
        logged = {role_of(line.fields) for line in verdicts}
        seen = set[str]()
        with self._noting():
            for path in self._reviews_of(cycle, boundary, log):
                with self._noting():
                    self._take_review(path, cycle, at, logged, seen)

    def _reviews_of(self, cycle: int, boundary: LogLine, log: Log) -> list[Path]:
        """List a cycle's archived reviews, else those at the top that cannot be the next one's."""
        if archived := self.folder.reviews(self.folder.archive(cycle)):
            return archived
        goes_on = decision_of(data_of(boundary.fields)) == "cycle_back"
        for line in reversed(log.lines):
            if line is boundary:
                break
            kind = line.fields["type"]
            if kind in ("cycle.boundary", "review.verdict") or line.fields.get("phase") == "check":
                return []
            goes_on = goes_on and kind != "run.complete"
        return [] if goes_on else self.folder.reviews(self.folder.artifacts)

    def _take_review(
        self, path: Path, cycle: int, at: str | None, logged: set[str | None], seen: set[str]
    ) -> None:
        review = read_review(path, self.folder.read(path) or b"", is_decided=True)
        if review.role in seen:
            raise BadFileError(path, f"is a second review by {review.role}")
        seen.add(review.role)
        if before := self.drafter.reading_of(review, cycle):
            if fault := before.get("unreadable"):
                raise BadFileError(path, f"is unreadable: {fault}")
            return
        is_needed = review.role not in logged or review.has_critical
        drafts = self.drafter.of_review(review, cycle, at, gated=False, with_findings=is_needed)
        self.drafts += drafts
        if review.unreadable:
            raise BadFileError(path, f"is unreadable: {review.unreadable}")
        if drafts:
            self.faults += [BadFileError(path, notice) for notice in review.notices]

    def _take_archive(self, cycle: int, boundary: LogLine) -> None:
        if listing := formats.archive_listing(self.folder, cycle):
            source = SourceFile(self.folder.archive(cycle), msgspec.json.encode(listing["files"]))
            self.drafts += self.drafter.of_file(ArchiveStored, listing, source, boundary.at)


def import_place(job: ImportJob, place: Path) -> None:
    root = place.parent.parent if place.is_file() else place
    anywhere = RunFolder(root, "")
    shared = SharedFiles(anywhere)
    faults = list(shared.faults)
    names = [place.stem] if place.is_file() else _run_names(anywhere, shared, faults)
    for run_id in names:
        if not is_run_id(run_id):
            job.notice(storable(run_id), "is not a valid run id, so the run was skipped")
            continue
        folder = RunFolder(root, run_id)
        run = RunImport(folder, shared, load_stream(job.chain, folder.stream), job.actor)
        job.add(run.drafts)
        faults += run.faults
        if run.change:
            faults.append(BadFileError(folder.log, f"is not as it was before: {run.change[1]}"))
        elif run.log is None and not run.faults and not run.readings:
            faults.append(BadFileError(folder.log, "is missing, so the run has no cycles"))
    for name, fault in dict.fromkeys((anywhere.name_of(f.path), f.fault) for f in faults):
        job.notice(name, fault)


def _run_names(folder: RunFolder, shared: SharedFiles, faults: list[BadFileError]) -> list[str]:
    names = set(shared.statuses)
    try:
        logs = folder.entries(folder.index.parent)
        names |= {log.stem for log in logs if log.suffix == ".jsonl" and log != folder.index}
        names |= {path.name for path in folder.entries(folder.artifacts) if path.is_dir()}
    except BadFileError as error:
        faults.append(error)
    return sorted(name for name in names if not name.startswith("."))
