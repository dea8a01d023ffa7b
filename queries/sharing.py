"""Tells whether a ledger is pushed in the background, and how far its remote is behind."""

import os
from contextlib import suppress

import msgspec

from ledger.text import counted, printable


class LastPush(msgspec.Struct):
    size: int = 0  # Of the ledger, at the last push that worked.
    error: str | None = None  # Why the newest one failed.


def state_path(folder: str) -> str:
    """The file exists for as long as the ledger is shared."""
    return os.path.join(folder, "background", "push.json")


def last_push(folder: str) -> LastPush | None:
    """None if the ledger is not shared."""
    if not os.path.isfile(path := state_path(folder)):
        return None
    with suppress(OSError, msgspec.DecodeError), open(path, "rb") as file:
        return msgspec.json.decode(file.read(), type=LastPush)
    return LastPush()


def lag_of(folder: str, size: int) -> str | None:
    """Say what the remote lacks of a shared ledger of this size, if anything."""
    last = last_push(folder)
    if last is None or (last.size >= size and not last.error):
        return None
    lag = f"The pushed ledger is behind by {counted(max(size - last.size, 0), 'entry', 'entries')}"
    if last.error:
        return f"{lag}, since the last push failed: {printable(last.error)} Run `ledger push`."
    return f"{lag}. The end of an agent's turn pushes it, and so does `ledger push`."
