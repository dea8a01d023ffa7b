"""Reads ArcheFlow's JSON Lines files, and adds the events of `ledger act` to a run's log."""

import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

import msgspec

from ledger.errors import InputError, StoreUnavailableError
from ledger.files.atomic import sync_folder
from ledger.format import jsondata
from ledger.format.entry import Entry
from ledger.format.times import parse_time
from ledger.store.lock import FileLock
from loop_ledger.commands.sources.archeflow.folder import BadFileError, RunFolder, as_text, as_utf8
from loop_ledger.commands.sources.archeflow.formats import SHAPE_OF_KIND, Fields, parse_json
from loop_ledger.projections.cycle.rules import ROLE_NOT_HELD
from loop_ledger.projections.model.workflow import NOT_A_PARTICIPANT
from loop_ledger.queries.audit.stream import Loaded

# The id of an event that `ledger act` copies to the log begins like this.
LOGGED_ID = "act-"

_KIND_OF_TYPE = {shape.TYPE: kind for kind, shape in SHAPE_OF_KIND.items()}
_CHECK_KINDS = ("review.verdict", "evidence.downgrade")
_ANCHORS = ("run.start", "phase.transition", "cycle.boundary")
_NOT_LOGGED = ("imported_from", "_attachments", "judged", "act_version", "description")
_LOCK_WAIT = 10
_STALE_LOCK = 60


class LogLine(msgspec.Struct):
    number: int
    fields: Fields
    at: str | None  # Its own time, else that of the line before.


class Log:
    """A parsed JSON Lines file: a run's log, or the index of runs.

    `required` names the text field without which an object is no line of this file.
    """

    def __init__(self, path: Path, content: bytes, required: str = "type") -> None:
        self.content = content
        self.lines: list[LogLine] = []
        self.bad: list[int] = []
        self._raw = as_utf8(path, content).split(b"\n")
        at = None
        for number, raw in enumerate(self._raw, 1):
            fields = None
            with suppress(ValueError):
                fields = parse_json(as_text(raw))
            if isinstance(fields, dict) and isinstance(fields.get(required), str):
                at = _time_of(fields.get("ts")) or at
                self.lines.append(LogLine(number, fields, at))
            elif raw.strip():
                self.bad.append(number)

    @property
    def settled(self) -> int:
        """Count the lines up to the last good one. What follows may still be being written."""
        return self.lines[-1].number if self.lines else 0

    def digest(self, count: int) -> str:
        return sha256(b"\n".join(raw.strip() for raw in self._raw[:count])).hexdigest()

    def faults(self) -> list[str]:
        skipped = [str(number) for number in self.bad if number < self.settled]
        faults = []
        if skipped:
            shown = ", ".join(skipped[:10])
            if len(skipped) > 10:
                shown += " and more"
            faults.append(f"has lines that are not events, which were skipped: {shown}")
        if torn := [number for number in self.bad if number > self.settled]:
            faults.append(f"is torn or unreadable from line {torn[0]} on, which was skipped")
        return faults


def _time_of(written: object) -> str | None:
    if isinstance(written, str):
        for zone in ("", "Z"):  # The format says that times are in UTC.
            with suppress(InputError):
                return parse_time(written + zone)
    return None


