"""What a run's folder has that its stream lacks. `ledger import` and `ledger act` both ask."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from ledger.errors import InputError
from ledger.format.entry import Entry
from ledger.vocabulary import cycle as words
from ledger.vocabulary.common import ArchiveStored, SourceChanged
from ledger.write.drafts import Draft
from loop_ledger.commands.sources.archeflow import artifacts
from loop_ledger.commands.sources.archeflow.folder import BadFileError, RunFolder
from loop_ledger.commands.sources.archeflow.log import Line, Log
from loop_ledger.commands.sources.archeflow.log_writing import OwnLines
from loop_ledger.commands.sources.archeflow.review import read_review
from loop_ledger.commands.sources.archeflow.spellings import data_of, decision_of, role_of
from loop_ledger.commands.sources.archeflow.statements import FORMAT, Source, Statements
from loop_ledger.queries.audit.stream import Loaded


class Shared:
    """The files that all runs of a folder share, read once."""

    def __init__(self, folder: RunFolder) -> None:
        self.faults: list[BadFileError] = []
        self.budget: tuple[float | None, Source] | None = None
        self.statuses: dict[str, tuple[Line, Source]] = {}
        try:
            if (content := folder.read(folder.config)) is not None:
                source = Source(folder.config, content)
                self.budget = artifacts.budget_in(folder.config, content), source
        except BadFileError as error:
            self.faults.append(error)
        try:
            index = Log(folder.index, folder.read(folder.index) or b"", required="run_id")
            source = Source(folder.index, index.content)
            self.statuses = {line.fields["run_id"]: (line, source) for line in index.lines}
            self.faults += [BadFileError(folder.index, fault) for fault in index.faults()]
        except BadFileError as error:
            self.faults.append(error)


class CatchUp:
    """Reads, and writes nothing. A bad file lands in `faults`, and the rest goes on."""

    def __init__(self, folder: RunFolder, shared: Shared, loaded: Loaded, importer: str) -> None:
        self.folder, self.statements = folder, Statements(folder, loaded.entries, importer)
        self.drafts: list[Draft] = []
        self.faults: list[BadFileError] = []
        self.log: Log | None = None
        self.change: tuple[str, str] | None = None  # How the log departs from what was read.
        self.open_lines: list[Line] = []  # Those after the last boundary.
        self.unwritten: list[Entry] = []  # Events of `ledger act` that the log lacks.
        self._shared, self._own = shared, OwnLines(loaded)
        self.readings = [
            said for said in self.statements.history((words.LogFile.TYPE, None, None)) if said
        ]
        with self._noting():
            if (content := folder.read(folder.log)) is not None:
                self.log = Log(folder.log, content)
        if self.log is not None:
            self.faults += [BadFileError(folder.log, fault) for fault in self.log.faults()]
            with self._noting():
                self._take_log(self.log, Source(folder.log, self.log.content))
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

    def _take_log(self, log: Log, source: Source) -> None:
        if change := self._change_in(log):
            self.change = change
            changed = SourceChanged(FORMAT, self.folder.name_of(source.path), *change)
            fields = msgspec.to_builtins(changed) | {"digest": log.digest(log.settled)}
            self.drafts += self.statements.of_file(SourceChanged, fields, source, attach=True)
            return
        fresh, own = {}, set()
        for line in log.lines:
            if self.statements.has_line(line):
                continue
            if self._own.claim(line):
                own.add(line.number)
            else:
                fresh[line.number] = line
        # A later change of budget says nothing about a run that had ended by then.
        if log.lines and (fresh or not self.statements.history((words.BudgetSet.TYPE, None, None))):
            self.drafts += self.budget(next(iter(fresh.values()), log.lines[0]).at)
        origin, cycle = self.statements.origin(source), 0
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
        self.drafts += self.statements.of_file(
            words.LogFile, reading, source, at, attach=True, despite_redaction=bool(fresh)
        )

    def budget(self, at: str | None = None) -> list[Draft]:
        if self._shared.budget is None:
            return []
        usd, source = self._shared.budget
        fields = {"budget_usd": usd}
        return self.statements.of_file(words.BudgetSet, fields, source, at, despite_redaction=True)

    def _change_in(self, log: Log) -> tuple[str, str] | None:
        """Growing is no change."""
        for said in self.readings[-1:]:
            with suppress(msgspec.ValidationError):
                before = msgspec.convert(said, words.LogFile)
                if log.settled < before.lines:
                    return "cut-short", f"it had {before.lines} lines, and now has {log.settled}"
                if log.digest(before.lines) != before.digest:
                    return "altered", f"its first {before.lines} lines are not the same"
        return None

    def _take_line(self, line: Line, origin: dict[str, object]) -> None:
        try:
            self.drafts.append(self.statements.of_line(line, origin))
        except InputError:
            fault = f"holds more in line {line.number} than an event can (1 MiB); it was skipped"
            self.faults.append(BadFileError(self.folder.log, fault))

    def _take_status(self) -> None:
        if found := self._shared.statuses.get(self.folder.run_id):
            line, source = found
            if (status := line.fields.get("status")) and isinstance(status, str):
                fields = {"status": status}
                self.drafts += self.statements.of_file(words.IndexFile, fields, source, line.at)

    def _take_cycle(self, cycle: int, boundary: Line, log: Log) -> None:
        """The files of a cycle that has ended. Until then they are drafts, and are left alone."""
        folder, say, at = self.folder, self.statements.of_file, boundary.at
        with self._noting():
            if (content := folder.read(path := folder.findings(cycle))) is not None:
                fields = {"cycle": cycle, "findings": artifacts.findings_in(path, content)}
                self.drafts += say(words.FindingsListed, fields, Source(path, content), at)
        with self._noting():
            for path in (folder.convergence(cycle), folder.archive(cycle) / "convergence.json"):
                if (content := folder.read(path)) is not None:
                    claim = artifacts.convergence_in(path, content)
                    fields = {"cycle": cycle, "convergence": claim}
                    self.drafts += say(words.ConvergenceFile, fields, Source(path, content), at)
                    break
        verdicts = (line for line in self.open_lines if line.fields["type"] == "review.verdict")
        logged, seen = {role_of(line.fields) for line in verdicts}, set[str]()
        with self._noting():
            for path in self._reviews_of(cycle, boundary, log):
                with self._noting():
                    self._take_review(path, cycle, at, logged, seen)

    def _reviews_of(self, cycle: int, boundary: Line, log: Log) -> list[Path]:
        """Its archive's; else those at the top, unless they may be the next cycle's."""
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
        if before := self.statements.reading_of(review, cycle):
            if fault := before.get("unreadable"):
                raise BadFileError(path, f"is unreadable: {fault}")
            return
        is_needed = review.role not in logged or review.has_critical
        drafts = self.statements.of_review(review, cycle, at, gated=False, with_findings=is_needed)
        self.drafts += drafts
        if review.unreadable:
            raise BadFileError(path, f"is unreadable: {review.unreadable}")
        if drafts:
            self.faults += [BadFileError(path, notice) for notice in review.notices]

    def _take_archive(self, cycle: int, boundary: Line) -> None:
        if listing := artifacts.archive_listing(self.folder, cycle):
            source = Source(self.folder.archive(cycle), msgspec.json.encode(listing["files"]))
            self.drafts += self.statements.of_file(ArchiveStored, listing, source, boundary.at)
