"""Reads which versions of files commits introduce, in the terms in which hooks record them.

A file's version is its blob id. That of a deleted file is a minus sign and the id that it had.
"""

from collections.abc import Collection, Iterable, Sequence

from loop_ledger.queries.git.commits import Blobs, blob_or_none
from loop_ledger.queries.git.repository import Repository

Version = tuple[bytes, bytes]  # A path, and its version.
Changes = dict[bytes, Blobs]  # By path.

# With `-c`, a merge lists only the files that differ from every parent.
_RAW = (
    *("diff-tree", "-r", "-c", "--raw", "--root", "-z", "--no-renames", "--no-abbrev"),
    *("--ignore-submodules=none", "--stdin"),
)
_MAX_NAMED = 100  # Git tries each named path on each file, so with more it is quicker to name none.


def version_of(blobs: Blobs) -> bytes:
    """Return the version that a change leaves. It is empty if there was no file, and is none."""
    old, new = blobs
    return new or (b"-" + old if old else b"")


def changes_in(
    git: Repository, shas: Sequence[str], paths: Collection[bytes] = ()
) -> dict[str, Changes]:
    """Return what each commit changes, in order. With `paths`, other files may be left out.

    A commit's id may be followed by that of the one parent to compare it with.
    """
    if not shas:
        return {}
    named = sorted(paths) if len(paths) <= _MAX_NAMED else []
    fields = iter(git.ask(*_RAW, "--", *named, given=lines_of(shas)).split(b"\0"))
    found: dict[str, Changes] = {}
    changes: Changes = {}
    for field in fields:
        if field.startswith(b":"):
            *_, old, new, _status = field.split()
            changes[next(fields)] = (blob_or_none(old), blob_or_none(new))
        elif field:
            changes = found.setdefault(field.decode(), {})
    return found


def versions_around(changes: Changes) -> set[Version]:
    """Return the versions that the files had before a change, and after it."""
    after = {(path, version_of(blobs)) for path, blobs in changes.items()}
    return after | {(path, old) for path, (old, _) in changes.items() if old}


def recent_versions(
    git: Repository,
    tips: Iterable[str],
    paths: Collection[bytes],
    count: int,
    but: Collection[str] = (),
) -> set[Version]:
    """Return the versions of these files in the newest `count` commits that the tips reach."""
    walk = ("rev-list", f"--max-count={count + len(but)}", "--ignore-missing", "--stdin")
    shas = git.ask(*walk, given=lines_of(dict.fromkeys(tips))).decode().split()
    changes = changes_in(git, [sha for sha in shas if sha not in but], paths)
    return {version for each in changes.values() for version in versions_around(each)}


def versions_in(git: Repository, tree: str, paths: Iterable[bytes]) -> set[Version]:
    """Return the versions of these files in a tree, which need not exist."""
    asked = [path for path in paths if b"\n" not in path]
    ids = _look_up(git, (tree.encode() + b":" + path for path in asked))
    return set(zip(asked, ids, strict=False))


def existing(git: Repository, ids: Iterable[bytes]) -> set[bytes]:
    """Return those of these ids that name an object in the repository."""
    return {row for row in _look_up(git, ids) if b" " not in row}


def _look_up(git: Repository, names: Iterable[bytes]) -> list[bytes]:
    """Return for each name its object's id, or words that say that it is missing."""
    given = b"".join(name + b"\n" for name in names)
    listing = git.ask("cat-file", "--batch-check=%(objectname)", given=given) if given else b""
    return listing.split(b"\n")[:-1]


def lines_of(rows: Iterable[str]) -> bytes:
    return "".join(f"{row}\n" for row in rows).encode()
