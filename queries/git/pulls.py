"""Works out which repository, head and base a pull request has, from one checkout."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Final, NamedTuple

from ledger.errors import InputError, RefusedError, StoreUnavailableError
from loop_ledger.projections.loop.policy import is_head, same_repo
from loop_ledger.projections.loop.state import Loop
from loop_ledger.projections.upgrades import shorter_names
from loop_ledger.queries.git.checkout import Checkout, ask
from loop_ledger.queries.git.remotes import LOCAL, Remote, beside, remote_at

UNNAMED_FORK: Final = "-"


class Recorded(NamedTuple):
    """What the ledger has of one loop with this number."""

    repo: str
    heads: Sequence[str | None]
    location: str | None = None


def recorded_of(loops: Iterable[Loop]) -> list[Recorded]:
    return [
        Recorded(loop.repo, [step.head for step in loop.timeline], loop.location)
        for loop in loops
        if loop.repo
    ]


class Naming:
    """The repository that a command means: the one typed after --repo, else the checkout's.

    Its loops may be on record under another name: a shorter one or its fork's, which earlier
    versions gave, or a longer one, if another repository had the usual name first.
    """

    def __init__(self, git: Checkout | None, typed: str | None) -> None:
        self._git = git
        self._typed = typed
        self._remotes = git.remotes if git else []
        self.host: str | None = None  # If one was typed, as in HOST/OWNER/NAME.
        self.name = typed
        self._long = typed
        if typed:
            first, _, rest = typed.partition("/")
            is_host = "." in first or any(first == remote.host for remote in self._remotes)
            if is_host and "/" in rest and not any(same_repo(r.repo, typed) for r in self._remotes):
                self.host = first
                self.name = rest
        elif git:
            git.require_not_refused()
            if self._remotes:
                self.name = self._remotes[0].repo
                self._long = self._remotes[0].location

    def among(self, recorded: Sequence[Recorded]) -> str | None:
        """Return the name that this repository has in these loops, which come oldest first.

        None means that it cannot be told, so any repository may be meant.
        """
        if self.name is None:
            return None
        # Whatever it is called, a second loop must not bury the first.
        own = _named(recorded, [self.name])
        long = _named(recorded, [self._long])
        if long and not any(loop.location in (None, self._long) for loop in own):
            return long[0].repo
        if not self._typed and self.name.startswith(LOCAL):
            return _only([*own, *self._fitting_a_folder(recorded, has_own=bool(own))], self.name)
        fitting = _named(recorded, [self.name, *self._former_names()])
        if len(_names(fitting)) > 1:
            return next((it for it in fitting if it in own or self._is_known(it)), fitting[0]).repo
        if fitting:
            return fitting[0].repo
        longer = [loop for loop in recorded if _is_among(self.name, shorter_names(loop.repo))]
        if not self._typed:
            longer = list(filter(self._is_known, longer))
        return _only(longer, self.name)

    def for_request(self, recorded: Sequence[Recorded], pr: int) -> str | None:
        """Return the name for a new request, which must not join another repository's loop."""
        ours = [loop for loop in recorded if not self._is_foreign(loop)]
        name = self.among(ours)
        if name is None or _named(ours, [name]):
            return name
        if _named(recorded, [name]):
            return self._long
        return name if self._typed else self._where_opened(pr) or name

    def _where_opened(self, pr: int) -> str | None:
        """Return origin's name if the pull request is there, although there is an `upstream`."""
        git = self._git
        first = self._remotes[0]
        origin = _origin(self._remotes)
        if git is None or origin is first or f"remote.{first.name}.gh-resolved" in git.settings:
            return None
        with suppress(StoreUnavailableError):
            if any(map(git.find, git.refs_at(str(origin.name), *_pull_refs(pr)).values())):
                return origin.repo
        return None

    def _former_names(self) -> list[str]:
        names = shorter_names(self.name or "")
        if self._remotes and same_repo(self._remotes[0].repo, self.name):
            names.append(self._remotes[0].short)
            if not self._typed:
                origin = _origin(self._remotes)
                names += [origin.repo, origin.short]
        return names

    def _fitting_a_folder(self, recorded: Sequence[Recorded], *, has_own: bool) -> list[Recorded]:
        """Pick the loops that may be this folder's, though it was renamed or a name was typed."""
        typed = [loop for loop in recorded if not loop.repo.startswith(LOCAL)]
        if has_own:
            return list(filter(self._is_known, typed))
        return list(filter(self._is_known, recorded)) or typed

    def _is_known(self, loop: Recorded) -> bool:
        git = self._git
        return git is not None and any(git.find(str(h)) for h in set(loop.heads) if is_head(h))

    def _is_foreign(self, loop: Recorded) -> bool:
        if loop.location is None and same_repo(loop.repo, self.name):
            return False
        if _is_among(loop.repo, [self._long]) or loop.location == self._long:
            return False
        if not self._typed and any(loop.location == remote.location for remote in self._remotes):
            return False
        if self._git is None or not self._git.is_usable or self._git.is_shallow:
            return False
        return any(map(is_head, loop.heads)) and not self._is_known(loop)


