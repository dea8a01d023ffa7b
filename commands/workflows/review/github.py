"""Reads and acts on a pull request on GitHub, through the user's own `gh`."""

import os
import re
import shutil
import subprocess

import msgspec

from ledger.errors import InputError, RefusedError, StoreUnavailableError
from loop_ledger.commands.workflows.review.status import LoopStatus
from loop_ledger.projections.loop.state import APPROVED, MERGED, Loop, Step
from loop_ledger.queries.git.checkout import Checkout, complaint, run
from loop_ledger.queries.git.pulls import Naming, Pull
from loop_ledger.queries.git.remotes import LOCAL

# No review's `commit`: GitHub may move that to a head which nobody reviewed.
FIELDS = (
    "state,headRefName,headRefOid,baseRefName,mergeable,mergeCommit,reviewDecision,comments,reviews"
)
_CHANGE_OUTPUT = ("CLICOLOR_FORCE", "GH_FORCE_TTY", "GH_DEBUG", "DEBUG")
# gh exits 1 for nearly every failure, so only its words tell which is worth a retry.
_IS_TRANSIENT = re.compile(
    r"(?:HTTP|status code:?) (?:5\d\d|408|429)\b|rate limit|too quickly|abuse detection"
    r"|error connecting|dial tcp|connection (?:reset|refused|closed)|no such host|unreachable"
    r"|broken pipe|\bEOF\b|timeout|timed out|deadline exceeded|stream error|GOAWAY"
    r"|something went wrong|(?:service|temporarily) unavailable|bad gateway|try again"
    r"|base branch was modified|merge already in progress",
    re.IGNORECASE,
).search

_NONE_TO_DISABLE = "can't disable auto-merge"


class _Author(msgspec.Struct):
    login: str | None = None


class _Post(msgspec.Struct, rename="camel"):
    body: str = ""
    author: _Author | None = None
    viewer_did_author: bool = False  # Only a comment says.
    state: str | None = None  # Only a review has one.

    @property
    def login(self) -> str | None:
        return self.author.login if self.author else None


class _Commit(msgspec.Struct):
    oid: str


class PullView(msgspec.Struct, rename="camel"):
    """What `gh pr view` tells."""

    state: str
    head_ref_name: str
    head_ref_oid: str
    base_ref_name: str | None = None
    mergeable: str = "UNKNOWN"
    merge_commit: _Commit | None = None
    review_decision: str | None = None
    comments: list[_Post] = []
    reviews: list[_Post] = []

    @property
    def asks_for_changes(self) -> bool:
        """Say whether a reviewer has asked for changes.

        There is a `reviewDecision` only where the base branch requires reviews.
        """
        decisive = ("APPROVED", "CHANGES_REQUESTED", "DISMISSED")
        latest = {post.login: post.state for post in self.reviews if post.state in decisive}
        return "CHANGES_REQUESTED" in (self.review_decision, *latest.values())


