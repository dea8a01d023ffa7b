"""A self-review run, and the events as its fold reads them."""

from typing import Any

import msgspec

from ledger.vocabulary.gate import PERSONAS
from ledger.vocabulary.judged import Judged
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.self_review.policy import PASS_MARK


class SignedLine(msgspec.Struct, gc=False):
    """How an imported line was signed."""

    position: Any = None
    epoch: Any = None
    epoch_key: Any = None
    embedded_key: Any = None


class GateFields(msgspec.Struct, gc=False):
    """Every field that a rule reads, untyped: an imported payload may hold anything."""

    skill: Any = None
    ok: Any = None
    reason: Any = None
    tier: Any = None
    max_auto_rounds: Any = None
    should_proceed: Any = None
    prompt_pack_found: Any = None
    persona: Any = None
    round: Any = None
    score: Any = None
    severity: Any = None
    final_round: Any = None
    team: Any = None
    identity: Any = None
    judged: Any = None
    asked_by: Any = None
    converged: Any = None
    imported_from: SignedLine | None = None


class GateCall(msgspec.Struct, gc=False):
    """A gate call that succeeded."""

    event: Event
    persona: str
    round: int | None
    tier: str | None
    proceed: object  # As recorded, which need not be a boolean.
    asked_by: str | None = None
    judged: Judged | None = None
    answered: bool = False


class PersonaReview(msgspec.Struct, gc=False):
    event: Event
    persona: str
    round: int
    score: float
    severity: str
    judged: Judged | None  # What its gate call saw.

    @property
    def passes(self) -> bool:
        return self.score >= PASS_MARK and self.severity in ("PASS", "MINOR")


class GateRun(msgspec.Struct):
    stream: str
    run_id: str
    imported: bool = False
    tier: str | None = None
    cap: int | None = None  # None until the first good call.
    outcome: str | None = None  # None for a planning run.
    calls: dict[tuple[str, int | None], list[GateCall]] = {}  # By persona and round.
    reviews: dict[tuple[str, int], PersonaReview] = {}  # The latest of each persona and round.
    highest_round: dict[str, int] = {}  # By persona.
    exhausted: Event | None = None

    @property
    def last_round(self) -> int:
        return max(self.highest_round.values(), default=0)

    @property
    def last_reviews(self) -> list[PersonaReview]:
        last = self.last_round
        return [review for p in PERSONAS if (review := self.reviews.get((p, last)))]

    @property
    def judged(self) -> list[Judged]:
        """What the last round was about: one thing, unless the files changed within it."""
        seen = [review.judged for review in self.last_reviews]
        known = [each for each in seen if each]
        if len(known) < len(seen):
            return []
        return known[-1:] if known and known[0] == known[-1] else known

    @property
    def has_passed(self) -> bool:
        """Whether it converged in a round that its tier allows."""
        return self.outcome == "converged" and self.last_round <= (self.cap or 0)

    @property
    def converged(self) -> bool:
        return sum(review.passes for review in self.last_reviews) == len(PERSONAS)