class Pull:
    """A pull request's refs. `head_repo` is the fork that holds its branch, if one does."""

    def __init__(
        self, git: Checkout, number: int, repo: str | None, head_repo: str | None = None
    ) -> None:
        self._git = git
        self._number = number
        self._repo = repo
        self._head_repo = head_repo

    @property
    def home(self) -> Remote | None:
        """The remote of the repository that it goes into, or else the likeliest."""
        return self._remote_for(self._repo) or next(iter(self._git.remotes), None)

    def _remote_for(self, repo: str | None) -> Remote | None:
        remotes = self._git.remotes if repo else []
        exact = (r for r in remotes if _is_among(repo, [r.repo, r.location]))
        shorter = (r for r in remotes if _is_among(repo, [r.short, *shorter_names(r.repo)]))
        return next(exact, None) or next(shorter, None)

    def _required_home(self) -> Remote:
        self._git.require()
        assert self.home is not None
        return self.home

    def _upstream(self) -> Remote:
        """Return the repository that it goes into, for which a fork's clone may have no remote."""
        home = self._required_home()
        if self._repo and "/" in self._repo and home.host and not self._remote_for(self._repo):
            return beside(home, self._repo)
        return home

    def _pushed_to(self, branch: str) -> Remote:
        """Return where git would push the branch, unless that is only where it was started from."""
        git = self._git
        settings = git.settings
        name = settings.get(f"branch.{branch}.pushremote") or settings.get("remote.pushdefault")
        if not name and settings.get(f"branch.{branch}.merge") == f"refs/heads/{branch}":
            name = settings.get(f"branch.{branch}.remote")
        if not name or name == ".":
            return _origin(git.remotes)
        known = (remote for remote in git.remotes if remote.name == name)
        return next(known, None) or remote_at(name, name, git.common_dir)

    def require_pushed(self, branch: str, head: str) -> str | None:
        """Refuse unless the branch is pushed at `head`. Return the fork that has it, if any."""
        home = self._required_home()
        git = self._git
        if home.name is None:
            return None
        ref = f"refs/heads/{branch}"
        first = self._pushed_to(branch)
        seen = {}
        for remote in dict.fromkeys((first, _origin(git.remotes), home)):
            seen[remote] = git.refs_at(str(remote.name), ref, *_pull_refs(self._number))
            if seen[remote].get(ref) == head:
                is_fork = remote.repo != home.repo or (
                    home.host and not self._remote_for(self._repo)
                )
                return remote.repo if is_fork else None
        is_pulled = git.settings.get(f"branch.{branch}.merge") in _pull_refs(self._number)
        if head in seen[home].values() and (is_pulled or ref not in seen[home]):
            return UNNAMED_FORK
        live = seen[first].get(ref)
        state = f"at {live}" if live else "missing"
        place = first.repo if "/" in str(first.name) else first.name
        raise RefusedError(
            f"{branch} is at {head} here, and {state} on {place}. "
            "Push it (or pull), then run this again.",
            code="not-pushed",
        )

    def live_head(self, branch: str, base: str | None = None) -> str | None:
        """Ask the remote for the head.

        The branch comes first, since a host moves the pull request's ref a moment later.
        """
        home = self._required_home()
        git = self._git
        ref = f"refs/heads/{branch}"
        if home.name is None:
            return git.find(ref)
        refs = _pull_refs(self._number)
        if self._head_repo is None:  # No branch goes into itself, so then it is a fork's.
            refs = [*refs, ref] if branch == base else [ref, *refs]
        elif (fork := self._remote_for(self._head_repo)) and (
            live := git.refs_at(str(fork.name), ref).get(ref)
        ):
            return live
        else:  # A branch of that name there is another one.
            home = self._upstream()
        listed = git.refs_at(str(home.name), *refs)
        return next((listed[name] for name in refs if name in listed), None)

    def authors_head(self, branch: str) -> str:
        """Return the local branch's head if there is one, which may not be pushed yet."""
        if local := self._git.find(f"refs/heads/{branch}"):
            return local
        if live := self.live_head(branch):
            return self._git.commit(live)
        raise InputError(f"there is no branch {branch}, here or on the remote. Check the name.")

    def base(self, named: str | None, branch: str | None = None) -> tuple[str, str] | None:
        """Return the name and commit of the branch that the change goes into."""
        home = self._required_home()
        git = self._git
        places = [f"refs/remotes/{remote.name}/" for remote in (home, _origin(git.remotes))]
        defaults = ((ask("symbolic-ref", "-q", p + "HEAD") or "").removeprefix(p) for p in places)
        for name in [named] if named else filter(None, (*defaults, "main", "master")):
            upstream = self._upstream()
            if name == branch and upstream.name and "/" in upstream.name:
                # The fork's branch of that name is the change itself.
                tips = list(git.refs_at(upstream.name, f"refs/heads/{name}").values())
            else:
                tips = [*(place + name for place in places), f"refs/heads/{name}", name]
            if found := next(filter(None, map(git.find, tips)), None):
                return name, found
        return None

    def is_same_base(self, base: str, reviewed: str, fork_point: str | None, head: str) -> bool:
        """Say whether `base` gives the reviewed change, as after the branch below was merged."""
        if base in (reviewed, branch_called(reviewed, self._git.remotes)):
            return True
        found = self.base(base) if self._git.is_usable and fork_point else None
        return found is not None and self._git.fork_point(found[1], head) == fork_point


