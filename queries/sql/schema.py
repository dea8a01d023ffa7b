"""The tables. docs/sql.md describes each column, and a test keeps the two in step."""

from typing import Final

from loop_ledger.queries.sql import session_schema
from loop_ledger.queries.sql.table import Json, Row, Time, columns_of


class Event(Row):
    """One entry of the chain."""

    TABLE = "events"

    seq: int
    recorded_at: Time
    occurred_at: Time
    stream: str
    version: int
    type: str
    actor: str
    role: str
    key: str
    id: str
    hash: str
    data: Json | None


class SkillCall(Row):
    """One call of a skill or tool."""

    TABLE = "skill_calls"

    seq: int
    stream: str
    occurred_at: Time
    sender: str
    role: str
    skill: str
    ok: bool | None
    duration_ms: float | None
    reason: str | None


class Message(Row):
    """One message between agents, plain or in a review loop."""

    TABLE = "messages"

    seq: int
    stream: str
    occurred_at: Time
    type: str
    sender: str
    recipients: list[str]
    kind: str | None
    subject: str | None


class Verdict(Row):
    """One verdict, plain or in any workflow."""

    TABLE = "verdicts"

    seq: int
    stream: str
    occurred_at: Time
    type: str
    sender: str
    verdict: str
    subject: str | None
    score: float | None


class Archive(Row):
    """One act of archiving, plain or in any workflow."""

    TABLE = "archives"

    seq: int
    stream: str
    occurred_at: Time
    type: str
    sender: str
    path: str
    sha256: str | None


class Cost(Row):
    """One event that states what it cost."""

    TABLE = "costs"

    seq: int
    stream: str
    occurred_at: Time
    type: str
    spender: str
    model: str | None
    cost_usd: float


class Loop(Row):
    """One review loop, as it stands now."""

    TABLE = "loops"

    seq: int
    stream: str
    last_seq: int
    started_at: Time
    updated_at: Time
    project: str | None
    repo: str | None
    pr: int | None
    author: str | None
    reviewer: str | None
    state: str
    since: Time | None
    rounds_used: int
    cap: int
    head: str | None
    owed_by: str | None
    next_action: str | None


class Round(Row):
    """One round of a review loop: a request, and its verdict if it has one."""

    TABLE = "rounds"

    seq: int
    stream: str
    requested_at: Time
    round: int
    head: str | None
    status: str
    sanctioned: bool
    verdict_seq: int | None
    answered_at: Time | None
    verdict: str | None
    blocking_count: int | None
    escalation: str | None


class Nit(Row):
    """One nit that an approval left to be done later."""

    TABLE = "nits"

    seq: int
    stream: str
    occurred_at: Time
    nit_id: str
    tier: str | None
    summary: str | None
    owner: str | None
    status: str
    is_open: bool
    tracking_ref: str | None
    updated_seq: int | None


class Run(Row):
    """One run of the findings cycle."""

    TABLE = "runs"

    seq: int
    stream: str
    last_seq: int
    started_at: Time
    updated_at: Time
    run_id: str
    task: str | None
    workflow: str | None
    status: str | None
    cycles: int
    max_cycles: int
    cost_usd: float
    budget_usd: float | None


class Cycle(Row):
    """One finished cycle of a run, with the values that replay derives."""

    TABLE = "cycles"

    seq: int
    stream: str
    occurred_at: Time
    run_id: str
    cycle: int
    critical: int
    warning: int
    info: int
    convergence_score: float | None
    convergence_status: str | None
    resolved: int | None
    new: int | None
    persistent: int | None
    break_triggers: list[str]
    exit_condition: str
    decision: str
    recorded_decision: str | None


class Finding(Row):
    """One finding in one cycle, up to and including the cycle that resolved it."""

    TABLE = "findings"

    seq: int
    stream: str
    occurred_at: Time
    run_id: str
    cycle: int
    finding_id: str
    life: str
    is_open: bool
    cycles_open: int
    severity: str
    file: str
    line: int | None
    category: str
    sources: list[str]
    routes_to: str | None
    description: str


class ReviewerScore(Row):
    """How effective one reviewer role was in one completed run."""

    TABLE = "reviewer_scores"

    seq: int
    stream: str
    occurred_at: Time
    run_id: str
    reviewer: str
    cost_usd: float
    signal_to_noise: float
    fix_rate: float
    cost_efficiency: float
    accuracy: float
    cycle_impact: bool
    composite_score: float
    findings_total: int
    findings_useful: int
    fixes_applied: int


class Gate(Row):
    """One run of the self-review gate."""

    TABLE = "gates"

    seq: int
    stream: str
    last_seq: int
    started_at: Time
    updated_at: Time
    run_id: str
    tier: str | None
    cap: int | None
    rounds: int
    outcome: str | None


class SelfReview(Row):
    """The review that counts for one persona in one round of a gate."""

    TABLE = "self_reviews"

    seq: int
    stream: str
    occurred_at: Time
    run_id: str
    round: int
    persona: str
    sender: str
    score: float
    severity: str
    passes: bool


class Problem(Row):
    """One broken rule, as replay reports it."""

    TABLE = "problems"

    seq: int | None
    stream: str
    occurred_at: Time
    rule: str
    severity: str
    message: str
    waived: bool
    waived_by: int | None
    evidence: list[int]
    due: str | None


class Key(Row):
    """One key that was ever granted."""

    TABLE = "keys"

    seq: int
    stream: str
    granted_at: Time
    key: str
    name: str
    role: str
    revoked_seq: int | None
    revoked_at: Time | None
    revoke_reason: str | None
    suspect_since: int | None


class Stream(Row):
    """One stream."""

    TABLE = "streams"

    seq: int
    stream: str
    last_seq: int
    started_at: Time
    updated_at: Time
    events: int
    clock: str | None


class Brief(Row):
    """What a stream tells the rules over several streams. It is no table for users."""

    TABLE = "briefs"
    stream: str
    subjects: list[str]
    content: str


TABLES: Final[tuple[type[Row], ...]] = (
    Event,
    Stream,
    SkillCall,
    Message,
    Verdict,
    Archive,
    Cost,
    Loop,
    Round,
    Nit,
    Run,
    Cycle,
    Finding,
    ReviewerScore,
    Gate,
    SelfReview,
    *session_schema.TABLES,
    Problem,
    Key,
)
# A stream's rows in these are replaced whenever it is folded again.
DERIVED: Final[tuple[type[Row], ...]] = (*TABLES[1:], Brief)
STORED: Final[tuple[type[Row], ...]] = (Event, *DERIVED)
_INTERNAL: Final = {Problem.TABLE: "due", Stream.TABLE: "clock"}


def public_columns(table: type[Row]) -> dict[str, str]:
    hidden = _INTERNAL.get(table.TABLE)
    return {name: kind for name, kind in columns_of(table).items() if name != hidden}
