"""Copilot: `session-state/SESSION/events.jsonl`, with its subagents in the same file."""

from typing import Final

from ledger.vocabulary import session
from ledger.vocabulary.tool_results import Result, exited, read_result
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
    said_in,
    text_in,
    unpacked,
)

# These repeat the conversation, or are the host's own housekeeping.
_IGNORED: Final = frozenset(
    """abort hook.start hook.end system.message assistant.turn_start assistant.turn_end
    assistant.reasoning assistant.intent skill.invoked skill.context_delivered_ref
    subagent.configured subagent.selected subagent.deselected subagent.completed subagent.failed
    permission.requested permission.completed tool.user_requested session.info session.warning
    session.error session.model_change session.mode_changed session.plan_changed session.truncation
    session.compaction_start session.compaction_complete session.task_complete
    session.usage_checkpoint session.auto_mode_resolved session.workspace_file_changed""".split()  # noqa: SIM905
)


class CopilotReader(Reader):
    HOST = "copilot"

    def __init__(self, transcript: Transcript) -> None:
        super().__init__(transcript)
        self._has_usage_records = False
        self._totals: dict[str, Tokens] = {}

    @staticmethod
    def recognize(record: Record, transcript: Transcript) -> bool:
        kind, data = record.get("type"), object_in(record, "data")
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
        kind, data = record.get("type"), object_in(record, "data")
        if kind in _IGNORED:
            return
        self.at = record.get("timestamp")
        # Older versions name a subagent only by the call that started it.
        self.context["agent_id"] = text_in(record, "agentId") or text_in(data, "parentToolCallId")
        self.context["model"] = text_in(data, "model") or self.context.get("model")
        self.key = key = self.unique(text_in(record, "id"))
        if kind in ("session.start", "session.resume", "session.context_changed"):
            place = object_in(data, "context") or data
            self.context["cwd"] = text_in(place, "cwd") or self.context["cwd"]
            self.context["branch"] = text_in(place, "branch")
            self.start()
        elif kind == "subagent.started":
            agent = self.context["agent_id"] or text_in(data, "toolCallId")
            named = {"agent_id": agent, "agent_type": text_in(data, "agentName")}
            self.tell(session.SubagentStarted, f"start {key}", named)
        elif kind in ("user.message", "system.notification"):
            is_typed = kind == "user.message" and data.get("source") in (None, "user")
            self.prompt(key, said_in(data, "content"), is_notice=not is_typed)
        elif kind == "assistant.message":
            self.say(key, said_in(data, "content"))
            if data.get("toolRequests"):
                self.go_on()
            self.end_turn()
        elif kind == "tool.execution_start":
            given = unpacked(data.get("arguments"))
            self.request(data["toolCallId"], text_in(data, "toolName"), given)
        elif kind == "tool.execution_complete":
            self._complete(data["toolCallId"], data)
        elif kind == "session.usage_record":
            self._has_usage_records = True
            usage = object_in(data, "usage")
            self.context["model"] = text_in(usage, "model")
            self.count(key, _tokens(usage), text_in(usage, "apiCallId"))
        elif kind == "session.shutdown":
            self._shut_down(key, data)
        else:
            raise UnknownRecordError(kind)

    def _complete(self, call_id: str, data: Record) -> None:
        failure = object_in(data, "error")
        error = text_in(failure, "message") or text_in(data, "error")
        if data.get("success") is False:
            error = error or "failure"
        output = {"textResultForLlm": said_in(object_in(data, "result"), "content")}
        code = object_in(data, "shellExecution").get("exitCode")
        known = None
        if failure.get("code") in ("denied", "rejected"):
            known = Result("denied")
        elif code is not None:
            known = exited(code, read_result(self.HOST, "bash", output).printed)
        self.result(call_id, output, error, known)

    def _shut_down(self, key: str, data: Record) -> None:
        """Older versions count tokens only here, as a running total for each model."""
        metrics = {} if self._has_usage_records else object_in(data, "modelMetrics")
        for model in metrics:
            total = _tokens(object_in(object_in(metrics, model), "usage"))
            before = self._totals.get(model, Tokens())
            has_restarted = total.output_tokens < before.output_tokens
            self.context["model"], self._totals[model] = model, total
            self.count(f"{key} {model}", total if has_restarted else total.since(before))
        self.tell(session.SessionEnded, f"end {key}", {"cause": text_in(data, "shutdownType")})


def _tokens(usage: Record) -> Tokens:
    read, written = count_in(usage, "cacheReadTokens"), count_in(usage, "cacheWriteTokens")
    fresh = max(count_in(usage, "inputTokens") - read - written, 0)
    return Tokens(fresh, read, written, count_in(usage, "outputTokens"))
