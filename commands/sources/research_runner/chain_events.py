"""Turns the lines of a research-runner chain into events."""

from contextlib import suppress
from typing import Any

from ledger.errors import InputError
from ledger.format.public_keys import key_id
from ledger.format.times import parse_time
from ledger.text import storable
from ledger.vocabulary.common import SkillCall
from ledger.vocabulary.gate import GateExhausted, GateOther, GateReview
from ledger.write.drafts import Draft, make_draft
from loop_ledger.commands.masking import Masker
from loop_ledger.commands.sources.research_runner import javascript
from loop_ledger.commands.sources.research_runner.chain_check import (
    ORIGIN_OF_KIND,
    epoch_of,
    parse_pem,
)
from loop_ledger.projections.self_review.state import GateFields

_TYPE_OF_KIND = {
    "skill_call": SkillCall.TYPE,
    "self_review": GateReview.TYPE,
    "self_review_exhausted": GateExhausted.TYPE,
}
_IDENTITY = ("run_id", "okr_id", "intent_thread_uuid", "phase")
_LONGEST_KEPT = 1000


def line_draft(
    line: dict[str, Any],
    *,
    stream: str,
    actor: str,
    id: str,
    source: dict[str, object],
    key_ids: dict[str, str],
    masker: Masker,
) -> Draft:
    kind = line["event_kind"]
    event_type = _TYPE_OF_KIND.get(kind, GateOther.TYPE)
    payload = {k: v for k, v in line["payload"].items() if k not in ("_attachments", "team")}
    identity = {name: _brief(line.get(name)) for name in _IDENTITY}
    ours = {"identity": identity, "imported_from": source | _signing(line, key_ids)}
    if event_type == GateOther.TYPE:
        ours |= {"event_kind": kind}

    def draft(fields: dict[str, Any]) -> Draft:
        data = javascript.stringify(_storable(masker.data(fields) | ours)).encode()
        return make_draft(
            event_type, stream=stream, actor=actor, data=data, id=id, at=time_of(line)
        )

    try:
        return draft(payload)
    except (InputError, RecursionError):
        # Too large or too deep for data. The rules get their fields; the attached file has all.
        kept = {
            name: _brief(payload[name]) for name in GateFields.__struct_fields__ if name in payload
        }
        return draft(kept | {"truncated": True})


def time_of(line: dict[str, Any]) -> str | None:
    with suppress(InputError):
        return parse_time(str(line.get("ts")))
    return None


def _signing(line: dict[str, Any], key_ids: dict[str, str]) -> dict[str, object]:
    origin, epoch = ORIGIN_OF_KIND[line["event_kind"]], epoch_of(line)
    facts = {"sender": origin, "role": origin, "position": line["event_id"]}
    facts |= {"event_hash": line["event_hash"], "signature": "verified" if epoch else "unsigned"}
    if epoch:
        facts |= {"epoch": epoch, "epoch_key": key_ids[epoch]}
        if (pem := line.get("public_key")) is not None:
            embedded = parse_pem(storable(str(pem)).encode())
            facts["embedded_key"] = key_id(embedded) if embedded else "(unreadable)"
    return facts


def _brief(value: object) -> object:
    if isinstance(value, dict | list):
        return f"({type(value).__name__})"
    return value[:_LONGEST_KEPT] if isinstance(value, str) else value


def _storable(value: object) -> object:
    if isinstance(value, dict):
        return {storable(key): _storable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_storable(item) for item in value]
    return storable(value) if isinstance(value, str) else value
