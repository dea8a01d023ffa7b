"""Events that could not be recorded yet: one private file each, removed once it is in the chain."""

import os
import time
from contextlib import suppress
from urllib.parse import quote, unquote

import msgspec

from ledger.files import spool
from ledger.files.atomic import write_whole
from ledger.files.location import holds_ledger, in_main_checkout
from ledger.store.moving import clear_former_place
from ledger.vocabulary.session import STREAM_PREFIX, Unreadable
from loop_ledger.commands.record.client import new_token
from loop_ledger.commands.record.hooks.observations import Observation, time_of

_ABANDONED_SECONDS = 3600  # A half-written file this old is from a hook that was killed.


def keep(seen: Observation, folder: str | None) -> str:
    """Put an event aside for `folder`, or for the ledger that may yet be made here. Says where."""
    seen = msgspec.structs.replace(seen, data=seen.data | {"late": True})
    if folder and is_own_ledger(folder):
        with suppress(OSError):
            return _write(spool.in_ledger(folder), seen)
    os.makedirs(spool.in_home(), mode=0o700, exist_ok=True)
    return _write(spool.in_home(folder or _place_of(seen)), seen)


def mark_gap(lost: Observation, folder: str | None) -> None:
    """A full disk often has room for an empty file, and its name tells when and where."""
    session = quote(lost.stream.removeprefix(STREAM_PREFIX), safe="")[:200]
    name = f"{new_token()}.{session}{spool.SUFFIX}"
    with suppress(OSError):
        if folder and is_own_ledger(folder) and lost.stream.startswith(STREAM_PREFIX):
            os.makedirs(into := spool.in_ledger(folder), mode=0o700, exist_ok=True)
            os.close(os.open(os.path.join(into, name), os.O_CREAT | os.O_WRONLY, 0o600))


def gap_at(path: str) -> Observation:
    token, _, name = os.path.basename(path).removesuffix(spool.SUFFIX).partition(".")
    data = {"host": "unknown", "event": "lost", "late": True}
    stream = STREAM_PREFIX + (unquote(name) or "unknown")
    return Observation(Unreadable.TYPE, stream, token, time_of(token), data)


def waiting_elsewhere(folder: str) -> dict[str, int]:
    """How many events wait in the user's own folder and are not this ledger's, by their place."""
    top, ours = spool.in_home(), set(spool.waiting_for(folder) if folder else ())
    others = {here: set(spool.files_in(here)) - ours for here, _, _ in os.walk(top)}
    return {here.removeprefix(top) or "/": len(others[here]) for here in others if others[here]}


def discard(paths: list[str]) -> None:
    """Remove recorded events, which `ledger redact` could not reach here."""
    for path in paths:
        with suppress(FileNotFoundError):  # Another hook recorded it too.
            os.unlink(path)


def tidy(folder: str) -> None:
    """Remove emptied folders, which would keep every hook off its quick path."""
    for top in spool.folders_for(folder):
        for here, _, names in os.walk(top, topdown=False):
            with suppress(OSError):  # It is not empty.
                for path in (os.path.join(here, name) for name in names if name.endswith(".tmp")):
                    if time.time() - os.stat(path).st_mtime > _ABANDONED_SECONDS:
                        os.unlink(path)
                os.rmdir(here)
        with suppress(OSError):
            while (top := os.path.dirname(top)).startswith(spool.in_home() + os.sep):
                os.rmdir(top)
    clear_former_place(folder)


def is_own_ledger(folder: str) -> bool:
    """An empty `.ledger` does not count: `ledger init` would refuse it with our files in it."""
    return holds_ledger(folder) and spool.is_own(folder)


def _place_of(seen: Observation) -> str:
    try:
        named = os.environ.get("LEDGER_DIR")
        return os.path.abspath(named) if named else in_main_checkout(os.getcwd())
    except OSError:  # The working directory is gone.
        return os.path.normpath("/" + str(seen.data.get("cwd", "")).replace("\0", "").lstrip("/"))


def _write(into: str, seen: Observation, attempts: int = 3) -> str:
    try:
        os.makedirs(into, mode=0o700, exist_ok=True)
        write_whole(
            os.path.join(into, new_token() + spool.SUFFIX), msgspec.json.encode(seen), 0o600
        )
    except FileNotFoundError:  # Another hook emptied the folder and removed it.
        if attempts == 1:
            raise
        return _write(into, seen, attempts - 1)
    return into
