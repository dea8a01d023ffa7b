"""Tells what a call did between two snapshots: what it changed, wrote, committed and pushed."""

import re
from collections.abc import Sequence
from contextlib import suppress

from ledger.vocabulary.worktree import Git, Push, is_stub, mark_of
from loop_ledger.queries.git.commits import Blobs, describe, differences
from loop_ledger.queries.git.remotes import settings_of
from loop_ledger.queries.git.repository import NotKnownError, Repository
from loop_ledger.queries.git.snapshots import UNREAD, Snapshot, stamp_of
from loop_ledger.queries.git.versions import (
    Version,
    changes_in,
    existing,
    lines_of,
    recent_versions,
    version_of,
    versions_in,
)

MAX_CHANGED = 500
MAX_COMMITS = 50
_LOOK_BACK = 300  # Commits that are searched for content. An agent waits for the answer.
_REMOTES = "refs/remotes/"
_STASH = "refs/stash"
_REFLOG = ("log", "--walk-reflogs", "--no-show-signature", "--format=%gD %H %gs")
# Reflog messages of a new commit: one that takes the working tree's content, and one that git
# derives from other commits. After any other message, the commit was there already.
_COMMITTED = r"(?:commit(?: \(\w+\))?|am): "
_DERIVED = (
    r"(?:cherry-pick|revert): (?!fast-forward$)|(?:merge|pull)\b.*: Merge made by"
    r"|(?:rebase|pull)\b.*\((?:pick|reword|edit|squash|fixup|continue|merge)\): "
)
_NAMES_GIT = r"(?<![\w.-])(?:git|gh|jj)\s"
_MAY_PUSH = r"\bgit\b.* push\b"


def state_of(now: Snapshot) -> Git:
    return Git(top=now.top, head=now.head, files=now.files)


def since(
    git: Repository,
    before: Snapshot,
    now: Snapshot,
    command: str = "",
    elsewhere: Sequence[str] = (),
) -> Git:
    """Tell what happened between two snapshots, during a call that ran `command`, if any.

    `elsewhere` has the other working trees that it names, where its commits count too.
    """
    seen = state_of(now)
    seen.before = None if before.files == now.files else before.files
    try:
        changed = _changed(git, before, now)
        seen.same_files = not changed and before.files.content != now.files.content
        listed = dict(sorted(changed.items())[:MAX_CHANGED])
        seen.changed = [path.decode(errors="replace") for path in listed]
        seen.more_changed = len(changed) - len(listed)
        made: dict[str, str] = {}
        old = _refs_in(before)
        new = _refs_in(now)
        may_push = re.search(_MAY_PUSH, command[:2000]) is not None
        seen.hides_push = may_push and _is_not_fetched(now, new)
        if old != new:
            # Git keeps no trace of why a remote's branch went.
            seen.pushed = _pushed(git, old, new, may_delete=may_push)
            made = _made(git, old, new, elsewhere)
            if made:
                seen.commits = describe(git, list(made)[-MAX_COMMITS:])
            if len(made) > MAX_COMMITS:
                seen.unknown = f"only the last {MAX_COMMITS} commits are listed"
        if listed or made:
            seen.written = _written(git, before, now, listed, made, command)
    except NotKnownError as error:
        seen.unknown = str(error)
    return seen


def _changed(git: Repository, before: Snapshot, now: Snapshot) -> dict[bytes, Blobs]:
    """Return the files that changed, each with its blob in the earlier head, and now."""
    moved = differences(git, before.head, now.head)
    changed = {}
    for path in moved.keys() | before.present.keys() | now.present.keys():
        in_both = now.committed.get(path, before.committed.get(path))
        in_old_head, in_new_head = moved.get(path, (in_both, in_both))
        old = before.present.get(path, in_old_head)
        new = now.present.get(path, in_new_head)
        if old and old.startswith(UNREAD):
            is_same = old.removeprefix(UNREAD) == stamp_of(now.top, path)
        elif old and new:  # Under a filter, git gives a file another id than it gets here.
            is_same = old == new or _is_untouched(path, before)
        else:
            blob = old or new
            is_untracked = not (in_old_head or in_new_head)
            is_same = not blob or (is_untracked and is_stub(path, mark_of(path, blob)))
        if not is_same:
            changed[path] = (in_old_head, new)
    return changed


