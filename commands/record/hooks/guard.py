"""`ledger hook HOST --guard`: denies calls and sends agents back, and never blocks by failing.

It observes a payload as any hook does, has it judged in time, and adds what it did about it.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

import msgspec

from ledger.errors import LedgerError
from ledger.text import storable
from ledger.vocabulary import session
from loop_ledger.commands.masking.settings import Settings
from loop_ledger.commands.record.hooks import GUARD_SECONDS
from loop_ledger.commands.record.hooks.conversation import cleaned, observe_whole
from loop_ledger.commands.record.hooks.payloads import HookCall
from loop_ledger.commands.record.hooks.questions import ProposedCall, Question, Ruling, failure
from loop_ledger.commands.record.hosts import host_or_generic
from loop_ledger.commands.record.hosts.messages import HookMessage
from loop_ledger.commands.record.observations import Observation, digest_of, time_of
from loop_ledger.queries import unrecorded

if TYPE_CHECKING:
    from loop_ledger.commands.record.hooks.rulings import LiveSessions

_CALL_FIELDS = ("tool", "call_id", "input", "kind", "command", "paths")
_IDENTITY_FIELDS = ("agent_id", "person", "repo", "branch")


class HookOutcome(msgspec.Struct):
    """The events to record for one payload, and what to tell the host."""

    events: list[Observation]
    answer: bytes = b""
    # Only the record keeps an agent from being sent back for ever. So if the last event cannot be
    # recorded at once, the answer is not given, and this event takes its place.
    otherwise: Observation | None = None


def guard(
    raw: bytes,
    call: HookCall,
    settings: Settings,
    folder: str,
    ask: Callable[[Question], Ruling],
) -> HookOutcome:
    message, whole = observe_whole(raw, call, settings, folder, is_guarded=True)
    if not whole:
        return HookOutcome([])
    own = whole[-1]
    events = cleaned(whole, settings)
    is_unkept = settings.content == "digests"
    masked = msgspec.structs.replace(settings, content="masked")
    question = _question_about(message, own, cleaned(whole, masked) if is_unkept else events)
    question.is_repeat = own.at != time_of(call.token)
    question.is_unkept = is_unkept
    if question.needs_ruling and unrecorded.has_unrecorded(folder):
        question.has_waiting = bool(unrecorded.waiting_for(folder))

    ruling = ask(question)
    if ruling.action == "fail" and not question.needs_ruling:
        ruling = Ruling()
    if ruling.action == "allow" and (cause := _cause_of_gap(message, own, question)):
        ruling = failure(cause)
    if ruling.allowed_by:
        events[-1].data["allowed_by"] = ruling.allowed_by
    if ruling.action == "allow":
        return HookOutcome(events)

    outcome = HookOutcome(events + cleaned([_ruling_event(message, own, ruling)], settings))
    host = host_or_generic(message.data["host"])
    if ruling.action == "deny":
        outcome.answer = host.denial(ruling.told)
    elif ruling.action == "send-back":
        outcome.answer = host.refusal_to_stop(ruling.told)
        gap = failure("it could not record that it sent the agent back")
        [outcome.otherwise] = cleaned([_ruling_event(message, own, gap)], settings)
    return outcome


def _question_about(message: HookMessage, own: Observation, events: list[Observation]) -> Question:
    question = Question(events)
    if message.is_request:
        question.call = _proposed_call(own, _digest_of(events[-1]))
    question.is_stop = message.kind is session.Reply and not own.data["agent_id"]
    return question


def _proposed_call(request: Observation, digest: str) -> ProposedCall | None:
    """Return None for a call that names no command or file, and so can break no rule."""
    from loop_ledger.projections.session.relayed import SEARCH_TOOLS, relayed_line

    data = request.data
    kind = data["kind"]
    command = data["command"] and storable(data["command"])
    paths = tuple(map(storable, data["paths"] or ()))
    may_relay = kind == "other" or data["tool"] in SEARCH_TOOLS
    relayed = relayed_line(data["tool"], data["input"]) if may_relay else None
    if kind == "other" and not relayed:
        return None
    call = ProposedCall(kind, command, paths, relayed and storable(relayed), digest)
    line = command or call.relayed
    if line and data["cwd"] and "check" in line:
        from loop_ledger.queries.team.project import checks_run_by

        call.checks = checks_run_by(line, data["cwd"])
    return call


def _digest_of(request: Observation) -> str:
    """Name a call by its masked event, so that no secret can be guessed from the digest.

    A shell call's other arguments, such as its description, may differ on a second try.
    """
    data = request.data
    field = "command" if "command" in data else "input"
    cuts = [cut for cut in data.get("cut", ()) if cut["field"].startswith(field)]
    return digest_of(request.stream, data.get("cwd"), data.get("tool"), data.get(field), cuts)


def _cause_of_gap(message: HookMessage, own: Observation, question: Question) -> str | None:
    """Why something went unjudged. A hook that was killed can say nothing, so the next one does."""
    if message.missed_request and message.data["kind"] != "other":
        return "no hook finished before this call ran"
    if question.is_stop and own.data["text"] is None:
        return "the host did not give the reply's text in time"
    return None


def _ruling_event(message: HookMessage, own: Observation, ruling: Ruling) -> Observation:
    """Its id follows from the hook's own event, so a payload that comes twice adds it once."""
    data = message.shared_fields()
    data |= {name: own.data.get(name) for name in _IDENTITY_FIELDS}
    if ruling.action == "deny":
        data |= {name: own.data[name] for name in _CALL_FIELDS}
        data |= {"outcome": "denied", "reason": ruling.recorded, "denied_by": ruling.names}
        data["call_digest"] = ruling.call_digest
        id = message.id_of_result(own.data["call_id"] or own.id, "denied")
        return message.observation(session.ToolFailed, data, id, own.at)
    if ruling.action == "send-back":
        data |= {"claims": ruling.names, "text": ruling.recorded}
        return message.observation(session.SentBack, data, f"{own.id}-returned", own.at)
    data |= {"cause": ruling.recorded, "call_id": own.data.get("call_id")}
    return message.observation(session.Unguarded, data, f"{own.id}-unguarded", own.at)


