"""A change's receipt, field for field as `ledger receipt --json` gives it."""

from typing import Final

import msgspec

HELD: Final = "held"
UNRECORDED: Final = "unrecorded"
UNTESTED: Final = "untested"
CLEAR: Final = "clear"


class SessionRow(msgspec.Struct, kw_only=True):
    """A session that wrote some of the change."""

    stream: str
    host: str | None
    model: str | None
    person: str | None
    calls: int
    denied: int
    prompt: str | None = None  # The start of the request behind its first write, if asked for.
    ledger: str | None = None


class FileRow(msgspec.Struct):
    path: str
    sessions: list[str]  # Empty if no recorded session wrote this content.


class CheckRow(msgspec.Struct, kw_only=True):
    name: str
    kind: str | None  # None for a command that was required.
    result: str  # passed, failed or unknown
    tests: int | None
    skipped: int | None
    failures: int | None
    failed: list[str]  # The ids of the first tests that failed.
    seq: int | None
    last_run: str | None  # For an unknown result: how that ended, and why it does not count.
    is_demanded: bool
    is_declared: bool = False
    waived_by: int | None = None
    ledger: str | None = None


class ReviewRow(msgspec.Struct, kw_only=True):
    """A review loop, a findings cycle or a self-review."""

    stream: str
    workflow: str  # loop, cycle or self-review
    state: str
    approved_by: str | None = None  # Set only if the approval is of this very head.
    round: int | None = None
    findings: dict[str, int] = {}  # How many, by disposition.
    ledger: str | None = None


class ProblemRow(msgspec.Struct, kw_only=True):
    rule: str
    severity: str
    stream: str
    seq: int | None
    message: str
    waived: bool
    evidence: list[int]
    ledger: str | None = None


class LookAt(msgspec.Struct, kw_only=True):
    """A file that a reviewer should read. Its lines are git's, and are not classified."""

    path: str
    why: str
    evidence: list[int] = []
    line: int = 1  # The first that changed.
    lines: list[str] = []  # Each starts with + or -.
    more_lines: int = 0


class LedgerRow(msgspec.Struct):
    """How far a ledger had come when it was read."""

    ledger: str | None
    root_key: str
    events: int
    head: str | None


class ChangeReceipt(msgspec.Struct, kw_only=True):
    verdict: str
    base: str | None  # Where the change starts. None if git cannot tell.
    head: str
    branches: list[str] = []  # Those whose tip it is, and those that its review loops name.
    into: str | None = None
    pr: int | None = None
    repo: str | None = None
    commits: list[str] = []
    rules: list[str] = []  # The rule behind each reason. Further reasons are only hints.
    reasons: list[str] = []
    approved_by: str | None = None
    sessions: list[SessionRow] = []
    files: list[FileRow] = []
    checks: list[CheckRow] = []
    reviews: list[ReviewRow] = []
    look_at: list[LookAt] = []
    problems: list[ProblemRow] = []
    remarks: list[ProblemRow] = []
    not_checked: list[str] = []
    ledgers: list[LedgerRow] = []


def verdict_of(*, is_held: bool, is_recorded: bool, changes_code: bool, tests: str) -> str:
    """Sums a change up in one word. `tests` is the result of its tests. Only `clear` is a pass."""
    if is_held:
        return HELD
    if not is_recorded:
        return UNRECORDED
    if changes_code and tests != "passed":
        return UNTESTED
    return CLEAR
