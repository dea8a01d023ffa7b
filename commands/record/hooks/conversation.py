"""Joins a payload to what came before it, and to what git and the host's own files say."""

from typing import Any

from ledger.text import storable
from ledger.vocabulary import session
from ledger.vocabulary.tool_calls import is_guards
from ledger.vocabulary.tool_results import (
    call_fields,
    ending_in_poll,
    read_result,
)
from loop_ledger.commands.record.hooks import host_files, overdue, watching
from loop_ledger.commands.record.hooks.delivery import Delivery, Sighting, digest_of
from loop_ledger.commands.record.hooks.memory import Call, Memory
from loop_ledger.commands.record.hooks.observations import time_of
from loop_ledger.commands.record.hooks.payloads import (
    BATCH_EVENT,
    SUBAGENT_TOOL,
    ending_fields,
    result_of,
)
from loop_ledger.queries.git.remotes import identity_of


class Conversation:
    """Without `may_look`, it opens no path that the payload names."""

    def __init__(self, delivery: Delivery, token: str, memory: Memory, *, may_look: bool) -> None:
        self._delivery, self._token, self._memory = delivery, token, memory
        self._may_look, self._at = may_look, time_of(token)
        self._transcript = delivery.transcript if may_look else None
        self._data = data = delivery.data
        edited = (data.get("paths") or []) if data.get("kind") == "edit" else []
        self._top = None
        if may_look:
            self._top = watching.working_tree(data.get("cwd"), data.get("command"), edited)
        self._shared = delivery.shared_fields()

    def sightings(self) -> list[Sighting]:
        if self._delivery.is_request:
            own = [self._request()]
        elif self._delivery.is_result:
            own = self._result()
        elif self._data["event"] == BATCH_EVENT:
            own = self._batch()
        else:
            own = [self._other()]
        found = [*self._overdue(), *own]
        identity = identity_of(self._top) if self._top and found else {}
        for sighting in found:
            sighting.data |= identity
        return found

    def _request(self) -> Sighting:
        data = self._data
        key = None if data["call_id"] else self._key()
        call_id = storable(data["call_id"] or f"hook-{self._token}")
        call = self._call(call_id)
        if call is None or not call.is_open:  # Some providers use an id again in the next turn.
            call = Call(call_id, self._at, data["tool"], self._agent(), key)
            self._memory.calls.append(call)
        if self._top and data["kind"] != "read":
            now, data["git"] = watching.look(self._top)
            call.before = call.before or now
            if data["kind"] == "other" and call.reported is None:
                call.reported = set()
        self._name(call)
        return Sighting(
            self._delivery.kind, data, self._delivery.id_of("request", call_id), self._at
        )

    def _result(self) -> list[Sighting]:
        kind, data = self._delivery.kind, self._data
        if data["host"] == "codex" and data["outcome"] == "unknown" and data["call_id"]:
            told = host_files.codex_result(self._transcript, data["call_id"], data["tool"])
            if told:
                told.printed = data["output_tail"] or told.printed
                kind, data = result_of(data, told)
                self._data = data
        if self._may_look and (end := host_files.whole_output_end(data["output"])):
            data["output_tail"] = end
        call = self._call_of_result()
        if call.before:
            self._top = call.before.top  # The command may have left it.
        if self._top and data["kind"] != "read":
            data["git"] = self._activity(self._top, call)
        call.is_open, call.closed_by = False, self._token
        call.is_settled, call.task_id = data["outcome"] != "unknown", data["task_id"]
        if call.task_id and call.reported is None:
            call.reported = watching.marks_in(data.get("git", {}))
        self._name(call)
        found = [
            Sighting(kind, data, self._delivery.id_of_result(call.id, data["outcome"]), self._at)
        ]
        if ending := ending_in_poll(data["tool"], data["input"], data["output"]):
            found.append(self._task_end(self._shared | ending_fields(ending), "poll"))
        return found

    def _batch(self) -> list[Sighting]:
        """Claude Code tells only here of a call that it refused, or found invalid."""
        listed, found = self._data["details"].get("tool_calls"), []
        for item in listed if isinstance(listed, list) else ():
            if not isinstance(item, dict) or not isinstance(
                call_id := item.get("tool_use_id"), str
            ):
                continue
            tool, given, text = map(item.get, ("tool_name", "tool_input", "tool_response"))
            call = self._call(storable(call_id))
            has_result = call and call.closed_by not in (None, self._token)
            if has_result or not isinstance(tool, str) or not isinstance(text, str):
                continue
            result = read_result(self._data["host"], tool, None, text)
            if result.outcome != "denied" and not text.startswith("<tool_use_error>"):
                continue
            if call:
                call.is_open, call.closed_by = False, self._token
            data = self._shared | {"tool": tool, "call_id": call_id, "input": given, "reason": text}
            kind, data = result_of(data | call_fields(tool, given), result)
            event_id = self._delivery.id_of_result(call_id, result.outcome)
            found.append(Sighting(kind, data, event_id, self._at))
        return found

    def _other(self) -> Sighting:
        kind, data, memory = self._delivery.kind, self._data, self._memory
        if kind is session.TaskEnded:
            return self._task_end(data, "notice")
        is_sent_back = kind is session.Notice and is_guards(data["text"])
        if kind is session.Prompt or data.get("typed") or is_sent_back:
            memory.turn_started = self._at
        if kind is session.Reply and data["host"] == "gemini":
            for call in memory.calls:  # A denied subagent must not seem to be running still.
                call.is_open = False
        if kind is session.Reply and data["host"] == "copilot" and self._transcript:
            overdue.await_reply(self._delivery, self._transcript, self._at, memory)
        return Sighting(kind, data, self._token, self._at)

    def _task_end(self, data: dict[str, Any], how: str) -> Sighting:
        calls = [c for c in self._memory.calls if c.task_id and c.task_id == data["task_id"]]
        if calls:
            data["call_id"] = data["call_id"] or calls[-1].id
            if before := calls[-1].before:
                data["git"] = self._activity(before.top, calls[-1])
            calls[-1].task_id, calls[-1].is_settled = None, True
        return Sighting(session.TaskEnded, data, f"{self._token}-{how}", self._at)

    def _activity(self, top: str, call: Call) -> dict[str, Any]:
        git = watching.look(top, call.before, self._data.get("command"))[1]
        marks = watching.marks_in(watching.without(git, call.reported))
        for other in self._memory.calls:
            if other is not call and other.reported is not None:
                other.reported |= marks
        return git

    def _overdue(self) -> list[Sighting]:
        found = overdue.replies(self._delivery, self._at, self._memory)
        if self._data["host"] == "codex" and self._may_look:
            found += overdue.results(self._delivery, self._memory)
        return found

    def _call(self, call_id: str) -> Call | None:
        agent = self._data["agent_id"]
        known = (c for c in reversed(self._memory.calls) if c.id == call_id)
        return next((call for call in known if call.key or call.agent_id == agent), None)

    def _call_of_result(self) -> Call:
        """With no id, a result is that of the newest like request: an older one was denied."""
        data, calls = self._data, self._memory.calls
        if data["call_id"]:
            call = self._call(storable(data["call_id"]))
        else:
            key = self._key()
            alike = [call for call in reversed(calls) if call.key == key]
            repeated = (call for call in alike if call.closed_by == self._token)
            call = next(repeated, None) or next((call for call in alike if call.is_open), None)
        if call is None:
            self._delivery.is_unannounced = self._delivery.is_remembered
            call_id = storable(data["call_id"] or f"hook-{self._token}")
            calls.append(call := Call(call_id, self._at, data["tool"], self._agent()))
        return call

    def _agent(self) -> str | None:
        """Gemini's subagent is known only by running inside the call that started it."""
        if self._data["agent_id"] or self._data["tool"] == SUBAGENT_TOOL:
            return self._data["agent_id"] or None
        running = [c for c in self._memory.calls if c.is_open and c.tool == SUBAGENT_TOOL]
        return running[-1].id if running else None

    def _name(self, call: Call) -> None:
        self._data["call_id"] = call.id
        self._data["agent_id"] = call.id if call.tool == SUBAGENT_TOOL else call.agent_id

    def _key(self) -> str:
        return digest_of(self._data["tool"], self._data["input"], self._data["agent_id"])[:12]
