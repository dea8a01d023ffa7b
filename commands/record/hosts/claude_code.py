"""Claude Code: its hooks, settings and transcripts."""

import os
import re
from contextlib import suppress
from typing import Final

from ledger.text import storable
from ledger.vocabulary import session
from ledger.vocabulary.common import SkillCall
from loop_ledger.commands.record.hosts.config_files import (
    FileChange,
    JsonDocument,
    SettingsError,
    parse_json,
    read_text,
)
from loop_ledger.commands.record.hosts.host import (
    USUAL_EVENTS,
    Host,
    polled_ending,
)
from loop_ledger.commands.record.hosts.messages import (
    HookMessage,
    Memory,
)
from loop_ledger.commands.record.hosts.records import (
    Record,
    content_in,
    count_in,
    end_of_file,
    object_in,
    objects_in,
    text_in,
)
from loop_ledger.commands.record.hosts.transcripts import (
    TokenCounts,
    Transcript,
    TranscriptReader,
    UnknownRecordError,
)
from loop_ledger.commands.record.observations import Observation
from loop_ledger.projections.host_formats import (
    SHELL_TOOLS,
    TaskEnding,
    ToolResult,
    exited,
    first_text,
)

_WRITABLE: Final = ("sandbox", "filesystem", "allowWrite")
_BATCH_EVENT: Final = "PostToolBatch"
_OUTPUT_END: Final = 128 << 10  # More than any setting keeps, so that it is recorded as a tail.

# These records repeat the conversation, or are the host's own housekeeping.
_IGNORED: Final = frozenset(
    """system summary progress api-request api-request-blob api-request-shape api-request-route
    call-started cost-state queue-operation last-prompt tools-used mode permission-mode atis-latch
    file-history-snapshot file-history-delta attribution-snapshot custom-title ai-title tag pr-link
    agent-name agent-color agent-setting worktree-state relocated bridge-session frame-link
    content-replacement""".split()  # noqa: SIM905
)
_FROM_THE_HOST: Final = (
    "<local-command-",
    "<bash-stdout>",
    "<bash-stderr>",
    "[Request interrupted",
    "Stop hook feedback:",
    "<teammate-message",
)
_BUILT_IN: Final = frozenset(
    """add-dir agents clear compact config context cost doctor effort exit export help hooks ide
    login logout mcp memory model permissions plugin rename resume rewind status usage""".split()  # noqa: SIM905
)
_SIDE_STEPS: Final = ("advisor_message", "compaction")  # A request's own counts leave these out.
_TYPED: Final = r"<command-name>/?([^<\s]{1,200})</command-name>"
_BACKGROUND: Final = r"Command .{0,80}background.{0,20}ID: ([\w-]+)"
_UUID: Final = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


