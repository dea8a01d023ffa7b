"""A run of the self-review gate lives in the stream `gate/<run id>`.

The gate's own answer is a `skill.call` of `self-review-impl-architect` or
`self-review-impl-security` that a runtime signed, as `ledger skill` does. One with `ok` true also
has `tier`, `round`, `max_auto_rounds`, `should_proceed` and `prompt_pack_found`, and may have
`asked_by`, `converged`, `judged` and `identity`.
"""

from typing import Final

from ledger.vocabulary.base import Payload, Text
from ledger.vocabulary.common import RunIdentity

STREAM_PREFIX: Final = "gate/"
RUN_PREFIX: Final = "IMPL-"  # Other runs are planning runs, with other personas and marks.
PERSONAS: Final = ("impl-architect", "impl-security")
SEVERITIES: Final = ("PASS", "MINOR", "MAJOR", "BLOCKING")


def as_number(value: object) -> float | None:
    """Accept only a JSON number. Python would take `true` for one."""
    return value if type(value) is int or type(value) is float else None


def as_round(value: object) -> int | None:
    """Accept only a whole number from 1 up, however it is spelled."""
    if type(value) is float and value.is_integer():
        value = int(value)
    return value if type(value) is int and value >= 1 else None


def review_fault(persona: object, round: object, score: object, severity: object) -> str | None:
    """Say why these values are no review of an implementation run."""
    if persona not in PERSONAS:
        return f"`persona` is {persona!r}; expected {' or '.join(PERSONAS)}"
    if as_round(round) is None:
        return f"`round` is {round!r}; expected a whole number from 1"
    if (number := as_number(score)) is None or not 0 <= number <= 1:
        return f"`score` is {score!r}; expected a number from 0 to 1"
    if severity not in SEVERITIES:
        return f"`severity` is {severity!r}; expected one of {', '.join(SEVERITIES)}"
    return None


class GateReview(Payload):
    """One persona's review in one round."""

    TYPE = "gate.review"
    MISTAKEN_FOR = ("self_review",)

    persona: Text  # `impl-architect` or `impl-security`.
    round: float  # A whole number from 1. Some writers spell 2 as 2.0.
    score: float  # From 0 to 1.
    severity: Text  # `PASS`, `MINOR`, `MAJOR` or `BLOCKING`.
    summary: str | None = None
    team: list[str] = []  # Other agents that may write in this run.
    identity: RunIdentity | None = None

    def fault_in(self, stream: str) -> str | None:
        if not stream.rpartition("/")[2].startswith(RUN_PREFIX):
            return None
        return review_fault(self.persona, self.round, self.score, self.severity)


class GateExhausted(Payload):
    """The last allowed round ended without both personas passing."""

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
    """The result of an imported chain's own checks. The latest counts, and the file is attached."""

    TYPE = "gate.chain"
    ROLES = frozenset({"importer"})

    run_id: Text
    ok: bool
    reason: str | None = None
    events: int = 0
    head: str | None = None
    sealed: bool = False
    keys: dict[str, str] = {}  # The key id of each epoch.