class OwnLines:
    """The events of `ledger act` that no line of the log has been matched with yet."""

    def __init__(self, loaded: Loaded) -> None:
        ignoring = (NOT_A_PARTICIPANT.id, ROLE_NOT_HELD.id)
        ignored = {problem.seq for problem in loaded.audit.problems if problem.rule in ignoring}
        self._waiting: dict[tuple[str, str], list[Entry]] = {}
        for entry in loaded.entries:
            header = entry.header
            is_logged = header.id.startswith(LOGGED_ID) and header.type in _KIND_OF_TYPE
            if is_logged and header.seq not in ignored:
                self._waiting.setdefault((_ts(entry), _KIND_OF_TYPE[header.type]), []).append(entry)

    def claim(self, line: LogLine) -> bool:
        """Whether `ledger act` wrote this line. Each event is matched with one line only."""
        waiting = self._waiting.get((str(line.fields.get("ts")), line.fields["type"]), [])
        for place, entry in enumerate(waiting):
            # A redacted event has only its time and type left, and must not come back.
            if entry.data is None or _data(entry) == line.fields.get("data"):
                del waiting[place]
                return True
        return False

    def unwritten(self) -> list[Entry]:
        entries = (e for waiting in self._waiting.values() for e in waiting if e.data is not None)
        return sorted(entries, key=lambda entry: entry.header.seq)


def check_appendable(folder: RunFolder, content: bytes) -> None:
    folder.refuse_links(_lock_path(folder))
    if not content.endswith(as_utf8(folder.log, content)):
        raise BadFileError(folder.log, "is not in UTF-8, so lines cannot be added to it")


def append_lines(folder: RunFolder, entries: Sequence[Entry]) -> None:
    """Add the lines in one write, under the lock that ArcheFlow's own writers take."""
    folder.refuse_links(folder.log)
    folder.log.parent.mkdir(exist_ok=True)
    with _locked(_lock_path(folder)):
        content = folder.read(folder.log) or b""
        opening = b"\n" if content and not content.endswith(b"\n") else b""
        log = Log(folder.log, content)
        seq = (content + opening).count(b"\n")
        anchors = (line.number for line in reversed(log.lines) if line.fields["type"] in _ANCHORS)
        anchor = next(anchors, None)
        starts = {
            str(line.fields.get("agent")): line.number
            for line in log.lines
            if line.fields["type"] == "agent.start"
        }
        lines = []
        for entry in entries:
            seq += 1
            kind = _KIND_OF_TYPE[entry.header.type]
            data = _data(entry)
            agent = data.get("archetype")
            parent = (kind == "review.verdict" and starts.get(str(agent))) or anchor or seq - 1
            lines.append(
                {
                    "ts": _ts(entry),
                    "run_id": folder.run_id,
                    "seq": seq,
                    "parent": [parent] if parent else [],
                    "type": kind,
                    "phase": "check" if kind in _CHECK_KINDS else "act",
                    "agent": agent,
                    "data": data,
                }
            )
            anchor = seq if kind in _ANCHORS else anchor
        with folder.log.open("ab") as file:
            file.write(opening + msgspec.json.Encoder().encode_lines(lines))
            file.flush()
            os.fsync(file.fileno())
    sync_folder(folder.log.parent)


def _ts(entry: Entry) -> str:
    return entry.header.occurred_at[:19] + "Z"


def _data(entry: Entry) -> Fields:
    fields = jsondata.decode(entry.data or b"{}")
    kept = (name for name in fields if name not in _NOT_LOGGED)
    return {"archetype" if name == "role" else name: fields[name] for name in kept}


def _lock_path(folder: RunFolder) -> Path:
    return folder.log.with_name(folder.log.name + ".lock")


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Hold ArcheFlow's lock: that of the `flock` program, or a folder on systems that lack it."""
    if shutil.which("flock"):
        with FileLock(path, _LOCK_WAIT):
            yield
        return
    marker = path.with_name(path.name + ".d")
    deadline = time.monotonic() + _LOCK_WAIT
    while not _made(marker):
        if time.monotonic() > deadline:
            raise StoreUnavailableError(f"{marker} is held. Retry in a minute.", code="locked")
        time.sleep(0.05)
    try:
        yield
    finally:
        marker.rmdir()


def _made(marker: Path) -> bool:
    with suppress(FileNotFoundError):
        if time.time() - marker.lstat().st_mtime > _STALE_LOCK:
            marker.rmdir()
    with suppress(FileExistsError):
        marker.mkdir()
        return True
    return False
