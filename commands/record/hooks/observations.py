"""What a hook or `ledger run` saw: cleaned, with its id and time fixed, and not yet signed."""

from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any

import msgspec

from ledger.errors import LedgerError, RefusedError
from ledger.format.entry import is_label
from ledger.format.times import stored_form
from ledger.text import printable
from ledger.vocabulary.common import SkillCall
from ledger.vocabulary.session import STREAM_PREFIX
from ledger.write.drafts import Draft, make_draft
from loop_ledger.commands.masking.settings import Settings
from loop_ledger.commands.record.hooks.cleaning import without_content

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Observation(msgspec.Struct, forbid_unknown_fields=True):
    type: str
    stream: str
    id: str
    at: str
    data: dict[str, Any]


def decode(text: bytes) -> Observation:
    return msgspec.json.decode(text, type=Observation)


def time_of(token: str) -> str:
    """When a token was made, which its first 14 digits give."""
    return stored_form(_EPOCH + timedelta(microseconds=int(token[:14], 16)))


def stream_named(name: str) -> str:
    """`name`, or if it cannot be a stream's, its start with a tag that keeps it apart."""
    if is_label(name):
        return name
    return f"{printable(name)[:160]}~{sha256(name.encode()).hexdigest()[:16]}"


def draft_of(seen: Observation, runtime: str, settings: Settings) -> Draft:
    """An observation may come from a file or from another user, so it is checked like any input."""
    if not seen.stream.startswith(STREAM_PREFIX) and seen.type == SkillCall.TYPE:
        check_not_the_gate(seen.data.get("skill"))
    elif not seen.stream.startswith(STREAM_PREFIX) or not (
        seen.type == SkillCall.TYPE or seen.type.startswith("session.")
    ):
        raise RefusedError(f"a hook cannot record {seen.type} there. Use `ledger emit`.")
    data = without_content(seen.data) if settings.content == "digests" else seen.data
    return make_draft(
        seen.type, stream=seen.stream, actor=runtime, data=data, id=seen.id, at=seen.at
    )


def check_not_the_gate(skill: object) -> None:
    from loop_ledger.projections.self_review.policy import PERSONA_OF_SKILL

    if isinstance(skill, str) and skill in PERSONA_OF_SKILL:
        raise RefusedError(f"only the gate answers for {skill}. Run `ledger skill {skill}`.")


def is_repeat(error: Exception) -> bool:
    """A second delivery may differ in a detail, such as the host's name. The first stands."""
    return isinstance(error, LedgerError) and error.code == "id-reused"
