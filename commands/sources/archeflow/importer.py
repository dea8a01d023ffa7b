"""Imports an `.archeflow/` folder: every run's log, and the files of each cycle that has ended."""

from contextlib import suppress
from pathlib import Path

from ledger.errors import InputError
from ledger.files.encodings import utf8_blocks
from ledger.text import storable
from loop_ledger.commands.sources.archeflow.catch_up import CatchUp, Shared
from loop_ledger.commands.sources.archeflow.folder import (
    FOLDER_NAME,
    BadFileError,
    RunFolder,
    is_run_id,
)
from loop_ledger.commands.sources.archeflow.statements import FORMAT
from loop_ledger.commands.sources.job import Importer, ImportJob
from loop_ledger.queries.audit.stream import load_stream


def find_places(path: Path) -> list[Path]:
    """The folder itself, or one log within it."""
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


def import_place(job: ImportJob, place: Path) -> None:
    root = place.parent.parent if place.is_file() else place
    anywhere = RunFolder(root, "")
    shared = Shared(anywhere)
    faults = list(shared.faults)
    names = [place.stem] if place.is_file() else _run_names(anywhere, shared, faults)
    for run_id in names:
        if not is_run_id(run_id):
            job.notice(storable(run_id), "is not a valid run id, so the run was skipped")
            continue
        folder = RunFolder(root, run_id)
        run = CatchUp(folder, shared, load_stream(job.chain, folder.stream), job.actor)
        job.add(run.drafts)
        faults += run.faults
        if run.change:
            faults.append(BadFileError(folder.log, f"is not as it was before: {run.change[1]}"))
        elif run.log is None and not run.faults and not run.readings:
            faults.append(BadFileError(folder.log, "is missing, so the run has no cycles"))
    for name, fault in dict.fromkeys((anywhere.name_of(f.path), f.fault) for f in faults):
        job.notice(name, fault)


def _run_names(folder: RunFolder, shared: Shared, faults: list[BadFileError]) -> list[str]:
    names = set(shared.statuses)
    try:
        logs = folder.entries(folder.index.parent)
        names |= {log.stem for log in logs if log.suffix == ".jsonl" and log != folder.index}
        names |= {path.name for path in folder.entries(folder.artifacts) if path.is_dir()}
    except BadFileError as error:
        faults.append(error)
    return sorted(name for name in names if not name.startswith("."))


IMPORTER = Importer(
    FORMAT, "a folder with .archeflow", "ArcheFlow folder", find_places, import_place
)
