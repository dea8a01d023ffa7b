"""A payload that has been read, and an event made of it, before either is cleaned."""

import json
from hashlib import sha256
from typing import Any

import msgspec

from ledger.vocabulary.base import Payload

_SHARED = ("host", "event", "cwd", "model", "agent_id", "agent_type", "acting_as")


class Delivery(msgspec.Struct):
    kind: type[Payload]
    data: dict[str, Any]
    conversation: str | None
    transcript: str | None = None
    is_request: bool = False
    is_result: bool = False
    awaits_reply: bool = False  # The guard needs a stop's text now.
    is_remembered: bool = False  # Earlier hooks of its conversation are.
    is_unannounced: bool = False  # A result, whose request no hook saw.

    def shared_fields(self) -> dict[str, Any]:
        """For a further event that it gives rise to."""
        return {name: self.data.get(name) for name in _SHARED}

    def id_of(self, part: str, call_id: str) -> str:
        """Some model providers number their calls afresh in each turn and subagent."""
        whose = (self.conversation, self.data["details"].get("turn_id"), self.data["agent_id"])
        return "hook-" + digest_of(*whose, part, call_id)[:40]

    def id_of_result(self, call_id: str, outcome: str) -> str:
        """Guard and host may both tell of a denial. Should the call run after all, that shows."""
        return self.id_of("denial" if outcome == "denied" else "result", call_id)


class Sighting(msgspec.Struct):
    kind: type[Payload]
    data: dict[str, Any]
    id: str
    at: str


def digest_of(*values: object) -> str:
    return sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
