"""Codex: its hooks, settings, sandbox and transcripts."""

import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Final

import msgspec

from ledger.vocabulary import session
from loop_ledger.commands.record.hosts.config_files import (
    FileChange,
    SettingsError,
    read_text,
)
from loop_ledger.commands.record.hosts.host import (
    Host,
    InstalledHook,
    ending_fields,
    folder_of,
    polled_ending,
)
from loop_ledger.commands.record.hosts.messages import (
    Fields,
    HookMessage,
    Memory,
    RememberedCall,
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
    is_random,
)
from loop_ledger.commands.record.observations import Observation
from loop_ledger.projections.host_formats import (
    TaskEnding,
    ToolResult,
    exited,
    first_text,
    folder_named,
    is_denial,
    read_codex_shell,
)

_LAST_HOOK_SECONDS: Final = 3  # The most that it allows the hook at a session's end.
_SCRIPTED: Final = "exec-"  # The id of a call that JavaScript made.
_TURN_ENDS: Final = (session.Reply, session.SubagentStopped, session.SessionEnded)

_SANDBOX: Final = "sandbox_workspace_write"
_ROOTS: Final = "writable_roots"
# With the blank line before it. tomlkit would leave that line, and take comments with the table.
_EMPTY_SANDBOX: Final = rf"(?m)^(\r?\n)?\[{_SANDBOX}\]\r?\n(?=\s*(\[|\Z))"

# In transcripts.
_IGNORED: Final = frozenset(
    """world_state compacted inter_agent_communication_metadata reasoning ghost_snapshot compaction
    additional_tools agent_message tool_search_call tool_search_output
    image_generation_call""".split()  # noqa: SIM905
)
_CALLS: Final = ("function_call", "custom_tool_call", "local_shell_call")
_OUTPUTS: Final = ("function_call_output", "custom_tool_call_output", "local_shell_call_output")
_ENDED: Final = {"exec_command_end": "CommandExecution", "patch_apply_end": "FileChange"}
_CONTEXT: Final = ("<environment_context>", "<user_instructions>", "# AGENTS.md instructions")
_TAGGED: Final = r"(?s)<([a-z]+_[a-z_]+|skill)[ >].*</\1>\s*"
_CWD: Final = r"<cwd>([^<]+)</cwd>|Current working directory: ([^\n]+)"
_RUNS: Final = r"\btools\.(exec_command|shell)"
_SCRIPT_DENIED: Final = r"(?s)\AScript failed.*(blocked by PreToolUse hook|rejected by user)"
_NOT_RUN: Final = ("failed in sandbox", "error: ", "execution error", "failed to parse", "aborted")


