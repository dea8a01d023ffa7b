"""The tables of sessions. A call of `ledger run` counts in them too, in whatever stream."""

from loop_ledger.queries.sql.table import Row, Time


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


TABLES: tuple[type[Row], ...] = (Session, ToolCall, FileChange, Check, Claim, Commit)
