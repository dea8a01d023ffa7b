"""Verifies a ledger or an export, and audits what is intact."""

import gc

import msgspec

from ledger.errors import InputError
from loop_ledger.commands.verification import Checks, Integrity, verify
from loop_ledger.projections.audit.replay import Replay, replay
from loop_ledger.projections.audit.streams import History


def verify_and_replay(
    checks: Checks, *, stream: str | None = None, until: int | str | None = None
) -> tuple[Integrity, Replay]:
    history = History()
    gc.disable()  # A replay makes millions of objects and no cycles.
    try:
        integrity = verify(msgspec.structs.replace(checks, stream=stream), history.take)
        if stream is not None and stream not in history.streams and not integrity.exit_code:
            raise InputError(f"there is no stream {stream!r}. `ledger log` shows the streams.")
        return integrity, replay(history, integrity.verified, stream=stream, until=until)
    finally:
        gc.enable()
