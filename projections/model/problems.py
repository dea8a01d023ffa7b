"""Rules, and the problems that they raise."""

from typing import Final

import msgspec

from loop_ledger.projections.model.event import Event

VIOLATION: Final = "violation"
WARNING: Final = "warning"

RULES: dict[str, "Rule"] = {}  # Every rule, by id. The docs are tested against it.


class Problem(msgspec.Struct, gc=False):
    rule: str
    severity: str
    stream: str
    seq: int | None  # None when it concerns a run as a whole.
    message: str
    waived_by: int | None = None  # The seq of the waiver.
    # A time rule: it holds only once the workflow's newest input, in any stream, is later.
    due: str | None = None
    raised_by: int = 0  # A later entry that made this a problem, such as a revocation.

    @property
    def fails(self) -> bool:
        return self.severity == VIOLATION and self.waived_by is None


class Rule(msgspec.Struct, frozen=True):
    id: str
    severity: str

    def __post_init__(self) -> None:
        RULES[self.id] = self

    def at(self, event: Event, message: str, *, due: str | None = None) -> Problem:
        """`message` says what happened, and what was expected instead."""
        return Problem(self.id, self.severity, event.stream, event.seq, message, due=due)

    def in_stream(self, stream: str, message: str) -> Problem:
        return Problem(self.id, self.severity, stream, None, message)