class Codex(Host):
    name = "codex"
    title = "Codex"
    program = "codex"
    home = ".codex"
    home_variable = "CODEX_HOME"
    user_file = "hooks.json"
    project_file = ".codex/hooks.json"
    events = {
        "SessionStart": session.SessionStarted,
        "UserPromptSubmit": session.Prompt,
        "PreToolUse": session.ToolRequested,
        "PostToolUse": session.ToolFinished,
        "SubagentStart": session.SubagentStarted,
        "SubagentStop": session.SubagentStopped,
        "Stop": session.Reply,
        "SessionEnd": session.SessionEnded,
    }
    runs_both = True
    always_sandboxed = True
    next_step = "Codex skips a new or changed hook until you trust it: open /hooks in Codex."
    agent_variable = "CODEX_THREAD_ID"
    transcript_folders = ("sessions", "archived_sessions")
    transcript_prefix = "rollout-"

    def handler(self, event: str, command: str) -> Fields:
        handler = super().handler(event, command)
        if event == "SessionEnd":
            handler["timeout"] = _LAST_HOOK_SECONDS
        return handler

    def lack_of_trust(self, path: str, hooks: list[InstalledHook], project: str) -> str | None:
        """Codex keeps a hash of each trusted hook. Only it can tell whether that still fits."""
        with suppress(SettingsError, ValueError, KeyError, TypeError):
            state = _read_config(self._user_config())["hooks"]["state"]
            by_place = {os.path.realpath(key): entry for key, entry in dict(state).items()}
            entries = [dict(by_place[_trust_key(path, hook)]) for hook in hooks]
            if all(entry.get("trusted_hash") and entry.get("enabled", True) for entry in entries):
                return None
        return f"Codex skips the hooks in {path} until you trust them. Open /hooks in Codex."

    def writable_folders(self, project: str | None) -> list[str]:
        return _roots_in(self._project_config(project) or self._user_config()) or []

    def open_sandbox(self, project: str, folder: str, hooks: FileChange) -> list[FileChange]:
        """Name the ledger, which lies in git's read-only folder, as a writable root.

        The user's settings are the only ones that every worktree reads. A project's own list
        replaces the user's, so where there is one, the folder joins that too.
        """
        paths = (self._user_config(), self._project_config(project))
        return [_add_root(path, folder) for path in paths if path]

    def close_sandbox(
        self, project: str, folders: list[str], hooks: FileChange
    ) -> list[FileChange]:
        changes = [_remove_roots(self._user_config(), folders, keep_list=False)]
        if path := self._project_config(project):
            changes.append(_remove_roots(path, folders, keep_list=True))
        return changes

    def _user_config(self) -> str:
        return os.path.join(self.user_folder(), "config.toml")

    def _project_config(self, project: str | None) -> str | None:
        """The project's settings, if they have a list of writable roots."""
        if project is None:
            return None
        path = os.path.join(project, self.home, "config.toml")
        is_users = os.path.realpath(path) == os.path.realpath(self._user_config())
        return None if is_users or _roots_in(path) is None else path

    def read_poll(self, tool: str | None, given: object, output: object) -> TaskEnding | None:
        if tool != "write_stdin" or not isinstance(output, str):
            return None
        return polled_ending(given, read_codex_shell(output), "session_id")

    def locate_call(self, message: HookMessage) -> None:
        """Not every version gives a `workdir` as the payload's `cwd`. The transcript has it."""
        data = message.data
        call_id = data.get("call_id")
        if data.get("kind") != "shell" or not call_id or call_id.startswith(_SCRIPTED):
            return
        for record in last_records_with(message.transcript, call_id, is_recent=True):
            if given := unpacked(object_in(record, "payload").get("arguments")):
                name = os.path.basename(os.path.normpath(folder_named(given)))
                if name != os.path.basename(data["cwd"] or ""):
                    data["cwd"] = folder_of(given, data["cwd"])
                return

    def complete_result(self, message: HookMessage) -> None:
        """The payload has no exit code, but the transcript mostly has by then."""
        data = message.data
        if data["outcome"] != "unknown" or not data["call_id"]:
            return
        if result := self._find_result(message.transcript, data["call_id"], data["tool"]):
            result.printed = data["output_tail"] or result.printed
            message.kind, message.data = self.result_event(data, result)

    def late_events(self, message: HookMessage, memory: Memory) -> list[Observation]:
        """No hook tells of a denied call, a failed patch or a command that was left running."""
        if message.kind not in _TURN_ENDS:
            return []
        found = []
        for call in memory.calls:
            if call.is_settled or call.agent_id != message.data["agent_id"]:
                continue
            result = self._find_result(message.transcript, call.id, call.tool)
            call.is_settled = not (result and result.background)
            if result and result.outcome != "unknown":
                found.append(self._late_result(message, call, result))
        return found

    def _late_result(
        self, message: HookMessage, call: RememberedCall, result: ToolResult
    ) -> Observation:
        data = message.shared_fields() | {"late": True, "event": None}
        if not call.is_open:
            ending = TaskEnding(call.id, None, result.outcome, result.exit_code, result.printed)
            id = message.id_of("end", call.id)
            return message.observation(session.TaskEnded, data | ending_fields(ending), id, call.at)
        call.is_open = False
        data |= {"tool": call.tool, "call_id": call.id, "output": result.printed or None}
        kind, data = self.result_event(data | self.read_call(call.tool, None), result)
        id = message.id_of_result(call.id, result.outcome)
        return message.observation(kind, data, id, call.at)

    def _find_result(
        self, transcript: str | None, call_id: str, tool: str | None
    ) -> ToolResult | None:
        """How a call ended, if the transcript says so yet."""
        result = None
        for record in last_records_with(transcript, call_id):
            payload = object_in(record, "payload")
            item = object_in(payload, "item")
            if item.get("id") == call_id and item.get("status") == "declined":
                return ToolResult("denied")
            if item.get("id") == call_id and item.get("type") == "CommandExecution":
                return exited(item.get("exit_code"), first_text(item, "aggregated_output"))
            if payload.get("call_id") != call_id:
                continue
            output = payload.get("output")
            if not isinstance(output, str):
                break  # This is the call itself, so nothing before it is about it.
            if is_denial(output):
                return ToolResult("denied", printed=output)
            result = self.read_result("exec_command" if tool == "Bash" else tool, output, None)
        return result


def _trust_key(path: str, hook: InstalledHook) -> str:
    event = re.sub(r"(?<!^)(?=[A-Z])", "_", hook.event).lower()
    return f"{os.path.realpath(path)}:{event}:{hook.path[2]}:{hook.path[-1]}"


