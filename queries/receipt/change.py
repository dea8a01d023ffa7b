"""Asks git which change is meant, and what it did to a file."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Final

import msgspec

from ledger.errors import InputError
from ledger.text import shorten
from loop_ledger.projections.cross.reviewed_base import Target
from loop_ledger.projections.loop.policy import is_head
from loop_ledger.projections.team.rules import parse_rules
from loop_ledger.queries.git.checkout import Checkout, ask
from loop_ledger.queries.git.pulls import Pull, branch_called
from loop_ledger.queries.git.repository import NotKnownError, Repository, top_of
from loop_ledger.queries.receipt.model import LookAt
from loop_ledger.queries.team.default_branch import DefaultBranch, default_branch

_SECONDS: Final = 600
_MOST_LINES: Final = 12
_LONGEST_LINE: Final = 200
_DIFF: Final = ("diff-tree", "-r", "-p", "-U0", "--no-renames", "--no-ext-diff", "--no-textconv")
_HUNK: Final = re.compile(r"@@ -\S+ \+(\d+)")


class Change(msgspec.Struct, kw_only=True):
    """The commits from `base` to `head`. Without a `base`, git here cannot show them."""

    head: str
    base: str | None = None
    branches: Sequence[str] = ()  # Those whose tip it is.
    into: str | None = None
    target: Target | None = None  # Set if the approval must cover a merge into that branch.
    git: Checkout | None = None
    is_range: bool = False  # The caller named its commits, so git must be able to read them.

    def repository(self) -> Repository:
        return Repository(top_of(".") or ".", _SECONDS)


def change_in_range(revisions: str | None, git: Checkout, repo: str | None = None) -> Change:
    """Reads `BASE..HEAD` or a lone head. The change starts where the head left the base."""
    git.require()
    start, dots, end = re.sub(r"\.{3}", "..", (revisions or "").strip(), count=1).partition("..")
    head = git.commit((end if dots else start) or "HEAD")
    if dots:
        into = start or "HEAD"
        tip = git.commit(into)
    elif found := default_branch(git, repo):
        into, tip = found
    else:
        raise InputError("git here has no default branch. Name a range, as in trunk..HEAD.")
    base = git.fork_point(tip, head)
    if base is None:
        cause = "this clone is shallow" if git.is_shallow else "they share no commit"
        raise InputError(
            f"git cannot tell where {head[:12]} left {shorten(into)}: {cause}. Fetch the whole "
            "history (`git fetch --unshallow`), or name another range.",
            code="unknown-range",
        )
    if base == head:
        raise InputError(
            f"{shorten(into)} has every commit of {head[:12]}, so there is no change. Commit on a "
            "branch, or name a range, as in HEAD~1..HEAD.",
            code="empty-range",
        )
    into = branch_called(into, git.remotes)
    branches = _branches_at(head, into, git)
    target = _target(into, tip, git)
    return Change(
        head=head, base=base, branches=branches, into=into, target=target, git=git, is_range=True
    )


def change_to_merge(
    head: str, into: str | None, git: Checkout | None, pr: int, repo: str | None
) -> Change:
    """Describes a pull request's head as far as git here knows it, which may be not at all."""
    head = git.whole_id(head) if git else head.strip().lower()
    if not is_head(head):
        raise InputError("the head must be a whole commit id. `git rev-parse` gives it.")
    if into is not None and not into.strip():
        raise InputError("the base is empty. Name the branch that the pull request goes into.")
    change = Change(head=head, git=git)
    tip = None
    if git and git.is_usable:
        # A branch that is named in full is still best read from the remote.
        named = into and into.strip().removeprefix("refs/heads/")
        if found := Pull(git, pr, repo).base(named):
            change.into, tip = found
            base = git.fork_point(tip, head)
            change.base = None if base == head else base
    if into is not None:
        change.target = _target(into.strip(), tip, git)
    return change


def _target(into: str, tip: str | None, git: Checkout | None) -> Target:
    remotes = git.remotes if git else []
    name = branch_called(into, remotes)

    def contains(commit: str) -> bool | None:
        if git is None or tip is None or git.find(commit) is None:
            return None
        if git.fork_point(tip, commit) == commit:
            return True
        return None if git.is_shallow else False

    return Target(name, lambda recorded: branch_called(recorded, remotes) == name, contains)


def _branches_at(head: str, into: str, git: Checkout) -> list[str]:
    """Names the branches whose tip is `head`, here or on a remote, but for the default one."""
    places = ("refs/heads", "refs/remotes")
    refs = ask("for-each-ref", "--points-at", head, "--format=%(refname)", *places) or ""
    names = {branch_called(ref, git.remotes) for ref in refs.split("\n") if ref} - {"HEAD", into}
    if names and (default := default_branch(git)):
        names.discard(default.name)
    return sorted(names)


def declares_checks(change: Change) -> bool:
    """Says whether the rules file at the start of the change has checks."""
    with suppress(InputError):
        text = DefaultBranch("", change.base).rules_text() if change.base else None
        return bool(text and parse_rules(text).declared)
    return False


def files_in(change: Change, commit: str, paths: Sequence[str]) -> list[str]:
    """Returns those of these files that a commit has."""
    listing = b""
    with suppress(NotKnownError):
        if paths:
            listing = change.repository().ask("ls-tree", "-z", "--name-only", commit, "--", *paths)
    return list(filter(None, listing.decode(errors="replace").split("\0")))


def add_diff(item: LookAt, change: Change, base: str) -> None:
    """Adds the first lines that the change removed from a file or added to it."""
    patch = b""
    with suppress(NotKnownError):
        # The change's own `.gitattributes` could pass a test off as binary.
        patch = change.repository().ask(*_DIFF, "--text", base, change.head, "--", item.path)
    text = "" if b"\0" in patch else patch.decode(errors="replace")
    if hunk := _HUNK.search(text):
        item.line = max(int(hunk[1]), 1)
        lines = [line for line in text[hunk.start() :].split("\n") if line.startswith(("+", "-"))]
        item.lines = [shorten(line.rstrip("\r"), _LONGEST_LINE) for line in lines[:_MOST_LINES]]
        item.more_lines = len(lines) - len(item.lines)
