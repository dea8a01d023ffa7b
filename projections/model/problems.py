"""Rules, and the problems that they raise."""

from collections.abc import Iterable, Sequence
from typing import Final

import msgspec

from loop_ledger.projections.model.event import Event

VIOLATION: Final = "violation"
WARNING: Final = "warning"
REMARK: Final = "remark"  # True, and worth a look, but nobody's fault. It fails nothing.
SEVERITIES: Final = (REMARK, WARNING, VIOLATION)  # From the lightest.


def gravest(*severities: str) -> str:
    return max(severities, key=SEVERITIES.index)


NAMED_ENTRIES: Final = 3  # By each line of "Not checked".


class Problem(msgspec.Struct, gc=False):
    """What a rule raised. With the severity `remark`, it is shown apart from the problems."""

    rule: str
    severity: str
    stream: str
    seq: int | None  # None when it concerns a run as a whole.
    message: str
    waived_by: int | None = None  # The seq of the waiver.
    # A time rule: it holds only once the history's present is later. See `cross.deadlines`.
    due: str | None = None
    raised_by: int = 0  # A later entry that made this a problem, such as a revocation.
    evidence: tuple[int, ...] = ()  # Other entries that prove it, in any stream.
    at: str | None = None  # The `occurred_at` of its entry.
    paths: tuple[str, ...] = ()  # The files that it is about. They are pushed, as no message is.

    @property
    def known_at(self) -> int:
        """The entry that completed it. Nobody can accept it, or be blamed for it, any earlier."""
        return max(self.seq or 0, self.raised_by, *self.evidence)

    @property
    def fails(self) -> bool:
        return self.severity == VIOLATION and self.waived_by is None


class Rule(msgspec.Struct, frozen=True):
    """A built-in rule is followed by a docstring, which is published in docs/rules.md."""

    id: str
    severity: str
    gist: str = (
        ""  # What happened, with no detail: the message where a view withholds the real one.
    )

    def at(self, event: Event, message: str, *, due: str | None = None) -> Problem:
        """`message` says what happened, and what was expected instead."""
        return Problem(
            self.id, self.severity, event.stream, event.seq, message, due=due, at=event.occurred_at
        )

    def in_stream(self, stream: str, message: str) -> Problem:
        return Problem(self.id, self.severity, stream, None, message)


def without_remarks(raised: Iterable[Problem]) -> list[Problem]:
    return [problem for problem in raised if problem.severity != REMARK]


def remarks_among(raised: Iterable[Problem]) -> list[Problem]:
    return [problem for problem in raised if problem.severity == REMARK]


class Unjudged(msgspec.Struct, gc=False):
    """Something that the record does not let a rule judge. It is counted under "Not checked"."""

    stream: str
    what: str  # A fixed phrase in the plural, so that the counts of all streams add up.
    count: int = 1
    seqs: tuple[int, ...] = ()  # The newest of the entries that it concerns.

    @classmethod
    def at(cls, stream: str, what: str, seqs: Sequence[int]) -> "Unjudged":
        return cls(stream, what, len(seqs), tuple(sorted(seqs)[-NAMED_ENTRIES:]))