def _read_config(path: str) -> Record:
    import tomllib

    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} is not valid TOML ({error})") from None


def _roots_in(path: str) -> list[str] | None:
    """The writable roots in a `config.toml`. None if it has no such list."""
    table = _read_config(path).get(_SANDBOX, {})
    if isinstance(table, dict) and _ROOTS not in table:
        return None
    try:
        return msgspec.convert(table[_ROOTS], list[str])
    except (TypeError, ValueError):
        raise SettingsError(f"in {path}, {_SANDBOX}.{_ROOTS} is not a list of folders") from None


def _add_root(path: str, folder: str) -> FileChange:
    import tomlkit

    before = read_text(path)
    if folder in (_roots_in(path) or ()):
        return FileChange(path, before, before)
    document = tomlkit.parse(before)
    document.setdefault(_SANDBOX, {}).setdefault(_ROOTS, []).append(folder)
    after = document.as_string()
    if "\r\n" in before:
        after = after.replace("\r\n", "\n").replace("\n", "\r\n")
    return FileChange(path, before, after)


def _remove_roots(path: str, folders: list[str], *, keep_list: bool) -> FileChange:
    import tomlkit

    before = read_text(path)
    listed = [root for root in _roots_in(path) or () if root in folders]
    if not listed:
        return FileChange(path, before, before)
    document: Any = tomlkit.parse(before)
    roots = document[_SANDBOX][_ROOTS]
    for root in listed:
        roots.remove(root)
    if not keep_list and not roots and "#" not in roots.as_string():
        del document[_SANDBOX][_ROOTS]
    return FileChange(path, before, re.sub(_EMPTY_SANDBOX, "", document.as_string()))


