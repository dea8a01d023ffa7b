"""An event that a hook or `ledger run` observed, with its id and time fixed, and not yet signed."""

import json
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any

import msgspec

from ledger.format.entry import is_label
from ledger.format.times import stored_form
from ledger.text import printable

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Observation(msgspec.Struct, forbid_unknown_fields=True):
    """It is stored in this form while it waits to be recorded, and sent to the server in it."""

    type: str
    stream: str
    id: str
    at: str
    data: dict[str, Any]


def decode_observation(text: bytes) -> Observation:
    return msgspec.json.decode(text, type=Observation)


def microseconds_of(token: str) -> int:
    """When a token from `client.new_token` was made, which its first 14 digits give."""
    return int(token[:14], 16)


def time_of(token: str) -> str:
    return stored_form(_EPOCH + timedelta(microseconds=microseconds_of(token)))


def stream_named(name: str) -> str:
    """Return `name`, or if it cannot be a stream's, its start with a tag that keeps it apart."""
    if is_label(name):
        return name
    return f"{printable(name)[:160]}~{sha256(name.encode()).hexdigest()[:16]}"


def digest_of(*values: object) -> str:
    return sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
