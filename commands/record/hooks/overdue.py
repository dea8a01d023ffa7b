"""What a host has no hook for, or tells only after the hook. A later hook finds it out."""

import time

from ledger.vocabulary import session
from ledger.vocabulary.tool_results import Ending, Result, call_fields
from loop_ledger.commands.record.hooks import host_files
from loop_ledger.commands.record.hooks.delivery import Delivery, Sighting
from loop_ledger.commands.record.hooks.memory import Call, Memory, Stop
from loop_ledger.commands.record.hooks.payloads import ending_fields, result_of

_TURN_ENDS = (session.Reply, session.SubagentStopped, session.SessionEnded)
_MAX_STOPS = 3
_LAST_WAIT_SECONDS = 0.6
_GUARDS_WAIT_SECONDS = 1.0


def results(delivery: Delivery, memory: Memory) -> list[Sighting]:
    """Codex has no hook for a denied call, a failed patch or a command left running."""
    if delivery.kind not in _TURN_ENDS:
        return []
    found = []
    for call in memory.calls:
        if call.is_settled or call.agent_id != delivery.data["agent_id"]:
            continue
        told = host_files.codex_result(delivery.transcript, call.id, call.tool)
        call.is_settled = not (told and told.background)
        if told and told.outcome != "unknown":
            found.append(_result(delivery, call, told))
    return found


def await_reply(delivery: Delivery, transcript: str, at: str, memory: Memory) -> None:
    """Copilot's hook lacks the reply's text, which its transcript may have only later."""
    data = delivery.data
    if data["text"] or data["agent_id"]:
        return
    stop = Stop(memory.turn_started, at, transcript)
    wait = _GUARDS_WAIT_SECONDS if delivery.awaits_reply else 0
    data["text"] = _text_of(stop, time.monotonic() + wait)
    if data["text"] is None and stop not in memory.stops:
        memory.stops = [*memory.stops, stop][-_MAX_STOPS:]


def replies(delivery: Delivery, at: str, memory: Memory) -> list[Sighting]:
    found, is_last = [], delivery.kind is session.SessionEnded
    deadline = time.monotonic() + (_LAST_WAIT_SECONDS if is_last else 0)
    for stop in [stop for stop in memory.stops if stop.at != at]:
        if text := _text_of(stop, deadline):
            data = {"host": "copilot", "cwd": delivery.data["cwd"], "text": text, "late": True}
            found.append(Sighting(session.Reply, data, delivery.id_of("reply", stop.at), stop.at))
        if text is not None or is_last:
            memory.stops.remove(stop)
    return found


def _text_of(stop: Stop, deadline: float) -> str | None:
    while True:
        text = host_files.copilot_reply(stop.transcript, stop.since, stop.at)
        if text is not None or time.monotonic() >= deadline:
            return text
        time.sleep(0.03)


def _result(delivery: Delivery, call: Call, told: Result) -> Sighting:
    data = delivery.shared_fields() | {"late": True, "event": None}
    if not call.is_open:
        data |= ending_fields(Ending(call.id, None, told.outcome, told.exit_code, told.printed))
        return Sighting(session.TaskEnded, data, delivery.id_of("end", call.id), call.at)
    call.is_open = False
    data |= {"tool": call.tool, "call_id": call.id, "output": told.printed or None}
    kind, data = result_of(data | call_fields(call.tool, None), told)
    return Sighting(kind, data, delivery.id_of_result(call.id, told.outcome), call.at)
