"""Codex: `sessions/YYYY/MM/DD/rollout-TIME-THREAD.jsonl`, one file for each agent.

A file tells most things twice: as the model saw them (`response_item`), and as the user did
(`event_msg`). All versions have the first. The second has the exit codes, and in code mode the
calls that the model's JavaScript made. The oldest files hold bare items, with no times.
"""

import re
from datetime import UTC, datetime
from typing import Final

from ledger.vocabulary import session
from ledger.vocabulary.tool_results import Ending, Result
from loop_ledger.commands.record.hooks.payloads import ending_fields
from loop_ledger.commands.sources.transcripts.codex_items import (
    call_in,
    folder_in,
    output_in,
    result_in,
    tokens_in,
)
from loop_ledger.commands.sources.transcripts.reading import (
    Reader,
    Tokens,
    Transcript,
    UnknownRecordError,
    is_random,
)
from loop_ledger.commands.sources.transcripts.records import (
    Record,
    count_in,
    object_in,
    said_in,
    text_in,
    unpacked,
)

_IGNORED: Final = frozenset(
    """world_state compacted inter_agent_communication_metadata reasoning ghost_snapshot compaction
    additional_tools agent_message tool_search_call tool_search_output
    image_generation_call""".split()  # noqa: SIM905
)
_CALLS: Final = ("function_call", "custom_tool_call", "local_shell_call")
_OUTPUTS: Final = ("function_call_output", "custom_tool_call_output", "local_shell_call_output")
_ENDED: Final = {"exec_command_end": "CommandExecution", "patch_apply_end": "FileChange"}
_CONTEXT: Final = ("<environment_context>", "<user_instructions>", "# AGENTS.md instructions")
_TAGGED: Final = re.compile(r"<([a-z]+_[a-z_]+|skill)[ >].*</\1>\s*", re.DOTALL)
_CWD: Final = re.compile(r"<cwd>([^<]+)</cwd>|Current working directory: ([^\n]+)")


