"""Gets observations into the chain: through the server, else directly, else later."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress

import msgspec

from ledger.chain import Chain, folder_for_writing
from ledger.errors import InputError, LedgerError, RefusedError
from ledger.vocabulary.check import STREAM_PREFIX as CHECK_PREFIX
from ledger.vocabulary.check import CheckRan
from ledger.vocabulary.common import SkillCall
from ledger.vocabulary.session import STREAM_PREFIX
from ledger.write.drafts import Draft, make_draft
from loop_ledger.commands.masking.settings import Settings, settings_or_safest
from loop_ledger.commands.record import client
from loop_ledger.commands.record.direct import open_unattended
from loop_ledger.commands.record.hooks import PATIENCE, spool
from loop_ledger.commands.record.hooks.cleaning import without_content
from loop_ledger.commands.record.observations import Observation, decode_observation
from loop_ledger.commands.terminal import console
from loop_ledger.queries import unrecorded

_CATCH_UP_SECONDS = 0.5
_MOVE_SECONDS = 0.2
_PAGE = 100


def record_or_keep(
    events: Sequence[Observation], folder: str | None, tried: client.Reply | None = None
) -> str | None:
    """Record `events` after those that wait. If they have to wait too, say why."""
    try:
        if folder is None:
            raise InputError("there is no ledger. Run `ledger init`.")
        with Recorder(folder, PATIENCE, tried) as recorder:
            recorder.catch_up_briefly()
            recorder.record(events)
    except Exception as error:
        cause = console.describe_failure(error)[1]
        try:
            places = [spool.keep(event, folder) for event in events]
        except OSError as second:
            spool.mark_gap(events[-1], folder)
            return f"this event may be lost: it cannot wait ({second.strerror}), and {cause}"
        return f"this event waits in {places[-1]}, because {cause}"
    return None


class Recorder(ExitStack):
    """Records through the server until that fails, as `tried` may have already, then directly."""

    def __init__(self, folder: str, wait: float, tried: client.Reply | None = None) -> None:
        super().__init__()
        self._folder = current_folder(folder)
        self._wait = wait
        self._failed = tried
        self._settings = settings_or_safest(self._folder)
        self._chain: Chain | None = None

    def catch_up(self, deadline: float = float("inf")) -> int:
        """Record the events that wait, and return how many."""
        paths = unrecorded.waiting_for(self._folder)
        done = 0
        while done < len(paths) and time.monotonic() < deadline:
            page = paths[done : done + _PAGE]
            events = (_read_waiting(path, self._settings) for path in page)
            self.record([event for event in events if event])
            spool.discard(page)
            done += len(page)
        spool.tidy(self._folder)
        return done

    def catch_up_briefly(self) -> None:
        self.catch_up(time.monotonic() + _CATCH_UP_SECONDS)

    def record(self, events: Sequence[Observation]) -> None:
        """Recording an event again changes nothing, so each way may follow one that failed."""
        if self._failed is None and self._send(events):
            return
        try:
            self._write(events)
        except LedgerError:
            if self._failed and client.is_foreign(self._folder):
                raise self._failed.error() from None
            raise

    def _send(self, events: Sequence[Observation]) -> bool:
        for event in events:
            reply = client.ask(self._folder, [b"observed", msgspec.json.encode(event)], self._wait)
            if reply.exit_code:
                self._failed = reply
                return False
        return True

    def _write(self, events: Sequence[Observation]) -> None:
        if self._chain is None:
            self._chain = self.enter_context(open_unattended(self._folder, self._wait))
        runtime = self._chain.name_with_role("runtime")
        try:
            self._chain.append([draft_of(event, runtime, self._settings) for event in events])
        except LedgerError as error:
            if not is_repeat(error):
                raise
            if len(events) > 1:  # The others may be new.
                for event in events:
                    self._write([event])


def current_folder(folder: str) -> str:
    """The ledger's folder, after its move into git's folder if that is due and quickly done."""
    return folder_for_writing(folder, _MOVE_SECONDS)


def draft_of(event: Observation, runtime: str, settings: Settings) -> Draft:
    """Check an observation like any input, since it may come from a file or from another user."""
    if event.type == CheckRan.TYPE:
        is_allowed = event.stream.startswith((STREAM_PREFIX, CHECK_PREFIX))
    elif event.stream.startswith(STREAM_PREFIX):
        is_allowed = event.type == SkillCall.TYPE or event.type.startswith("session.")
    else:
        is_allowed = event.type == SkillCall.TYPE
        if is_allowed:
            check_not_the_gate(event.data.get("skill"))
    if not is_allowed:
        raise RefusedError(f"a hook cannot record {event.type} there. Use `ledger emit`.")
    data = without_content(event.data) if settings.content == "digests" else event.data
    return make_draft(
        event.type, stream=event.stream, actor=runtime, data=data, id=event.id, at=event.at
    )


def check_not_the_gate(skill: object) -> None:
    from loop_ledger.projections.self_review.policy import PERSONA_OF_SKILL

    if isinstance(skill, str) and skill in PERSONA_OF_SKILL:
        raise RefusedError(f"only the gate answers for {skill}. Run `ledger skill {skill}`.")


def is_repeat(error: Exception) -> bool:
    """Whether an event was recorded before with other details, in which case the first stands."""
    return isinstance(error, LedgerError) and error.code == "id-reused"


def _read_waiting(path: str, settings: Settings) -> Observation | None:
    """A damaged file is recorded as unreadable, so that it neither blocks the rest nor vanishes."""
    try:
        with open(path, "rb") as file:
            text = file.read()
    except FileNotFoundError:
        return None
    with suppress(ValueError, RecursionError, LedgerError):
        event = decode_observation(text) if text else spool.gap_at(path)
        draft_of(event, "runtime", settings)
        return event

    from loop_ledger.commands.record.hooks.conversation import observe
    from loop_ledger.commands.record.hooks.payloads import HookCall

    # The prefix keeps text that happens to be a JSON object from being read as a payload.
    call = HookCall("unknown", None, client.new_token())
    return observe(b"damaged: " + text, call, settings)[0]
