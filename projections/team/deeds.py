"""What a call runs, changes and reads, as far as the record or its own words tell."""

from functools import cached_property

from msgspec.structs import replace

from loop_ledger.projections.session.changes import from_top
from loop_ledger.projections.session.shell import Command, files_read, files_written, read_line
from loop_ledger.projections.session.shell.command import names, operands, within
from loop_ledger.projections.session.state import Call

# They bring in or put away work that is not the call's own.
_MOVES_FILES = names("checkout switch pull merge rebase stash reset cherry-pick bisect worktree")
_MAKES_BRANCH = names("-b -B -c -C")
_OWN_BRANCH = {"HEAD", "@", "$(git branch --show-current)", "$(git rev-parse --abbrev-ref HEAD)"}
_PUSH_VALUES = names("-o --push-option --repo --receive-pack --exec")
_PUSHES_OTHERS = names("--tags --all --mirror --delete -d")


class Deeds:
    """Paths are from the repository's top, unless they lie outside it."""

    def __init__(self, call: Call, top: str | None) -> None:
        self.call, self._top = call, top
        is_whole = call.kind == "shell" and not call.is_cut
        self.commands = read_line(call.command).commands if call.command and is_whole else ()
        # When one command of several fails, the record does not say which.
        self._took_effect = call.outcome != "failed" or len(self.commands) > 1

    @cached_property
    def as_run(self) -> list[Command]:
        """`commands`, also with what they leave unsaid: a push's branch, an `rm`'s whole paths."""
        # A transcript may tell only the branch on which its session began.
        spelled, branch = [], self.call.where.branch if self.call.hooked else None
        for command in self.commands:
            if command.program == "git" and self._is_here(command.folder):
                branch = _branch_after(command, branch)
                if branch and _pushes_own_branch(command):
                    command = replace(command, layers=(*command.layers, (*command.words, branch)))
            spelled.append(self._with_whole_paths(command))
        return spelled

    @cached_property
    def changed(self) -> list[str]:
        """Git does not see ignored files, or any outside the repository, so names count too."""
        call = self.call
        named = call.paths if call.kind == "edit" else files_written(*self.commands).paths
        is_moved = any(
            command.program == "git" and not _MOVES_FILES.isdisjoint(command.arguments[:1])
            for command in self.commands
        )
        return [*self._effective(named), *(() if is_moved else call.changed)]

    @cached_property
    def removed(self) -> list[str]:
        return self._effective(files_written(*self.commands).removed)

    @cached_property
    def read(self) -> list[str]:
        call = self.call
        return self._effective(call.paths if call.kind == "read" else files_read(*self.commands))

    def one_by_one(self, at: int) -> list[Command]:
        """An `rm` of several paths, as one for each."""
        command = self.commands[at]
        if command.program != "rm":
            return []
        paths = operands(command.arguments)
        flags = [word for word in command.words if word not in paths]
        alone = (replace(command, layers=(*command.layers[:-1], (*flags, p))) for p in paths)
        return list(map(self._with_whole_paths, alone))

    def is_in_project(self, at: int) -> bool:
        folder = self._from_top(self.commands[at].folder or ".")
        return not folder.startswith(("/", "~", "..")) and "$" not in folder

    def _with_whole_paths(self, command: Command) -> Command:
        if command.program != "rm":
            return command
        flags = [word for word in command.arguments if word.startswith("-")]
        paths = (self._from_top(within(command.folder, p)) for p in operands(command.arguments))
        return replace(command, layers=(*command.layers, ("rm", *flags, *paths)))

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


def _branch_after(command: Command, branch: str | None) -> str | None:
    action, given = command.words[1:2], command.words[2:]
    if action in (("checkout",), ("switch",)) and "--" not in given:
        named = operands(given)
        return named[0] if len(named) == 1 or (named and _MAKES_BRANCH & set(given)) else None
    return None if action == ("branch",) and {"-m", "-M", "--move"} & set(given) else branch


def _pushes_own_branch(command: Command) -> bool:
    if command.words[:2] != ("git", "push") or not _PUSHES_OTHERS.isdisjoint(command.words):
        return False
    refs = operands(command.words[2:], _PUSH_VALUES)[1:]
    return not refs or not _OWN_BRANCH.isdisjoint(refs)
