"""What a call runs, changes and reads, as far as the record or its own words tell."""

import re
from functools import cached_property

from loop_ledger.projections.session.changes import from_top
from loop_ledger.projections.session.shell import Command, files_read, files_written, read_line
from loop_ledger.projections.session.shell.command import names
from loop_ledger.projections.session.state import Call
from loop_ledger.projections.team import spellings
from loop_ledger.projections.team.spellings import Part

# They bring in or put away work that is not the call's own.
_MOVES_FILES = names("checkout switch pull merge rebase stash reset cherry-pick bisect worktree")
_CREATES = names("Write write_file create")
_APPENDS = re.compile(r">> *(\S+)")


class Deeds:
    """Paths are from the repository's top, unless they lie outside it."""

    def __init__(self, call: Call, top: str | None) -> None:
        self.call, self._top = call, top
        is_whole = call.kind == "shell" and not call.is_cut
        self.commands = read_line(call.command).commands if call.command and is_whole else ()
        self._placed = [spellings.with_known_folders(command, top) for command in self.commands]
        # When one command of several fails, the record does not say which.
        self._took_effect = call.outcome != "failed" or len(self.commands) > 1

    @cached_property
    def parts(self) -> list[tuple[int, Part]]:
        """Each with its command's place in `commands`."""
        # A transcript may tell only the branch on which its session began.
        parts, branch = [], self.call.where.branch if self.call.hooked else None
        for at, command in enumerate(spellings.with_exports(self._placed)):
            if command.program == "git":
                is_here = self._is_here(command.folder)
                branch = spellings.branch_after(command, branch) if is_here else branch
                command = spellings.with_git_defaults(command, branch if is_here else None)
            if command.program == "rm":
                parts += [(at, p) for p in spellings.removals(command, self._from_top, self._top)]
            else:
                parts.append((at, Part(command, command)))
        return parts

    @cached_property
    def changed(self) -> list[str]:
        """Git does not see ignored files, or any outside the repository, so names count too."""
        call = self.call
        named = call.paths if call.kind == "edit" else files_written(*self._placed).paths
        is_moved = any(
            command.program == "git" and not _MOVES_FILES.isdisjoint(command.arguments[:1])
            for command in self.commands
        )
        return [*self._effective(named), *(() if is_moved else call.changed)]

    @cached_property
    def removed(self) -> list[str]:
        return self._effective(files_written(*self._placed).removed)

    @cached_property
    def written_whole(self) -> list[str]:
        """By a tool that creates files, a redirect, or a copy."""
        if self.call.kind == "edit":
            return self._effective(self.call.paths) if self.call.tool in _CREATES else []
        appended = " ".join(_APPENDS.findall(self.call.command or ""))
        copies = files_written(*(command for command in self._placed if command.program == "cp"))
        outputs = (*copies.paths, *(path for command in self._placed for path in command.outputs))
        return self._effective(tuple(p for p in outputs if p.rpartition("/")[2] not in appended))

    @cached_property
    def read(self) -> list[tuple[str, Command | None]]:
        """Each with the command that read it, unless the tool did so itself."""
        if self.call.kind == "read":
            return [(path, None) for path in self._effective(self.call.paths)]
        return [(path, c) for c in self._placed for path in self._effective(files_read(c))]

    def is_in_project(self, at: int) -> bool:
        folder = self._from_top(self._placed[at].folder or ".")
        return not folder.startswith(("/", "~", "..")) and "$" not in folder

    def _is_here(self, folder: str) -> bool:
        """Any other folder may be another repository or worktree."""
        return not folder or self._from_top(folder) in (".", self._from_top("."))

    def _effective(self, paths: tuple[str, ...]) -> list[str]:
        return list(map(self._from_top, paths)) if self._took_effect else []

    def _from_top(self, path: str) -> str:
        if path.startswith("$"):
            return path
        whole = from_top(path, self.call.where.cwd or self._top or "", self._top)
        return "." if whole == self._top else whole
