"""What the readers of all hosts share: they are fed records, and tell events in one shape."""

import re
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import msgspec

from ledger.vocabulary import session
from ledger.vocabulary.base import Payload
from ledger.vocabulary.tool_results import (
    Result,
    call_fields,
    ending_in_poll,
    failure_in,
    read_result,
)
from loop_ledger.commands.record.hooks.observations import stream_named
from loop_ledger.commands.record.hooks.payloads import (
    SUBAGENT_TOOL,
    ending_fields,
    read_prompt,
    result_of,
)
from loop_ledger.commands.sources.transcripts.records import Record

Fields = dict[str, Any]
# An id with such a stretch was drawn at random. Another, such as `call_1`, may be a mere count.
is_random = re.compile(r"[0-9A-Za-z]{20}|[0-9a-f]{12}").search


class Transcript(msgspec.Struct):
    """A file, and what its first lines say of it."""

    host: str
    path: Path
    session: str = ""
    agent_id: str | None = None  # For a subagent's own file.
    cwd: str | None = None
    started: str | None = None  # In the host's spelling.
    project_hash: str | None = None  # All that Gemini says of its folder.
    is_fork: bool = False

    @property
    def stream(self) -> str:
        return stream_named(session.STREAM_PREFIX + self.session)


class Told(msgspec.Struct):
    """An event, not yet cleaned. `key` is the same wherever a host copies its record to."""

    kind: type[Payload]
    key: str
    session: str
    at: object
    line: int
    data: Fields


class Tokens(NamedTuple):
    input_tokens: int = 0  # Without the cache.
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0

    def since(self, before: "Tokens") -> "Tokens":
        return Tokens(*(max(now - then, 0) for now, then in zip(self, before, strict=True)))


class UnknownRecordError(Exception):
    """Its argument is the record's type."""


class Reader(ABC):
    """One file's reader. A host's subclass keeps `at`, `key` and `context` up to date."""

    HOST: ClassVar[str]

    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript
        self.told: list[Told] = []
        self.session = transcript.session
        self.line = 0
        self.key = ""  # Of the record at hand. Some providers number calls afresh in each turn.
        self.at: object = transcript.started
        self.context: Fields = {
            "host": self.HOST,
            "cwd": transcript.cwd,
            "agent_id": transcript.agent_id,
        }
        self.open_calls: dict[str, Fields] = {}
        self._counted: dict[str, Tokens] = {}
        self._said: Told | None = None

    @staticmethod
    @abstractmethod
    def recognize(record: Record, transcript: Transcript) -> bool:
        """Whether the record is this host's. If so, note what it says of the whole file."""

    @abstractmethod
    def read(self, record: Record) -> None: ...

    def unique(self, id: str | None) -> str:
        """A key from the host's id for a record, or else from its line."""
        if id and is_random(id):
            return id
        if id:
            return f"{self.session}/{self.context['agent_id']}/{id}"
        return f"{self.session}/{self.transcript.agent_id}/line {self.line}"

    def tell(self, kind: type[Payload], key: str, data: Fields) -> None:
        self.told.append(Told(kind, key, self.session, self.at, self.line, self.context | data))

    def start(self) -> None:
        if agent := self.context["agent_id"]:
            self.tell(session.SubagentStarted, f"start {self.session} {agent}", {})
        else:
            # A fork's earlier calls lie in another stream, and its claims may rest on those.
            cause = "fork" if self.transcript.is_fork else None
            self.tell(session.SessionStarted, f"start {self.session}", {"cause": cause})

    def prompt(self, key: str, text: str, *, is_notice: bool = False) -> None:
        self.end_turn()
        kind, data = read_prompt(self.context | {"text": text})
        if is_notice and kind is not session.TaskEnded:
            kind, data = session.Notice, {"text": text}
        self.tell(kind, f"prompt {key}", data)

    def say(self, key: str, text: str) -> None:
        """Whether a reply ends the turn shows only in what comes next, so it waits until then."""
        self.go_on()
        if text.strip():
            self.tell(session.Reply, f"reply {key}", {"text": text})
            self._said = self.told.pop()

    def go_on(self) -> None:
        if said := self._said:
            said.data["interim"] = True
            self.told.append(said)
            self._said = None

    def end_turn(self) -> None:
        if said := self._said:
            if said.data["agent_id"]:
                said.kind = session.SubagentStopped
            self.told.append(said)
            self._said = None

    def count(self, key: str, tokens: Tokens, request_id: str | None = None) -> None:
        """A host may write a request's tokens again as they grow. Only the growth is told."""
        before = self._counted.get(key)
        if any(growth := tokens.since(before or Tokens())):
            self._counted[key] = Tokens(*map(max, tokens, before or tokens))
            key = f"usage {key} {sum(tokens)}" if before else f"usage {key}"
            self.tell(session.Usage, key, {"request_id": request_id, **growth._asdict()})

    def request(self, call_id: str, tool: str | None, given: object, **more: object) -> None:
        self.go_on()
        call = {
            "tool": tool,
            "call_id": call_id,
            "input": given,
            **call_fields(tool, given),
            **more,
        }
        self.open_calls[call_id] = call
        kind = session.SubagentStarted if tool == SUBAGENT_TOOL else session.ToolRequested
        self.tell(kind, f"request {self.key} {call_id}", call)

    def result(
        self, call_id: str, output: object, error: str | None = None, known: Result | None = None
    ) -> Result:
        """`known` is for a host that says more of the end than `output` does."""
        call = self.open_calls.pop(call_id, None) or {"tool": None, "call_id": call_id}
        result = known or read_result(self.HOST, call["tool"], output, error)
        key = f"{self.key} {call_id}"
        kind, data = result_of(
            call | {"output": output, "reason": error or failure_in(output)}, result
        )
        self.tell(kind, f"result {key}", data)
        if ending := ending_in_poll(call["tool"], call.get("input"), output):
            self.tell(session.TaskEnded, f"end {key}", ending_fields(ending))
        return result
