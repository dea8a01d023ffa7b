"""Gemini: `tmp/PROJECT/chats/session-*.jsonl`, and subagents in `chats/SESSION/AGENT.jsonl`.

A message is written again, under its id, each time it changes. Older versions keep a chat as one
JSON object, with a list of `messages`.
"""

from typing import Final

from ledger.vocabulary.tool_results import Result
from loop_ledger.commands.record.hooks.payloads import SUBAGENT_TOOL
from loop_ledger.commands.sources.transcripts.reading import (
    Reader,
    Tokens,
    Transcript,
    UnknownRecordError,
)
from loop_ledger.commands.sources.transcripts.records import (
    Record,
    count_in,
    object_in,
    objects_in,
    said_in,
    text_in,
)

_CONTEXT: Final = ("<session_context>", "This is the Gemini CLI. We are setting up")
_REFUSALS: Final = ("User denied", "User did not allow", "User cancelled")


class GeminiReader(Reader):
    HOST = "gemini"

    def __init__(self, transcript: Transcript) -> None:
        super().__init__(transcript)
        self._heard: set[str] = set()
        self._ended: set[tuple[str, str]] = set()

    @staticmethod
    def recognize(record: Record, transcript: Transcript) -> bool:
        named = text_in(record, "sessionId")
        if not named or "projectHash" not in record:
            return False
        is_subagent = record.get("kind") == "subagent"
        has_parent = is_subagent and transcript.path.parent.parent.name == "chats"
        transcript.session = transcript.path.parent.name if has_parent else named
        transcript.agent_id = named if is_subagent else None
        transcript.project_hash = text_in(record, "projectHash")
        transcript.started = text_in(record, "startTime")
        return True

    def read(self, record: Record) -> None:
        if "projectHash" in record or "$set" in record:
            if not self.transcript.agent_id and "projectHash" in record:
                self.start()
            for message in objects_in(object_in(record, "$set") or record, "messages"):
                self._message(message)
        elif "$patch" not in record and "$rewindTo" not in record:  # Neither undoes what was done.
            self._message(record)
            if record.get("type") not in ("user", "gemini", "info", "warning", "error"):
                raise UnknownRecordError(record.get("type"))

    def _message(self, message: Record) -> None:
        id = text_in(message, "id") or f"{self.line}.{len(self._heard)}"
        key, text = self.unique(id), said_in(message, "content")
        self.at, self.key = message.get("timestamp"), key
        is_new = bool(text) and id not in self._heard
        if is_new:
            self._heard.add(id)
        if message.get("type") == "user" and is_new and not text.startswith(_CONTEXT):
            if not any("functionResponse" in part for part in objects_in(message, "content")):
                self.prompt(key, said_in(message, "displayContent") or text)
        elif message.get("type") == "gemini":
            self.context["model"] = text_in(message, "model")
            if is_new:
                self.say(key, text)
            tokens = object_in(message, "tokens")
            cached = count_in(tokens, "cached")
            fresh = max(count_in(tokens, "input") - cached, 0) + count_in(tokens, "tool")
            output = count_in(tokens, "output") + count_in(tokens, "thoughts")
            self.count(key, Tokens(fresh, cached, 0, output), text_in(message, "id"))
            for number, call in enumerate(objects_in(message, "toolCalls")):
                self.at = message.get("timestamp")
                self._call(text_in(call, "id") or f"{id}.{number}", call)

    def _call(self, call_id: str, call: Record) -> None:
        if (self.key, call_id) in self._ended:
            return
        if call_id not in self.open_calls:
            self.request(call_id, text_in(call, "name"), call.get("args"))
            if call.get("name") == SUBAGENT_TOOL:
                self.told[-1].data["agent_type"] = text_in(object_in(call, "args"), "agent_name")
        if (status := call.get("status")) not in ("success", "error", "cancelled"):
            return
        self._ended.add((self.key, call_id))
        self.at = call.get("timestamp", self.at)
        parts = [object_in(part, "functionResponse") for part in objects_in(call, "result")]
        response = next((object_in(part, "response") for part in parts if part), {})
        output = {
            "llmContent": response.get("output", ""),
            "returnDisplay": call.get("resultDisplay"),
        }
        error = text_in(response, "error") or (None if status == "success" else status)
        is_refused = any(refusal in (error or "")[:100] for refusal in _REFUSALS)
        self.result(call_id, output, error, Result("denied") if is_refused else None)

    def end_turn(self) -> None:
        """A subagent's end is told by the call that started it."""
        if self.transcript.agent_id:
            self.go_on()
        super().end_turn()
