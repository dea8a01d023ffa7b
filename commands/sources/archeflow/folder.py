"""Finds and reads the files of an `.archeflow/` folder. Symbolic links are never followed."""

import io
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from ledger.errors import InputError
from ledger.files.encodings import utf8_blocks
from ledger.files.location import in_main_checkout
from ledger.format.entry import MAX_ATTACHMENT_SIZE, MAX_LABEL_LENGTH
from ledger.text import storable
from loop_ledger.commands.sources.archeflow import FOLDER_NAME
from loop_ledger.projections.cycle.policy import STREAM_PREFIX

FEEDBACK_NAME = "act-feedback.md"

_RUN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*").fullmatch


class BadFileError(InputError):
    """One file cannot be used. An import goes on without it; `ledger act` stops."""

    def __init__(self, path: Path, fault: str) -> None:
        name = storable(str(path))
        super().__init__(f"{name} {fault}. Fix or remove it, and retry.", code="bad-file")
        self.path = path
        self.fault = fault


def is_run_id(text: str) -> bool:
    fits = len(STREAM_PREFIX + text) <= MAX_LABEL_LENGTH
    return fits and _RUN_ID(text) is not None and ".." not in text and text != "index"


class RunFolder:
    """The paths of one run's files."""

    def __init__(self, root: Path, run_id: str) -> None:
        self.root = root
        self.run_id = run_id
        self.stream = STREAM_PREFIX + run_id
        self.log = root / "events" / f"{run_id}.jsonl"
        self.artifacts = root / "artifacts" / run_id
        self.config = root / "config.yaml"
        self.index = root / "events" / "index.jsonl"
        self.marker = self.artifacts / "post-merge-test-result"

    def archive(self, cycle: int) -> Path:
        return self.artifacts / f"cycle-{cycle}"

    def findings(self, cycle: int) -> Path:
        return self.artifacts / f"findings-cycle-{cycle}.json"

    def convergence(self, cycle: int) -> Path:
        return self.artifacts / f"convergence-cycle-{cycle}.json"

    def name_of(self, path: Path) -> str:
        return storable(path.relative_to(self.root).as_posix())

    def project_path(self, path: Path) -> str:
        """Spell a path as ArcheFlow's own events do."""
        return f"{FOLDER_NAME}/{self.name_of(path)}"

    def refuse_links(self, path: Path) -> None:
        for part in (path, *path.parents)[: len(path.parts) - len(self.root.parts)]:
            if part.is_symlink():
                raise BadFileError(part, "is a symbolic link, which is not followed")

    def read(self, path: Path) -> bytes | None:
        """Return a file's bytes, or None if there is no such file."""
        try:
            self.refuse_links(path)
            if not stat.S_ISREG(path.lstat().st_mode):
                raise BadFileError(path, "is not an ordinary file")
            with path.open("rb") as file:
                content = file.read(min(os.fstat(file.fileno()).st_size, MAX_ATTACHMENT_SIZE) + 1)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise BadFileError(path, f"cannot be read ({error.strerror})") from None
        if len(content) > MAX_ATTACHMENT_SIZE:
            raise BadFileError(path, "is over the limit of 64 MiB")
        return content

    def entries(self, folder: Path) -> list[Path]:
        try:
            self.refuse_links(folder)
            return sorted(folder.iterdir())
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise BadFileError(folder, f"cannot be listed ({error.strerror})") from None

    def files(self, folder: Path) -> list[Path]:
        """List the ordinary files of a folder, without hidden ones."""
        visible = (path for path in self.entries(folder) if not path.name.startswith("."))
        return [path for path in visible if stat.S_ISREG(path.lstat().st_mode)]

    def reviews(self, folder: Path, suffixes: tuple[str, ...] = (".md",)) -> list[Path]:
        """List the reviews. ArcheFlow itself reads only those in Markdown."""
        files = self.entries(folder)
        return [path for path in files if path.match("check-*") and path.suffix in suffixes]


def find_run(run_id: str, start: Path, project: Path) -> RunFolder | None:
    """Find the nearest folder with the run: from `start` up, in the main checkout, in `project`."""
    for root in (*_roots_above(start), project / FOLDER_NAME):
        run = RunFolder(root, run_id)
        if os.path.lexists(run.log) or os.path.lexists(run.artifacts):
            if root.is_symlink():
                raise BadFileError(root, "is a symbolic link, which is not followed")
            return run
    return None


def _roots_above(start: Path) -> Iterator[Path]:
    for here in (start.absolute(), Path(in_main_checkout(str(start)))):
        yield from (folder / FOLDER_NAME for folder in (here, *here.parents))


def as_utf8(path: Path, content: bytes) -> bytes:
    try:
        return b"".join(utf8_blocks(io.BytesIO(content)))
    except InputError:
        raise BadFileError(path, "is neither UTF-8 nor whole UTF-16") from None


def as_text(content: bytes) -> str:
    """Decode UTF-8, or else the Windows code page that most other files have."""
    try:
        return content.decode()
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")
