"""What happened in a repository between two snapshots: files changed, commits made, refs pushed."""

import re

from ledger.vocabulary.worktree import Git, Push
from loop_ledger.queries.git.asking import NotKnownError, Repository
from loop_ledger.queries.git.commits import describe, differences
from loop_ledger.queries.git.snapshots import UNREAD, Snapshot, stamp_of

MAX_CHANGED = 500
MAX_COMMITS = 50
_REMOTES = "refs/remotes/"
_REFLOG = ("log", "--walk-reflogs", "--no-show-signature", "--format=%gD %H %gs")
# Reflog messages of a head that moved to a commit which was there already.
_ONLY_MOVED = r"checkout:|reset:|clone:|initial pull|Branch:|[^:]*\((?:start|finish|abort)\):"


def state_of(now: Snapshot) -> Git:
    return Git(top=now.top, head=now.head, files=now.files)


def since(git: Repository, before: Snapshot, now: Snapshot, *, may_delete: bool) -> Git:
    """Git keeps no trace of why a remote's branch went. With `may_delete`, a push is assumed."""
    seen = state_of(now)
    seen.before = None if before.files == now.files else before.files
    try:
        changed = _changed(git, before, now)
        seen.changed = [path.decode(errors="replace") for path in changed[:MAX_CHANGED]]
        seen.more_changed = len(changed) - len(seen.changed)
        if (before.head, before.refs) != (now.head, now.refs):
            old, new = _refs_in(before), _refs_in(now)
            seen.pushed = _pushed(git, old, new, may_delete=may_delete)
            if made := _made(git, old, new):
                seen.commits = describe(git, made[-MAX_COMMITS:])
            if len(made) > MAX_COMMITS:
                seen.unknown = f"only the last {MAX_COMMITS} commits are listed"
    except NotKnownError as error:
        seen.unknown = str(error)
    return seen


def _changed(git: Repository, before: Snapshot, now: Snapshot) -> list[bytes]:
    moved = differences(git, before.head, now.head)
    changed = []
    for path in moved.keys() | before.present.keys() | now.present.keys():
        in_both = now.committed.get(path, before.committed.get(path))
        old, new = moved.get(path, (in_both, in_both))
        old, new = before.present.get(path, old), now.present.get(path, new)
        if old and old.startswith(UNREAD):
            old, new = old.removeprefix(UNREAD), stamp_of(now.top, path)
        if old != new:
            changed.append(path)
    return sorted(changed)


def _refs_in(snapshot: Snapshot) -> dict[str, str]:
    rows = (row.partition(" ") for row in snapshot.refs.decode(errors="replace").split("\n"))
    refs = {name: sha for sha, _, name in rows if name and not name.endswith("/HEAD")}
    return refs | ({"HEAD": snapshot.head} if snapshot.head else {})


def _reflog(git: Repository, *words: str) -> dict[str, list[tuple[str, str]]]:
    """By ref, each commit with the reason for moving there, newest first."""
    entries: dict[str, list[tuple[str, str]]] = {}
    for row in git.ask(*_REFLOG, *words, "--").decode(errors="replace").split("\n")[:-1]:
        selector, sha, reason = row.split(" ", 2)
        entries.setdefault(selector.partition("@{")[0], []).append((sha, reason))
    return entries


def _pushed(
    git: Repository, old: dict[str, str], new: dict[str, str], *, may_delete: bool
) -> list[Push]:
    def push(ref: str, start: str | None, end: str | None) -> Push:
        remote, _, branch = ref.removeprefix(_REMOTES).partition("/")
        return Push(remote, branch, start, end)

    moved = [ref for ref in new if ref.startswith(_REMOTES) and new[ref] != old.get(ref)]
    pushes = []
    for ref, entries in _reflog(git, *moved).items() if moved else ():
        shas = [sha for sha, _ in entries]
        fresh = entries[: shas.index(old[ref])] if old.get(ref) in shas else entries
        start = old.get(ref)
        for sha, reason in reversed(fresh):
            if reason == "update by push":
                pushes.append(push(ref, start, sha))
            start = sha
    if may_delete:
        gone = sorted(ref for ref in old.keys() - new.keys() if ref.startswith(_REMOTES))
        pushes += [push(ref, old[ref], None) for ref in gone]
    return pushes[:MAX_CHANGED]


def _made(git: Repository, old: dict[str, str], new: dict[str, str]) -> list[str]:
    """New commits that this working tree's reflog owns up to, and so were not just fetched."""
    tips = [sha for ref, sha in new.items() if sha != old.get(ref)]
    if not tips or "HEAD" not in new:
        return []
    lines = "".join(f"{line}\n" for line in (*tips, *(f"^{sha}" for sha in old.values())))
    listing = git.ask("rev-list", "--reverse", "--topo-order", "--stdin", given=lines.encode())
    if not (unseen := listing.decode().split()):
        return []
    if not (entries := _reflog(git, f"--max-count={4 * MAX_COMMITS}", "HEAD").get("HEAD")):
        raise NotKnownError("there is no reflog to tell which commits were made here")
    own = {
        sha
        for sha, reason in entries
        if not re.match(_ONLY_MOVED, reason) and not reason.lower().endswith(": fast-forward")
    }
    return [sha for sha in unseen if sha in own]
