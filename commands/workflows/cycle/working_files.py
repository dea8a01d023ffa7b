"""Finds a run's review files, and brings its working files in line with a decided cycle."""

import filecmp
import os
import re
import stat
from itertools import count
from pathlib import Path

import msgspec

from ledger.errors import InputError
from ledger.files.atomic import sync_folder, write_whole
from ledger.text import storable
from loop_ledger.commands.sources.archeflow.folder import FEEDBACK_NAME, BadFileError, RunFolder
from loop_ledger.commands.sources.archeflow.formats import role_of
from loop_ledger.commands.sources.archeflow.importer import RunImport
from loop_ledger.commands.sources.archeflow.review import Review, read_review
from loop_ledger.commands.workflows.cycle.drafts import plain_number
from loop_ledger.commands.workflows.cycle.feedback import feedback_for
from loop_ledger.projections.cycle.consolidation import as_entry
from loop_ledger.projections.cycle.policy import approves, role_order
from loop_ledger.projections.cycle.state import Cycle

_CLASH = "is already archived with other content, and is never overwritten"
_LIKE_A_REVIEW = re.compile(r"(?i)(?:check|review)[-_](.+)\.(?:md|markdown|txt)").fullmatch


def find_reviews(caught: RunImport, cycles: list[Cycle]) -> tuple[list[Review], list[Review]]:
    """Read the reviews in the run's folder. Return the new ones, and those of earlier cycles."""
    folder = caught.folder
    reviews: dict[str, Review] = {}
    for path in folder.reviews(folder.artifacts, (".md", ".json")):
        review = read_review(path, folder.read(path) or b"")
        if review.role in reviews:
            raise BadFileError(path, f"is a second review by {review.role}")
        reviews[review.role] = review
    active_roles = {
        role_of(line.fields)
        for line in caught.open_lines
        if line.fields["type"] in ("review.verdict", "agent.complete")
    }
    new = []
    left_over = []
    for role in sorted(reviews, key=role_order):
        review = reviews[role]
        was_never_archived = any(
            was_judged_in(cycle, review)
            and not os.path.lexists(folder.archive(cycle.number) / review.path.name)
            for cycle in cycles
        )
        if was_never_archived and role not in active_roles:
            left_over.append(review)
        else:
            new.append(review)
    return new, left_over


def misnamed_reviews(folder: RunFolder) -> dict[Path, str]:
    """Find the files that look like reviews, and do not count as such. Map each to its role."""
    return {
        path: name[1].lower()
        for path in folder.files(folder.artifacts)
        if (name := _LIKE_A_REVIEW(path.name)) and not path.match("check-*.md")
    }


def refuse_unheard_objections(folder: RunFolder, cycle: Cycle) -> None:
    """Refuse to merge past a reviewer whose only verdict is an objection in a misnamed file."""
    for path, role in misnamed_reviews(folder).items():
        if role in cycle.record.verdicts:
            continue
        proper_name = f"check-{role}.md"
        try:
            review = read_review(path.with_name(proper_name), folder.read(path) or b"")
        except BadFileError:
            continue  # Its name gives no role, or it is too large to be a review.
        if review.states_verdict and not approves(review.verdict):
            raise InputError(
                f"{storable(str(path))} does not approve, and its name keeps it from counting. "
                f"Rename it to {proper_name}, or move it away if it is no review.",
                code="unreadable-review",
            )


def was_judged_in(cycle: Cycle, review: Review) -> bool:
    recorded = cycle.record.reviews.get(review.role)
    return recorded is not None and review.has_digest(recorded[1].digest)


class FileChanges:
    """Plans a cycle's changes to the files, so that a refusal comes before any is made.

    Of `reviews`, those that the cycle did not judge stay where they are. Every change is safe to
    repeat.
    """

    def __init__(self, folder: RunFolder, cycle: Cycle, reviews: list[Review]) -> None:
        self._folder = folder
        self._cycle = cycle
        self._judged = [review for review in reviews if was_judged_in(cycle, review)]
        self._others = tuple(r.path.name for r in reviews if not was_judged_in(cycle, r))
        self._writes: dict[Path, bytes] = {}
        self._moves: list[Path] = []

    def plan_results(self) -> None:
        """Plan the downgrades in the reviews, and the findings and convergence files."""
        folder = self._folder
        cycle = self._cycle
        for review in self._judged:
            if review.downgrades:
                self._plan_downgrades(review)
        entries = [as_entry(finding) for finding in cycle.derived.findings]
        self._plan_write(folder.findings(cycle.number), _as_json(entries))
        if convergence := cycle.derived.convergence:
            score = {"convergence_score": plain_number(convergence.convergence_score)}
            fields = msgspec.structs.asdict(convergence) | score
            self._plan_write(folder.convergence(cycle.number), _as_json(fields))

    def plan_archive(self) -> None:
        """Plan the feedback, and the copies and moves into the cycle's archive."""
        folder = self._folder
        archive = folder.archive(self._cycle.number)
        if os.path.lexists(archive) and not archive.is_dir():
            raise BadFileError(archive, "is not a folder")
        self._plan_write(folder.artifacts / FEEDBACK_NAME, feedback_for(self._cycle).text.encode())
        for path in sorted({*folder.files(folder.artifacts), *self._writes}):
            kept = archive / path.name
            folder.refuse_links(kept)
            if path.name == FEEDBACK_NAME or path.match("plan-*.md"):
                content = self._writes.get(path) or folder.read(path) or b""
                if folder.read(kept) not in (None, content):
                    raise BadFileError(kept, _CLASH)
                self._plan_write(kept, content)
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

    def _plan_downgrades(self, review: Review) -> None:
        original = review.path.with_name(review.path.name + ".orig")
        if (earlier := self._folder.read(original)) not in (None, review.content):
            # The review was amended after an earlier pass of the gate. Both originals are kept.
            names = (original.with_name(f"{original.name}.{number}") for number in count(1))
            spare = next(path for path in names if self._folder.read(path) in (None, earlier))
            self._plan_write(spare, earlier or b"")
        self._plan_write(original, review.content)
        self._plan_write(review.path, review.gated)

    def _plan_write(self, path: Path, content: bytes) -> None:
        if self._folder.read(path) != content:
            self._writes[path] = content

    def _is_same(self, path: Path, kept: Path) -> bool:
        if path in self._writes:
            return self._folder.read(kept) == self._writes[path]
        return filecmp.cmp(path, kept, shallow=False)


def _as_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"


def _mode_of(path: Path) -> int:
    """Keep a rewritten file, and the saved original of a review, as private as the file was."""
    model = path.with_name(path.name.removesuffix(".orig"))
    return stat.S_IMODE(model.stat().st_mode) if model.exists() else 0o666
