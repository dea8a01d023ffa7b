"""The SQL tables. Their docstrings and comments are published as docs/tables.md."""

from typing import Final

from loop_ledger.queries.sql.table import Json, Row, Time


class Event(Row):
    """One entry of the chain."""

    TABLE = "events"

    seq: int  # The position in the chain. Only this gives order.
    recorded_at: Time  # The writer's clock.
    occurred_at: Time  # The time that the caller claimed.
    stream: str
    version: int  # The position in its stream.
    type: str
    actor: str  # The signer's name.
    role: str
    key: str  # The signer's key id.
    id: str  # The id that makes a write safe to repeat.
    hash: str
    data: Json | None  # NULL once redacted. Of duplicate keys, only the last is here.


class SkillCall(Row):
    """One call of a skill or tool."""

    TABLE = "skill_calls"

    seq: int
    stream: str
    occurred_at: Time
    sender: str
    role: str  # A `runtime` observed the call, and an `agent` only claims it.
    skill: str
    ok: bool | None
    duration_ms: float | None
    reason: str | None


class Message(Row):
    """One `message.sent`, or one message of a review loop, even if replay ignores it."""

    TABLE = "messages"

    seq: int
    stream: str
    occurred_at: Time
    type: str
    sender: str
    recipients: list[str]
    kind: str | None  # In a loop, the event type without its first word.
    subject: str | None


class Verdict(Row):
    """One `verdict.given` or `gate.review`, or a verdict that counts in a loop or a run."""

    TABLE = "verdicts"

    seq: int
    stream: str
    occurred_at: Time
    type: str
    sender: str
    # As recorded. In a loop it is `approved` or `changes_requested`, in a run `APPROVED` or
    # `REJECTED`, and in a gate the severity.
    verdict: str
    # In a loop the head, in a run the reviewer's role, and in a gate the persona.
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
    spender: str  # The sender, or in a findings run the role.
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
    state: str  # Such as `awaiting_review`.
    since: Time | None  # When its next action fell due.
    rounds_used: int
    cap: int  # How many rounds are allowed.
    head: str | None
    owed_by: str | None  # `author`, `reviewer` or `human`.
    next_action: str | None


class Round(Row):
    """One round of a review loop: a request, and its verdict if it has one."""

    TABLE = "rounds"

    seq: int
    stream: str
    requested_at: Time
    round: int
    head: str | None
    status: str  # `live`, `answered` or `abandoned`.
    sanctioned: bool  # Whether a human directed it.
    verdict_seq: int | None
    answered_at: Time | None
    verdict: str | None  # `approved` or `changes_requested`.
    blocking_count: int | None
    escalation: str | None
    critical: int | None  # The blocking findings left standing. NULL if findings are not on record.
    warning: int | None  # The P2 findings that do not block.
    info: int | None  # The P3 findings.
    resolved: int | None
    new: int | None
    convergence_score: float | None  # With `resolved` and `new`, as in `cycles`.
    convergence_status: str | None


class ReviewFinding(Row):
    """One finding of a review loop, from the round that raised it to the one that closed it."""

    TABLE = "review_findings"

    seq: int  # The verdict that raised it.
    stream: str
    occurred_at: Time
    id: str  # It stays the same through all rounds.
    severity: str  # The highest that it has had.
    blocking: bool  # Whether it ever blocked.
    file: str | None  # Where it was last seen.
    line: int | None
    title: str  # Its first title.
    body: str  # Its whole text, with any later wording.
    reviewer: str
    first_round: int
    last_round: int  # The last round that reported it.
    disposition: str  # `open`, `fixed`, `disputed`, `withdrawn` or `nit`.
    closed_seq: int | None  # The verdict that closed it.
    closed_at: Time | None
    closed_commit: str | None  # The commit that this verdict reviewed.


class RunFinding(ReviewFinding):
    """One finding of a run, from the cycle that raised it to the one that closed it.

    Here a round is a cycle, a verdict is the cycle's boundary, a reviewer is a role, and a CRITICAL
    blocks.
    """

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
    is_open: bool  # True while it is `captured`, `adopted` or `tracked`.
    tracking_ref: str | None
    updated_seq: int | None  # Its newest update.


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
    status: str | None  # Such as `merged`. NULL while the run is open.
    cycles: int
    max_cycles: int
    cost_usd: float
    budget_usd: float | None
    # `passed`, `exhausted` (at its limit), `stopped` (by a break, an escalation or a late
    # objection) or `open`.
    outcome: str
    approved_by: list[str]
    approved_commit: str | None  # NULL unless it passed, on work that was committed.
    head: str | None  # The commit that was checked out in its last cycle.
    content: str | None  # A digest of the tracked files that its last cycle judged.


class Cycle(Row):
    """One finished cycle of a run, with the values that replay derives."""

    TABLE = "cycles"

    seq: int  # The boundary that ended it.
    stream: str
    occurred_at: Time
    run_id: str
    cycle: int
    critical: int
    warning: int
    info: int
    convergence_score: float | None  # From 0 to 1. NULL in cycle 1.
    convergence_status: str | None
    # With `new` and `persistent`, it counts findings against the cycle before.
    resolved: int | None
    new: int | None
    persistent: int | None
    break_triggers: list[str]
    exit_condition: str
    decision: str  # What the rules give.
    recorded_decision: str | None  # What the run did.


