"""Reads the small files around a run: its budget, findings, convergence and archives."""

import math
from contextlib import suppress
from hashlib import file_digest
from pathlib import Path

import yaml

from ledger.text import storable
from ledger.vocabulary.cycle import ClaimedConvergence
from loop_ledger.commands.sources.archeflow.folder import BadFileError, RunFolder, as_text, as_utf8
from loop_ledger.commands.sources.archeflow.spellings import (
    Fields,
    fitted,
    listed_finding,
    parse_json,
)


def budget_in(path: Path, content: bytes) -> float | None:
    try:
        config = yaml.safe_load(as_text(as_utf8(path, content)))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" (line {mark.line + 1})" if mark else ""
        raise BadFileError(path, f"is not valid YAML{where}") from None
    # Quoted digits count too, as they do for ArcheFlow's shell scripts.
    with suppress(KeyError, TypeError, ValueError):
        budget = float(str(config["costs"]["budget_usd"]))
        return budget if math.isfinite(budget) and budget > 0 else None
    return None


def findings_in(path: Path, content: bytes) -> list[Fields]:
    entries = _json_in(path, content)
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise BadFileError(path, "is not a JSON array of findings")
    return [listed_finding(entry) for entry in entries]


def convergence_in(path: Path, content: bytes) -> Fields:
    if not isinstance(fields := _json_in(path, content), dict):
        raise BadFileError(path, "is not a JSON object")
    return fitted(ClaimedConvergence, fields)


def archive_listing(folder: RunFolder, cycle: int) -> Fields | None:
    """The data of an `archive.stored`, if the cycle's archive holds anything."""
    files = []
    for path in folder.files(archive := folder.archive(cycle)):
        try:
            with path.open("rb") as file:
                digest = file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise BadFileError(path, f"cannot be read ({error.strerror})") from None
        files.append({"path": storable(path.name), "sha256": digest})
    return {"path": folder.project_path(archive), "cycle": cycle, "files": files} if files else None


def _json_in(path: Path, content: bytes) -> object:
    try:
        return parse_json(as_text(as_utf8(path, content)))
    except ValueError as error:
        raise BadFileError(path, f"is not valid JSON ({error})") from None