class Judge:
    """Gives a ruling in time, whatever happens, to any number of threads.

    It loads and opens nothing until it is asked. The server keeps one, and so its folds.
    """

    def __init__(self, folder: str, *, keeps_up: bool = False) -> None:
        self._folder = folder
        self._keeps_up = keeps_up
        self._sessions: LiveSessions | None = None
        self._lock = threading.Lock()

    def rule(self, question: Question, seconds: float = GUARD_SECONDS) -> Ruling:
        """Work that takes too long goes on unheeded, and leaves the fold warm for the next."""
        rulings: SimpleQueue[Ruling] = SimpleQueue()
        try:
            threading.Thread(target=self._work, args=(question, rulings), daemon=True).start()
            return rulings.get(timeout=seconds)
        except Empty:
            return failure("it took too long")
        except RuntimeError:
            return failure("it could not start a thread")

    def close(self) -> None:
        if self._sessions:
            self._sessions.close()

    def _work(self, question: Question, rulings: "SimpleQueue[Ruling]") -> None:
        try:
            from loop_ledger.commands.record.hooks.rulings import LiveSessions

            with self._lock:
                self._sessions = self._sessions or LiveSessions(self._folder)
            rulings.put(self._sessions.rule(question))
        except LedgerError as error:
            rulings.put(failure(storable(error.message)))
        except Exception as error:  # Its message may quote what must not be recorded.
            rulings.put(failure(f"internal error ({type(error).__name__})"))
        else:
            with suppress(Exception):  # The next question meets the same error, and tells of it.
                if self._keeps_up:
                    self._sessions.prepare_next(question.events[-1])
