"""Pushes and fetches views through a bare repository of our own.

The user's repository is only asked for settings, so none of its refs, objects or hooks is touched.
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Final

import msgspec

from ledger.errors import InputError, StoreUnavailableError
from ledger.evidence.views import MOST_FILES, bad_view, require_known_file
from ledger.text import shorten
from loop_ledger.queries.git import runner
from loop_ledger.queries.git.repository import top_of

_SECONDS: Final = 900
_LONGEST_LISTING: Final = 300  # Of one file.
# How to reach a remote. `actions/checkout`, for one, puts its token in the clone's own settings.
_REACHING: Final = ("credential.", "http.", "url.", "ssh.", "core.sshcommand", "core.askpass")
# Inside one of git's own hooks, these would send our objects and refs to the user's repository.
_OF_THE_USERS_STORE: Final = re.compile(r"GIT_(NAMESPACE|QUARANTINE_PATH|\w*OBJECT_DIRECTOR\w+)")
_OPTIONS: Final = (
    "--no-replace-objects",
    *("-c", f"core.hooksPath={os.devnull}"),
    *("-c", "gc.autoDetach=false"),
    *("-c", "transfer.unpackLimit=1"),
    *("-c", "fetch.unpackLimit=1"),
    *("-c", "fastimport.unpackLimit=1"),
    *("-c", "core.logAllRefUpdates=false"),
)


class GitError(StoreUnavailableError):
    code = "remote-unavailable"


class Remote(msgspec.Struct, frozen=True):
    label: str  # Fit to print: without a password or token.
    url: str
    folder: str  # Where a relative path starts, and whose settings apply.

    @property
    def address(self) -> str:
        """The URL without its token, and so the same in every run of a job."""
        return _without_secrets(self.url)


def setting(name: str) -> str | None:
    with suppress(GitError):
        return os.fsdecode(_run(["config", "--get", name]).strip()) or None
    return None


def is_ref(name: str) -> bool:
    """Say whether a name may be used as a ref. The rule is narrower than git's own."""
    is_plain = re.fullmatch(r"refs(/[\w+-][\w.+-]*){2,}", name, re.ASCII)
    return bool(is_plain) and not re.search(r"\.\.|\.(lock)?(/|$)", name)


def find_remote(name: str, *, to_push: bool = False) -> Remote:
    """Look up a remote of this repository by its name, or take `name` as a URL or a path."""
    folder = top_of(".") or os.getcwd()
    label = _without_secrets(name)
    with suppress(GitError):
        url = _run(["remote", "get-url", *(["--push"] if to_push else []), "--", name])
        return Remote(label, os.fsdecode(url.rstrip(b"\n")), folder)
    if name and os.path.exists(name):
        return Remote(label, os.path.abspath(name), folder)
    if name.startswith("-") or not re.search("[:/]", name):
        message = f"there is no git remote {label!r} here. Name one of `git remote`, or a URL."
        raise InputError(message, code="no-remote")
    return Remote(label, name, folder)