def _is_untouched(path: bytes, before: Snapshot) -> bool:
    return path in before.stamps and before.stamps[path] == stamp_of(before.top, path)


def _written(
    git: Repository,
    before: Snapshot,
    now: Snapshot,
    changed: dict[bytes, Blobs],
    made: dict[str, str],
    command: str,
) -> dict[str, str]:
    """Return the content that the call wrote, as `Git.written` has it.

    Content that an older commit or a stash has at the same path is not new. If git ran, it brought
    that content. If not, the call wrote it again, which ties it to no commit.
    """
    has_moved = (before.head, before.refs) != (now.head, now.refs)
    ran_git = has_moved or re.search(_NAMES_GIT, command) is not None
    committed = [sha for sha, reason in made.items() if re.match(_COMMITTED, reason)]
    if len(committed) < len(made):
        committed = [*_rewritten(git, before.head, made), *committed]
    in_commits = {
        path: version_of(blobs)
        for changes in changes_in(git, committed).values()
        for path, blobs in changes.items()
        if not _was_there(before, path, blobs[1])
    }
    in_tree = {path: _version_now(now, path, blobs) for path, blobs in changed.items()}
    # Git can only have brought a blob that it has, and most edits end here.
    stored = existing(git, [blob for _, blob in changed.values() if blob])
    doubtful = {path for path, (_, blob) in changed.items() if blob is None or blob in stored}
    older = _older_versions(git, before, now, doubtful | set(in_commits), made, ran_git=ran_git)
    derived = changes_in(git, [sha for sha in made if sha not in committed]).values()
    merged = {(path, version_of(blobs)) for changes in derived for path, blobs in changes.items()}
    # What a call puts into the stash and takes out again passes through a merge too.
    if ran_git and not ("stash" in command and before.stashes == now.stashes):
        merged |= versions_in(git, "AUTO_MERGE", doubtful)  # Not committed, or in conflict.

    written = {
        path: version for path, version in in_commits.items() if (path, version) not in older
    }
    for path, version in in_tree.items():
        in_head, blob = changed[path]
        is_old = in_head == blob or (path, version) in older
        if ran_git and (is_old or (path, version) in merged):
            continue
        if now.head != before.head and path not in now.present and path not in in_commits:
            continue  # It is as in the head, to which the call only moved.
        written[path] = b"" if is_old else version
    listed = sorted(written.items())[:MAX_CHANGED]
    return {path.decode(errors="replace"): version.decode() for path, version in listed}


def _rewritten(git: Repository, start: str | None, made: dict[str, str]) -> list[str]:
    """List the commits that a call made and then replaced, as by `git pull --rebase`."""
    moves = _moves_of_head(git)
    oldest = max((at for at, (sha, _) in enumerate(moves) if sha in made), default=len(moves))
    earlier = moves[oldest + 1 :]
    shas = [sha for sha, _ in earlier]
    during = earlier[: shas.index(start)] if start in shas else []
    return [sha for sha, reason in reversed(during) if re.match(_COMMITTED, reason)]


def _was_there(before: Snapshot, path: bytes, blob: bytes | None) -> bool:
    """Say whether the working tree had this content, uncommitted, before the call."""
    if path not in before.present:
        return False
    old = before.present[path]
    if old and old.startswith(UNREAD):
        return old.removeprefix(UNREAD) == stamp_of(before.top, path)
    return old == blob


def _version_now(now: Snapshot, path: bytes, blobs: Blobs) -> bytes:
    """Return a changed file's version, or nothing if it was not read."""
    in_head, blob = blobs
    if blob and blob.startswith(UNREAD):
        return b""
    return version_of((now.committed.get(path) or in_head, blob))