class CodexReader(Reader):
    HOST = "codex"

    def __init__(self, transcript: Transcript) -> None:
        super().__init__(transcript)
        self._own_from = 0  # A subagent's file may start with a copy of its parent's.
        self._origin = ""  # The thread that a fork's history began in.
        self._turn: str | None = None
        self._said_in_turn = 0
        self._prompted_by: str | None = None
        self._has_usage_records = False
        self._total = Tokens()
        self._scripts: dict[str, Record] = {}  # Calls of `exec` in which no tool has run yet.
        self._ended: set[str] = set()
        self._running: set[str] = set()

    @staticmethod
    def recognize(record: Record, transcript: Transcript) -> bool:
        kind, payload = record.get("type"), object_in(record, "payload")
        if _is_meta(record) and not transcript.session:
            meta = payload or record
            thread = text_in(meta, "id") or transcript.path.stem[-36:]
            spawn = object_in(object_in(object_in(meta, "source"), "subagent"), "thread_spawn")
            parent = text_in(meta, "parent_thread_id") or text_in(spawn, "parent_thread_id")
            transcript.session = text_in(meta, "session_id") or parent or thread
            transcript.agent_id = thread if thread != transcript.session else None
            transcript.cwd = text_in(meta, "cwd")
            transcript.is_fork = "forked_from_id" in meta
        elif kind in ("response_item", "turn_context") or (
            transcript.session and kind == "message"
        ):
            transcript.session = transcript.session or transcript.path.stem[-36:]
            found = _CWD.search(said_in(payload or record, "content"))
            transcript.cwd = text_in(payload, "cwd") or (found[1] or found[2] if found else None)
        else:
            return False
        transcript.started = transcript.started or text_in(record, "timestamp")
        return True

    def read(self, record: Record) -> None:
        kind, payload = record.get("type"), object_in(record, "payload")
        self.at = record.get("timestamp", self.at)
        # A call's id is all that a fork's copy is sure to share with the original.
        call_id = text_in(payload or record, "call_id") or text_in(object_in(payload, "item"), "id")
        self.key = "" if call_id and is_random(call_id) else self.unique(None)
        self._has_usage_records |= kind == "token_usage_record"
        if _is_meta(record):
            self._meta(payload or record)
        elif count_in(record, "ordinal") < self._own_from:
            self._total = tokens_in(object_in(object_in(payload, "info"), "total_token_usage"))
        elif kind == "turn_context":
            self._enter_turn(payload)
            self.context["cwd"] = text_in(payload, "cwd") or self.context["cwd"]
            self.context["model"] = text_in(payload, "model")
        elif kind == "token_usage_record":
            id = text_in(payload, "response_id")
            self.count(self.unique(id), tokens_in(payload["usage"]), id)
        elif kind == "event_msg":
            self._event(payload)
        elif "record_type" not in record:
            self._item(payload if kind == "response_item" else record)

    def _meta(self, meta: Record) -> None:
        if not self._origin:
            self._own_from = count_in(meta, "subagent_history_start_ordinal")
            self.context["branch"] = text_in(object_in(meta, "git"), "branch")
            self.context["agent_type"] = text_in(meta, "agent_role")
            self.start()
        self._origin = text_in(meta, "id") or self.session

    def _enter_turn(self, payload: Record) -> None:
        if (turn := text_in(payload, "turn_id")) and turn != self._turn:
            self._turn, self._said_in_turn = turn, 0

    def _key_of(self, message: Record) -> str:
        self._said_in_turn += 1
        in_turn = self._turn and f"{self._turn} {self._said_in_turn}"
        return self.unique(text_in(message, "id") or in_turn)

    def _event(self, event: Record) -> None:
        kind, item = event.get("type"), object_in(event, "item")
        if kind == "task_started":
            self._enter_turn(event)
            self._prompted_by = None
        elif kind == "task_complete":
            self.end_turn()
        elif kind == "user_message":
            self._typed("event", event, said_in(event, "message"))
        elif kind == "token_count" and not self._has_usage_records:
            self._count_running(object_in(event, "info"))
        elif kind in _ENDED:
            self._ran(_ENDED[kind], event["call_id"], event, None)
        elif item.get("type") in (*_ENDED.values(), "McpToolCall") and kind == "item_completed":
            self._ran(item["type"], item["id"], item, count_in(event, "started_at_ms"))

    def _count_running(self, info: Record) -> None:
        """Older versions repeat a running total, with the last request's part of it."""
        total = tokens_in(object_in(info, "total_token_usage"))
        if any(total) and total != self._total:
            last = tokens_in(object_in(info, "last_token_usage"))
            self.count(
                f"{self._origin} {tuple(total)}", last if any(last) else total.since(self._total)
            )
            self._total = total

    def _item(self, item: Record) -> None:
        kind = item.get("type")
        if kind == "message":
            self._message(item, said_in(item, "content"))
        elif kind in _CALLS:
            self._prompted_by = None
            self._call(item.get("call_id") or item["id"], item)
        elif kind in _OUTPUTS:
            self._output(item["call_id"], item)
        elif kind == "web_search_call":
            self.request(id := self._key_of(item), "web_search", item.get("action"))
            self.result(id, None)
        elif kind not in _IGNORED:
            raise UnknownRecordError(kind)

    def _message(self, item: Record, text: str) -> None:
        if item.get("role") == "assistant":
            self._prompted_by = None
            self.say(self._key_of(item), text)
            if item.get("phase") == "commentary":
                self.go_on()
        elif item.get("role") == "user" and not text.lstrip().startswith(_CONTEXT):
            about = object_in(item, "internal_chat_message_metadata_passthrough")
            kinds = about.get("content_item_kinds") or ["unknown"]
            is_typed = any(kind.startswith("user.") for kind in kinds)
            if is_typed or (set(kinds) == {"unknown"} and not _TAGGED.fullmatch(text)):
                self._typed("item", item, text)
            else:
                self.prompt(self._key_of(item), text, is_notice=True)

    def _typed(self, view: str, message: Record, text: str) -> None:
        if self._prompted_by in (None, view):
            self._prompted_by = view
            self.prompt(self._key_of(message), text)

    def _call(self, call_id: str, item: Record) -> None:
        tool = text_in(item, "name") or "local_shell"
        given = unpacked(item.get("arguments", item.get("input", item.get("action"))))
        arguments = given if isinstance(given, dict) else {}
        words, cwd = arguments.get("command"), folder_in(arguments, self.context["cwd"])
        if tool == "exec" and item["type"] == "custom_tool_call":
            self.go_on()
            self._scripts[call_id] = item
        elif isinstance(words, list) and len(words) == 2 and words[0] == "apply_patch":
            self.request(call_id, "apply_patch", words[1], cwd=cwd)
        else:
            self.request(call_id, tool, given, cwd=cwd)

    def _output(self, call_id: str, item: Record) -> None:
        if call_id in self._ended:
            self._ended.remove(call_id)
            return
        if script := self._scripts.pop(call_id, None):  # Nothing else tells what it tried.
            self.request(call_id, "exec", script.get("input"))
        output, error = output_in(item)
        known = Result("unknown") if script and not error else None
        if self.result(call_id, output, error, known).background:
            self._running.add(call_id)

    def _ran(self, kind: str, call_id: str, item: Record, started_ms: int | None) -> None:
        printed = text_in(item, "aggregated_output") or text_in(item, "stdout") or ""
        result = result_in(kind, item, printed)
        if call_id in self._running:
            self._running.remove(call_id)
            ending = Ending(call_id, None, result.outcome, result.exit_code, printed)
            self.tell(session.TaskEnded, f"end {self.key} {call_id}", ending_fields(ending))
            return
        if call_id in self.open_calls:
            self._ended.add(call_id)
        else:
            self._ended.update(self._scripts)
            self._scripts.clear()
            ended_at = self.at
            if started_ms:
                self.at = datetime.fromtimestamp(started_ms / 1000, UTC).isoformat()
            self.request(call_id, *call_in(kind, item), cwd=folder_in(item, self.context["cwd"]))
            self.at = ended_at
        self.result(call_id, item.get("result", printed), known=result)


def _is_meta(record: Record) -> bool:
    is_oldest = {"id", "timestamp"} <= record.keys() <= {"id", "timestamp", "instructions", "git"}
    return is_oldest or record.get("type") == "session_meta"
