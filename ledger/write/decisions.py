"""Refuses a human's decision that an agent's tool call signs with the human's key."""

from typing import Final

from ledger.errors import RefusedError
from ledger.format import jsondata
from ledger.format.trust import GRANTED, REDACTED
from ledger.verify.reader import Reader
from ledger.vocabulary.base import HUMANS
from ledger.write.drafts import Draft

# The event types by which a human decides, each with what it is called.
DECISIONS: Final = {
    "problem.waived": "a waiver",
    "review.sanctioned": "a sanction",
    "review.authorized": "an authorization",
    "review.closed": "closing a loop",
    "cycle.continued": "going on after an escalation",
    "rules.adopted": "adopting rules",
    "call.allowed": "allowing a denied call",
    "secret.allowed": "letting a secret go",
    REDACTED: "a redaction",
    GRANTED: "a new key for a human",
}


def decides(draft: Draft) -> bool:
    """Whether the draft is a human's decision, if a human signs it."""
    if draft.type == GRANTED:
        return jsondata.decode(draft.data)["role"] in HUMANS
    return draft.type in DECISIONS


def require_a_person(reader: Reader, event_type: str, human: str, *, is_for_another: bool) -> None:
    """Raise RefusedError if an agent's observed call is writing this decision."""
    # This must read commands as replay does, and no write may go around it. So it calls upward.
    from loop_ledger.queries.caller import call_that_writes

    if call := call_that_writes(reader, event_type, human, is_for_another=is_for_another):
        raise RefusedError(
            f"{DECISIONS[event_type]} is a person's decision, and an agent's tool call (entry "
            f"{call.header.seq}) is signing it as {human}. Nothing was recorded. Ask a person to "
            "run this in a terminal of their own.",
            code="trust.human-key-in-session",
        )
