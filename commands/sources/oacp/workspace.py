"""Where an OACP project is, and the message files in it."""

import json
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from pathlib import Path

import msgspec

from ledger.errors import InputError
from ledger.files.location import in_main_checkout
from ledger.format.entry import is_name
from ledger.text import storable
from loop_ledger.commands.masking import Masker, ledger_masker
from loop_ledger.commands.sources.oacp import plain_yaml
from loop_ledger.commands.sources.oacp.signatures import MAX_SIZE

INBOX, ARCHIVE, OUTBOX = "inbox", "inbox/archive", "outbox"


class Snapshot(msgspec.Struct):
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

    @property
    def place(self) -> str:
        return f"agents/{self.agent}/{self.box}/{self.label}"


class Project:
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, storable(path.name)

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

    def snapshots(self, agent: str, box: str) -> Iterator[Snapshot]:
        folder = self.folder(agent, box)
        if not folder.is_dir():
            return
        with os.scandir(folder) as listing:
            files = {f.name: f.path for f in listing if f.is_file(follow_symlinks=False)}
        for name in sorted(files):
            if not name.endswith(".yaml") or name.startswith("."):
                continue
            content, error = b"", None
            try:
                content = read_bounded(files[name])
            except FileNotFoundError:
                continue  # Archived meanwhile, and the archive is read next.
            except OSError as failure:
                error = f"it cannot be read: {failure.strerror}"
            yield Snapshot(agent, box, name, content, sha256(content).hexdigest(), error)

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
    """One byte past the size limit at most, and only from a regular file: a pipe would hang."""
    file = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        if not stat.S_ISREG((status := os.fstat(file)).st_mode):
            raise OSError(0, "not a regular file")
        size = min(status.st_size, MAX_SIZE + 1)
        content = os.read(file, size)
        while len(content) < size and (more := os.read(file, size - len(content))):
            content += more
        return content
    finally:
        os.close(file)


def projects_at(path: Path) -> list[Project]:
    """The projects of a home, or the one that `path` is."""
    places = [path, *sorted(path.glob("projects/*"))]
    places += sorted(path.glob("*")) if path.name == "projects" else []
    return [Project(place) for place in places if _is_project(place)]


def _is_project(path: Path) -> bool:
    return any(path.glob("agents/*/inbox")) or any(path.glob("agents/*/outbox"))


def find_project(oacp_dir: str | None, name: str | None) -> Project | None:
    """The project that `--oacp-dir` or a `.oacp` marker leads to. None means the ledger alone."""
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
    here, main = Path.cwd(), Path(in_main_checkout(os.getcwd()))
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
