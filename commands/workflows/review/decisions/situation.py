"""What a decision is given: the loop, who acts, and the commit that is put forward."""

from collections.abc import Sequence
from typing import TypeAlias, TypeVar

import msgspec

from ledger.errors import InputError, RefusedError
from ledger.vocabulary.base import HUMANS, Payload
from ledger.vocabulary.review import AboutCommit, Fingerprint, Requested
from loop_ledger.projections.loop.rules import AFTER_CLOSE, WRONG_ACTOR
from loop_ledger.projections.loop.state import APPROVED, FINAL, NONE, STALE_LGTM, Budget, Loop
from loop_ledger.projections.model.event import Event

_Data = TypeVar("_Data", bound=Payload)

# The events to record, or the seq of the entry that took this same step before.
Decision: TypeAlias = Sequence[Payload] | int

Change = dict[str, int]  # Lines added and removed, by path.


class Situation(msgspec.Struct, kw_only=True):
    """A loop as it stands, and who is about to act on it."""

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
        """Return this actor's last applied event of one type, with its seq."""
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
        """Refuse anyone but that side.

        Call it before looking for a repeat, so that nobody is told that another's step was theirs.
        """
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
        """Return the agent that --notify names, if it can be reached."""
        if name and not self.has_workspace:
            raise InputError("--notify sends an OACP message. Pass --oacp-dir, or leave it out.")
        return name


class Offer(msgspec.Struct, kw_only=True):
    """The commit that an author puts forward, as git describes it."""

    branch: str
    head: str
    repo: str | None = None
    location: str | None = None
    head_repo: str | None = None
    is_shallow: bool = False
    base: str | None = None
    change: Change | None = None  # Against the base. None if git cannot compare them.
    fingerprint: Fingerprint | None = None
    subjects: str = ""
    since_round_1: Change | None = None
    since_verdict: Change | None = None
    task_paths: set[str] = set()  # What the task's other pull requests change.
    task_budget: Budget | None = None

    @property
    def patch_id(self) -> str | None:
        return self.fingerprint.patch_id if self.fingerprint else None

    def require_change(self) -> Change:
        if self.change is None:
            fetch = "Fetch that branch"
            if self.is_shallow:
                fetch = "This clone is shallow: fetch that branch with `git fetch --unshallow`"
            advice = f"{fetch}, or name the right one with --base."
            raise InputError(
                f"git cannot compare {self.branch} with {self.base or 'main'}. {advice}"
            )
        return self.change

    def files_touched(self) -> int:
        return len(self.task_paths | {*self.require_change()})


def add_fingerprint(message: AboutCommit, found: Fingerprint | None) -> None:
    if found:
        message.tree = found.tree
        message.content = found.content
        message.base_commit = found.base_commit
        message.patch_id = found.patch_id


def pushed_after_lgtm(loop: Loop, head: str | None) -> bool:
    """Say whether `head` leaves behind a commit that was both requested and approved."""
    verdict = loop.last_verdict
    if verdict is None or loop.state not in (APPROVED, STALE_LGTM):
        return False
    return head != verdict.head and verdict.head == loop.requests[-1].head
