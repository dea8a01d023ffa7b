"""The tables. docs/sql.md describes each column, and a test keeps the two in step."""

from typing import Final

from loop_ledger.queries.sql.table import Json, Row, Time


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
    critical: int | None
    warning: int | None
    info: int | None
    resolved: int | None
    new: int | None
    convergence_score: float | None
    convergence_status: str | None


class ReviewFinding(Row):
    """One finding of a review loop, from the round that raised it to the one that closed it."""

    TABLE = "review_findings"

    seq: int
    stream: str
    occurred_at: Time
    id: str
    severity: str
    blocking: bool
    file: str | None
    line: int | None
    title: str
    body: str
    reviewer: str
    first_round: int
    last_round: int
    disposition: str
    closed_seq: int | None
    closed_at: Time | None
    closed_commit: str | None


class RunFinding(ReviewFinding):
    """One finding of a run, from the cycle that raised it to the one that closed it."""

    TABLE = "run_findings"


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
    outcome: str
    approved_by: list[str]
    approved_commit: str | None
    head: str | None
    content: str | None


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


class CycleFinding(Row):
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
    original_severity: str | None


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
    asked_by: str | None
    approved_commit: str | None
    head: str | None
    content: str | None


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


class Session(Row):
    """One session of an agent host, from its hooks, its transcript or both."""

    TABLE = "sessions"

    seq: int
    stream: str
    last_seq: int
    started_at: Time
    updated_at: Time
    host: str | None
    person: str | None
    repo: str | None
    model: str | None
    branch: str | None
    hooked: bool
    imported: bool
    first_prompt: str | None
    prompts: int
    tool_calls: int
    input_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None


class ToolCall(Row):
    """One call of a tool."""

    TABLE = "tool_calls"

    seq: int
    stream: str
    occurred_at: Time
    result_seq: int | None
    ended_at: Time | None
    agent_id: str | None
    tool: str | None
    kind: str
    command: str | None
    paths: list[str]
    outcome: str
    exit_code: int | None
    repo: str | None
    branch: str | None
    hooked: bool


class FileChange(Row):
    """One file that one call changed."""

    TABLE = "file_changes"

    seq: int
    stream: str
    occurred_at: Time
    path: str
    by_git: bool


class Check(Row):
    """One run of the tests, the linter, the type checker or the build."""

    TABLE = "checks"

    seq: int
    stream: str
    occurred_at: Time
    kind: str
    command: str
    result: str


class Claim(Row):
    """One claim in a reply that a check passes, and what the record makes of it."""

    TABLE = "claims"

    seq: int
    stream: str
    occurred_at: Time
    agent_id: str | None
    interim: bool
    kind: str
    text: str
    finding: str
    evidence_seq: int | None
    message: str


class Commit(Row):
    """One commit that a call made."""

    TABLE = "commits"

    seq: int
    stream: str
    occurred_at: Time
    repo: str | None
    branch: str | None
    sha: str
    subject: str | None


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


class Remark(Problem):
    """One thing that is true and worth a look, but nobody's fault."""

    TABLE = "remarks"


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


# Any new entry can change the rows of any stream in these, so they are always written whole.
JUDGED: Final = (Problem, Remark)
OF_SESSIONS: Final = (Session, ToolCall, FileChange, Check, Claim, Commit)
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
    ReviewFinding,
    Nit,
    Run,
    Cycle,
    CycleFinding,
    RunFinding,
    ReviewerScore,
    Gate,
    SelfReview,
    *OF_SESSIONS,
    *JUDGED,
    Key,
)
# A stream's rows in these are replaced whenever it is folded again.
DERIVED: Final = tuple(table for table in TABLES if table not in (Event, *JUDGED))