class ClaudeCode(Host):
    name = "claude-code"
    title = "Claude Code"
    program = "claude"
    home = ".claude"
    home_variable = "CLAUDE_CONFIG_DIR"
    user_file = "settings.json"
    project_file = ".claude/settings.json"
    local_file = ".claude/settings.local.json"
    events = USUAL_EVENTS | {_BATCH_EVENT: session.Other}
    only_from_top = True
    next_step = "Start a new Claude Code session to use them."
    agent_variable = "CLAUDECODE"
    transcript_folders = ("projects",)

    def writable_folders(self, project: str | None) -> list[str]:
        path = self.settings_path(None)
        return [
            item for item in _writable_in(parse_json(path, read_text(path))) if type(item) is str
        ]

    def open_sandbox(self, project: str, folder: str, hooks: FileChange) -> list[FileChange]:
        """Only a session started in a subfolder needs this, and only the user's hooks run there."""
        document = parse_json(hooks.path, hooks.after)
        if hooks.path != self.settings_path(None) or folder in _writable_in(document):
            return []
        for depth, key in enumerate(_WRITABLE):
            blank: object = [] if key == _WRITABLE[-1] else {}
            if key not in document.at(_WRITABLE[:depth]):
                document.add(_WRITABLE[:depth], blank, key)
            elif type(document.at(_WRITABLE[: depth + 1])) is not type(blank):
                name = ".".join(_WRITABLE)
                raise SettingsError(f"in {hooks.path}, {name} is not a list of folders")
        document.add(_WRITABLE, folder)
        return [FileChange(hooks.path, hooks.after, document.text)]

    def close_sandbox(
        self, project: str, folders: list[str], hooks: FileChange
    ) -> list[FileChange]:
        document = parse_json(hooks.path, hooks.after)
        ours = [at for at, item in enumerate(_writable_in(document)) if item in folders]
        if hooks.path != self.settings_path(None) or not ours:
            return []
        for at in reversed(ours):
            document.prune([*_WRITABLE, at])
        return [FileChange(hooks.path, hooks.after, document.text_unless_bare({}))]

    def sender_of(self, message: HookMessage) -> str:
        """Copilot runs a project's Claude Code hooks too. Only it sends a `timestamp`."""
        is_stamped = "timestamp" in message.data.get("details", ())
        return "copilot" if is_stamped and not message.data.get("call_id") else self.name

    def read_poll(self, tool: str | None, given: object, output: object) -> TaskEnding | None:
        if tool not in ("TaskOutput", "BashOutput") or not isinstance(output, dict):
            return None
        task = object_in(output, "task") or output
        result = exited(task.get("exitCode"), first_text(task, "output", "stdout"))
        return polled_ending(given, result, "task_id", "bash_id")

    def complete_result(self, message: HookMessage) -> None:
        """The payload has only the start of a long output, and names a file with all of it."""
        output = message.data["output"]
        path = text_in(output, "persistedOutputPath") if isinstance(output, dict) else None
        if not path or os.path.basename(os.path.dirname(path)) != "tool-results":
            return
        if end := end_of_file(path, _OUTPUT_END):
            message.data["output_tail"] = end.decode(errors="replace")

    def split_message(self, message: HookMessage, memory: Memory) -> list[Observation] | None:
        """Only the list of a batch of calls tells of one that was refused, or found invalid."""
        if message.data["event"] != _BATCH_EVENT:
            return None
        items = objects_in(message.data["details"], "tool_calls")
        failures = (self._failure_in_batch(item, message, memory) for item in items)
        return [failure for failure in failures if failure]

    def _failure_in_batch(
        self, item: Record, message: HookMessage, memory: Memory
    ) -> Observation | None:
        call_id = text_in(item, "tool_use_id")
        tool = text_in(item, "tool_name")
        text = text_in(item, "tool_response")
        if not (call_id and tool and text):
            return None
        call = memory.find_call(storable(call_id), message.data["agent_id"])
        if call and call.closed_by not in (None, message.token):
            return None  # It had a result of its own.
        result = self.read_result(tool, None, text)
        if result.outcome != "denied" and not text.startswith("<tool_use_error>"):
            return None
        if call:
            call.close(message.token)
        given = item.get("tool_input")
        data = message.shared_fields()
        data |= {"tool": tool, "call_id": call_id, "input": given, "reason": text}
        kind, data = self.result_event(data | self.read_call(tool, given), result)
        return message.observation(kind, data, message.id_of_result(call_id, result.outcome))


def _writable_in(document: JsonDocument) -> list[object]:
    with suppress(KeyError, TypeError):
        listed = document.at(_WRITABLE)
        if isinstance(listed, list):
            return listed
    return []