def branch_called(base: str, remotes: Sequence[Remote]) -> str:
    """Return the branch that a base names. It may have been typed as `origin/main`."""
    if base.startswith("refs/heads/"):
        return base.removeprefix("refs/heads/")
    name = base.removeprefix("refs/remotes/")
    first, _, rest = name.partition("/")
    remote_names = {remote.name for remote in remotes} or {"origin"}
    return rest if rest and first in remote_names else name


def head_behind_test_merge(
    git: Checkout, commit: str, pr: int, heads: Iterable[str | None]
) -> str | None:
    """Return the pull request's head if `commit` is the host's trial merge, as is usual in CI."""
    parents = git.parents(commit)
    checked_out = os.environ.get("GITHUB_REF"), os.environ.get("GITHUB_SHA")
    if len(parents) == 2 and (
        parents[1] in heads or checked_out == (f"refs/pull/{pr}/merge", commit)
    ):
        return parents[1]
    return None


def _pull_refs(pr: int) -> list[str]:
    return [f"refs/pull/{pr}/head", f"refs/merge-requests/{pr}/head"]


def _origin(remotes: list[Remote]) -> Remote:
    return next((remote for remote in remotes if remote.name == "origin"), remotes[0])


def _is_among(name: str | None, names: Iterable[str | None]) -> bool:
    return name is not None and any(other and same_repo(name, other) for other in names)


def _named(recorded: Sequence[Recorded], names: Sequence[str | None]) -> list[Recorded]:
    return [loop for loop in recorded if _is_among(loop.repo, names)]


def _names(recorded: Sequence[Recorded]) -> set[str]:
    return {loop.repo.casefold() for loop in recorded}


def _only(recorded: Sequence[Recorded], otherwise: str) -> str | None:
    if len(_names(recorded)) > 1:
        return None
    return recorded[0].repo if recorded else otherwise