class PullRequest:
    def __init__(self, git: Checkout, repo: str | None, pr: int, typed: str | None = None) -> None:
        """The host comes from a remote, or the --repo that was typed; never from the record."""
        home = Pull(git, pr, repo).home
        typed_host = Naming(git, typed).host if typed else None
        self._host = typed_host or (home and home.host and _real_host(home.host, home.is_ssh))
        repo = (repo or "").removeprefix(f"{typed_host or (home and home.host)}/")
        if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", repo) or repo.startswith(LOCAL):
            raise InputError(f"{repo} is no repository on GitHub. Pass --repo OWNER/NAME.")
        self.name = f"PR {pr} of {repo}"
        self._target = (str(pr), "--repo", repo)
        self.view = self._fetch_view()

    def _fetch_view(self) -> PullView:
        try:
            return msgspec.json.decode(self._gh("view", "--json", FIELDS).stdout, type=PullView)
        except msgspec.DecodeError as error:
            message = f"gh described {self.name} in a way not known here ({error}). Upgrade gh."
            raise StoreUnavailableError(message, code="github") from None

    def _run(self, *words: str) -> subprocess.CompletedProcess[str]:
        environment = {name: v for name, v in os.environ.items() if name not in _CHANGE_OUTPUT}
        environment |= {"NO_COLOR": "1", "GH_NO_UPDATE_NOTIFIER": "1"}
        if self._host:
            environment["GH_HOST"] = self._host
        return run("gh", *words, environment=environment)

    def _gh(self, verb: str, *words: str) -> subprocess.CompletedProcess[str]:
        done = self._run("pr", verb, *self._target, *words)
        if not done.returncode:
            return done
        failure = f"`gh pr {verb}` failed for {self.name}: {complaint(done)}."
        if done.returncode < 0 or _IS_TRANSIENT(done.stderr.replace(self._target[-1], "")):
            raise StoreUnavailableError(f"{failure} Run this again.", code="github")
        raise RefusedError(f"{failure} Fix that, and retry.", code="github")

    def require(self, branch: str | None, head: str | None, *, mergeable: bool = True) -> None:
        view = self.view
        if view.state != "OPEN":
            fault = f"is {view.state.lower()}. Reopen it, or close the loop"
        elif view.head_ref_name != branch:
            fault = f"is from the branch {view.head_ref_name}, not {branch}. Check --pr"
        elif view.head_ref_oid != head:
            fault = f"is at {view.head_ref_oid}, not {head}. Push or fetch, and retry"
        elif mergeable and view.mergeable == "CONFLICTING":
            fault = "has conflicts with its base. Resolve them, push, and retry"
        else:
            return
        raise RefusedError(f"{self.name} {fault}.", code="github")

    def comment(self, status: str) -> None:
        """Post a line of status, unless an earlier run did. Findings never go to GitHub."""
        if not any(p.viewer_did_author and p.body.strip() == status for p in self.view.comments):
            self._gh("comment", "--body", status)

    def review(self, status: str, *, approve: bool, is_retry: bool) -> None:
        if not (is_retry and self._has_reviewed(status)):
            self._gh("review", "--approve" if approve else "--request-changes", "--body", status)

    def _has_reviewed(self, status: str) -> bool:
        """Say whether our account posted this. If that cannot be told, posting twice is the lesser
        harm.
        """
        if not (logins := {p.login for p in self.view.reviews if p.body.strip() == status}):
            return False
        own = next((post.login for post in self.view.comments if post.viewer_did_author), None)
        own = own or self._run("api", "user", "--jq", ".login").stdout.strip()
        return bool(own) and own in logins

    def merge(self, head: str, method: str) -> None:
        """Merge exactly `head`, or fail. The branch stays, for any stacked pull request."""
        self._gh("merge", f"--{method}", "--match-head-commit", head)
        self.view = self._fetch_view()
        if self.view.state != "MERGED":
            message = f"{self.name} is queued, and not merged yet. Run this again once it is."
            raise StoreUnavailableError(message, code="github")

    def call_off_merge(self) -> None:
        """Turn off auto-merge. For one that has entered the queue, gh only warns, and exits 0."""
        if "already queued" in self._gh("merge", "--disable-auto").stderr:
            message = f"{self.name} is in the merge queue, and gh cannot take it out."
            raise RefusedError(message, code="github")


def _real_host(host: str, is_ssh: bool) -> str | None:
    """As gh does, ask ssh which host a name stands for. That reads its settings, and no network."""
    if is_ssh and not host.startswith("-") and shutil.which("ssh"):
        found = re.search(r"(?m)^hostname (\S+)$", run("ssh", "-G", host).stdout)
        host = found[1] if found else host
    return "github.com" if host == "ssh.github.com" else host


def last_order(loop: Loop) -> Step | None:
    """Return the last time that GitHub was asked to merge this loop."""
    return next((step for step in reversed(loop.timeline) if step.kind == "merging"), None)


def call_off_if_held(status: LoopStatus, git: Checkout, typed_repo: str | None) -> str | None:
    """Call off a queued merge if the loop may not merge, and return what to tell the user.

    An order that GitHub has queued outlives its run, and must not outlive the approval. GitHub does
    not say whether one stands, so this asks anyway.
    """
    loop = status.loop
    may_merge = loop.state == APPROVED and not status.objections
    if may_merge or loop.state == MERGED or last_order(loop) is None:
        return None
    try:
        pull = PullRequest(git, loop.repo, loop.pr or 0, typed_repo)
        if pull.view.state == "MERGED":
            return (
                f"GitHub has merged {pull.name}. Record that with `ledger review merge --github`."
            )
        if pull.view.state != "OPEN":
            return None
        pull.call_off_merge()
    except StoreUnavailableError as error:
        message = f"the loop is {loop.state}, and auto-merge may still be on: {error.message}"
        raise StoreUnavailableError(message, code=error.code) from None
    except (RefusedError, InputError) as error:
        if _NONE_TO_DISABLE in error.message.lower():
            return None
        return f"GitHub may still merge this: {error.message} Call the merge off there."
    return f"Auto-merge is now off for {pull.name}."
