"""A run as replay rebuilds it. Each `event` gives the seq, time and signer behind a value."""

from typing import Final

import msgspec

from ledger.vocabulary.cycle import (
    ClaimedConvergence,
    Consolidated,
    CycleBoundary,
    FixApplied,
    Reported,
    ReviewFile,
)
from ledger.vocabulary.judged import Judged
from loop_ledger.projections.cycle.policy import CRITICAL, DECISIONS, DEFAULT_LIMIT, RANK
from loop_ledger.projections.model.event import Event

NEW: Final = "new"
PERSISTING: Final = "persisting"
BACK_AGAIN: Final = "back-again"
RESOLVED: Final = "resolved"


class TrackedFinding(msgspec.Struct, gc=False):
    """One finding in one cycle. Up to `cycles_open`, these are the fields of the findings file."""

    id: str
    file: str
    line: int | None
    category: str
    severity: str
    source: list[str]
    description: str
    routes_to: str | None
    cycles_open: int = 1  # Derived, whatever was recorded.
    life: str = NEW


class RoleVerdict(msgspec.Struct, gc=False):
    """One reviewer's verdict in one cycle."""

    event: Event
    role: str
    approves: bool
    findings: list[Reported]  # With upper-case severities.
    gated: bool = False  # Whether the evidence gate applies to `findings`.
    downgraded: dict[int, str] = {}  # The severities that it lowered, by place in `findings`.
    judged: Judged | None = None
    withdrawn: list[str] = []

    @property
    def objects(self) -> bool:
        return not self.approves or any(f.severity == CRITICAL for f in self.findings)


class Convergence(msgspec.Struct, gc=False):
    convergence_score: float
    status: str
    action: str
    resolved: int
    new: int
    persistent: int
    regressed: int = 0


class Trigger(msgspec.Struct, gc=False):
    """A reason to break off a run, which ArcheFlow calls a wiggum break."""

    type: str  # hard or soft
    code: str
    reason: str


class CycleOutcome(msgspec.Struct, gc=False):
    """What the rules give for a cycle."""

    findings: list[TrackedFinding]  # By severity, then id.
    resolved: list[TrackedFinding]  # The previous cycle's that are gone, as they stood there.
    convergence: Convergence | None
    oscillating: list[str]  # Ids of two cycles ago that skipped the last. Two make a break.
    triggers: list[Trigger]
    max_cycles: int
    approvable: bool  # No CRITICAL, Guardian reviewed, and all approve.
    row: int = 0  # Of the decision table.
    exit_condition: str = ""
    decision: str = ""
    reason: str = ""

    @property
    def break_type(self) -> str | None:
        return self.triggers[0].type if self.triggers else None

    @property
    def counts(self) -> dict[str, int]:
        severities = [finding.severity for finding in self.findings]
        return {severity.lower(): severities.count(severity) for severity in RANK}


class CycleRecord(msgspec.Struct, gc=False):
    """What was recorded in one cycle, before any of it is judged."""

    verdicts: dict[str, RoleVerdict] = {}  # By role: the one that counts.
    reviews: dict[str, tuple[Event, ReviewFile]] = {}  # By role.
    downgrades: list[Event] = []
    listed: list[Consolidated] | None = None  # The findings file.
    convergence: ClaimedConvergence | None = None  # The convergence file.
    break_event: Event | None = None
    break_type: str | None = None
    budget_usd: float | None = None
    spent_usd: float = 0.0  # By the whole run, up to this cycle's end.
    alarms: dict[str, str] = {}  # The hard triggers that events have set off so far, by code.


class Cycle(msgspec.Struct, gc=False):
    """A cycle that has ended."""

    number: int
    event: Event  # Its boundary.
    recorded: CycleBoundary
    record: CycleRecord
    derived: CycleOutcome

    @property
    def recorded_decision(self) -> str | None:
        return self.recorded.decision if self.recorded.decision in DECISIONS else None


class Cost(msgspec.Struct, gc=False):
    """An agent's finished turn, or any other step that says what it cost."""

    event: Event
    cycle: int
    role: str | None
    model: str | None
    usd: float | None


class Fix(msgspec.Struct, gc=False):
    cycle: int
    fields: FixApplied


class Run(msgspec.Struct):
    stream: str
    run_id: str
    first: Event
    last: Event
    task: str | None = None
    workflow: str | None = None  # As it began.
    reviewers: dict[str, str] = {}  # The name that signs for each assigned role.
    max_cycles: int = DEFAULT_LIMIT  # As it stands after the last cycle.
    has_erased_boundary: bool = False
    is_archeflows: bool = False  # Whether ArcheFlow started it.
    escalated: bool = False  # From fast to standard.
    unchanged_at: int | None = None  # The first cycle whose ids were those of the one before.
    status: str | None = None
    completed: Event | None = None
    budget_usd: float | None = None
    cycles: list[Cycle] = []
    open: CycleRecord = msgspec.field(default_factory=CycleRecord)  # Since the last boundary.
    verdicts: list[tuple[int, RoleVerdict]] = []  # Every verdict event that counts, with its cycle.
    costs: list[Cost] = []
    fixes: list[Fix] = []
    archives: dict[int, Event] = {}  # By cycle: the entry that records its archive.
    continued: dict[int, Event] = {}  # By cycle: who chose to go on after it, a human if any did.
    # Each id's newest form and cycle, by file and category.
    seen: dict[tuple[str, str], dict[str, tuple[TrackedFinding, int]]] = {}

    @property
    def cost_usd(self) -> float:
        return sum(cost.usd or 0.0 for cost in self.costs)

    def has_continued(self, number: int) -> bool:
        """Whether the record says who went on after that cycle.

        An imported run, or an old one, has only its archive to show. Any agent can claim one.
        """
        archive = self.archives.get(number)
        return number in self.continued or (archive is not None and archive.role != "agent")
