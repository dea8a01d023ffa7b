"""Describes commits in the terms in which hooks describe a working tree, so that the two join."""

from collections.abc import Sequence
from contextlib import suppress

from ledger.vocabulary.worktree import Commit, mark_of, spelled
from loop_ledger.queries.git.repository import NotKnownError, Repository

_SECONDS = 120
_DIFF = ("diff-tree", "-r", "--no-renames", "--full-index", "--ignore-submodules=none")
_PATCH = (*_DIFF, "-p", "-U3", "--no-ext-diff", "--no-textconv", "--indent-heuristic")
_MAX_REMEMBERED = 64

Blobs = tuple[bytes | None, bytes | None]  # A file's id before and after. None: it is not there.

# By folder, the last commit whose content was worked out. The next is seldom far from it.
_last_content: dict[str, tuple[str, int]] = {}


def content_of(revision: str, folder: str = ".") -> str | None:
    """Return a commit's content as `worktree.covers` takes it, or None if git lacks the commit."""
    with suppress(NotKnownError):
        git = Repository(folder, _SECONDS)
        return spelled(content_mark(git, id_of(git, revision)))
    return None


def id_of(git: Repository, revision: str, kind: str = "commit") -> str:
    """Return the whole id of the commit, or of the tree, that a revision names."""
    found = git.ask("rev-parse", "--verify", "--end-of-options", f"{revision}^{{{kind}}}")
    return found.decode().strip()


def log(git: Repository, *selection: str) -> list[Commit]:
    """List the commits that `git log` selects, each with its tree, parents and subject."""
    form = ("--no-show-signature", "--encoding=UTF-8", "-z", "--format=%H%n%T%n%P%n%s")
    listing = git.ask("log", *form, *selection, "--").decode(errors="replace")
    rows = (row.split("\n", 3) for row in listing.split("\0") if row)
    return [Commit(sha, tree, parents.split(), subject) for sha, tree, parents, subject in rows]


def describe(git: Repository, shas: Sequence[str]) -> list[Commit]:
    """Describe commits in full: also with their patch id and content, where git can tell."""
    commits = log(git, "--no-walk=unsorted", *shas)
    ids: dict[str, str] = {}
    with suppress(NotKnownError):  # Git has `--verbatim` since 2.39.
        ids = patch_ids(git, [(commit.sha, *commit.parents[:1]) for commit in commits])
    for commit in commits:
        commit.patch_id = ids.get(commit.sha)
        with suppress(NotKnownError):
            commit.content = spelled(content_mark(git, commit.sha))
    return commits


def patch_ids(git: Repository, spans: Sequence[Sequence[str]]) -> dict[str, str]:
    """Return patch ids by commit. A span is a commit's full id, then its base's if it has one."""
    lines = "".join(" ".join(span) + "\n" for span in spans)
    patches = git.ask(*_PATCH, "--root", "--stdin", given=lines.encode())
    listing = git.ask("patch-id", "--verbatim", given=patches).decode()
    return {sha: found for found, sha in map(str.split, listing.splitlines())}


def content_mark(git: Repository, sha: str | None) -> int:
    """Combine the marks of all files in a commit. None stands for a branch with no commit yet."""
    if sha is None:
        return 0
    known, content = _last_content.get(git.folder, (None, 0))
    try:
        changes = differences(git, known, sha)
    except NotKnownError:  # The remembered commit may be gone.
        content = 0
        changes = differences(git, None, sha)
    for path, blobs in changes.items():
        for blob in filter(None, blobs):
            content ^= mark_of(path, blob)
    if len(_last_content) > _MAX_REMEMBERED:
        _last_content.clear()
    _last_content[git.folder] = (sha, content)
    return content


def differences(git: Repository, old: str | None, new: str | None) -> dict[bytes, Blobs]:
    """Return the files that differ between two commits. None is a branch with no commit yet."""
    if old == new:
        return {}
    if old is None or new is None:
        listing = git.ask("ls-tree", "-r", "-z", "--full-tree", str(old or new))
        rows = (row.split(b"\t", 1) for row in listing.split(b"\0") if row)
        blobs = {path: about.split()[2] for about, path in rows}
        return {path: (blob, None) if old else (None, blob) for path, blob in blobs.items()}
    fields = git.ask(*_DIFF, "--raw", "-z", "--no-abbrev", old, new, "--").split(b"\0")
    return {
        path: (blob_or_none(about.split()[2]), blob_or_none(about.split()[3]))
        for about, path in zip(fields[::2], fields[1::2], strict=False)
    }


def blob_or_none(blob: bytes) -> bytes | None:
    """Turn the zeros that git prints for an absent file into None."""
    return blob if blob.strip(b"0") else None