class Carrier:
    """Our bare repository at `path`, set up to reach `remote` as the user's would."""

    def __init__(self, path: str, remote: Remote) -> None:
        self.path = path
        self.remote = remote
        self._options = (f"--git-dir={path}", *_OPTIONS)
        self._environment = _environment()
        self._adapt_settings()

    def run(self, *words: str, given: IO[bytes] | None = None) -> bytes:
        return _run([*self._options, *words], self.remote.folder, self._environment, given)

    def tips(self, refs: Sequence[str]) -> dict[str, str]:
        """Return the id of each of these refs that the remote has, and make our repository."""
        try:
            listing = self.run("ls-remote", "--", self.remote.url, "HEAD", *refs)
        except GitError as error:
            raise self.unreachable(error) from None
        rows = (row.partition("\t") for row in listing.decode(errors="replace").splitlines())
        found = {ref: id for id, _, ref in rows}
        if not os.path.exists(os.path.join(self.path, "HEAD")):
            kind = setting("extensions.objectFormat") or "sha1"
            if found:
                kind = "sha256" if len(min(found.values())) == 64 else "sha1"
            self.run("init", "-q", "--bare", "--template=", f"--object-format={kind}")
        return {ref: found[ref] for ref in refs if ref in found}

    def fetch(self, refs: Sequence[str], *options: str) -> dict[str, str]:
        """Fetch refs, and return what each held. That may be newer than what `tips` said."""
        places = {ref: f"refs/views/{number}" for number, ref in enumerate(refs)}
        quiet = ("-q", "--no-tags", "--no-recurse-submodules", "--no-auto-gc")
        wanted = (f"+{ref}:{place}" for ref, place in places.items())
        try:
            self.run("fetch", *quiet, *options, "--", self.remote.url, *wanted)
        except GitError as error:
            raise self.unreachable(error) from None
        ids = self.run("rev-parse", *places.values()).decode().split()
        return dict(zip(places, ids, strict=True))

    def unreachable(self, error: GitError) -> GitError:
        cause = error.message.removesuffix(".")
        return GitError(f"cannot use {self.remote.label} ({cause}). Check your access, and retry.")

    @contextmanager
    def output_of(self, *words: str, given: bytes = b"") -> Iterator[IO[bytes]]:
        """Stream a command's output, whose size the remote's content decides."""
        with tempfile.TemporaryFile() as source:
            source.write(given)
            source.seek(0)
            command = ["git", *self._options, *words]
            with runner.started(
                command, self._environment, stdin=source, stderr=subprocess.DEVNULL
            ) as process:
                assert process.stdout is not None
                yield process.stdout

    def _adapt_settings(self) -> None:
        """Borrow the user's settings for reaching a remote, and turn off the hooks in ours."""
        theirs = os.fsdecode(_run(["config", "--list", "-z"], self.remote.folder)).split("\0")
        ours = os.fsdecode(self.run("config", "--list", "-z")).split("\0")
        # `core.hooksPath` does not stop a hook that a setting defines.
        for row in {*theirs, *ours}:
            if hook := re.match(r"(hook\..+)\.event\n", row):
                runner.override_setting(self._environment, f"{hook[1]}.enabled", "false")
        for row in theirs:
            if row in ours:
                ours.remove(row)
            elif row.startswith(_REACHING):
                name, has_value, value = row.partition("\n")
                runner.override_setting(self._environment, name, value if has_value else "true")


class CommitFiles:
    """The files of a fetched view. Nothing is checked out, and each is sized before it is read."""

    def __init__(self, carrier: Carrier, commit: str) -> None:
        self._carrier = carrier
        self._ids: dict[str, bytes] = {}
        self.sizes: dict[str, int] = {}
        with carrier.output_of("ls-tree", "-r", "-t", "-l", "--full-tree", commit) as listing:
            for count, line in enumerate(iter(lambda: listing.readline(_LONGEST_LISTING), b"")):
                about, _, path = line.partition(b"\t")
                name = path.removesuffix(b"\n").decode(errors="replace")
                fields = about.split()
                if count > MOST_FILES or len(fields) != 4 or name in self.sizes:
                    raise bad_view("its list of files cannot be read")
                if fields[1] == b"tree" and name.count("/") < 2:
                    continue
                if fields[0] != b"100644" or not fields[3].isdigit():
                    raise bad_view(f"{shorten(name)!r} is no plain file")
                require_known_file(name, int(fields[3]))
                self._ids[name] = fields[2]
                self.sizes[name] = int(fields[3])

    def read(self, names: Sequence[str]) -> Iterator[bytes]:
        if not names:
            return
        ids = b"".join(self._ids[name] + b"\n" for name in names)
        with self._carrier.output_of("cat-file", "--batch", "--buffer", given=ids) as output:
            for name in names:
                output.readline()
                content = output.read(self.sizes[name])
                if output.read(1) != b"\n":
                    raise bad_view(f"git cannot read {name}")
                yield content


def _environment() -> dict[str, str]:
    given = runner.plain_environment()
    return {name: given[name] for name in given if not _OF_THE_USERS_STORE.fullmatch(name)}


def _run(
    words: Sequence[str],
    folder: str = ".",
    environment: dict[str, str] | None = None,
    given: IO[bytes] | None = None,
) -> bytes:
    environment = environment or _environment()
    stdin = given or subprocess.DEVNULL
    try:
        done = runner.run(["git", *words], environment, _SECONDS, folder=folder, stdin=stdin)
    except subprocess.TimeoutExpired:
        raise GitError(f"git took over {_SECONDS} seconds.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot run git ({error}). Install it.", code="no-git") from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines()
        complaint = "; ".join(line.strip() for line in lines[:3] if line.strip())
        raise GitError(f"git: {shorten(_without_secrets(complaint), 300)}")
    return done.stdout


def _without_secrets(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)
