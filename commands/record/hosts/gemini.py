"""Gemini CLI: its hooks, settings and transcripts."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Final

from ledger.files.encodings import utf8_blocks
from ledger.vocabulary import session
from loop_ledger.commands.record.hosts.host import (
    TIMEOUT_SECONDS,
    Host,
    json_line,
)
from loop_ledger.commands.record.hosts.messages import (
    Fields,
    HookMessage,
    Memory,
)
from loop_ledger.commands.record.hosts.records import (
    Record,
    content_in,
    count_in,
    object_in,
    objects_in,
    text_in,
    unpacked,
)
from loop_ledger.commands.record.hosts.transcripts import (
    TokenCounts,
    Transcript,
    TranscriptReader,
    UnknownRecordError,
    digest_of_folder,
)
from loop_ledger.projections.host_formats import (
    SUBAGENT_TOOL,
    ToolResult,
)

_CONTEXT: Final = ("<session_context>", "This is the Gemini CLI. We are setting up")
_REFUSALS: Final = ("User denied", "User did not allow", "User cancelled")
_HEADER_FIELD: Final = r'"(sessionId|projectHash|startTime|kind)"\s*:\s*"([^"\\]*)"'


class Gemini(Host):
    name = "gemini"
    title = "Gemini CLI"
    program = "gemini"
    home = ".gemini"
    home_variable = "GEMINI_CLI_HOME"
    user_file = "settings.json"
    project_file = ".gemini/settings.json"
    events = {
        "SessionStart": session.SessionStarted,
        "BeforeAgent": session.Prompt,
        "BeforeTool": session.ToolRequested,
        "AfterTool": session.ToolFinished,
        "AfterAgent": session.Reply,
        "SessionEnd": session.SessionEnded,
    }
    denies_on_failure = True
    only_from_top = True
    shows_hook_errors = True
    next_step = "Start a new Gemini CLI session to use them."
    agent_variable = "GEMINI_CLI"
    skill_tools = ("activate_skill",)
    subagent_tool = SUBAGENT_TOOL
    transcript_folders = ("tmp",)
    transcript_prefix = "session-"

    def user_folder(self) -> str:
        """Its variable stands for the user's home, and not for its own folder there."""
        home = os.environ.get(self.home_variable) or "~"
        return os.path.join(os.path.expanduser(home), self.home)

    def handler(self, event: str, command: str) -> Fields:
        return super().handler(event, command) | {"timeout": TIMEOUT_SECONDS * 1000}

    def hooks_switch(self, settings: Fields) -> tuple[str, bool] | None:
        config = object_in(settings, "hooksConfig")
        if "enabled" in config:
            return "hooksConfig.enabled", config["enabled"] is False
        return super().hooks_switch(settings)

    def denial(self, reason: str) -> bytes:
        return json_line({"decision": "deny", "reason": reason})

    def complete_reply(self, message: HookMessage, memory: Memory) -> None:
        """A denied call gets no result, and a denied subagent must not seem to be running still."""
        for call in memory.calls:
            call.is_open = False


class GeminiReader(TranscriptReader):
    """Reads `tmp/PROJECT/chats/session-*.jsonl`, and subagents in `chats/SESSION/AGENT.jsonl`.

    A message is written again, under its id, each time it changes. Older versions keep a chat as
    one JSON object, with a list of `messages`.
    """

    def __init__(self, host: Host, transcript: Transcript) -> None:
        super().__init__(host, transcript)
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
        transcript.cwd_digest = text_in(record, "projectHash")
        transcript.cwd = _project_folder(transcript)
        transcript.started = text_in(record, "startTime")
        return True

    @staticmethod
    def may_be_document(folder: str, name: str) -> bool:
        return name.endswith(".json") and (name.startswith("session-") or "chats" in folder)

    @staticmethod
    def document_header(path: Path) -> Record:
        """A chat in one object may be large, and its plain fields come first."""
        with path.open("rb") as file:
            start = next(utf8_blocks(file)).decode(errors="replace")
        return dict(reversed(re.findall(_HEADER_FIELD, start)))

    def read(self, record: Record) -> None:
        if "projectHash" in record or "$set" in record:
            if not self.transcript.agent_id and "projectHash" in record:
                self.add_start()
            for message in objects_in(object_in(record, "$set") or record, "messages"):
                self._read_message(message)
        elif "$patch" not in record and "$rewindTo" not in record:  # Neither undoes what was done.
            self._read_message(record)
            if record.get("type") not in ("user", "gemini", "info", "warning", "error"):
                raise UnknownRecordError(record.get("type"))

    def _read_message(self, message: Record) -> None:
        id = text_in(message, "id") or f"{self.line}.{len(self._heard)}"
        self.key = self.key_for(id)
        self.at = message.get("timestamp")
        text = content_in(message, "content")
        is_new = bool(text) and id not in self._heard
        if is_new:
            self._heard.add(id)
        if message.get("type") == "user" and is_new and not text.startswith(_CONTEXT):
            if not any("functionResponse" in part for part in objects_in(message, "content")):
                self.add_prompt(self.key, content_in(message, "displayContent") or text)
        elif message.get("type") == "gemini":
            self.context["model"] = text_in(message, "model")
            if is_new:
                self.add_reply(self.key, text)
            tokens = object_in(message, "tokens")
            cached = count_in(tokens, "cached")
            fresh = max(count_in(tokens, "input") - cached, 0) + count_in(tokens, "tool")
            output = count_in(tokens, "output") + count_in(tokens, "thoughts")
            self.add_usage(self.key, TokenCounts(fresh, cached, 0, output), text_in(message, "id"))
            for number, call in enumerate(objects_in(message, "toolCalls")):
                self.at = message.get("timestamp")
                self._read_call(text_in(call, "id") or f"{id}.{number}", call)

    def _read_call(self, call_id: str, call: Record) -> None:
        if (self.key, call_id) in self._ended:
            return
        if call_id not in self.open_calls:
            self.add_request(call_id, text_in(call, "name"), call.get("args"))
        status = call.get("status")
        if status not in ("success", "error", "cancelled"):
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
        self.add_result(call_id, output, error, ToolResult("denied") if is_refused else None)

    def end_turn(self) -> None:
        """A subagent's end is told by the call that started it."""
        if self.transcript.agent_id:
            self.continue_turn()
        super().end_turn()


def _project_folder(transcript: Transcript) -> str | None:
    """The folder that a chat is of, if Gemini noted it beside the chats or in its own list."""
    project = next((p.parent for p in transcript.path.parents if p.name == "chats"), None)
    if project is None:
        return None
    with suppress(OSError, ValueError):
        return (project / ".project_root").read_text("utf-8").strip()
    with suppress(OSError, ValueError):
        listed = unpacked((project.parent.parent / "projects.json").read_text("utf-8-sig"))
        names = object_in(listed, "projects") if isinstance(listed, dict) else {}
        for folder, name in names.items():
            if name == project.name or digest_of_folder(folder) == transcript.cwd_digest:
                return folder
    return None


HOST = Gemini()
READER = GeminiReader
