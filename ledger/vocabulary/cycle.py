"""A run of the findings cycle lives in the stream `run/<run id>`.

An event belongs to the cycle that the next `cycle.boundary` ends. Where `role` is left out, it is
the signing agent, or in a verdict the role that `reviewers` assigns to the signer. An imported line
keeps its other fields, its type and phase under `envelope`, and any value that had to be respelled
under `original`.
"""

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
    """Sets the run's terms. Only the first counts, and it changes nothing that came before it."""

    TYPE = "cycle.run.started"
    MISTAKEN_FOR = ("cycle.start", "cycle.started")

    task: str | None = None
    workflow: str | None = None  # `fast`, `standard` or `thorough`.
    max_cycles: Ordinal | None = None
    # The agents that may write here. By default guardian, skeptic, sage and trickster.
    team: list[str] = []
    reviewers: dict[str, str] = {}  # The name that signs each role's verdict.
    budget_usd: Amount | None = None


class RunCompleted(Costed):
    """The run ended."""

    TYPE = "cycle.run.completed"

    status: str | None = None  # `merged`, `awaiting_merge`, `stopped`, `wiggum_break` or `failed`.


class RunMerged(Costed):
    """The change was merged afterwards."""

    TYPE = "cycle.run.merged"


class BudgetSet(Payload):
    """Sets the budget from here on. Null or 0 means none."""

    TYPE = "cycle.budget"
    ROLES = HUMANS | {"runtime", "importer"}

    budget_usd: Amount | None


class AgentStarted(Costed):
    """An agent began its turn."""

    TYPE = "cycle.agent.started"

    role: str | None = None
    model: str | None = None


class AgentCompleted(Costed):
    """An agent finished its turn."""

    TYPE = "cycle.agent.completed"

    role: str | None = None
    model: str | None = None
    duration_ms: Amount | None = None
    tokens: Whole | None = None
    cost_usd: Amount | None = None  # An older spelling, which the budget does not count.


class AgentFailed(Costed):
    """An agent failed or timed out. Three in a row are a hard break."""

    TYPE = "cycle.agent.failed"

    role: str | None = None
    reason: str | None = None


class ShadowDetected(Costed):
    """A role showed a known failure mode. Three with the same values are a hard break."""

    TYPE = "cycle.shadow"

    role: str | None = None
    shadow: str | None = None
    cycle: Whole | None = None  # By default 1.


class ChoiceMade(Costed):
    """A decision along the way.

    `post_merge_test` with `revert`, or `post_merge_marker` with `FAILED`, is a hard break.
    """

    TYPE = "cycle.choice"

    what: str | None = None
    chosen: str | None = None


class Reported(msgspec.Struct, omit_defaults=True, gc=False):
    """A finding as one reviewer gave it."""

    severity: Severity  # `CRITICAL`, `WARNING` or `INFO`.
    description: str = ""
    location: str | None = None  # As `file:line`.
    category: str | None = None
    evidence: str | None = None
    fix: str | None = None
    fix_required: bool | None = None
    title: str | None = None  # Stands for `description`.
    file: str | None = None  # With `line`, it stands for `location`.
    line: Whole | None = None
    body: str | None = None  # The reviewer's whole explanation.
    id: str | None = None  # The id of the earlier finding that this one repeats.


class ReviewerVerdict(Costed):
    """One reviewer's verdict. A role's last one in a cycle counts."""

    TYPE = "cycle.verdict"

    verdict: Text  # `APPROVED` or `approve`, in any case, approves.
    # An agent may give the role that it is assigned, or an unassigned one that is its name.
    role: Text | None = None
    findings: list[Reported] = []
    judged: Judged | None = None
    withdrawn: list[str] = []  # The ids of earlier findings that the reviewer takes back.


class FindingDowngraded(Costed):
    """The findings without evidence in that role's verdict count as INFO.

    For a review file, `from` and `description` give the finding's earlier severity and its text.
    """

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
    source: list[str] = []  # The roles that reported it.
    description: str = ""
    routes_to: str | None = None
    cycles_open: float | None = None


class FindingsListed(Payload):
    """The cycle's merged findings.

    Without this event, replay merges the verdicts' findings itself.
    """

    TYPE = "cycle.findings"

    findings: list[Consolidated]
    cycle: Ordinal | None = None  # Counts only in an import, which may meet the file late.


class FixApplied(Costed):
    """A finding of the role `source` was fixed."""

    TYPE = "cycle.fix"

    source: str | None = None
    finding: str | None = None
    file: str | None = None
    line: Whole | None = None


class BreakCalled(Costed):
    """The run was broken off. This goes before the boundary."""

    TYPE = "cycle.break"
    MISTAKEN_FOR = ("wiggum.break",)

    type: str | None = None  # `hard` or `soft`.


class ClaimedConvergence(msgspec.Struct, omit_defaults=True, gc=False):
    """How far a cycle says that its findings have shrunk."""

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

    decision: str | None = None  # `merge`, `cycle_back`, `stop` or `escalate`.
    # `approved`, `findings_open`, `max_cycles`, `escalated` or `wiggum_break`.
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
    """The run goes on after `escalate`.

    That is a person's choice, so the runtime's is a warning.
    """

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
    """What an attached review file held. It stands in where the role has no `cycle.verdict`."""

    TYPE = "cycle.file.review"
    ROLES = _IMPORTER

    cycle: Ordinal
    role: Text
    digest: Text  # The digest of the file as the evidence gate leaves it.
    verdict: str | None = None
    findings: list[Reported] = []  # They are listed if no verdict gives them, or for a CRITICAL.
    ungated: Whole = 0  # How many findings the evidence gate would still downgrade.
    unreadable: str | None = None


class ConvergenceFile(Payload):
    """What a convergence file claims."""

    TYPE = "cycle.file.convergence"
    ROLES = _IMPORTER

    cycle: Ordinal
    convergence: ClaimedConvergence


class IndexFile(Payload):
    """The run's status in the index of runs."""

    TYPE = "cycle.file.index"
    ROLES = _IMPORTER

    status: Text


class LogFile(Payload):
    """How much of a run's log has been read. The file itself is attached."""

    TYPE = "cycle.file.log"
    ROLES = _IMPORTER

    lines: Whole
    digest: Text  # The digest of those lines, whatever their encoding and line ends.
