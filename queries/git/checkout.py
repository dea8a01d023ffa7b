"""Heads and sizes, from the git repository of the working directory."""

import os
import re
import shutil
import subprocess
from functools import cached_property
from typing import TypeAlias

from ledger.errors import InputError, RefusedError, StoreUnavailableError
from ledger.text import shorten
from loop_ledger.projections.loop.policy import is_head

_WAIT_SECONDS = 120
_HOSTED = re.compile(
    r"(?:(?!file:)[a-z+]+://[^/]+/|[^/:]+:(?!/))(?:.*/)?([^/]+/[^/]+?)(?:\.git)?/?"
)


Change: TypeAlias = dict[str, int]  # Lines added and removed, by path.


def run(program: str, *words: str) -> subprocess.CompletedProcess[str]:
    """Run git or gh, which must never wait for an answer from the terminal."""
    try:
        return subprocess.run(
            [program, *words],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=os.environ | {"GIT_TERMINAL_PROMPT": "0", "GH_PROMPT_DISABLED": "1"},
            timeout=_WAIT_SECONDS,
        )
    except FileNotFoundError:
        raise InputError(f"this needs `{program}`. Install it, or put it on PATH.") from None
    except ValueError:
        raise InputError(f"a name cannot be passed to {program}: it holds a NUL.") from None
    except subprocess.TimeoutExpired:
        raise StoreUnavailableError(f"`{program} {words[0]}` did not finish. Retry.") from None


def complaint(done: subprocess.CompletedProcess[str]) -> str:
    return shorten(next(iter(done.stderr.strip().splitlines()), "no reason given"), 200)


def _ask(*words: str) -> str | None:
    done = run("git", *words)
    return None if done.returncode else done.stdout.rstrip("\n")


def repo_named(url: str, common_dir: str) -> str:
    """A repository's name in the record, from its remote's URL or, with none, its own folder."""
    if hosted := _HOSTED.fullmatch(url):
        return hosted[1]
    name = os.path.basename((url or common_dir).rstrip("/").removesuffix(".git").rstrip("/"))
    return "local/" + (re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip("-") or "repo")


class Checkout:
    @cached_property
    def remote(self) -> str | None:
        names = (_ask("remote") or "").split()
        return "origin" if "origin" in names else next(iter(names), None)

    @cached_property
    def _url(self) -> str:
        return (self.remote and _ask("config", "--get", f"remote.{self.remote}.url")) or ""

    @cached_property
    def hosted_repo(self) -> str | None:
        """`owner/name`, if the remote is on a host."""
        named = _HOSTED.fullmatch(self._url) if shutil.which("git") else None
        return named[1] if named else None

    @property
    def repo(self) -> str:
        common = _ask("rev-parse", "--path-format=absolute", "--git-common-dir")
        return repo_named(self._url, common or "")

    def require(self) -> None:
        if _ask("rev-parse", "--git-dir") is None:
            raise InputError(
                "heads come from git, and this is no repository. Run it in a checkout."
            )

    def current_branch(self) -> str:
        self.require()
        if not (branch := _ask("symbolic-ref", "--quiet", "--short", "HEAD")):
            raise InputError("no branch is checked out. Check one out, or pass --branch.")
        return branch

    def find(self, revision: str) -> str | None:
        return _ask("rev-parse", "--verify", "--quiet", "--end-of-options", revision + "^{commit}")

    def commit(self, revision: str) -> str:
        if found := self.find(revision):
            return found
        self.require()
        raise InputError(f"git has no commit {shorten(revision)}. Check it, or run `git fetch`.")

    def whole_id(self, revision: str) -> str:
        """An id that is whole already needs no repository."""
        return revision if is_head(revision.strip().lower()) else self.commit(revision)

    def live_head(self, branch: str, pr: int) -> str | None:
        """Where the remote has the branch now. With no remote, the repository itself is shared."""
        self.require()
        names = (f"refs/heads/{branch}", f"refs/pull/{pr}/head")
        if self.remote is None:
            return self.find(names[0])
        done = run("git", "ls-remote", "--", self.remote, *names)
        if done.returncode:
            raise StoreUnavailableError(
                f"cannot read the live head from {self.remote} ({complaint(done)}). Retry.",
                code="remote-unavailable",
            )
        listed = {
            line.partition("\t")[2]: line.partition("\t")[0] for line in done.stdout.split("\n")
        }
        return listed.get(names[0]) or listed.get(names[1])

    def authors_head(self, branch: str, pr: int) -> str:
        """The local branch, so that a step can be judged before the push."""
        if local := self.find(f"refs/heads/{branch}"):
            return local
        if live := self.live_head(branch, pr):
            return self.commit(live)
        raise InputError(f"there is no branch {branch}, here or on the remote. Check the name.")

    def require_pushed(self, branch: str, pr: int, head: str) -> None:
        if (live := self.live_head(branch, pr)) != head:
            raise RefusedError(
                f"{branch} is at {head} here, and {f'at {live}' if live else 'missing'} on "
                f"{self.remote}. Push it (or pull), then run this again.",
                code="not-pushed",
            )

    def base(self, named: str | None) -> tuple[str, str] | None:
        """The name and commit of the branch that a change goes into."""
        remote = f"refs/remotes/{self.remote}/"
        default = (_ask("symbolic-ref", "--quiet", remote + "HEAD") or "").removeprefix(remote)
        for name in [named] if named else filter(None, (default, "main", "master")):
            if found := self.find(remote + name) or self.find(name):
                return name, found
        return None

    def change(self, start: str, head: str, *, since_fork: bool = False) -> Change | None:
        """None if git lacks either commit. A rename counts as two paths."""
        span = f"{start}{'...' if since_fork else '..'}{head}"
        listing = _ask(
            "diff",
            "--numstat",
            "-z",
            "--no-renames",
            "--no-relative",
            "--end-of-options",
            span,
            "--",
        )
        if listing is None:
            return None
        rows = [row.split("\t", 2) for row in listing.split("\0") if row]
        return {row[2]: sum(int(count) for count in row[:2] if count.isdigit()) for row in rows}

    def subjects(self, start: str, head: str) -> str:
        options = ("--reverse", "--max-count=20", "--no-show-signature", "--format=%s")
        return _ask("log", *options, f"{start}..{head}", "--") or ""

    @property
    def is_shallow(self) -> bool:
        return _ask("rev-parse", "--is-shallow-repository") == "true"