def _older_versions(
    git: Repository,
    before: Snapshot,
    now: Snapshot,
    paths: set[bytes],
    made: dict[str, str],
    *,
    ran_git: bool,
) -> set[Version]:
    """Find what these files held in the head's history or, if git ran, anywhere in its reach."""
    if not paths:
        return set()
    tips = [before.head] if before.head else []
    if ran_git:
        fetched = (sha for ref, sha in _refs_in(now).items() if ref != _STASH)
        tips += [*_refs_in(before).values(), *before.stashes, *fetched, "FETCH_HEAD"]
    return recent_versions(git, tips, paths, _LOOK_BACK, but=made)


def _refs_in(snapshot: Snapshot) -> dict[str, str]:
    rows = (row.partition(" ") for row in snapshot.refs.decode(errors="replace").split("\n"))
    refs = {name: sha for sha, _, name in rows if name and not name.endswith("/HEAD")}
    return refs | ({"HEAD": snapshot.head} if snapshot.head else {})


def _reflog(git: Repository, *words: str) -> dict[str, list[tuple[str, str]]]:
    """Return for each ref its commits, each with the reason for moving there, newest first."""
    entries: dict[str, list[tuple[str, str]]] = {}
    for row in git.ask(*_REFLOG, *words, "--").decode(errors="replace").split("\n")[:-1]:
        selector, sha, reason = row.split(" ", 2)
        entries.setdefault(selector.partition("@{")[0], []).append((sha, reason))
    return entries


def _is_not_fetched(now: Snapshot, refs: dict[str, str]) -> bool:
    """Tell whether the clone fetches only some branches, and lacks the current one's head."""
    settings = settings_of(now.top)
    fetched = (settings[key] for key in settings if re.fullmatch(r"remote\..+\.fetch", key))
    if all("*" in refspec for refspec in fetched):
        return False
    tracking = (ref for ref in refs if ref.startswith(_REMOTES) and ref.endswith(f"/{now.branch}"))
    return now.head not in map(refs.get, tracking)


def _pushed(
    git: Repository, old: dict[str, str], new: dict[str, str], *, may_delete: bool
) -> list[Push]:
    def push(ref: str, start: str | None, end: str | None) -> Push:
        remote, _, branch = ref.removeprefix(_REMOTES).partition("/")
        return Push(remote, branch, start, end)

    moved = [ref for ref in new if ref.startswith(_REMOTES) and new[ref] != old.get(ref)]
    pushes = []
    reflogs = _reflog(git, *moved) if moved else {}
    for ref, entries in reflogs.items():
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


def _made(
    git: Repository, old: dict[str, str], new: dict[str, str], elsewhere: Sequence[str]
) -> dict[str, str]:
    """Return the new commits that were made and not fetched, oldest first, with reflog messages."""
    tips = [sha for ref, sha in new.items() if sha != old.get(ref) and ref != _STASH]
    if not tips or "HEAD" not in new:
        return {}
    given = lines_of([*tips, *(f"^{sha}" for sha in old.values())])
    listing = git.ask("rev-list", "--reverse", "--topo-order", "--stdin", given=given)
    if not (unseen := listing.decode().split()):
        return {}
    entries = _moves_of_head(git)
    if not entries:
        raise NotKnownError("there is no reflog to tell which commits were made here")
    for top in elsewhere:
        with suppress(NotKnownError):
            entries += _moves_of_head(git.at(top))
    own = {sha: why for sha, why in entries if re.match(f"{_COMMITTED}|{_DERIVED}", why)}
    return {sha: own[sha] for sha in unseen if sha in own}


def _moves_of_head(git: Repository) -> list[tuple[str, str]]:
    return _reflog(git, f"--max-count={4 * MAX_COMMITS}", "HEAD").get("HEAD", [])