class CycleFinding(Row):
    """One finding in one cycle, up to and including the cycle that resolved it."""

    TABLE = "findings"

    seq: int
    stream: str
    occurred_at: Time
    run_id: str
    cycle: int
    finding_id: str
    life: str  # `new`, `persisting`, `back-again` or `resolved`.
    is_open: bool  # True only in the run's last cycle, and if it was not resolved there.
    cycles_open: int  # How many cycles in a row reported it.
    severity: str
    file: str
    line: int | None
    category: str
    sources: list[str]  # The roles that reported it.
    routes_to: str | None  # Who must fix it.
    description: str
    original_severity: str | None  # Before any downgrade. NULL where ArcheFlow's log does not say.


class ReviewerScore(Row):
    """How effective one reviewer role was in one completed run."""

    TABLE = "reviewer_scores"

    seq: int
    stream: str
    occurred_at: Time
    run_id: str
    reviewer: str
    cost_usd: float
    signal_to_noise: float  # The share of its findings that were useful.
    fix_rate: float  # Its fixes, as a share of its findings.
    cost_efficiency: float  # Useful findings per dollar of its last turn.
    # 1, less half the share of all verdicts in which another role approved with no findings.
    accuracy: float
    cycle_impact: bool  # Whether it led to a fix in a run that ended in a merge.
    # Those five, weighted 0.30, 0.25, 0.20 (per 100, at most 1), 0.15 and 0.10.
    composite_score: float
    findings_total: int
    findings_useful: int  # Those that are above INFO and need a fix.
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
    rounds: int  # The highest round that was reviewed.
    # `converged`, `exhausted`, `open`, `no-reviews` or `invalid`. NULL for a planning run.
    outcome: str | None
    asked_by: str | None  # The name that its caller gave, which nobody signed.
    approved_commit: str | None  # With `head` and `content`, as in `runs`.
    head: str | None
    content: str | None


class SelfReview(Row):
    """One persona's latest review in one round of a gate."""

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
    """One session with its subagents, from its hooks, its transcript or both."""

    TABLE = "sessions"

    seq: int
    stream: str
    last_seq: int
    started_at: Time
    updated_at: Time
    host: str | None
    person: str | None  # Git's `user.email`.
    repo: str | None
    model: str | None  # The last that the main agent used.
    branch: str | None
    hooked: bool
    imported: bool
    first_prompt: str | None  # Its first 400 characters.
    prompts: int  # A typed command counts, and a host's notice does not.
    tool_calls: int
    input_tokens: int | None  # Without the cache. All token counts are NULL without a transcript.
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    output_tokens: int | None  # With reasoning.


class ToolCall(Row):
    """One call of a tool, or of `ledger run` in any stream."""

    TABLE = "tool_calls"

    seq: int
    stream: str
    occurred_at: Time
    result_seq: int | None  # Its result, or the end of a background call.
    ended_at: Time | None
    agent_id: str | None  # The subagent. NULL for the main agent.
    tool: str | None  # The host's name for it, or `ledger run`.
    kind: str  # `shell`, `read`, `edit` or `other`.
    command: str | None  # NULL if only digests were kept.
    paths: list[str]
    outcome: str  # `ok`, `failed`, `denied` or `unknown`.
    exit_code: int | None
    repo: str | None
    branch: str | None
    hooked: bool  # False if only a transcript tells of it.


class FileChange(Row):
    """One file that one call wrote. What git brought, as in a checkout, has no row."""

    TABLE = "file_changes"

    seq: int  # The call's result. Join on `tool_calls.result_seq`.
    stream: str
    occurred_at: Time
    path: str  # From the repository's top, or absolute if it lies outside.
    # Git saw the change. Otherwise it is inferred, and `path` may be a folder or a glob.
    by_git: bool


class Check(Row):
    """One run of the tests, the linter, the type checker or the build."""

    TABLE = "checks"

    seq: int  # The call's result. One call may run several checks.
    stream: str
    occurred_at: Time
    kind: str  # `tests`, `lint`, `types` or `build`.
    command: str
    result: str  # `passed`, `failed` or `unknown`.


class Claim(Row):
    """One claim in a reply that a check passes, and what the record makes of it."""

    TABLE = "claims"

    seq: int
    stream: str
    occurred_at: Time
    agent_id: str | None
    interim: bool  # It was said between calls, and so raises nothing.
    kind: str
    text: str  # The sentence that makes the claim.
    finding: str  # `supported`, `contradicted`, `stale`, `unchecked` or `unobserved`.
    evidence_seq: int | None  # The entry that decides.
    message: str


class Commit(Row):
    """One commit that a call made."""

    TABLE = "commits"

    seq: int
    stream: str
    occurred_at: Time
    repo: str | None
    branch: str | None
    sha: str  # It is short if only the command's output told it.
    subject: str | None


class Problem(Row):
    """One broken rule, as replay reports it."""

    TABLE = "problems"

    seq: int | None  # The entry at fault. NULL for a run as a whole.
    stream: str
    occurred_at: Time
    rule: str
    severity: str
    message: str
    waived: bool
    waived_by: int | None  # The seq of the waiver.
    evidence: list[int]  # The seqs of other entries that prove it.


class Remark(Problem):
    """One thing that is true and worth a look, but nobody's fault."""

    TABLE = "remarks"


class Key(Row):
    """One key that was ever granted."""

    TABLE = "keys"

    seq: int  # The grant.
    stream: str
    granted_at: Time
    key: str
    name: str
    role: str
    revoked_seq: int | None  # NULL while the key is valid.
    revoked_at: Time | None
    revoke_reason: str | None
    suspect_since: int | None  # The seq from which its entries are in doubt.


class Stream(Row):
    """One stream: a session, a loop, a run, or a name of your own."""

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
