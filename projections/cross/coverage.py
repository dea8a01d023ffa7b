"""Tells whether a run covers a commit: whether the files that it concerns were that commit's."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import msgspec

from ledger.vocabulary.worktree import Files, differing_files
from loop_ledger.projections.session.declared import DeclaredCheck
from loop_ledger.projections.session.facts import CheckRun, SessionFact
from loop_ledger.projections.session.paths import is_litter, is_source_among_output, matters

Concerns = Callable[[str], bool]  # Whether a file, named from the top, bears on a check.
Marks = Mapping[str, int]  # By path.


class Head(msgspec.Struct, dict=True):
    """The commit that is judged. The last three need git."""

    sha: str
    content: str | None
    changed: Sequence[str] | None = None  # The paths that the change touches.
    files: Callable[[], Marks | None] = lambda: None
    # For each file that differs from that other commit's, the XOR of its two marks.
    changes_since: Callable[[str], Marks | None] = lambda sha: None

    @cached_property
    def odd_sources(self) -> set[str]:
        """The changed files that matter, though their folder's name says otherwise."""
        return set(filter(is_source_among_output, self.changed or ()))

    def matters(self, path: str) -> bool:
        return matters(path) or path in self.odd_sources

    def concern_of(self, check: DeclaredCheck) -> Concerns:
        return check.concerns if check.paths else self.matters

    def scope_of(self, check: DeclaredCheck) -> str | None:
        files = self.files()
        return None if files is None else check.scope_of(files)


class Coverage(NamedTuple):
    covers: bool | None  # None if the record cannot tell.
    differing: Sequence[str] = ()  # As far as their names are known.


def coverage(session: SessionFact, run: CheckRun, head: Head, concerns: Concerns) -> Coverage:
    return coverage_of([session.trees[number] for number in run.trees], head, concerns)


def coverage_of(trees: Sequence[Files], head: Head, concerns: Concerns) -> Coverage:
    """Judge the trees that a run may have been on. It has two if files changed during its call."""
    found = [_of_tree(files, head, concerns) for files in trees]
    answers = {each.covers for each in found}
    differing = sorted({path for each in found for path in each.differing})
    return Coverage(answers.pop() if len(answers) == 1 else None, differing)


def _of_tree(files: Files, head: Head, concerns: Concerns) -> Coverage:
    if head.content is None:
        return Coverage(None)
    paths = differing_files(files, head.content)
    if paths is None:
        paths = _differing_by_git(files, head)
    if paths is None:
        return Coverage(None if files.more_untracked else False)
    untracked = dict(zip(files.names, files.untracked, strict=False))
    litter = {path for path, mark in untracked.items() if is_litter(path, int(mark, 16))}
    if differing := [path for path in paths if concerns(path) and path not in litter]:
        return Coverage(False, differing)
    return Coverage(None if files.more_code else True)


def _differing_by_git(files: Files, head: Head) -> list[str] | None:
    """Compare what was uncommitted at the run with what was committed since."""
    committed = head.changes_since(files.head) if files.head else None
    if committed is None:
        return None
    changes = dict(committed)
    for path, mark in (*files.edited.items(), *zip(files.names, files.untracked, strict=False)):
        changes[path] = changes.get(path, 0) ^ int(mark, 16)
    return [path for path, change in changes.items() if change]
