"""GitHub Copilot CLI: its hooks, settings and transcripts."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Final

from ledger.errors import InputError
from ledger.format.times import parse_time
from ledger.vocabulary import session
from loop_ledger.commands.record.hosts.config_files import (
    SettingsError,
    parse_json,
    read_text,
)
from loop_ledger.commands.record.hosts.host import (
    TIMEOUT_SECONDS,
    Host,
    InstalledHook,
    json_line,
    polled_ending,
)
from loop_ledger.commands.record.hosts.messages import (
    AwaitedReply,
    Fields,
    HookMessage,
    Memory,
)
from loop_ledger.commands.record.hosts.records import (
    Record,
    content_in,
    count_in,
    last_records_with,
    object_in,
    text_in,
    unpacked,
)
from loop_ledger.commands.record.hosts.transcripts import (
    TokenCounts,
    Transcript,
    TranscriptReader,
    UnknownRecordError,
)
from loop_ledger.commands.record.observations import Observation
from loop_ledger.projections.host_formats import (
    TaskEnding,
    ToolResult,
    copilot_text,
    exited,
    read_copilot_shell,
)

_MAX_AWAITED_REPLIES: Final = 3
_GUARDS_WAIT_SECONDS: Final = 1.0
_LAST_WAIT_SECONDS: Final = 0.6

# These records repeat the conversation, or are the host's own housekeeping.
_IGNORED: Final = frozenset(
    """abort hook.start hook.end system.message assistant.turn_start assistant.turn_end
    assistant.reasoning assistant.intent skill.invoked skill.context_delivered_ref
    subagent.configured subagent.selected subagent.deselected subagent.completed subagent.failed
    permission.requested permission.completed tool.user_requested session.info session.warning
    session.error session.model_change session.mode_changed session.plan_changed session.truncation
    session.compaction_start session.compaction_complete session.task_complete
    session.usage_checkpoint session.auto_mode_resolved session.workspace_file_changed""".split()  # noqa: SIM905
)


class Copilot(Host):
    name = "copilot"
    title = "Copilot"
    program = "copilot"
    home = ".copilot"
    home_variable = "COPILOT_HOME"
    user_file = "hooks/ledger.json"
    project_file = ".github/hooks/ledger.json"
    events = {
        "sessionStart": session.SessionStarted,
        "userPromptSubmitted": session.Prompt,
        "preToolUse": session.ToolRequested,
        "postToolUse": session.ToolFinished,
        "postToolUseFailure": session.ToolFailed,
        "subagentStart": session.SubagentStarted,
        "subagentStop": session.SubagentStopped,
        "agentStop": session.Reply,
        "errorOccurred": session.Other,
        "sessionEnd": session.SessionEnded,
    }
    groups_handlers = False
    required_settings = {"version": 1}
    denies_on_failure = True
    runs_both = True
    next_step = "Start a new Copilot session to use them. It skips them in an untrusted folder."
    agent_variable = "COPILOT_AGENT_SESSION_ID"
    names_only_parent = True
    transcript_folders = ("session-state",)

    def handler(self, event: str, command: str) -> Fields:
        """Its payloads do not name their event, so the command does."""
        command = self.harmless(f"{command} --event {event}")
        return {"type": "command", "bash": command, "timeoutSec": TIMEOUT_SECONDS}

    def lack_of_trust(self, path: str, hooks: list[InstalledHook], project: str) -> str | None:
        if path == self.settings_path(None) or os.environ.get("COPILOT_ALLOW_ALL") == "true":
            return None
        config_path = os.path.join(self.user_folder(), "config.json")
        with suppress(SettingsError, TypeError):
            config = parse_json(config_path, read_text(config_path)).value
            trusted = config.get("trustedFolders") or config.get("trusted_folders") or ()
            if any(Path(project).resolve().is_relative_to(Path(top).resolve()) for top in trusted):
                return None
        return (
            f"Copilot skips the hooks in {path} until you trust {project}. "
            "Start it there and say so, or set COPILOT_ALLOW_ALL=true."
        )

    def denial(self, reason: str) -> bytes:
        return json_line({"permissionDecision": "deny", "permissionDecisionReason": reason})

    def read_poll(self, tool: str | None, given: object, output: object) -> TaskEnding | None:
        if tool not in ("read_bash", "write_bash") or not isinstance(output, dict):
            return None
        return polled_ending(given, read_copilot_shell(copilot_text(output)), "shellId")

    def complete_reply(self, message: HookMessage, memory: Memory) -> None:
        """The payload lacks the reply's text, which the transcript may have only later."""
        data = message.data
        if data["text"] or data["agent_id"] or not message.transcript:
            return
        awaited = AwaitedReply(memory.turn_started, message.at, message.transcript)
        wait = _GUARDS_WAIT_SECONDS if message.is_guarded else 0
        data["text"] = _wait_for_reply(awaited, time.monotonic() + wait)
        if data["text"] is None and awaited not in memory.stops:
            memory.stops = [*memory.stops, awaited][-_MAX_AWAITED_REPLIES:]

    def late_events(self, message: HookMessage, memory: Memory) -> list[Observation]:
        """The replies that were not in the transcript when their turn ended."""
        is_last = message.kind is session.SessionEnded
        deadline = time.monotonic() + (_LAST_WAIT_SECONDS if is_last else 0)
        found = []
        for awaited in [stop for stop in memory.stops if stop.at != message.at]:
            text = _wait_for_reply(awaited, deadline)
            if text:
                data = {"host": self.name, "cwd": message.data["cwd"], "text": text, "late": True}
                id = message.id_of("reply", awaited.at)
                found.append(message.observation(session.Reply, data, id, awaited.at))
            if text is not None or is_last:
                memory.stops.remove(awaited)
        return found


