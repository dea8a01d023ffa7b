"""Gets observations into the chain: through the server, else directly, else later."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial

import msgspec

from ledger.chain import Chain, folder_for_writing
from ledger.errors import InputError, LedgerError
from ledger.files import spool
from ledger.vocabulary.session import SessionEnded
from loop_ledger.commands.masking.settings import Settings, settings_or_safest
from loop_ledger.commands.record import client, launcher
from loop_ledger.commands.record.direct import open_unattended
from loop_ledger.commands.record.hooks import expected, observations, unrecorded
from loop_ledger.commands.record.hooks.bearings import PATIENCE, find_ledger, project_places
from loop_ledger.commands.record.hooks.guard.asking import ruling_on
from loop_ledger.commands.record.hooks.guard.guarding import Guarded, guard
from loop_ledger.commands.record.hooks.observations import Observation
from loop_ledger.commands.record.hooks.observing import observe
from loop_ledger.commands.record.hooks.payloads import Source, read_payload
from loop_ledger.commands.terminal import console

_CATCH_UP_SECONDS = 0.5
_MOVE_SECONDS = 0.2
_PAGE = 100


def record_payload(
    payload: bytes,
    source: Source,
    folder: str | None,
    tried: client.Reply | None,
    *,
    start_server: bool,
    guards: bool = False,
) -> bytes:
    """`tried` is the server's reply, if it was asked already. Returns the guard's answer."""
    # The quick look reads only UTF-8, and may have come while the ledger moved.
    if folder is None or not payload.startswith(b"{") or b"\0" in payload[:4]:
        cwd = read_payload(payload, source).data.get("cwd")
        folder = find_ledger(source.host, cwd)
        places = project_places(source.host, cwd)
        if folder is None and not any(expected.has_opted_in(source.host, p) for p in places):
            return b""
    folder = folder and folder_for_writing(folder, _MOVE_SECONDS)
    settings = settings_or_safest(folder)
    if guards and folder:
        _record_what_waits(folder, tried)
        guarded = guard(payload, source, settings, folder, partial(ruling_on, folder, tried))
    else:
        guarded = Guarded(observe(payload, source, settings, folder))
    if not (seen := guarded.observed):
        return b""
    if guarded.otherwise and folder:
        with suppress(Exception), Recorder(folder, PATIENCE, tried) as recorder:
            recorder.record(seen)
            return guarded.answer
        guarded = Guarded([*seen[:-1], guarded.otherwise])
    if trouble := record_or_keep(guarded.observed, folder, tried):
        if source.host != "gemini":  # It would show the line in the conversation.
            console.warn(trouble)
    elif start_server and folder and spool.is_own(folder) and seen[-1].type != SessionEnded.TYPE:
        launcher.ensure_server(folder, seen[-1].stream)
    return guarded.answer


def _record_what_waits(folder: str, tried: client.Reply | None) -> None:
    """The guard judges by what is in the chain."""
    if spool.has_unrecorded(folder):
        with suppress(Exception), Recorder(folder, PATIENCE, tried) as recorder:
            recorder.catch_up(time.monotonic() + _CATCH_UP_SECONDS)


def record_or_keep(
    seen: Sequence[Observation], folder: str | None, tried: client.Reply | None = None
) -> str | None:
    """Record `seen` after the events that wait. If it has to wait too, say why."""
    try:
        if folder is None:
            raise InputError("there is no ledger. Run `ledger init`.")
        with Recorder(folder, PATIENCE, tried) as recorder:
            recorder.catch_up(time.monotonic() + _CATCH_UP_SECONDS)
            recorder.record(seen)
    except Exception as error:
        cause = console.describe_failure(error)[1]
        try:
            kept = [unrecorded.keep(event, folder) for event in seen]
        except OSError as second:
            unrecorded.mark_gap(seen[-1], folder)
            return f"this event may be lost: it cannot wait ({second.strerror}), and {cause}"
        return f"this event waits in {kept[-1]}, because {cause}"
    return None


class Recorder(ExitStack):
    def __init__(self, folder: str, wait: float, tried: client.Reply | None = None) -> None:
        super().__init__()
        folder = folder_for_writing(folder, _MOVE_SECONDS)
        self._folder, self._wait, self._failed = folder, wait, tried
        self._settings = settings_or_safest(folder)
        self._chain: Chain | None = None

    def catch_up(self, deadline: float = float("inf")) -> int:
        """Record the events that wait, and return how many."""
        paths, done = spool.waiting_for(self._folder), 0
        while done < len(paths) and time.monotonic() < deadline:
            page = paths[done : done + _PAGE]
            self.record([seen for path in page if (seen := _read_kept(path, self._settings))])
            unrecorded.discard(page)
            done += len(page)
        unrecorded.tidy(self._folder)
        return done

    def record(self, events: Sequence[Observation]) -> None:
        """Recording an event again changes nothing, so each way may follow one that failed."""
        if self._failed is None and self._served(events):
            return
        try:
            self._write(events)
        except LedgerError:
            if self._failed and client.is_foreign(self._folder):
                raise self._failed.error() from None
            raise

    def _served(self, events: Sequence[Observation]) -> bool:
        for seen in events:
            reply = client.ask(self._folder, [b"observed", msgspec.json.encode(seen)], self._wait)
            if reply.exit_code:
                self._failed = reply
                return False
        return True

    def _write(self, events: Sequence[Observation]) -> None:
        if self._chain is None:
            self._chain = self.enter_context(open_unattended(self._folder, self._wait))
        runtime = self._chain.name_with_role("runtime")
        try:
            self._chain.append([observations.draft_of(e, runtime, self._settings) for e in events])
        except LedgerError as error:
            if not observations.is_repeat(error):
                raise
            for seen in events if len(events) > 1 else ():
                self._write([seen])


def _read_kept(path: str, settings: Settings) -> Observation | None:
    """A damaged file is recorded as unreadable, so that it neither blocks the rest nor vanishes."""
    try:
        with open(path, "rb") as file:
            text = file.read()
    except FileNotFoundError:
        return None
    with suppress(ValueError, RecursionError, LedgerError):
        seen = observations.decode(text) if text else unrecorded.gap_at(path)
        observations.draft_of(seen, "runtime", settings)
        return seen
    # The prefix keeps text that happens to be a JSON object from being read as a payload.
    return observe(b"damaged: " + text, Source("unknown", None, client.new_token()), settings)[0]
