"""Claude Code: `projects/FOLDER/SESSION.jsonl`, and `SESSION/subagents/agent-ID.jsonl`."""

import re
from typing import Final

from ledger.vocabulary.common import SkillCall
from ledger.vocabulary.tool_calls import SHELL_TOOLS
from ledger.vocabulary.tool_results import Result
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

# These repeat the conversation, or are the host's own housekeeping.
_IGNORED: Final = frozenset(
    """system summary progress api-request api-request-blob api-request-shape api-request-route
    call-started cost-state queue-operation last-prompt tools-used mode permission-mode atis-latch
    file-history-snapshot file-history-delta attribution-snapshot custom-title ai-title tag pr-link
    agent-name agent-color agent-setting worktree-state relocated bridge-session frame-link
    content-replacement""".split()  # noqa: SIM905
)
_FROM_THE_HOST: Final = (
    *("<local-command-", "<bash-stdout>", "<bash-stderr>", "[Request interrupted"),
    *("Stop hook feedback:", "<teammate-message"),
)
_BUILT_IN: Final = frozenset(
    """add-dir agents clear compact config context cost doctor effort exit export help hooks ide
    login logout mcp memory model permissions plugin rename resume rewind status usage""".split()  # noqa: SIM905
)
_TYPED: Final = re.compile(r"<command-name>/?([^<\s]{1,200})</command-name>")
_BACKGROUND: Final = re.compile(r"Command .{0,80}background.{0,20}ID: ([\w-]+)")
_UUID: Final = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class ClaudeCodeReader(Reader):
    HOST = "claude-code"

    _started: tuple[object, ...] = ()

    @staticmethod
    def recognize(record: Record, transcript: Transcript) -> bool:
        transcript.started = transcript.started or text_in(record, "timestamp")
        named = text_in(record, "sessionId")
        if not named or record.get("type") not in ("user", "assistant") or "message" not in record:
            return False
        transcript.agent_id, transcript.cwd = text_in(record, "agentId"), text_in(record, "cwd")
        # Older versions resume into a new file, which starts with the old session's records.
        stem = transcript.path.stem
        is_resumed = bool(_UUID.fullmatch(stem)) and stem != named and not transcript.agent_id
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
        self._place(record)
        self.key = key = self.unique(text_in(record, "uuid"))
        if kind == "assistant":
            self._answer(key, record, record["message"])
        elif kind == "attachment":  # Typed while the agent was at work.
            is_typed = attachment.get("commandMode", "prompt") == "prompt"
            self.prompt(key, said_in(attachment, "prompt"), is_notice=not is_typed)
        else:
            self._user(key, record, record["message"])

    def _place(self, record: Record) -> None:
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
            self.start()
        self.at = record.get("timestamp")

    def _answer(self, key: str, record: Record, message: Record) -> None:
        text = said_in(message, "content")
        if message.get("model") == "<synthetic>" or record.get("isApiErrorMessage"):
            self.prompt(key, text, is_notice=True)
            return
        self.context["model"] = text_in(message, "model")
        if text:
            self.say(key, text)
        for block in objects_in(message, "content"):
            if block.get("type") == "tool_use":
                self.request(block["id"], text_in(block, "name"), block.get("input"))
        if message.get("stop_reason") == "tool_use":
            self.go_on()
        usage, id = object_in(message, "usage"), text_in(message, "id")
        tokens = Tokens(
            count_in(usage, "input_tokens"),
            count_in(usage, "cache_read_input_tokens"),
            count_in(usage, "cache_creation_input_tokens"),
            count_in(usage, "output_tokens"),
        )
        self.count(self.unique(id), tokens, id)

    def _user(self, key: str, record: Record, message: Record) -> None:
        blocks = objects_in(message, "content")
        if results := [block for block in blocks if block.get("type") == "tool_result"]:
            for block in results:
                self._result(block, record if len(results) == 1 else {})
            return
        text = said_in(message, "content")
        is_hosts = text.startswith(_FROM_THE_HOST) or bool(record.get("isCompactSummary"))
        if record.get("isMeta") and not text.startswith(("Stop hook", "<task-notification>")):
            return  # Such as a skill's text, which hooks do not see either.
        if text.startswith("<command-") and (typed := _TYPED.search(text)):
            given = text.partition("<command-args>")[2].rpartition("</command-args>")[0]
            text = f"/{typed[1]} {given}".rstrip()
            self.prompt(key, text)
            if typed[1] not in _BUILT_IN:
                call = {"skill": typed[1], "typed": True, "input": given or None, "text": text}
                self.tell(SkillCall, f"skill {key}", call)
        else:
            is_hosts = is_hosts or record.get("turnOrigin") == "task_notification"
            self.prompt(key, text, is_notice=is_hosts)

    def _result(self, block: Record, record: Record) -> None:
        call_id, text = block["tool_use_id"], said_in(block, "content")
        if block.get("is_error"):
            denied = Result("denied") if record.get("toolDenialKind") else None
            self.result(call_id, None, text or "error", denied)
            return
        output = record.get("toolUseResult")
        if (
            not isinstance(output, dict)
            and self.open_calls.get(call_id, {}).get("tool") in SHELL_TOOLS
        ):
            # A subagent's records have only what the model was told.
            started = _BACKGROUND.match(text)
            output = {"stdout": text} | ({"backgroundTaskId": started[1]} if started else {})
        self.result(call_id, text if output is None else output)
