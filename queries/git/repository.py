"""Runs git to read a repository: without writing to it, taking its locks or using the network."""

import os
import re
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from ledger.text import shorten

_OPTIONS = ("--no-optional-locks", "--no-replace-objects", "--literal-pathspecs")
_SETTINGS = ("core.fsmonitor=false", "core.quotePath=true", "diff.suppressBlankEmpty=false")
_SMALL = 1 << 20
# Inside one of git's own hooks, these would point every question at the repository that runs it.
_REDIRECTING = (b"GIT_DIR", b"GIT_WORK_TREE", b"GIT_INDEX_FILE", b"GIT_COMMON_DIR")


class NotKnownError(Exception):
    """Git gave no answer. The message says why, and is fit to record."""


class Repository:
    """Every question shares one time limit."""

    def __init__(
        self, folder: str, seconds: float, environment: dict[bytes, bytes] | None = None
    ) -> None:
        self.folder, self._seconds = folder, seconds
        self._deadline = time.monotonic() + seconds
        self._environment = {n: v for n, v in os.environb.items() if n not in _REDIRECTING}
        self._environment |= {b"GIT_NO_LAZY_FETCH": b"1", **(environment or {})}

    def inside(self, path: bytes) -> "Repository":
        """A submodule, under the same time limit."""
        inner = Repository(os.path.join(self.folder, os.fsdecode(path)), self._seconds)
        inner._deadline = self._deadline
        return inner

    def disarm(self) -> None:
        """Before reading the files of a working tree, whose top `folder` must be.

        Git would run the filters that the repository's own settings name. An agent can write those,
        and a hook runs outside its sandbox, before anyone has approved the call.
        """
        self._environment[b"GIT_CEILING_DIRECTORIES"] = os.fsencode(os.path.dirname(self.folder))
        self._environment[b"GIT_ALLOW_PROTOCOL"] = b""
        self._set(b"safe.bareRepository", b"explicit")
        with suppress(OSError, ValueError):
            config = read_small(os.path.join(git_folders(self.folder)[1], "config"))
            if not re.search(rb"(?i)filter|include|worktreeconfig", config):
                return
        fields = self.ask("config", "--list", "--name-only", "--show-scope", "-z").split(b"\0")
        for scope, name in zip(fields[::2], fields[1::2], strict=False):
            if scope in (b"local", b"worktree") and name.startswith(b"filter."):
                self._set(name, b"")

    def ask(self, *words: str | bytes, given: bytes = b"") -> bytes:
        with ExitStack() as running:
            return self._answer(self._start(words, running), words, given)

    def ask_at_once(self, *questions: Sequence[str]) -> list[bytes]:
        with ExitStack() as running:
            started = [(self._start(words, running), words) for words in questions]
            return [self._answer(process, words, b"") for process, words in started]

    def _set(self, name: bytes, value: bytes) -> None:
        given = self._environment.get(b"GIT_CONFIG_COUNT", b"")
        count = int(given) if given.isdigit() else 0
        self._environment[b"GIT_CONFIG_KEY_%d" % count] = name
        self._environment[b"GIT_CONFIG_VALUE_%d" % count] = value
        self._environment[b"GIT_CONFIG_COUNT"] = b"%d" % (count + 1)

    def _start(self, words: Sequence[str | bytes], running: ExitStack) -> subprocess.Popen[bytes]:
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        command = ["git", "-C", self.folder, *_OPTIONS, *settings, *words]
        pipe = subprocess.PIPE
        try:
            process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=pipe, env=self._environment
            )
        except (OSError, ValueError) as error:
            raise NotKnownError(f"git could not be run ({type(error).__name__})") from None
        running.enter_context(process)
        running.callback(process.kill)
        return process

    def _answer(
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
    """The working tree that holds `folder`. Looking is quicker than asking."""
    here = os.path.realpath(folder)
    while not os.path.lexists(os.path.join(here, ".git")):
        if (parent := os.path.dirname(here)) == here:
            return None
        here = parent
    return here


def git_folders(top: str) -> tuple[str, str]:
    """The working tree's own, and the one that it shares with linked ones."""
    own = os.path.join(top, ".git")
    if os.path.isfile(own):
        own = os.path.join(top, line_in(own).removeprefix("gitdir: "))
    if os.path.exists(pointer := os.path.join(own, "commondir")):
        return own, os.path.realpath(os.path.join(own, line_in(pointer)))
    return own, own


def line_in(path: str) -> str:
    return os.fsdecode(read_small(path).rstrip(b"\r\n"))


def read_small(path: str) -> bytes:
    """ValueError for anything else, such as a pipe, whose reader would wait for ever."""
    if not os.path.isfile(path) or os.path.getsize(path) > _SMALL:
        raise ValueError(f"{path} is not a small file")
    with open(path, "rb") as file:
        return file.read()
