"""What the readers of all hosts' transcripts share: records go in, and events come out."""

import re
from abc import ABC, abstractmethod
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec

from ledger.vocabulary import session
from ledger.vocabulary.base import Payload
from loop_ledger.commands.record.hosts.host import Host, argument, ending_fields, folder_of
from loop_ledger.commands.record.hosts.messages import Fields
from loop_ledger.commands.record.hosts.records import Record
from loop_ledger.commands.record.observations import stream_named
from loop_ledger.projections.host_formats import ToolResult, failure_in


class Transcript(msgspec.Struct):
    """A file, and what its first lines say of it."""

    host: str
    path: Path
    session: str = ""
    agent_id: str | None = None  # For a subagent's own file.
    cwd: str | None = None
    cwd_digest: str | None = None  # SHA-256 of the folder's path, if the host keeps only that.
    started: str | None = None  # In the host's spelling.
    is_fork: bool = False

    @property
    def stream(self) -> str:
        return stream_named(session.STREAM_PREFIX + self.session)


class TranscriptEvent(msgspec.Struct):
    """An event, not yet masked or cut. `key` is the same wherever a host copies its record to."""

    kind: type[Payload]
    key: str
    session: str
    at: object
    line: int
    data: Fields
    former_key: str | None = None  # An earlier release may have recorded it under this one.


class TokenCounts(NamedTuple):
    input_tokens: int = 0  # Without the cache.
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0

    def since(self, before: "TokenCounts") -> "TokenCounts":
        return TokenCounts(*(max(now - then, 0) for now, then in zip(self, before, strict=True)))


class UnknownRecordError(Exception):
    """A record is of a type that its reader does not know. The argument is that type."""


def digest_of_folder(folder: str) -> str:
    return sha256(folder.encode(errors="replace")).hexdigest()


def is_random(id: str) -> bool:
    """Whether an id was drawn at random. Another, such as `call_1`, may be a mere count."""
    return re.search(r"[0-9A-Za-z]{20}|[0-9a-f]{12}", id) is not None


class TranscriptReader(ABC):
    """Reads one file into `events`. A subclass keeps `at`, `key` and `context` up to date."""

    def __init__(self, host: Host, transcript: Transcript) -> None:
        self.host = host
        self.transcript = transcript
        self.events: list[TranscriptEvent] = []
        self.session = transcript.session
        self.line = 0
        self.key = ""  # Of the record at hand. Some providers number calls afresh in each turn.
        self.at: object = transcript.started
        self.context: Fields = {  # Every event gets these.
            "host": host.name,
            "cwd": transcript.cwd,
            "agent_id": transcript.agent_id,
        }
        self.open_calls: dict[str, Fields] = {}
        self._counted: dict[str, TokenCounts] = {}
        self._held_reply: TranscriptEvent | None = None

    @staticmethod
    @abstractmethod
    def recognize(record: Record, transcript: Transcript) -> bool:
        """Whether the record is this host's. If so, fill in what it says of `transcript`."""

    @staticmethod
    def may_be_document(folder: str, name: str) -> bool:
        """Whether a file that is not JSON Lines may be a transcript of this host."""
        return False

    @staticmethod
    def document_header(path: Path) -> Record | None:
        """The record by which to recognize a transcript that is one JSON document."""
        return None

    @abstractmethod
    def read(self, record: Record) -> None:
        """Add the events of the next record."""

    def key_for(self, id: str | None) -> str:
        """Make a key from the host's id for a record, or else from its line."""
        if id and is_random(id):
            return id
        if id:
            return f"{self.session}/{self.context['agent_id']}/{id}"
        return f"{self.session}/{self.transcript.agent_id}/line {self.line}"

    def add(self, kind: type[Payload], key: str, data: Fields) -> None:
        data = self.context | data
        self.events.append(TranscriptEvent(kind, key, self.session, self.at, self.line, data))

    def add_start(self) -> None:
        if agent := self.context["agent_id"]:
            self.add(session.SubagentStarted, f"start {self.session} {agent}", {})
        else:
            # A fork's earlier calls lie in another stream, and its claims may rest on those.
            cause = "fork" if self.transcript.is_fork else None
            self.add(session.SessionStarted, f"start {self.session}", {"cause": cause})

    def add_prompt(self, key: str, text: str, *, is_notice: bool = False) -> None:
        self.end_turn()
        kind, data = self.host.prompt_event(self.context | {"text": text})
        if is_notice and kind is not session.TaskEnded:
            self.add(session.Notice, f"prompt {key}", {"text": text})
        else:
            self.add(kind, f"prompt {key}", data)

    def add_reply(self, key: str, text: str) -> None:
        """Hold a reply until `continue_turn` or `end_turn` says whether it was the turn's last."""
        self.continue_turn()
        if text.strip():
            self.add(session.Reply, f"reply {key}", {"text": text})
            self._held_reply = self.events.pop()

    def continue_turn(self) -> None:
        if reply := self._held_reply:
            reply.data["interim"] = True
            self.events.append(reply)
            self._held_reply = None

    def end_turn(self) -> None:
        if reply := self._held_reply:
            if reply.data["agent_id"]:
                reply.kind = session.SubagentStopped
            self.events.append(reply)
            self._held_reply = None

    def add_usage(
        self,
        key: str,
        tokens: TokenCounts,
        request_id: str | None = None,
        *,
        model: str | None = None,
        former_key: str | None = None,
    ) -> None:
        """Add only the growth, since a host may write a request's tokens again as they grow."""
        before = self._counted.get(key)
        growth = tokens.since(before or TokenCounts())
        if any(growth):
            self._counted[key] = TokenCounts(*map(max, tokens, before or tokens))
            key = f"usage {key} {sum(tokens)}" if before else f"usage {key}"
            about = {"request_id": request_id, "model": model or self.context.get("model")}
            self.add(session.Usage, key, about | growth._asdict())
            self.events[-1].former_key = former_key and f"usage {former_key}"

    def add_request(self, call_id: str, tool: str | None, given: object, **more: object) -> None:
        self.continue_turn()
        call: Fields = {"tool": tool, "call_id": call_id, "input": given}
        call |= self.host.read_call(tool, given)
        if call["kind"] == "shell":
            call["cwd"] = folder_of(given, self.context["cwd"])
        call |= more
        self.open_calls[call_id] = call
        key = f"request {self.key} {call_id}"
        if self.host.is_subagent_tool(tool):
            agent_type = argument(given, "agent_name")
            self.add(session.SubagentStarted, key, call | {"agent_type": agent_type})
        else:
            self.add(session.ToolRequested, key, call)

    def add_result(
        self,
        call_id: str,
        output: object,
        error: str | None = None,
        known: ToolResult | None = None,
    ) -> ToolResult:
        """Add a call's result. `known` is for a host that says more of it than `output` does."""
        call = self.open_calls.pop(call_id, None) or {"tool": None, "call_id": call_id}
        result = known or self.host.read_result(call["tool"], output, error)
        data = call | {"output": output, "reason": error or failure_in(output)}
        kind, data = self.host.result_event(data, result)
        self.add(kind, f"result {self.key} {call_id}", data)
        if ending := self.host.read_poll(call["tool"], call.get("input"), output):
            self.add(session.TaskEnded, f"end {self.key} {call_id}", ending_fields(ending))
        return result
