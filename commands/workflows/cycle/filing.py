"""Brings a run's working files in line with a decided cycle. Every step is safe to repeat."""

import filecmp
import os
import stat
from itertools import count
from pathlib import Path

import msgspec

from ledger.files.atomic import sync_folder, write_whole
from loop_ledger.commands.sources.archeflow.folder import FEEDBACK_NAME, BadFileError, RunFolder
from loop_ledger.commands.sources.archeflow.review import Review
from loop_ledger.commands.workflows.cycle.feedback import feedback_for
from loop_ledger.commands.workflows.cycle.intake import was_judged_in
from loop_ledger.commands.workflows.cycle.ruling import plain_number
from loop_ledger.projections.cycle.consolidation import as_entry
from loop_ledger.projections.cycle.state import Cycle

_CLASH = "is already archived with other content, and is never overwritten"


class Filing:
    """Plans the changes, and refuses before any is made. `carry_out` then makes them."""

    def __init__(self, folder: RunFolder, cycle: Cycle, reviews: list[Review]) -> None:
        """Of `reviews`, those that the cycle did not judge stay where they are."""
        self._folder, self._cycle = folder, cycle
        self._judged = [review for review in reviews if was_judged_in(cycle, review)]
        self._others = tuple(r.path.name for r in reviews if not was_judged_in(cycle, r))
        self._writes: dict[Path, bytes] = {}
        self._moves: list[Path] = []

    def plan_results(self) -> None:
        folder, cycle = self._folder, self._cycle
        for review in self._judged:
            if review.downgrades:
                self._plan_gate(review)
        entries = [as_entry(finding) for finding in cycle.derived.findings]
        self._write(folder.findings(cycle.number), _as_json(entries))
        if convergence := cycle.derived.convergence:
            score = {"convergence_score": plain_number(convergence.convergence_score)}
            fields = msgspec.structs.asdict(convergence) | score
            self._write(folder.convergence(cycle.number), _as_json(fields))

    def plan_archive(self) -> None:
        folder, archive = self._folder, self._folder.archive(self._cycle.number)
        if os.path.lexists(archive) and not archive.is_dir():
            raise BadFileError(archive, "is not a folder")
        self._write(folder.artifacts / FEEDBACK_NAME, feedback_for(self._cycle).text.encode())
        for path in sorted({*folder.files(folder.artifacts), *self._writes}):
            folder.refuse_links(kept := archive / path.name)
            if path.name == FEEDBACK_NAME or path.match("plan-*.md"):
                content = self._writes.get(path) or folder.read(path) or b""
                if folder.read(kept) not in (None, content):
                    raise BadFileError(kept, _CLASH)
                self._write(kept, content)
            elif path.name.startswith(("check-", "do-")) and not path.name.startswith(self._others):
                if kept.exists() and not self._is_same(path, kept):
                    raise BadFileError(kept, _CLASH)
                self._moves.append(path)

    def carry_out(self) -> None:
        for path, content in self._writes.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            for leftover in path.parent.glob(f".{path.name[:100]}.*.tmp"):  # Of a killed run.
                leftover.unlink()
            write_whole(path, content, _mode_of(path))
        if self._moves:
            archive = self._folder.archive(self._cycle.number)
            for path in self._moves:
                path.replace(archive / path.name)
            sync_folder(archive)
            sync_folder(self._folder.artifacts)

    def _plan_gate(self, review: Review) -> None:
        original = review.path.with_name(review.path.name + ".orig")
        if (earlier := self._folder.read(original)) not in (None, review.content):
            # The review was amended after an earlier pass of the gate. Both originals are kept.
            names = (original.with_name(f"{original.name}.{number}") for number in count(1))
            spare = next(path for path in names if self._folder.read(path) in (None, earlier))
            self._write(spare, earlier or b"")
        self._write(original, review.content)
        self._write(review.path, review.gated)

    def _write(self, path: Path, content: bytes) -> None:
        if self._folder.read(path) != content:
            self._writes[path] = content

    def _is_same(self, path: Path, kept: Path) -> bool:
        if path in self._writes:
            return self._folder.read(kept) == self._writes[path]
        return filecmp.cmp(path, kept, shallow=False)


def _as_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"


def _mode_of(path: Path) -> int:
    """A rewritten file, and the saved original of a review, are as private as the file was."""
    model = path.with_name(path.name.removesuffix(".orig"))
    return stat.S_IMODE(model.stat().st_mode) if model.exists() else 0o666
