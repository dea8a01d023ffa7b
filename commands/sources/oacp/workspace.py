"""Finds an OACP project, and reads, writes, archives and quarantines the files in it."""

import json
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from glob import escape
from hashlib import sha256
from pathlib import Path

import msgspec

from ledger.errors import InputError, RefusedError
from ledger.files.atomic import sync_folder, write_whole
from ledger.files.location import in_main_checkout
from ledger.format.entry import is_name
from ledger.format.times import now
from ledger.text import storable
from loop_ledger.commands.masking import Masker, ledger_masker
from loop_ledger.commands.sources.oacp import plain_yaml

MAX_SIZE = 1 << 20  # Of a message or a packet.
INBOX = "inbox"
ARCHIVE = "inbox/archive"
OUTBOX = "outbox"


class MessageCopy(msgspec.Struct):
    """A message file, read once. Everything that is judged or recorded comes from these bytes."""

    agent: str  # Whose folder it is in.
    box: str
    name: str
    content: bytes
    sha256: str
    error: str | None = None

    @property
    def label(self) -> str:
        return self.name if self.name.isascii() else storable(self.name)


class Project:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = storable(path.name)

    @cached_property
    def masker(self) -> Masker:
        return ledger_masker()

    @property
    def keys(self) -> Path:
        return self.path.parent.parent / "keys"

    def folder(self, agent: str, *below: str) -> Path:
        return self.path.joinpath("agents", agent, *below)

    def agents(self) -> list[str]:
        return sorted(p.name for p in self.path.glob("agents/*") if is_name(p.name) and p.is_dir())

    def copies(self, agent: str, box: str) -> Iterator[MessageCopy]:
        folder = self.folder(agent, box)
        if not folder.is_dir():
            return
        with os.scandir(folder) as listing:
            files = {f.name: f.path for f in listing if f.is_file(follow_symlinks=False)}
        for name in sorted(files):
            if not name.endswith(".yaml") or name.startswith("."):
                continue
            content = b""
            error = None
            try:
                content = read_bounded(files[name])
            except FileNotFoundError:
                continue  # Archived meanwhile, and the archive is read next.
            except OSError as failure:
                error = f"it cannot be read: {failure.strerror}"
            yield MessageCopy(agent, box, name, content, sha256(content).hexdigest(), error)

    def review_has_started(self, reviewer: str, request_id: str) -> bool:
        for path in self.folder(reviewer, "audit/autonomy_decisions").glob("*"):
            with suppress(OSError):
                if request_id.encode() in read_bounded(path):
                    return True
        with suppress(OSError, ValueError, AttributeError):
            status = plain_yaml.load(read_bounded(self.folder(reviewer, "status.yaml")))
            return bool(status.get("current_task"))
        return False


def read_bounded(path: str | Path) -> bytes:
    """Read a regular file, up to one byte past the size limit. A pipe would hang."""
    with open(path, "rb", opener=_open_without_waiting) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise OSError(0, "not a regular file")
        return file.read(min(status.st_size, MAX_SIZE + 1))


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)


def write_new(path: Path, content: bytes, mode: int = 0o666) -> bool:
    """Create a file whole, unless something has that name. A rename would overwrite it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    hidden = path.with_name(f".{secrets.token_hex(8)}.tmp")
    write_whole(hidden, content, mode)
    try:
        os.link(hidden, path)
    except FileExistsError:
        return False
    finally:
        hidden.unlink()
    sync_folder(path.parent)
    return True


def projects_at(path: Path) -> list[Project]:
    """List the projects of a home, or the one that `path` is."""
    places = [path, *sorted(path.glob("projects/*"))]
    places += sorted(path.glob("*")) if path.name == "projects" else []
    return [Project(place) for place in places if _is_project(place)]


def _is_project(path: Path) -> bool:
    return any(path.glob("agents/*/inbox")) or any(path.glob("agents/*/outbox"))


def find_project(oacp_dir: str | None, name: str | None) -> Project | None:
    """Find the project that `--oacp-dir` or a `.oacp` marker leads to, if there is one."""
    marked = _marked_project()
    if oacp_dir is not None:
        place = Path(oacp_dir).expanduser().resolve()
    elif marked is not None:
        place = marked.parent.parent if name else marked
    else:
        return None
    found = projects_at(place)
    if name is None and len(found) > 1 and marked:
        name = marked.name
    chosen = [project for project in found if name in (None, project.name)]
    if len(chosen) == 1:
        return chosen[0]
    if not found:
        raise InputError(f"{place} is no OACP home or project. Check --oacp-dir, or `.oacp`.")
    names = ", ".join(project.name for project in found)
    raise InputError(f"{place} has the OACP projects {names}. Choose one with --project.")


def _marked_project() -> Path | None:
    here = Path.cwd()
    main = Path(in_main_checkout(os.getcwd()))
    for folder in (here, *here.parents, main, *main.parents):
        marker = folder / ".oacp"
        if marker.is_dir() or not os.path.lexists(marker):
            continue
        if marker.is_symlink():
            return marker.resolve().parent
        home = Path(os.environ.get("OACP_HOME") or "~/oacp").expanduser().resolve()
        try:
            return home / "projects" / str(json.loads(read_bounded(marker))["project_name"])
        except (OSError, ValueError, KeyError, TypeError):
            message = f"{marker} names no OACP project. Link it to the project's workspace.json."
            raise InputError(message) from None
    return None


def retained(reason: str) -> RefusedError:
    """Make the error that refuses to archive a file."""
    return RefusedError(storable(f"RETAINED: {reason}"), code="retained")


def check_name(name: str) -> None:
    if name in ("", ".", "..") or "/" in name or "\0" in name:
        raise retained(f"{name!r} is not a file name. Give the name alone, without its folder.")


def archive_file(inbox: Path, name: str, digest: str, *, dry_run: bool = False) -> Path:
    """Move a file that still has `digest`. It never deletes, overwrites or makes the archive."""
    check_name(name)
    source = inbox / name
    target = inbox / "archive" / name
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


def quarantine(project: Project, copy: MessageCopy) -> Path:
    """Keep one private copy of these bytes as evidence. The original stays in the inbox."""
    name = copy.label.encode()[:200].decode(errors="ignore")  # A name has at most 255 bytes.
    folder = project.folder(copy.agent, "dead_letter")
    stem = f"{name}.{copy.sha256[:8]}"
    for path in sorted(folder.glob(f"{escape(stem)}.*")):
        if _is_regular(path) and read_bounded(path) == copy.content:
            return path
    stamp = now()[:19].replace("-", "").replace(":", "") + "Z"
    counter = 0
    path = folder / f"{stem}.{stamp}"
    while not write_new(path, copy.content, 0o600):
        counter += 1
        path = folder / f"{stem}.{stamp}.{counter}"
    return path
