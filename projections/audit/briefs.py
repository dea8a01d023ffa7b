"""A stream's audit without its states, as bytes: what a cache keeps for the second stage."""

from functools import cache, reduce
from operator import or_
from typing import Any

import msgspec

from loop_ledger.projections.audit.rulebook import FACTS
from loop_ledger.projections.audit.streams import StreamAudit


def brief_of(audit: StreamAudit) -> StreamAudit:
    return msgspec.structs.replace(audit, states={})


def encode_brief(audit: StreamAudit) -> bytes:
    return msgspec.json.encode(brief_of(audit))


def decode_brief(content: bytes | str) -> StreamAudit:
    audit: StreamAudit = _decoder().decode(content)
    return audit


def names_of(audit: StreamAudit) -> set[str]:
    """Every subject and list under which a stream is found."""
    return {name for fact in audit.facts for name in (*fact.subjects(), *fact.lists())}


@cache
def _decoder() -> "msgspec.json.Decoder[Any]":
    facts: Any = list.__class_getitem__(reduce(or_, FACTS))
    typed = msgspec.defstruct("Brief", [("facts", facts, [])], bases=(StreamAudit,))
    return msgspec.json.Decoder(typed)
