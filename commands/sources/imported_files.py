"""Lists the transcripts that were imported whole, so that an import opens only those that changed.

The list is `imported.json` in the ledger's folder, and can be deleted at any time. It holds only
for the code that made it, and while the chain still has the entries that it had then.
"""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Final, NamedTuple

import msgspec

from ledger.chain import Chain
from ledger.files.atomic import write_whole
from ledger.format.entry import entry_hash
from loop_ledger import commands
from loop_ledger.commands.record.hosts.transcripts import Transcript
from loop_ledger.queries.basis import Basis, code_digest, source_digest

_FILE: Final = "imported.json"
_CLOCK_TICK: Final = 50_000_000  # Two writes within so many nanoseconds can leave the same times.


class Stamp(NamedTuple):
    """What changes when a file is written or replaced. No program can set `changed_at` back."""

    inode: int
    size: int
    written_at: int
    changed_at: int

    def is_settled(self) -> bool:
        """Whether the last write is old enough for the next one to give another stamp."""
        return abs(time.time_ns() - self.changed_at) > _CLOCK_TICK


class Fault(msgspec.Struct):
    """One kind of thing that could not be read."""

    first_place: str
    count: int
    details: list[str]


class ImportedFile(msgspec.Struct, array_like=True):
    transcript: Transcript
    stamp: Stamp
    faults: dict[str, Fault]  # By kind. Every import tells of them.


class _Saved(msgspec.Struct):
    basis: Basis
    importer_code: str
    files: list[ImportedFile]


class ImportedFiles:
    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self._files = {file.transcript.path: file for file in self._load() if _is_unchanged(file)}

    def __contains__(self, path: object) -> bool:
        return path in self._files

    def get(self, path: Path) -> ImportedFile | None:
        """Return what an earlier import found in this file, if it has not changed since."""
        return self._files.get(path)

    def add(self, files: list[ImportedFile]) -> None:
        """Save the list with these files, all of whose events must be in the chain."""
        self._files |= {file.transcript.path: file for file in files}
        stored = self._chain.reader.stored
        size = stored.size()
        basis = Basis(code_digest(), size=size, head=entry_hash(stored.records([size])[0]))
        saved = _Saved(basis, source_digest(commands), list(self._files.values()))
        text = json.dumps(msgspec.to_builtins(saved, enc_hook=str))  # A path need not be UTF-8.
        with suppress(OSError):
            write_whole(os.path.join(self._chain.folder, _FILE), text.encode(), 0o600)

    def _load(self) -> list[ImportedFile]:
        with suppress(OSError, ValueError, TypeError, RecursionError):
            fields = json.loads(Path(self._chain.folder, _FILE).read_bytes())
            saved = msgspec.convert(fields, _Saved, dec_hook=lambda _, text: Path(text))
            is_own = saved.importer_code == source_digest(commands)
            if is_own and saved.basis.is_start_of(self._chain.reader.stored):
                return saved.files
        return []


def stamp_of(path: Path) -> Stamp | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return Stamp(found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


def forget_imported_files(folder: str) -> None:
    Path(folder, _FILE).unlink(missing_ok=True)


def _is_unchanged(file: ImportedFile) -> bool:
    return stamp_of(file.transcript.path) == file.stamp
