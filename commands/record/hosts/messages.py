"""What a host's module works on when a hook runs: the payload, and the memory of earlier ones."""

from typing import Any

import msgspec

from ledger.vocabulary.base import Payload
from loop_ledger.commands.record.observations import Observation, digest_of, time_of
from loop_ledger.queries.git.snapshots import Snapshot

Fields = dict[str, Any]

_SHARED_FIELDS = ("host", "event", "cwd", "model", "agent_id", "agent_type", "acting_as")


class HookMessage(msgspec.Struct, kw_only=True):
    """One payload, parsed. Its `data` is not yet masked or cut."""

    kind: type[Payload]
    data: Fields
    token: str  # Gives its events their time, and an id unless they have a better one.
    conversation: str | None
    stream: str = ""
    transcript: str | None = None
    is_request: bool = False
    is_result: bool = False
    may_open_paths: bool = True  # False for a payload from another user.
    is_guarded: bool = False
    missed_request: bool = False  # It is a result, and the hook before the call did not finish.

    @property
    def at(self) -> str:
        return time_of(self.token)

    def observation(
        self, kind: type[Payload], data: Fields, id: str, at: str | None = None
    ) -> Observation:
        return Observation(kind.TYPE, self.stream, id, at or self.at, data)

    def shared_fields(self) -> Fields:
        """The fields that a further event takes from this payload."""
        return {name: self.data.get(name) for name in _SHARED_FIELDS}

    def id_of(self, part: str, call_id: str) -> str:
        """The id of one part of a call. Some providers number calls afresh in each turn."""
        turn = self.data["details"].get("turn_id")
        digest = digest_of(self.conversation, turn, self.data["agent_id"], part, call_id)
        return f"hook-{digest[:40]}"

    def id_of_result(self, call_id: str, outcome: str) -> str:
        """The id of a call's result. A denial has its own, so a call that ran after all shows."""
        return self.id_of("denial" if outcome == "denied" else "result", call_id)


class RememberedCall(msgspec.Struct, omit_defaults=True):
    id: str
    at: str
    tool: str | None = None
    agent_id: str | None = None
    key: str | None = None  # Stands for the tool and its input, where the host gives no id.
    is_open: bool = True  # No result has come.
    is_settled: bool = False  # Its outcome is known, or was looked for in vain.
    closed_by: str | None = None  # The token of its result.
    task_id: str | None = None
    before: Snapshot | None = None
    # Of a call that others run inside, such as a subagent's: the changes that they have reported.
    reported: set[str] | None = None

    def close(self, token: str) -> None:
        self.is_open = False
        self.closed_by = token


class AwaitedReply(msgspec.Struct):
    """The end of a turn whose text is not in the transcript yet."""

    since: str
    at: str
    transcript: str


class Memory(msgspec.Struct, omit_defaults=True):
    """What the hooks of one conversation know of the earlier ones. It holds no recorded text."""

    calls: list[RememberedCall] = []
    last_event: str | None = None
    last_stamp: str | None = None
    deliveries: dict[str, str] = {}  # Tokens of payloads that may come again, by their digest.
    turn_started: str = ""
    stops: list[AwaitedReply] = []
    root: str | None = None  # The conversation of a subagent that has subagents of its own.

    def find_call(self, call_id: str, agent_id: str | None) -> RememberedCall | None:
        for call in reversed(self.calls):
            if call.id == call_id and (call.key or call.agent_id == agent_id):
                return call
        return None