class ClaudeCodeReader(TranscriptReader):
    """Reads `projects/FOLDER/SESSION.jsonl` and `SESSION/subagents/agent-ID.jsonl`."""

    _started: tuple[object, ...] = ()

    @staticmethod
    def recognize(record: Record, transcript: Transcript) -> bool:
        transcript.started = transcript.started or text_in(record, "timestamp")
        named = text_in(record, "sessionId")
        if not named or record.get("type") not in ("user", "assistant") or "message" not in record:
            return False
        transcript.agent_id = text_in(record, "agentId")
        transcript.cwd = text_in(record, "cwd")
        # Older versions resume into a new file, which starts with the old session's records.
        stem = transcript.path.stem
        is_resumed = bool(re.fullmatch(_UUID, stem)) and stem != named and not transcript.agent_id
        transcript.session = named
        transcript.is_fork = is_resumed or "forkedFrom" in record
        return True

    def read(self, record: Record) -> None:
        kind = record.get("type")
        if kind not in ("user", "assistant", "attachment"):
            if kind not in _IGNORED:
                raise UnknownRecordError(kind)
            return
        attachment = object_in(record, "attachment")
        if kind == "attachment" and attachment.get("type") != "queued_command":
            return
        self._note_context(record)
        self.key = self.key_for(text_in(record, "uuid"))
        if kind == "assistant":
            self._read_assistant(record, record["message"])
        elif kind == "attachment":  # Typed while the agent was at work.
            is_typed = attachment.get("commandMode", "prompt") == "prompt"
            self.add_prompt(self.key, content_in(attachment, "prompt"), is_notice=not is_typed)
        else:
            self._read_user(record, record["message"])

    def _note_context(self, record: Record) -> None:
        self.session = text_in(record, "sessionId") or self.session
        # Older versions keep subagents in the session's file, without an id.
        agent = text_in(record, "agentId") or ("sidechain" if record.get("isSidechain") else None)
        self.context["agent_id"] = agent
        self.context["agent_type"] = text_in(record, "attributionAgent")
        self.context["cwd"] = text_in(record, "cwd") or self.context["cwd"]
        self.context["branch"] = text_in(record, "gitBranch")
        if self._started:
            self.at = record.get("timestamp")
        if self._started != (self.session, agent):
            self._started = (self.session, agent)
            self.add_start()
        self.at = record.get("timestamp")

    def _read_assistant(self, record: Record, message: Record) -> None:
        text = content_in(message, "content")
        if message.get("model") == "<synthetic>" or record.get("isApiErrorMessage"):
            self.add_prompt(self.key, text, is_notice=True)
            return
        self.context["model"] = text_in(message, "model")
        if text:
            self.add_reply(self.key, text)
        for block in objects_in(message, "content"):
            if block.get("type") == "tool_use":
                self.add_request(block["id"], text_in(block, "name"), block.get("input"))
        if message.get("stop_reason") == "tool_use":
            self.continue_turn()
        usage = object_in(message, "usage")
        id = text_in(message, "id")
        self.add_usage(self.key_for(id), _tokens_in(usage), id)
        steps = [
            step for step in objects_in(usage, "iterations") if step.get("type") in _SIDE_STEPS
        ]
        for number, step in enumerate(steps):
            key = f"{self.key_for(id)} step {number}"
            self.add_usage(key, _tokens_in(step), id, model=text_in(step, "model"))

    def _read_user(self, record: Record, message: Record) -> None:
        blocks = objects_in(message, "content")
        if results := [block for block in blocks if block.get("type") == "tool_result"]:
            for block in results:
                self._read_result(block, record if len(results) == 1 else {})
            return
        text = content_in(message, "content")
        is_hosts = text.startswith(_FROM_THE_HOST) or bool(record.get("isCompactSummary"))
        if record.get("isMeta") and not text.startswith(("Stop hook", "<task-notification>")):
            return  # Such as a skill's text, which hooks do not see either.
        if text.startswith("<command-") and (typed := re.search(_TYPED, text)):
            given = text.partition("<command-args>")[2].rpartition("</command-args>")[0]
            text = f"/{typed[1]} {given}".rstrip()
            self.add_prompt(self.key, text)
            if typed[1] not in _BUILT_IN:
                call = {"skill": typed[1], "typed": True, "input": given or None, "text": text}
                self.add(SkillCall, f"skill {self.key}", call)
        else:
            is_hosts = is_hosts or record.get("turnOrigin") == "task_notification"
            self.add_prompt(self.key, text, is_notice=is_hosts)

    def _read_result(self, block: Record, record: Record) -> None:
        call_id = block["tool_use_id"]
        text = content_in(block, "content")
        if block.get("is_error"):
            denied = ToolResult("denied") if record.get("toolDenialKind") else None
            self.add_result(call_id, None, text or "error", denied)
            return
        output = record.get("toolUseResult")
        tool = self.open_calls.get(call_id, {}).get("tool")
        if tool in SHELL_TOOLS and not isinstance(output, dict):
            # A subagent's records have only what the model was told.
            output = {"stdout": text}
            if started := re.match(_BACKGROUND, text):
                output["backgroundTaskId"] = started[1]
        self.add_result(call_id, text if output is None else output)


def _tokens_in(usage: Record) -> TokenCounts:
    return TokenCounts(
        count_in(usage, "input_tokens"),
        count_in(usage, "cache_read_input_tokens"),
        count_in(usage, "cache_creation_input_tokens"),
        count_in(usage, "output_tokens"),
    )


HOST = ClaudeCode()
READER = ClaudeCodeReader
