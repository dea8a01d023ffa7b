"""Reads refs, commits and settings from the git repository of the working directory."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from functools import cached_property
from typing import TypeAlias

from ledger.errors import InputError, StoreUnavailableError
from ledger.text import shorten
from loop_ledger.projections.loop.policy import is_head
from loop_ledger.queries.git import runner
from loop_ledger.queries.git.remotes import Remote, remotes_in, settings_in

_WAIT_SECONDS = 120
_NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "GH_PROMPT_DISABLED": "1"}
# Git's messages are read here, and a replace ref could show one commit in the place of another.
_FOR_GIT = {"LANGUAGE": "en", "GIT_NO_REPLACE_OBJECTS": "1"}
_DIFF = ("diff-tree", "-r", "--no-renames", "--ignore-submodules=none")

Change: TypeAlias = dict[str, int]  # Lines added and removed, by path.


def run(
    program: str, *words: str, environment: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Run git or gh, which must never wait for an answer from the terminal."""
    given = os.environ if environment is None else environment
    try:
        done = runner.run([program, *words], {**given, **_NO_PROMPTS, **_FOR_GIT}, _WAIT_SECONDS)
    except FileNotFoundError:
        raise InputError(f"this needs `{program}`. Install it, or put it on PATH.") from None
    except ValueError:
        raise InputError(f"a name cannot be passed to {program}: it holds a NUL.") from None
    except subprocess.TimeoutExpired:
        raise StoreUnavailableError(f"`{program} {words[0]}` did not finish. Retry.") from None
    stdout = done.stdout.decode(errors="replace").replace("\r\n", "\n")
    stderr = done.stderr.decode(errors="replace")
    return subprocess.CompletedProcess(done.args, done.returncode, stdout, stderr)


def complaint(done: subprocess.CompletedProcess[str]) -> str:
    """Return a program's error, without the warnings that come first and would crowd it out."""
    lines = [line.strip() for line in done.stderr.splitlines() if line.strip()]
    errors = [line for line in lines if not line.lower().startswith(("! ", "warning:", "hint:"))]
    return shorten(" ".join(errors or lines).rstrip(".") or "no reason given", 400)


def ask(*words: str) -> str | None:
    """Return the output of a git command, or None if it fails."""
    done = run("git", *words)
    return None if done.returncode else done.stdout.rstrip("\n")


class Checkout:
    """The repository of the working directory, if there is one. Answers are kept for reuse."""

    @cached_property
    def _opened(self) -> subprocess.CompletedProcess[str] | None:
        """Ask git for its common folder. None where there is no repository, or no git."""
        if not shutil.which("git"):
            return None
        done = run("git", "rev-parse", "--path-format=absolute", "--git-common-dir")
        return None if "not a git repository (or any" in done.stderr else done

    @property
    def is_usable(self) -> bool:
        return self._opened is not None and not self._opened.returncode

    def require_not_refused(self) -> None:
        """Raise if there is a repository that git will not open, as for `safe.directory`."""
        if self._opened and self._opened.returncode:
            raise InputError(
                f"git will not read this repository: {complaint(self._opened)}. "
                "Fix that, or pass --repo if the command needs no commit.",
                code="git-refused",
            )

    def require(self) -> None:
        self.require_not_refused()
        if not self.is_usable:
            raise InputError(
                "heads come from git, and there is no git repository here. Run it in a checkout."
            )

    @cached_property
    def settings(self) -> dict[str, str]:
        return settings_in(ask("config", "--list", "-z") or "") if self.is_usable else {}

    @property
    def common_dir(self) -> str:
        return self._opened.stdout.rstrip("\n") if self._opened else ""

    @cached_property
    def remotes(self) -> list[Remote]:
        """List the remotes, starting with where pull requests go. Empty outside a repository."""
        return remotes_in(self.settings, self.common_dir) if self.is_usable else []

    @cached_property
    def is_shallow(self) -> bool:
        return self.is_usable and ask("rev-parse", "--is-shallow-repository") == "true"

    def current_branch(self) -> str:
        self.require()
        if not (ref := ask("symbolic-ref", "--quiet", "HEAD")):
            raise InputError("no branch is checked out. Check one out, or pass --branch.")
        return ref.removeprefix("refs/heads/")

    def find(self, revision: str) -> str | None:
        if not self.is_usable:
            return None
        return ask("rev-parse", "--verify", "--quiet", "--end-of-options", revision + "^{commit}")

    def commit(self, revision: str) -> str:
        if found := self.find(revision):
            return found
        self.require()
        raise InputError(f"git has no commit {shorten(revision)}. Check it, or run `git fetch`.")

    def whole_id(self, revision: str) -> str:
        """Return a commit's whole id. One that is whole already needs no repository."""
        typed = revision.strip().lower()
        if is_head(typed):
            return self.find(typed) or typed  # With SHA-256, 40 digits are only the start.
        return self.commit(revision)

    def parents(self, sha: str) -> list[str]:
        """Read the parents from the commit itself. A shallow clone hides them everywhere else."""
        raw = ask("cat-file", "commit", sha) if self.is_usable else None
        header = (raw or "").partition("\n\n")[0].split("\n")
        return [line.removeprefix("parent ") for line in header if line.startswith("parent ")]

    def fork_point(self, base: str, head: str) -> str | None:
        return ask("merge-base", "--end-of-options", base, head)

    def refs_at(self, remote: str, *names: str) -> dict[str, str]:
        """Ask a remote for the commits that these refs hold now."""
        done = run("git", "ls-remote", "--", remote, *names)
        if done.returncode:
            where = remote.rpartition("@")[2]  # A URL may hold a token.
            raise StoreUnavailableError(
                f"cannot read the live head from {where} ({complaint(done)}). Retry.",
                code="remote-unavailable",
            )
        rows = (line.partition("\t") for line in done.stdout.split("\n"))
        return {name: sha for sha, _, name in rows if name in names}


def change_between(start: str, head: str) -> Change | None:
    """Measure a change, whatever the repository's settings and attributes would hide of it.

    Returns None if git lacks either commit. A rename counts as two paths.
    """
    span = ("--end-of-options", start, head, "--")
    if (listing := ask(*_DIFF, "--numstat", "-z", *span)) is None:
        return None
    rows = (row.split("\t", 2) for row in listing.split("\0") if row)
    return {
        path: _lines_if_text(span, path) if added == "-" else int(added) + int(removed)
        for added, removed, path in rows
    }


def _lines_if_text(span: tuple[str, ...], path: str) -> int:
    """Count the changed lines of a file that git calls binary, as an attribute can make it do."""
    patch = ask(*_DIFF, "--patch", "--text", "--unified=0", *span, f":(top,literal){path}") or ""
    if "\0" in patch:
        return 0
    return sum(line.startswith(("+", "-")) for line in patch.partition("\n@@")[2].split("\n"))


def subjects_between(start: str, head: str) -> str:
    options = ("--reverse", "--max-count=20", "--no-show-signature", "--encoding=UTF-8")
    return ask("log", *options, "--format=%s", f"{start}..{head}", "--") or ""
