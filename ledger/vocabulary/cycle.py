"""Events of the findings cycle. A cycle's archive is an `archive.stored` with a `cycle` field."""

from typing import Annotated

import msgspec

from ledger.vocabulary.base import HUMANS, Amount, Payload, Text
from ledger.vocabulary.judged import Judged

_IMPORTER = frozenset({"importer"})

Severity = Annotated[str, msgspec.Meta(pattern=r"^(?ai:CRITICAL|WARNING|INFO)\Z")]
Ordinal = Annotated[int, msgspec.Meta(ge=1, le=10**9)]
Whole = Annotated[int, msgspec.Meta(ge=0, le=10**15)]


class Costed(Payload, kw_only=True):
    """Any step of a run may say what it cost. The budget counts all of them."""

    estimated_cost_usd: Amount | None = None


class RunStarted(Costed):
    TYPE = "cycle.run.started"
    MISTAKEN_FOR = ("cycle.start", "cycle.started")

    task: str | None = None
    workflow: str | None = None
    max_cycles: Ordinal | None = None
    team: list[str] = []
    reviewers: dict[str, str] = {}  # The name that signs each role's verdict.
    budget_usd: Amount | None = None


class RunCompleted(Costed):
    TYPE = "cycle.run.completed"

    status: str | None = None


class RunMerged(Costed):
    TYPE = "cycle.run.merged"


class BudgetSet(Payload):
    TYPE = "cycle.budget"
    ROLES = HUMANS | {"runtime", "importer"}

    budget_usd: Amount | None


class AgentStarted(Costed):
    TYPE = "cycle.agent.started"

    role: str | None = None
    model: str | None = None


class AgentCompleted(Costed):
    TYPE = "cycle.agent.completed"

    role: str | None = None
    model: str | None = None
    duration_ms: Amount | None = None
    tokens: Whole | None = None
    cost_usd: Amount | None = None  # An older spelling, which the budget does not count.


class AgentFailed(Costed):
    TYPE = "cycle.agent.failed"

    role: str | None = None
    reason: str | None = None


class ShadowDetected(Costed):
    TYPE = "cycle.shadow"

    role: str | None = None
    shadow: str | None = None
    cycle: Whole | None = None


class ChoiceMade(Costed):
    TYPE = "cycle.choice"

    what: str | None = None
    chosen: str | None = None


class Reported(msgspec.Struct, omit_defaults=True, gc=False):
    """A finding as one reviewer gave it."""

    severity: Severity
    description: str = ""
    location: str | None = None
    category: str | None = None
    evidence: str | None = None
    fix: str | None = None
    fix_required: bool | None = None
    title: str | None = None  # Stands for `description`,
    file: str | None = None  # and these two for `location`.
    line: Whole | None = None
    body: str | None = None  # The reviewer's whole explanation.
    id: str | None = None  # Of the earlier finding that this one repeats.


class ReviewerVerdict(Costed):
    TYPE = "cycle.verdict"

    verdict: Text
    role: Text | None = None
    findings: list[Reported] = []
    judged: Judged | None = None
    withdrawn: list[str] = []  # The ids of earlier findings that the reviewer takes back.


class FindingDowngraded(Costed):
    TYPE = "cycle.downgrade"

    role: str | None = None
    reason: str | None = None


class Consolidated(msgspec.Struct, omit_defaults=True, gc=False):
    """A finding after duplicates were merged, as the findings file lists it."""

    id: Text
    severity: Severity
    file: str | None = None
    line: Whole | None = None
    category: str | None = None
    source: list[str] = []
    description: str = ""
    routes_to: str | None = None
    cycles_open: float | None = None


class FindingsListed(Payload):
    TYPE = "cycle.findings"

    findings: list[Consolidated]
    cycle: Ordinal | None = None  # Counts only in an import, which may meet the file late.


class FixApplied(Costed):
    TYPE = "cycle.fix"

    source: str | None = None
    finding: str | None = None
    file: str | None = None
    line: Whole | None = None


class BreakCalled(Costed):
    TYPE = "cycle.break"
    MISTAKEN_FOR = ("wiggum.break",)

    type: str | None = None


class ClaimedConvergence(msgspec.Struct, omit_defaults=True, gc=False):
    convergence_score: float | None = None
    status: str | None = None
    action: str | None = None
    resolved: float | None = None
    new: float | None = None
    persistent: float | None = None
    regressed: float | None = None


class CycleBoundary(Costed):
    """Ends a cycle. Replay derives each of these values again, and compares."""

    TYPE = "cycle.boundary"

    decision: str | None = None
    exit_condition: str | None = None
    cycle: float | None = None
    max_cycles: float | None = None
    critical: float | None = None
    warning: float | None = None
    info: float | None = None
    convergence: float | ClaimedConvergence | None = None
    judged: Judged | None = None
    act_version: Ordinal = 1  # From 2, the verdicts' `title`, `file`, `line` and `body` count.


class RunContinued(Payload):
    """Goes on after `escalate`. That is a person's choice, so the runtime's raises a warning."""

    TYPE = "cycle.continued"
    ROLES = HUMANS | {"runtime"}

    cycle: Ordinal


class OtherLine(Costed):
    """An imported line of a kind that no rule reads, except for its cost."""

    TYPE = "cycle.other"
    ROLES = _IMPORTER

    kind: str = ""
    role: str | None = None
    model: str | None = None


class ReviewFile(Payload):
    """What a review file held. Findings are listed if no verdict gives them, or for a CRITICAL."""

    TYPE = "cycle.file.review"
    ROLES = _IMPORTER

    cycle: Ordinal
    role: Text
    digest: Text  # Of the file as the evidence gate leaves it.
    verdict: str | None = None
    findings: list[Reported] = []
    ungated: Whole = 0
    unreadable: str | None = None


class ConvergenceFile(Payload):
    TYPE = "cycle.file.convergence"
    ROLES = _IMPORTER

    cycle: Ordinal
    convergence: ClaimedConvergence


class IndexFile(Payload):
    TYPE = "cycle.file.index"
    ROLES = _IMPORTER

    status: Text


class LogFile(Payload):
    """How much of a run's log has been read. The file itself is attached."""

    TYPE = "cycle.file.log"
    ROLES = _IMPORTER

    lines: Whole
    digest: Text  # Of those lines, whatever their encoding and line ends.
