"""Reads the reviews, logs and working files in ArcheFlow's `.archeflow/` folder."""

from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from ledger.errors import InputError
from ledger.files.encodings import utf8_blocks
from loop_ledger.commands.sources.job import Importer, ImportJob

FORMAT = "archeflow"
FOLDER_NAME = ".archeflow"


def find_places(path: Path, _transcripts: Container[Path]) -> list[Path]:
    """Find the `.archeflow/` folder at `path`, or the one log that `path` is."""
    if path.is_file():
        return [path] if path.parent.name == "events" and _looks_like_log(path) else []
    if (inner := path / FOLDER_NAME).is_dir() and not inner.is_symlink():
        return [inner]
    root = path.parent if path.name == "events" else path
    is_known = (
        root.name == FOLDER_NAME
        or any(_looks_like_log(log) for log in root.glob("events/*.jsonl"))
        or any(root.glob("artifacts/*/findings-cycle-*.json"))
    )
    return [root] if is_known else []


def _looks_like_log(file: Path) -> bool:
    if file.suffix == ".jsonl" and file.is_file() and not file.is_symlink():
        with suppress(OSError, InputError), file.open("rb") as opened:
            start = next(utf8_blocks(opened), b"")
            return b'"run_id"' in start and b'"type"' in start and b'"event_kind"' not in start
    return False


def _import_place(job: ImportJob, place: Path) -> None:
    from loop_ledger.commands.sources.archeflow.importer import import_place  # Slow to load.

    import_place(job, place)


IMPORTER = Importer("a folder with .archeflow", "ArcheFlow folder", find_places, _import_place)
