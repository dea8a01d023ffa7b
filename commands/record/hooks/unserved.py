"""Handles a hook's payload in the hook's own process, when no server has done so."""

from contextlib import suppress
from functools import partial

import msgspec

from ledger.vocabulary.session import SessionEnded
from loop_ledger.commands.masking.settings import settings_or_safest
from loop_ledger.commands.record import client, launcher
from loop_ledger.commands.record.hooks import GUARD_SECONDS, PATIENCE
from loop_ledger.commands.record.hooks.conversation import observe
from loop_ledger.commands.record.hooks.guard import HookOutcome, Judge, guard
from loop_ledger.commands.record.hooks.payloads import HookCall
from loop_ledger.commands.record.hooks.questions import Question, Ruling
from loop_ledger.commands.record.hooks.recorder import Recorder, current_folder, record_or_keep
from loop_ledger.commands.record.hosts import host_or_generic
from loop_ledger.commands.terminal import console
from loop_ledger.queries import unrecorded


def handle(
    payload: bytes,
    call: HookCall,
    folder: str | None,
    tried: client.Reply | None,
    *,
    serves: bool,
    guards: bool,
) -> bytes:
    """Record a payload, and return the guard's answer. `tried` is the server's reply, if any."""
    folder = folder and current_folder(folder)
    settings = settings_or_safest(folder)
    if guards and folder:
        if unrecorded.has_unrecorded(folder):  # The guard judges by what is in the chain.
            with suppress(Exception), Recorder(folder, PATIENCE, tried) as recorder:
                recorder.catch_up_briefly()
        outcome = guard(payload, call, settings, folder, partial(_ask_for_ruling, folder, tried))
    else:
        outcome = HookOutcome(observe(payload, call, settings, folder))
    if not outcome.events:
        return b""
    if outcome.otherwise and folder:
        with suppress(Exception), Recorder(folder, PATIENCE, tried) as recorder:
            recorder.record(outcome.events)
            return outcome.answer
        outcome = HookOutcome([*outcome.events[:-1], outcome.otherwise])
    last = outcome.events[-1]
    if trouble := record_or_keep(outcome.events, folder, tried):
        if not host_or_generic(call.host).shows_hook_errors:
            console.warn(trouble)
    elif serves and folder and unrecorded.is_own(folder) and last.type != SessionEnded.TYPE:
        launcher.ensure_server(folder, last.stream)
    return outcome.answer


def _ask_for_ruling(folder: str, tried: client.Reply | None, question: Question) -> Ruling:
    """Ask the server first: its folds are warm, and only it can read another user's ledger."""
    if tried is None and client.has_socket(folder):
        request: list[bytes | None] = [b"judge", msgspec.json.encode(question)]
        tried = client.ask(folder, request, PATIENCE + GUARD_SECONDS)
        if tried.exit_code == 0:
            return msgspec.json.decode(tried.output, type=Ruling)
    if not question.needs_ruling:
        return Ruling()
    # A server that does not answer has used up most of the time that a host gives a hook.
    is_late = tried is not None and tried.code == "no-answer"
    return Judge(folder).rule(question, PATIENCE if is_late else GUARD_SECONDS)
