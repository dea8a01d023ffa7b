"""Finds the sessions that changed a file, in whichever working tree they did it."""

import os
import posixpath
from collections.abc import Iterator
from functools import cached_property
from pathlib import PurePosixPath

import msgspec

from ledger.errors import InputError
from ledger.files.location import find_folder, git_folders, project_of
from loop_ledger.projections.session.authorship import Authorship, path_part, version_mark
from loop_ledger.projections.session.story import ChangedFile
from loop_ledger.queries.audit.history import History
from loop_ledger.queries.git.remotes import identity_of
from loop_ledger.queries.git.repository import top_of
from loop_ledger.queries.origins import Histories
from loop_ledger.queries.sessions import Fields, Listed, list_sessions, summarize_listed


class Change(msgspec.Struct):
    seq: int  # Of the call's result.
    occurred_at: str
    path: str  # Where the session changed it. If that is withheld, from the project's top.


class Changer(msgspec.Struct):
    """A session, and its changes of the file, newest first."""

    listed: Listed
    changes: list[Change]


def sessions_that_changed(histories: Histories, path: str) -> list[Changer]:
    """Lists them by their last change, newest first. `path` is a file or a folder, as typed."""
    sessions = list_sessions(histories)
    folders = {each.folder for listed in sessions for each in listed.account.changed_files}
    wanted = _Wanted(path, folders)
    changers = []
    for listed in sessions:
        history = histories[listed.ledger]
        if listed.account.is_withheld:
            found = list(_by_marks(history, listed.account.stream, wanted))
        else:
            files = filter(wanted.matches, listed.account.changed_files)
            found = [(seq, each.whole_path) for each in files for seq in each.seqs]
        entries = history.entries(seq for seq, _ in found)
        changes = [
            Change(seq, entry.header.occurred_at, whole_path)
            for (seq, whole_path), entry in zip(found, entries, strict=True)
        ]
        if changes:
            changers.append(Changer(listed, sorted(changes, key=_time_of, reverse=True)))
    return sorted(changers, key=lambda each: _time_of(each.changes[0]), reverse=True)


def summarize_changer(changer: Changer) -> Fields:
    return summarize_listed(changer.listed) | {"changes": changer.changes}


def _time_of(change: Change) -> tuple[str, int]:
    return change.occurred_at, change.seq


def _by_marks(history: History, stream: str, wanted: "_Wanted") -> Iterator[tuple[int, str]]:
    """A view that withholds a session still gives a digest of each path that it wrote."""
    if not wanted.relative:
        return
    brief = history.settle().briefs.get(stream)
    mark = version_mark(wanted.relative, "")
    for fact in brief.facts if brief else ():
        if type(fact) is Authorship and wanted.is_in_repo(fact.repo):
            writes = (write for write in fact.writes if mark in map(path_part, write.marks))
            yield from ((write.end, wanted.relative) for write in writes)


class _Wanted:
    """A path in this project, which stands for the same file in each of its working trees."""

    def __init__(self, typed: str, recorded_folders: set[str]) -> None:
        if not typed.strip():
            raise InputError("the path is empty. Give a file or a folder, as in --file src/app.py.")
        absolute = os.path.abspath(os.path.expanduser(typed))
        folder, name = os.path.split(absolute)
        real = os.path.join(os.path.realpath(folder), name)  # The file itself may be a link.
        self._spellings = {absolute, real}
        self._recorded_folders = recorded_folders
        self._top = top_of(real if os.path.isdir(real) else folder) or _top_without_git()
        self.relative = _within(real, self._top)  # None if it lies outside the project.

    def matches(self, changed: ChangedFile) -> bool:
        whole = changed.whole_path
        if any(_within(whole, path) is not None for path in self._spellings):
            return True
        if self.relative is None or self.relative not in whole:
            return False
        if changed.is_from_top:
            is_wanted = _within(changed.path, self.relative) is not None
            return is_wanted and self.is_in_repo(changed.repo)
        tops = (top for top in map(str, PurePosixPath(whole).parents) if self._lies_at(whole, top))
        return any(self._is_working_tree(top, changed) for top in tops)

    def is_in_repo(self, repo: str | None) -> bool:
        """Forks share the last part of their name. An unknown name could be any."""
        if repo is None or self._repo is None:
            return True
        return posixpath.basename(repo).casefold() == posixpath.basename(self._repo).casefold()

    @cached_property
    def _repo(self) -> str | None:
        return identity_of(self._top).get("repo")

    def _lies_at(self, whole: str, top: str) -> bool:
        return _within(whole, posixpath.join(top, self.relative or "")) is not None

    def _is_working_tree(self, folder: str, changed: ChangedFile) -> bool:
        """A transcript names only where its session started, and that folder may be gone."""
        if folder == self._top:
            return True
        if git_folders(folder):
            return self.is_in_repo(identity_of(folder).get("repo"))
        if self._is_subfolder(folder) or not self.is_in_repo(changed.repo):
            return False
        if folder in self._recorded_folders or "worktrees" in os.path.basename(
            os.path.dirname(folder)
        ):
            return True
        return _within(changed.folder, folder) is not None and self._is_subfolder(changed.folder)

    def _is_subfolder(self, folder: str) -> bool:
        """Says whether a folder's path ends like that of a folder inside this working tree."""
        parts = PurePosixPath(folder).parts[1:]
        names = {os.path.basename(self._top), posixpath.basename(self._repo or self._top)}
        if names.intersection(parts[-1:]) and not names.intersection(parts[-2:-1]):
            return False  # A project may well hold a package of its own name.
        return any(os.path.isdir(os.path.join(self._top, *parts[at:])) for at in range(len(parts)))


def _top_without_git() -> str:
    here = os.getcwd()
    top = (folder := find_folder()) and project_of(os.path.realpath(folder))
    return top if top and _within(here, top) is not None else here


def _within(path: str, folder: str) -> str | None:
    """Spells a path from a folder, or returns None if it lies elsewhere."""
    start = folder.rstrip("/") + "/" if folder else ""
    return f"{path}/".removeprefix(start).rstrip("/") if f"{path}/".startswith(start) else None