def _wait_for_reply(awaited: AwaitedReply, deadline: float) -> str | None:
    while True:
        text = _find_reply(awaited)
        if text is not None or time.monotonic() >= deadline:
            return text
        time.sleep(0.03)


def _find_reply(awaited: AwaitedReply) -> str | None:
    """The message with which the main agent ended that turn, if it is written yet."""
    for record in last_records_with(awaited.transcript, '"assistant.message"'):
        if record.get("type") != "assistant.message" or record.get("agentId"):
            continue
        try:
            at = parse_time(str(record.get("timestamp")))
        except InputError:
            continue
        if at <= awaited.at:
            data = object_in(record, "data")
            text = data.get("content")
            is_final = at >= awaited.since and not data.get("toolRequests")
            return text if is_final and isinstance(text, str) else None
    return None


class CopilotReader(TranscriptReader):
    """Reads `session-state/SESSION/events.jsonl`, which has the subagents too."""

    def __init__(self, host: Host, transcript: Transcript) -> None:
        super().__init__(host, transcript)
        self._has_usage_records = False
        self._totals: dict[str, TokenCounts] = {}

    @staticmethod
    def recognize(record: Record, transcript: Transcript) -> bool:
        kind = record.get("type")
        data = object_in(record, "data")
        is_start = kind in ("session.start", "session.resume")
        if not (data and (is_start or kind == "user.message") and "id" in record):
            return False
        path = transcript.path
        by_name = path.parent.name if path.stem == "events" else path.stem
        transcript.session = transcript.session or text_in(data, "sessionId") or by_name
        transcript.cwd = text_in(object_in(data, "context"), "cwd")
        transcript.started = transcript.started or text_in(record, "timestamp")
        return True

    def read(self, record: Record) -> None:
        kind = record.get("type")
        data = object_in(record, "data")
        if kind in _IGNORED:
            return
        self.at = record.get("timestamp")
        # Older versions name a subagent only by the call that started it.
        self.context["agent_id"] = text_in(record, "agentId") or text_in(data, "parentToolCallId")
        self.context["model"] = text_in(data, "model") or self.context.get("model")
        key = self.key_for(text_in(record, "id"))
        self.key = key
        if kind in ("session.start", "session.resume", "session.context_changed"):
            place = object_in(data, "context") or data
            self.context["cwd"] = text_in(place, "cwd") or self.context["cwd"]
            self.context["branch"] = text_in(place, "branch")
            self.add_start()
        elif kind == "subagent.started":
            agent = self.context["agent_id"] or text_in(data, "toolCallId")
            named = {"agent_id": agent, "agent_type": text_in(data, "agentName")}
            self.add(session.SubagentStarted, f"start {key}", named)
        elif kind in ("user.message", "system.notification"):
            is_typed = kind == "user.message" and data.get("source") in (None, "user")
            self.add_prompt(key, content_in(data, "content"), is_notice=not is_typed)
        elif kind == "assistant.message":
            self.add_reply(key, content_in(data, "content"))
            if data.get("toolRequests"):
                self.continue_turn()
            self.end_turn()
        elif kind == "tool.execution_start":
            given = unpacked(data.get("arguments"))
            self.add_request(data["toolCallId"], text_in(data, "toolName"), given)
        elif kind == "tool.execution_complete":
            self._read_result(data["toolCallId"], data)
        elif kind == "session.usage_record":
            self._has_usage_records = True
            usage = object_in(data, "usage")
            self.context["model"] = text_in(usage, "model")
            self.add_usage(key, _tokens_in(usage), text_in(usage, "apiCallId"))
        elif kind == "session.shutdown":
            self._read_shutdown(key, data)
        else:
            raise UnknownRecordError(kind)

    def _read_result(self, call_id: str, data: Record) -> None:
        failure = object_in(data, "error")
        error = text_in(failure, "message") or text_in(data, "error")
        if data.get("success") is False:
            error = error or "failure"
        output = {"textResultForLlm": content_in(object_in(data, "result"), "content")}
        code = object_in(data, "shellExecution").get("exitCode")
        known = None
        if failure.get("code") in ("denied", "rejected"):
            known = ToolResult("denied")
        elif code is not None:
            known = exited(code, read_copilot_shell(copilot_text(output)).printed)
        self.add_result(call_id, output, error, known)

    def _read_shutdown(self, key: str, data: Record) -> None:
        """Older versions count tokens only here, as a running total for each model."""
        metrics = {} if self._has_usage_records else object_in(data, "modelMetrics")
        for model in metrics:
            total = _tokens_in(object_in(object_in(metrics, model), "usage"))
            before = self._totals.get(model, TokenCounts())
            has_restarted = total.output_tokens < before.output_tokens
            self.context["model"] = model
            self._totals[model] = total
            self.add_usage(f"{key} {model}", total if has_restarted else total.since(before))
        self.add(session.SessionEnded, f"end {key}", {"cause": text_in(data, "shutdownType")})


def _tokens_in(usage: Record) -> TokenCounts:
    read = count_in(usage, "cacheReadTokens")
    written = count_in(usage, "cacheWriteTokens")
    fresh = max(count_in(usage, "inputTokens") - read - written, 0)
    return TokenCounts(fresh, read, written, count_in(usage, "outputTokens"))


HOST = Copilot()
READER = CopilotReader
