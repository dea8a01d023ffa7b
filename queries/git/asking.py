"""Runs git to read a repository: without writing to it, taking its locks or using the network."""

import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import ExitStack

from ledger.text import shorten

_OPTIONS = ("--no-optional-locks", "--no-replace-objects", "--literal-pathspecs")
_SETTINGS = ("core.fsmonitor=false", "core.quotePath=true", "diff.suppressBlankEmpty=false")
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

    def ask(self, *words: str | bytes, given: bytes = b"") -> bytes:
        with ExitStack() as running:
            return self._answer(self._start(words, running), words, given)

    def ask_at_once(self, *questions: Sequence[str]) -> list[bytes]:
        with ExitStack() as running:
            started = [(self._start(words, running), words) for words in questions]
            return [self._answer(process, words, b"") for process, words in started]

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
