"""What a workflow gives the replay."""

from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

import msgspec

from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.facts import Fact
from loop_ledger.projections.model.problems import VIOLATION, Problem, Rule, Unjudged

State = TypeVar("State")

NOT_A_PARTICIPANT = Rule("trust.not-a-participant", VIOLATION)
"""An agent writes in another's loop or run, which does not name it. The event is ignored."""
MALFORMED = Rule("trust.malformed-event", VIOLATION)
"""A workflow's event has fields that `emit` would have refused, and the workflow has no rule for
that. It is ignored.
"""


class Stream(msgspec.Struct):
    """The input of a fold: the admitted events of the types that it reads, in ledger order."""

    name: str
    events: list[Event]
    first_agent: str | None = None  # The first agent to sign anything in this stream.
    # Headers of its types whose data is gone, each with the seq of its redaction.
    erased: list[tuple[Event, int]] = []


class Folded(msgspec.Struct, Generic[State]):
    state: State
    problems: list[Problem]
    clock: str | None = None  # The time of the newest input, for rules that set `due`.
    facts: list[Fact] = []
    unjudged: list[Unjudged] = []


class Workflow(msgspec.Struct, Generic[State], frozen=True):
    name: str  # Its key in `replay --json`.
    title: str  # Its heading in the text.
    types: frozenset[str]
    fold: Callable[[Stream], Folded[State] | None]  # None: the stream is not of this workflow.
    summarize: Callable[[State], dict[str, object]]  # Its item in `replay --json`.
    describe: Callable[[State], list[str]]  # Its lines in the text. The caller escapes them.
    # Whether its fold makes do with the header of an erased event. If not, what it finds between
    # that event and the redaction may be a mere result of the gap, and is not reported.
    bridges: Callable[[Event], bool] = lambda _event: False
    # For bulky events: puts what the fold needs in the event's `note`, as it is gathered, and may
    # then empty `raw`. The fold must also take events that were not condensed.
    condense: Callable[[Event], None] | None = None
    lists: Callable[[State], bool] = lambda _state: True  # Whether replay tells of this one.
    most_listed: int = 20  # In the text.
    # When each of its findings was raised, and its disposition.
    dispositions: Callable[[State], list[tuple[str, str]]] = lambda _state: []


class Participants:
    """A workflow's stream belongs to the first agent that writes there, and those it names."""

    def __init__(self, stream: Stream) -> None:
        self._owner = stream.first_agent
        self._names = {stream.first_agent}

    def invite(self, event: Event, names: Iterable[str]) -> None:
        if event.actor == self._owner or event.role != "agent":
            self._names.update(names)

    def objection(self, event: Event) -> Problem | None:
        """The problem to raise, and ignore `event` for, if an outsider signed it."""
        if event.role != "agent" or event.actor in self._names:
            return None
        return NOT_A_PARTICIPANT.at(
            event,
            f"{event.actor} wrote {event.type} in a stream that belongs to {self._owner} "
            "and those it names; the event is ignored",
        )


def malformed(event: Event) -> Problem:
    """For an event that `emit` would have refused, where the workflow has no rule of its own."""
    return MALFORMED.at(event, f"this {event.type} has missing or mistyped fields; it is ignored")