class CodexReader(TranscriptReader):
    """Reads `sessions/YYYY/MM/DD/rollout-TIME-THREAD.jsonl`, one file for each agent.

    A file tells most things twice: as the model saw them (`response_item`), and as the user did
    (`event_msg`). All versions have the first. The second has the exit codes, and in code mode the
    calls that the model's JavaScript made. The oldest files hold bare items, with no times.
    """

    def __init__(self, host: Host, transcript: Transcript) -> None:
        super().__init__(host, transcript)
        self._own_from = 0  # A subagent's file may start with a copy of its parent's.
        self._origin = ""  # The thread that a fork's history began in.
        self._forked_from: str | None = None
        self._turn: str | None = None
        self._said_in_turn = 0
        self._prompted_by: str | None = None
        self._has_usage_records = False
        self._total = TokenCounts()
        self._scripts: dict[str, Record] = {}  # Calls of `exec` in which no tool has run yet.
        self._ended: set[str] = set()
        self._running: set[str] = set()

    @staticmethod
    def recognize(record: Record, transcript: Transcript) -> bool:
        kind = record.get("type")
        payload = object_in(record, "payload")
        if _is_meta(record) and not transcript.session:
            meta = payload or record
            thread = text_in(meta, "id") or _thread_in(transcript.path)
            spawn = object_in(object_in(object_in(meta, "source"), "subagent"), "thread_spawn")
            parent = text_in(meta, "parent_thread_id") or text_in(spawn, "parent_thread_id")
            transcript.session = text_in(meta, "session_id") or parent or thread
            transcript.agent_id = thread if thread != transcript.session else None
            transcript.cwd = text_in(meta, "cwd")
            transcript.is_fork = "forked_from_id" in meta
        elif kind in ("response_item", "turn_context") or (
            transcript.session and kind == "message"
        ):
            transcript.session = transcript.session or _thread_in(transcript.path)
            found = re.search(_CWD, content_in(payload or record, "content"))
            in_context = (found[1] or found[2]) if found else None
            transcript.cwd = text_in(payload, "cwd") or in_context
        else:
            return False
        transcript.started = transcript.started or text_in(record, "timestamp")
        return True

    def read(self, record: Record) -> None:
        kind = record.get("type")
        payload = object_in(record, "payload")
        self.at = record.get("timestamp", self.at)
        # A call's id is all that a fork's copy is sure to share with the original.
        call_id = text_in(payload or record, "call_id") or text_in(object_in(payload, "item"), "id")
        self.key = "" if call_id and is_random(call_id) else self.key_for(None)
        self._has_usage_records |= kind == "token_usage_record"
        if _is_meta(record):
            self._read_meta(payload or record)
        elif count_in(record, "ordinal") < self._own_from:
            self._total = _tokens_in(object_in(object_in(payload, "info"), "total_token_usage"))
        elif kind == "turn_context":
            self._enter_turn(payload)
            self.context["cwd"] = text_in(payload, "cwd") or self.context["cwd"]
            self.context["model"] = text_in(payload, "model")
        elif kind == "token_usage_record":
            id = text_in(payload, "response_id")
            self.add_usage(self.key_for(id), _tokens_in(payload["usage"]), id)
        elif kind == "event_msg":
            self._read_event(payload)
        elif "record_type" not in record:
            self._read_item(payload if kind == "response_item" else record)

    def _read_meta(self, meta: Record) -> None:
        if not self._origin:
            self._own_from = count_in(meta, "subagent_history_start_ordinal")
            self.context["branch"] = text_in(object_in(meta, "git"), "branch")
            self.context["agent_type"] = text_in(meta, "agent_role")
            self.add_start()
        self._origin = text_in(meta, "id") or self.session
        self._forked_from = text_in(meta, "forked_from_id")

    def _enter_turn(self, payload: Record) -> None:
        if (turn := text_in(payload, "turn_id")) and turn != self._turn:
            self._turn = turn
            self._said_in_turn = 0

    def _key_of(self, message: Record) -> str:
        self._said_in_turn += 1
        in_turn = self._turn and f"{self._turn} {self._said_in_turn}"
        return self.key_for(text_in(message, "id") or in_turn)

    def _read_event(self, event: Record) -> None:
        kind = event.get("type")
        item = object_in(event, "item")
        if kind == "task_started":
            self._enter_turn(event)
            self._prompted_by = None
        elif kind == "task_complete":
            self.end_turn()
        elif kind == "user_message":
            self._add_typed("event", event, content_in(event, "message"))
        elif kind == "token_count" and not self._has_usage_records:
            self._count_running(object_in(event, "info"))
        elif kind in _ENDED:
            self._read_execution(_ENDED[kind], event["call_id"], event, None)
        elif item.get("type") in (*_ENDED.values(), "McpToolCall") and kind == "item_completed":
            self._read_execution(item["type"], item["id"], item, count_in(event, "started_at_ms"))

    def _count_running(self, info: Record) -> None:
        """Count the growth of the running total that older versions write after each request."""
        total = _tokens_in(object_in(info, "total_token_usage"))
        if any(total) and total != self._total:
            last = _tokens_in(object_in(info, "last_token_usage"))
            tokens = last if any(last) else total.since(self._total)
            # A fork repeats its parent's requests, under the same turn ids if it has any.
            turn = self._turn if self._turn and is_random(self._turn) else None
            key = f"{turn or self._forked_from or self._origin} {tuple(total)}"
            self.add_usage(key, tokens, former_key=f"{self._origin} {tuple(total)}")
            self._total = total

    def _read_item(self, item: Record) -> None:
        kind = item.get("type")
        if kind == "message":
            self._read_message(item, content_in(item, "content"))
        elif kind in _CALLS:
            self._prompted_by = None
            self._read_call(item.get("call_id") or item["id"], item)
        elif kind in _OUTPUTS:
            self._read_output(item["call_id"], item)
        elif kind == "web_search_call":
            id = self._key_of(item)
            self.add_request(id, "web_search", item.get("action"))
            self.add_result(id, None)
        elif kind not in _IGNORED:
            raise UnknownRecordError(kind)

    def _read_message(self, item: Record, text: str) -> None:
        if item.get("role") == "assistant":
            self._prompted_by = None
            self.add_reply(self._key_of(item), text)
            if item.get("phase") == "commentary":
                self.continue_turn()
        elif item.get("role") == "user" and not text.lstrip().startswith(_CONTEXT):
            about = object_in(item, "internal_chat_message_metadata_passthrough")
            kinds = about.get("content_item_kinds") or ["unknown"]
            is_typed = any(kind.startswith("user.") for kind in kinds)
            if is_typed or (set(kinds) == {"unknown"} and not re.fullmatch(_TAGGED, text)):
                self._add_typed("item", item, text)
            else:
                self.add_prompt(self._key_of(item), text, is_notice=True)

    def _add_typed(self, view: str, message: Record, text: str) -> None:
        """Add a person's prompt from whichever of the two views tells it first."""
        if self._prompted_by in (None, view):
            self._prompted_by = view
            self.add_prompt(self._key_of(message), text)

    def _read_call(self, call_id: str, item: Record) -> None:
        tool = text_in(item, "name") or "local_shell"
        given = unpacked(item.get("arguments", item.get("input", item.get("action"))))
        arguments = given if isinstance(given, dict) else {}
        words = arguments.get("command")
        cwd = folder_of(arguments, self.context["cwd"])
        if tool == "exec" and item["type"] == "custom_tool_call":
            self.continue_turn()
            self._scripts[call_id] = item
        elif isinstance(words, list) and len(words) == 2 and words[0] == "apply_patch":
            self.add_request(call_id, "apply_patch", words[1], cwd=cwd)
        else:
            self.add_request(call_id, tool, given, cwd=cwd)

    def _read_output(self, call_id: str, item: Record) -> None:
        if call_id in self._ended:
            self._ended.remove(call_id)
            return
        if script := self._scripts.pop(call_id, None):  # Nothing else tells what it tried.
            self.add_request(call_id, "exec", script.get("input"))
        output, error = _output_in(item)
        known = ToolResult("unknown") if script and not error else None
        if script and re.search(_SCRIPT_DENIED, str(output)):
            known = ToolResult("denied")
        if self.add_result(call_id, output, error, known).background:
            self._running.add(call_id)

    def _read_execution(
        self, kind: str, call_id: str, item: Record, started_ms: int | None
    ) -> None:
        printed = text_in(item, "aggregated_output") or text_in(item, "stdout") or ""
        result = _result_in(kind, item, printed)
        if call_id in self._running:
            self._running.remove(call_id)
            ending = TaskEnding(call_id, None, result.outcome, result.exit_code, printed)
            self.add(session.TaskEnded, f"end {self.key} {call_id}", ending_fields(ending))
            return
        if call_id in self.open_calls:
            self._ended.add(call_id)
        else:
            self._drop_scripts_told_by(kind)
            ended_at = self.at
            if started_ms:
                self.at = datetime.fromtimestamp(started_ms / 1000, UTC).isoformat()
            self.add_request(
                call_id, *_call_in(kind, item), cwd=folder_of(item, self.context["cwd"])
            )
            self.at = ended_at
        self.add_result(call_id, item.get("result", printed), known=result)

    def _drop_scripts_told_by(self, kind: str) -> None:
        """Some versions record the patches of a script, and not its commands."""
        for call_id, script in list(self._scripts.items()):
            if kind == "CommandExecution" or not re.search(_RUNS, content_in(script, "input")):
                self._ended.add(call_id)
                del self._scripts[call_id]


