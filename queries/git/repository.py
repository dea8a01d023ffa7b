"""Reads a git repository without writing to it, taking its locks or using the network."""

import os
import re
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress

from ledger.files.location import git_folders
from ledger.text import shorten
from loop_ledger.queries.git import runner

_OPTIONS = (
    *("--no-optional-locks", "--no-replace-objects", "--literal-pathspecs"),
    *("-c", "core.fsmonitor=false"),
    *("-c", "core.quotePath=true"),
    *("-c", "diff.suppressBlankEmpty=false"),
)
_SMALL_FILE = 1 << 20


class NotKnownError(Exception):
    """Git gave no answer. The message says why, and is fit to record."""


class Repository:
    """Asks git about the repository at `folder`. All questions together get `seconds`."""

    def __init__(
        self, folder: str, seconds: float, environment: Mapping[str, str] | None = None
    ) -> None:
        self.folder = folder
        self.runs_own_filters = True
        self._seconds = seconds
        self._deadline = time.monotonic() + seconds
        self._environment = runner.plain_environment()
        self._environment |= {"GIT_NO_LAZY_FETCH": "1", **(environment or {})}

    def at(self, path: str | bytes) -> "Repository":
        """Open a submodule or another working tree, under the same time limit."""
        inner = Repository(os.path.join(self.folder, os.fsdecode(path)), self._seconds)
        inner._deadline = self._deadline
        return inner

    def disable_own_filters(self) -> None:
        """Keep git from running the filters that the repository's own settings name.

        Call it before reading the files of a working tree, whose top `folder` must be. An agent can
        write those settings, and a hook runs outside its sandbox, before anyone approves the call.
        """
        self._environment["GIT_CEILING_DIRECTORIES"] = os.path.dirname(self.folder)
        self._environment["GIT_ALLOW_PROTOCOL"] = ""
        runner.override_setting(self._environment, "safe.bareRepository", "explicit")
        if not self._may_name_filters():
            return
        fields = self.ask("config", "--list", "--name-only", "--show-scope", "-z").split(b"\0")
        for scope, name in zip(fields[::2], fields[1::2], strict=False):
            if scope in (b"local", b"worktree") and name.startswith(b"filter."):
                runner.override_setting(self._environment, os.fsdecode(name), "")
                self.runs_own_filters = False

    def ask(self, *words: str | bytes, given: bytes = b"") -> bytes:
        """Return the output of one git command, or raise NotKnownError."""
        with ExitStack() as running:
            return self._output_of(self._start(words, running), words, given)

    def ask_at_once(self, *questions: Sequence[str]) -> list[bytes]:
        with ExitStack() as running:
            started = [(self._start(words, running), words) for words in questions]
            return [self._output_of(process, words, b"") for process, words in started]

    def _may_name_filters(self) -> bool:
        """Look at the settings file, which spares most hooks a run of git."""
        if folders := git_folders(self.folder):
            with suppress(OSError):
                config = read_small_file(os.path.join(folders[1], "config"))
                return re.search(rb"(?i)filter|include|worktreeconfig", config) is not None
        return True

    def _start(self, words: Sequence[str | bytes], running: ExitStack) -> subprocess.Popen[bytes]:
        command = ["git", "-C", self.folder, *_OPTIONS, *words]
        try:
            starting = runner.started(command, self._environment, stdin=subprocess.PIPE)
            return running.enter_context(starting)
        except (OSError, ValueError) as error:
            raise NotKnownError(f"git could not be run ({type(error).__name__})") from None

    def _output_of(
        self, process: subprocess.Popen[bytes], words: Sequence[str | bytes], given: bytes
    ) -> bytes:
        try:
            output, complaint = process.communicate(given, self._deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            raise NotKnownError(f"git took over {self._seconds:g} seconds") from None
        if process.returncode:
            reason = shorten(complaint.decode(errors="replace").partition("\n")[0], 200)
            raise NotKnownError(f"git {os.fsdecode(words[0])} failed: {reason}")
        return output


def top_of(folder: str) -> str | None:
    """Return the top of the working tree that holds `folder`, without running git."""
    here = os.path.realpath(folder)
    while git_folders(here) is None:
        if here == os.path.dirname(here):
            return None
        here = os.path.dirname(here)
    return here


def read_small_file(path: str) -> bytes:
    """Read a plain file. Raises OSError for a large one, or a pipe, which could block for ever."""
    if not os.path.isfile(path) or os.path.getsize(path) > _SMALL_FILE:
        raise OSError(f"{path} is not a small file")
    with open(path, "rb") as file:
        return file.read()
