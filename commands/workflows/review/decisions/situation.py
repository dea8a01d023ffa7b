"""What every decision is given, and the refusals that they share."""

from collections.abc import Sequence
from typing import TypeAlias, TypeVar

import msgspec

from ledger.errors import InputError, RefusedError
from ledger.vocabulary.base import HUMANS, Payload
from ledger.vocabulary.review import Requested
from loop_ledger.projections.loop.rules import AFTER_CLOSE, WRONG_ACTOR
from loop_ledger.projections.loop.state import FINAL, NONE, Loop
from loop_ledger.projections.model.event import Event

_Data = TypeVar("_Data", bound=Payload)

# The events to record, or the seq of the entry that took this same step before.
Decision: TypeAlias = Sequence[Payload] | int


class Situation(msgspec.Struct, kw_only=True):
    loop: Loop
    events: list[Event]
    actor: str
    role: str
    time: str
    project: str | None = None
    advice: str = ""  # What is owed, as the last sentence of a refusal.
    has_workspace: bool = False  # Whether OACP files are exchanged.
    parties: frozenset[str] = frozenset()  # The names that could be an author or a reviewer.

    @property
    def is_human(self) -> bool:
        return self.role in HUMANS

    @property
    def last_request(self) -> Requested | None:
        requests = self.loop.requests
        return self.data_at(requests[-1].seq, Requested) if requests else None

    def data_at(self, seq: int, shape: type[_Data]) -> _Data | None:
        events = (e for e in self.events if e.seq == seq and e.type == shape.TYPE and e.raw)
        return next((event.read(shape) for event in events), None)

    def newest(self, shape: type[_Data]) -> tuple[int, _Data] | None:
        """This actor's last applied event of one type."""
        for step in reversed(self.loop.timeline):
            if step.sender == self.actor and (data := self.data_at(step.seq, shape)):
                return step.seq, data
        return None

    def last_seq(self, *kinds: str) -> int:
        return next(step.seq for step in reversed(self.loop.timeline) if step.kind in kinds)

    def refuse(self, rule: str, why: str) -> RefusedError:
        by = f" by {rule}" if "." in rule else ""
        return RefusedError(f"refused{by}: {why}. {self.advice}", code=rule)

    def require_open(self) -> None:
        if self.loop.state in FINAL:
            raise self.refuse(AFTER_CLOSE.id, "the loop has ended")
        if self.loop.state == NONE:
            raise self.refuse("no-loop", "no review was requested")

    def require_party(self, side: str) -> None:
        """Before looking for a repeat, so that nobody is told that another's step was theirs."""
        name = self.loop.author if side == "author" else self.loop.reviewer
        if name not in (None, self.actor):
            why = f"this step is for the {side}, {name}, and not for {self.actor}"
            raise self.refuse(WRONG_ACTOR.id, why)

    def require_known(self, name: str) -> None:
        if name not in self.parties and not self.has_workspace:
            raise InputError(
                f"{name} is no agent or human in this ledger. Check the name, or have the owner "
                f"run `ledger key add {name} --role agent`."
            )

    def dispatcher(self, name: str | None) -> str | None:
        if name and not self.has_workspace:
            raise InputError("--notify sends an OACP message. Pass --oacp-dir, or leave it out.")
        return name
