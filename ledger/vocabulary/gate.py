"""Events of the self-review gate. The gate's own answer is a `skill.call`."""

from ledger.vocabulary.base import Payload, Text
from ledger.vocabulary.common import RunIdentity


class GateReview(Payload):
    TYPE = "gate.review"
    MISTAKEN_FOR = ("self_review",)

    persona: Text
    round: float  # Replay judges whether it is whole: some writers spell 2 as 2.0.
    score: float
    severity: Text
    summary: str | None = None
    team: list[str] = []
    identity: RunIdentity | None = None


class GateExhausted(Payload):
    TYPE = "gate.exhausted"
    MISTAKEN_FOR = ("self_review_exhausted",)

    final_round: float
    identity: RunIdentity | None = None


class GateOther(Payload):
    """An imported line of a kind that no rule reads."""

    TYPE = "gate.other"
    ROLES = frozenset({"importer"})

    event_kind: Text


class GateChain(Payload):
    """What an imported chain's own verification found. The file itself is attached."""

    TYPE = "gate.chain"
    ROLES = frozenset({"importer"})

    run_id: Text
    ok: bool
    reason: str | None = None
    events: int = 0
    head: str | None = None
    sealed: bool = False
    keys: dict[str, str] = {}  # The key id of each epoch.
