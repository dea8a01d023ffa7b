"""A pull request on GitHub, through the user's own `gh`."""

import re

import msgspec

from ledger.errors import InputError, RefusedError, StoreUnavailableError
from loop_ledger.queries.git.checkout import complaint, run

FIELDS = "state,headRefName,headRefOid,mergeable,mergeCommit,reviewDecision,comments,reviews"


class _Post(msgspec.Struct):
    body: str = ""


class _Commit(msgspec.Struct):
    oid: str


class View(msgspec.Struct, rename="camel"):
    state: str
    head_ref_name: str
    head_ref_oid: str
    mergeable: str = "UNKNOWN"
    merge_commit: _Commit | None = None
    review_decision: str | None = None
    comments: list[_Post] = []
    reviews: list[_Post] = []


class PullRequest:
    def __init__(self, repo: str | None, pr: int | None) -> None:
        if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", repo or "") or str(repo).startswith("local/"):
            raise InputError(f"{repo} is no repository on GitHub. Pass --repo OWNER/NAME.")
        self._name, self._target = f"PR {pr} of {repo}", (str(pr), "--repo", str(repo))
        self.view = self._look()

    def _look(self) -> View:
        try:
            return msgspec.json.decode(self._gh("view", "--json", FIELDS), type=View)
        except msgspec.DecodeError as error:
            message = f"gh described {self._name} in a way not known here ({error}). Upgrade gh."
            raise StoreUnavailableError(message, code="github") from None

    def _gh(self, verb: str, *words: str) -> str:
        done = run("gh", "pr", verb, *self._target, *words)
        if done.returncode:
            raise RefusedError(
                f"`gh pr {verb}` failed for {self._name}: {complaint(done)}. Mend that, and retry.",
                code="github",
            )
        return done.stdout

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
        raise RefusedError(f"{self._name} {fault}.", code="github")

    def comment(self, status: str) -> None:
        """Post a line of status, unless an earlier run did. Findings never go to GitHub."""
        if all(post.body.strip() != status for post in self.view.comments):
            self._gh("comment", "--body", status)

    def review(self, status: str, *, approve: bool) -> None:
        if all(post.body.strip() != status for post in self.view.reviews):
            self._gh("review", "--approve" if approve else "--request-changes", "--body", status)

    def merge(self, head: str, method: str) -> None:
        """GitHub itself refuses if the head has moved. The branch stays, for any stacked PR."""
        self._gh("merge", f"--{method}", "--match-head-commit", head)
        self.view = self._look()
        if self.view.state != "MERGED":
            message = f"{self._name} is queued, and not merged yet. Run this again once it is."
            raise StoreUnavailableError(message, code="github")
