"""The folder `outbox` of a ledger: what was last pushed, so that a push sends only what is new.

It can be deleted at any time.
"""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Final

from ledger.store.lock import FileLock
from loop_ledger.queries.git.transport import Carrier, GitError, Remote

_FOLDER: Final = "outbox"
_BUSY: Final = "busy"
_LOCK_FILE: Final = "outbox.lock"
_LOCK_WAIT: Final = 900.0
_DRAFT: Final = "refs/views/draft"
_KEPT: Final = "refs/views/0"
_MESSAGE: Final = b"Ledger view [skip ci]\n"  # On a branch, it must start no build.
_OWN_SETTINGS: Final = re.compile(  # What `git init` writes.
    rb"(\[(core|extensions)\]\n|\t(repositoryformatversion|filemode|bare|symlinks|ignorecase"
    rb"|precomposeunicode|objectformat|refstorage) = \w+\n)*"
)


class Draft:
    """The files of one commit, as the input of `git fast-import`."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.names: list[str] = []

    def write(self, name: str, content: bytes) -> None:
        self.names.append(name)
        self.file.write(b"blob\nmark :%d\ndata %d\n" % (len(self.names), len(content)))
        self.file.write(content)


class Outbox(Carrier):
    def is_sound(self) -> bool:
        with suppress(GitError):
            self.run("rev-list", "--objects", "--quiet", _KEPT)
            return not os.path.exists(os.path.join(self.path, _BUSY))
        return False

    def tip(self, ref: str) -> str | None:
        """The commit that the remote holds, which is then here too."""
        commit = self.tips([ref]).get(ref)
        Path(self.path, _BUSY).touch()
        if commit is None:
            return None
        with suppress(GitError):
            if self._id_of(_KEPT) == commit:
                return commit
        return self.fetch([ref])[ref]

    @contextmanager
    def draft(self) -> Iterator[Draft]:
        with tempfile.TemporaryFile(dir=self.path) as file:
            yield Draft(file)

    def commit(self, draft: Draft, parent: str | None) -> str:
        """The parent itself, if it has the same files."""
        who = b"committer ledger <ledger@invalid> %d +0000" % time.time()
        lines = [b"commit " + _DRAFT.encode(), who, b"data %d\n%s" % (len(_MESSAGE), _MESSAGE)]
        if parent:
            lines += [b"from " + parent.encode(), b"deleteall"]
        lines += [b"M 100644 :%d %s" % (n, name.encode()) for n, name in enumerate(draft.names, 1)]
        draft.file.write(b"\n".join([*lines, b""]))
        draft.file.seek(0)
        self.run("fast-import", "--quiet", "--force", "--depth=0", given=draft.file)
        commit = self._id_of(_DRAFT)
        if parent and self._id_of(parent + "^{tree}") == self._id_of(commit + "^{tree}"):
            return parent
        return commit

    def send(self, commit: str, ref: str, expected: str | None) -> bool:
        """False if the ref no longer holds what was expected. Then nothing has changed."""
        lease = f"--force-with-lease={ref}:{expected or ''}"
        plain = ("-q", "--no-verify", "--no-signed", "--no-follow-tags", "--recurse-submodules=no")
        try:
            self.run("push", *plain, lease, "--", self.remote.url, f"{commit}:{ref}")
        except GitError as error:
            if self.tips([ref]).get(ref) != expected:
                return False
            raise self.unreachable(error) from None
        self.run("update-ref", _KEPT, commit)
        return True

    def tidy(self, *, erasing: bool) -> None:
        self.run("gc", "-q", "--prune=now", *([] if erasing else ["--auto"]))

    def _id_of(self, revision: str) -> str:
        return self.run("rev-parse", "--verify", "-q", revision).decode().strip()


@contextmanager
def open_outbox(folder: str, remote: Remote) -> Iterator[Outbox]:
    """One push at a time. One that did not end well may have left anything, so that all goes."""
    path = os.path.join(folder, _FOLDER)
    with FileLock(os.path.join(folder, _LOCK_FILE), _LOCK_WAIT):
        if _has_foreign_settings(path):
            shutil.rmtree(path)
        outbox = Outbox(path, remote)
        if os.path.exists(path) and not outbox.is_sound():
            shutil.rmtree(path, ignore_errors=True)
        os.makedirs(path, 0o700, exist_ok=True)
        yield outbox
        os.unlink(os.path.join(path, _BUSY))


def _has_foreign_settings(path: str) -> bool:
    """An agent can write here from its sandbox, and git would run what a setting names outside."""
    config = Path(path, "config")
    if config.is_file() and not _OWN_SETTINGS.fullmatch(config.read_bytes()):
        return True
    return os.path.lexists(os.path.join(path, "commondir"))


def discard_outbox(folder: str) -> None:
    """Delete the outbox, once any push has ended."""
    if os.path.isdir(path := os.path.join(folder, _FOLDER)):
        with FileLock(os.path.join(folder, _LOCK_FILE), _LOCK_WAIT):
            shutil.rmtree(path, ignore_errors=True)
