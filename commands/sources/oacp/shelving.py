"""Moves a processed message to the archive, and copies a bad one to quarantine."""

import os
import stat
from glob import escape
from hashlib import sha256
from pathlib import Path

from ledger.errors import RefusedError
from ledger.files.atomic import sync_folder
from ledger.format.times import now
from ledger.text import storable
from loop_ledger.commands.sources.oacp.delivery import write_new
from loop_ledger.commands.sources.oacp.workspace import Project, Snapshot, read_bounded


def retained(reason: str) -> RefusedError:
    return RefusedError(storable(f"RETAINED: {reason}"), code="retained")


def check_name(name: str) -> None:
    if name in ("", ".", "..") or "/" in name or "\0" in name:
        raise retained(f"{name!r} is not a file name. Give the name alone, without its folder.")


def archive_file(inbox: Path, name: str, digest: str, *, dry_run: bool = False) -> Path:
    """Move a file that still has `digest`. It never deletes, overwrites or makes the archive."""
    check_name(name)
    source, target = inbox / name, inbox / "archive" / name
    if target.parent.is_symlink() or not target.parent.is_dir():
        raise retained(f"{target.parent} is missing, or is a link. Make it a real folder.")
    if not _is_regular(source):
        raise retained(f"{source} is missing, or is no regular file. Run `ledger review intake`.")
    try:
        found = sha256(read_bounded(source)).hexdigest()
    except OSError as error:
        raise retained(f"{source} cannot be read ({error.strerror}). Check its mode.") from None
    if found != digest:
        raise retained(f"{name} has changed since it was accepted. Run `ledger review intake`.")
    # Two names for one file are what a crash halfway through the move leaves.
    is_halfway = _is_regular(target) and source.samefile(target)
    if os.path.lexists(target) and not is_halfway:
        raise retained(f"{target} exists already. Compare the two, and remove one by hand.")
    if dry_run:
        return target
    try:
        if not is_halfway:
            os.link(source, target, follow_symlinks=False)  # Unlike a rename, it cannot overwrite.
        sync_folder(target.parent)
        source.unlink()
    except OSError as error:
        raise retained(f"{name} could not be moved ({error.strerror}). Check the modes.") from None
    sync_folder(inbox)
    is_whole = _is_regular(target) and sha256(read_bounded(target)).hexdigest() == digest
    if os.path.lexists(source) or not is_whole:
        message = f"ERROR: the move went wrong. Look at {source} and {target} before you retry."
        raise RefusedError(message, code="archive-error")
    return target


def _is_regular(path: Path) -> bool:
    try:
        return stat.S_ISREG(path.lstat().st_mode)
    except OSError:
        return False


def quarantine(project: Project, copy: Snapshot) -> Path:
    """Keep one private copy of these bytes as evidence. The original stays in the inbox."""
    name = copy.label.encode()[:200].decode(errors="ignore")  # A name has at most 255 bytes.
    folder, stem = project.folder(copy.agent, "dead_letter"), f"{name}.{copy.sha256[:8]}"
    for path in sorted(folder.glob(f"{escape(stem)}.*")):
        if _is_regular(path) and read_bounded(path) == copy.content:
            return path
    stamp, counter = now()[:19].replace("-", "").replace(":", "") + "Z", 0
    path = folder / f"{stem}.{stamp}"
    while not write_new(path, copy.content, 0o600):
        counter += 1
        path = folder / f"{stem}.{stamp}.{counter}"
    return path