def _thread_in(path: Path) -> str:
    return Path(path.name.removesuffix(".zst")).stem[-36:]


def _is_meta(record: Record) -> bool:
    is_oldest = {"id", "timestamp"} <= record.keys() <= {"id", "timestamp", "instructions", "git"}
    return is_oldest or record.get("type") == "session_meta"


def _call_in(kind: str, item: Record) -> tuple[str, object]:
    if kind == "CommandExecution":
        return "exec_command", {"cmd": item.get("command")}
    if kind == "McpToolCall":
        return f"mcp__{item.get('server')}__{item.get('tool')}", item.get("arguments")
    lines = ["*** Begin Patch"]
    for path, change in object_in(item, "changes").items():
        lines.append(f"*** {change['type'].title()} File: {path}")
        if moved := text_in(change, "move_path"):
            lines.append(f"*** Move to: {moved}")
        # Not line by line: a list of a large file's lines takes thirty times its size.
        if change["type"] == "add" and (content := content_in(change, "content")):
            lines.append("+" + content.removesuffix("\n").replace("\n", "\n+"))
        if diff := content_in(change, "unified_diff"):
            lines.append(diff.removesuffix("\n"))
    return "apply_patch", "\n".join([*lines, "*** End Patch"])


def _result_in(kind: str, item: Record, printed: str) -> ToolResult:
    if item.get("status") == "declined":
        return ToolResult("denied")
    if kind == "CommandExecution":
        return exited(item.get("exit_code"), printed)
    has_failed = item.get("status") == "failed" or item.get("success") is False
    return ToolResult("failed" if has_failed else "ok")


def _tokens_in(usage: Record) -> TokenCounts:
    read = count_in(usage, "cached_input_tokens")
    written = count_in(usage, "cache_write_input_tokens")
    fresh = max(count_in(usage, "input_tokens") - read - written, 0)
    return TokenCounts(fresh, read, written, count_in(usage, "output_tokens"))


def _output_in(item: Record) -> tuple[object, str | None]:
    """What the model was told of a call, and the error if the call never ran."""
    text = content_in(item, "output") or content_in(object_in(item, "output"), "content")
    output = unpacked(text)
    if isinstance(output, dict) and "exit_code" in object_in(output, "metadata"):
        output = {"exit_code": output["metadata"]["exit_code"], "output": output.get("output")}
    never_ran = is_denial(text) or text.startswith(_NOT_RUN)
    return output, text if never_ran else None


HOST = Codex()
READER = CodexReader
