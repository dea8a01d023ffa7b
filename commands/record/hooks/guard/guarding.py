"""Observes one payload as any hook does, has it judged, and adds what the guard did about it."""

from collections.abc import Callable
from typing import Any

import msgspec

from ledger.files import spool
from ledger.text import storable
from ledger.vocabulary import session
from loop_ledger.commands.masking.settings import Settings
from loop_ledger.commands.record.hooks.delivery import Sighting
from loop_ledger.commands.record.hooks.guard import answers
from loop_ledger.commands.record.hooks.guard.questions import Proposed, Question, Ruling, failure
from loop_ledger.commands.record.hooks.observations import Observation, time_of
from loop_ledger.commands.record.hooks.observing import Sighted, sight
from loop_ledger.commands.record.hooks.payloads import Source

_ABOUT_A_CALL = ("tool", "call_id", "input", "kind", "command", "paths")
_IDENTITY = ("agent_id", "person", "repo", "branch")


class Guarded(msgspec.Struct):
    observed: list[Observation]
    answer: bytes = b""  # For the host.
    # Only the record keeps an agent from being sent back for ever. So if the last event cannot be
    # recorded at once, the answer is not given, and this event takes its place.
    otherwise: Observation | None = None


def guard(
    raw: bytes,
    source: Source,
    settings: Settings,
    folder: str,
    ask: Callable[[Question], Ruling],
) -> Guarded:
    sighted = sight(raw, source, settings, folder, may_look=True, awaits_reply=True)
    observed = sighted.observations(settings)
    if not observed:
        return Guarded([])
    question = _question(sighted, observed, settings, folder)
    question.is_repeat = observed[-1].at != time_of(source.token)
    ruling = ask(question)
    if ruling.action == "fail" and not (question.call or question.is_stop):
        ruling = Ruling()  # There was nothing to judge.
    if ruling.action == "allow" and (cause := _unseen(sighted, question)):
        ruling = failure(cause)
    if ruling.action == "allow":
        return Guarded(observed)
    observed += sighted.observations(settings, [_deed(sighted, ruling)])
    if ruling.action == "deny":
        return Guarded(observed, answers.denial(sighted.delivery.data["host"], ruling.told))
    if ruling.action == "send-back":
        gap = _deed(sighted, failure("it could not record that it sent the agent back"))
        [otherwise] = sighted.observations(settings, [gap])
        return Guarded(observed, answers.sending_back(ruling.told), otherwise)
    return Guarded(observed)


def _question(
    sighted: Sighted, observed: list[Observation], settings: Settings, folder: str
) -> Question:
    own, question = sighted.sightings[-1], Question(observed)
    if settings.content == "digests":
        question.events = sighted.observations(msgspec.structs.replace(settings, content="masked"))
        question.is_unkept = True
    if sighted.delivery.is_request and own.data["kind"] != "other":
        command, paths = own.data["command"], tuple(map(storable, own.data["paths"] or ()))
        question.call = Proposed(own.data["kind"], command and storable(command), paths)
    question.is_stop = sighted.delivery.kind is session.Reply and not own.data["agent_id"]
    if question.call or question.is_stop:
        question.has_waiting = spool.has_unrecorded(folder) and bool(spool.waiting_for(folder))
    return question


def _unseen(sighted: Sighted, question: Question) -> str | None:
    """A hook that was killed or missing can say nothing, so the next one says it."""
    if sighted.delivery.is_unannounced and sighted.delivery.data["kind"] != "other":
        return "no hook finished before this call ran"
    if question.is_stop and sighted.sightings[-1].data["text"] is None:
        return "the host did not give the reply's text in time"
    return None


def _deed(sighted: Sighted, ruling: Ruling) -> Sighting:
    """Its id follows from the hook's own event, so a payload that comes twice adds it once."""
    delivery, own = sighted.delivery, sighted.sightings[-1]
    data: dict[str, Any] = delivery.shared_fields()
    data |= {name: own.data.get(name) for name in _IDENTITY}
    if ruling.action == "deny":
        data |= {name: own.data[name] for name in _ABOUT_A_CALL}
        data |= {"outcome": "denied", "reason": ruling.recorded, "denied_by": ruling.names}
        event_id = delivery.id_of_result(own.data["call_id"] or own.id, "denied")
        return Sighting(session.ToolFailed, data, event_id, own.at)
    if ruling.action == "send-back":
        data |= {"claims": ruling.names, "text": ruling.recorded}
        return Sighting(session.SentBack, data, f"{own.id}-returned", own.at)
    data |= {"cause": ruling.recorded, "call_id": own.data.get("call_id")}
    return Sighting(session.Unguarded, data, f"{own.id}-unguarded", own.at)
