"""Keeps the events that cannot be recorded yet: one private file each, until it is in the chain."""

import os
import time
from contextlib import suppress
from urllib.parse import quote, unquote

import msgspec

from ledger.files.atomic import write_whole
from ledger.files.location import holds_ledger, in_main_checkout, moved_from
from ledger.vocabulary.session import STREAM_PREFIX, Unreadable
from loop_ledger.commands.record.client import new_token
from loop_ledger.commands.record.observations import Observation, time_of
from loop_ledger.queries import unrecorded

_ABANDONED_SECONDS = 3600  # A half-written file this old is from a hook that was killed.


def keep(event: Observation, folder: str | None) -> str:
    """Put an event aside for `folder`, or for the ledger that may yet be made here. Says where."""
    event = msgspec.structs.replace(event, data=event.data | {"late": True})
    if folder and is_own_ledger(folder):
        with suppress(OSError):
            return _write(unrecorded.in_ledger(folder), event)
    os.makedirs(unrecorded.in_home(), mode=0o700, exist_ok=True)
    return _write(unrecorded.in_home(folder or _place_of(event)), event)


def mark_gap(lost: Observation, folder: str | None) -> None:
    """Leave an empty file for a lost event. A full disk often has room for that."""
    session = quote(lost.stream.removeprefix(STREAM_PREFIX), safe="")[:200]
    name = f"{new_token()}.{session}{unrecorded.SUFFIX}"
    with suppress(OSError):
        if folder and is_own_ledger(folder) and lost.stream.startswith(STREAM_PREFIX):
            into = unrecorded.in_ledger(folder)
            os.makedirs(into, mode=0o700, exist_ok=True)
            os.close(os.open(os.path.join(into, name), os.O_CREAT | os.O_WRONLY, 0o600))


def gap_at(path: str) -> Observation:
    """The event for a file that `mark_gap` left, whose name tells when and where."""
    token, _, name = os.path.basename(path).removesuffix(unrecorded.SUFFIX).partition(".")
    data = {"host": "unknown", "event": "lost", "late": True}
    stream = STREAM_PREFIX + (unquote(name) or "unknown")
    return Observation(Unreadable.TYPE, stream, token, time_of(token), data)


def waiting_elsewhere(folder: str) -> dict[str, int]:
    """How many events wait in the user's own folder and are not this ledger's, by their place."""
    top = unrecorded.in_home()
    ours = set(unrecorded.waiting_for(folder) if folder else ())
    others = {here: set(unrecorded.files_in(here)) - ours for here, _, _ in os.walk(top)}
    return {here.removeprefix(top) or "/": len(others[here]) for here in others if others[here]}


def discard(paths: list[str]) -> None:
    """Remove recorded events, which `ledger redact` could not reach here."""
    for path in paths:
        with suppress(FileNotFoundError):  # Another hook recorded it too.
            os.unlink(path)


def tidy(folder: str) -> None:
    """Remove emptied folders, which would keep every hook off its quick path."""
    for top in unrecorded.folders_for(folder):
        for here, _, names in os.walk(top, topdown=False):
            with suppress(OSError):  # It is not empty.
                for path in (os.path.join(here, name) for name in names if name.endswith(".tmp")):
                    if time.time() - os.stat(path).st_mtime > _ABANDONED_SECONDS:
                        os.unlink(path)
                os.rmdir(here)
        with suppress(OSError):
            parent = os.path.dirname(top)
            while parent.startswith(unrecorded.in_home() + os.sep):
                os.rmdir(parent)
                parent = os.path.dirname(parent)
    former = moved_from(folder)
    if former and os.path.isdir(former):
        from ledger.store.folder import clear_former_place  # It is slow to import.

        clear_former_place(folder)


def is_own_ledger(folder: str) -> bool:
    """Whether we may keep files in `folder`. `ledger init` refuses a new one that has any."""
    return holds_ledger(folder) and unrecorded.is_own(folder)


def _place_of(event: Observation) -> str:
    try:
        named = os.environ.get("LEDGER_DIR")
        return os.path.abspath(named) if named else in_main_checkout(os.getcwd())
    except OSError:  # The working directory is gone.
        return os.path.normpath("/" + str(event.data.get("cwd", "")).replace("\0", "").lstrip("/"))


def _write(into: str, event: Observation, attempts: int = 3) -> str:
    try:
        os.makedirs(into, mode=0o700, exist_ok=True)
        path = os.path.join(into, new_token() + unrecorded.SUFFIX)
        write_whole(path, msgspec.json.encode(event), 0o600)
    except FileNotFoundError:  # Another hook emptied the folder and removed it.
        if attempts == 1:
            raise
        return _write(into, event, attempts - 1)
    return into
