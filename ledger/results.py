"""What the Python library answers."""

from typing import Any

import msgspec


class Event(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """A verified entry, with the columns of the SQL table `events`. Redacted `data` is None."""

    seq: int
    recorded_at: str
    occurred_at: str
    stream: str
    version: int
    type: str
    actor: str
    role: str
    key: str
    id: str
    hash: str
    data: dict[str, Any] | None  # None too where a team's view withholds it.
    ledger: str | None = None  # Its name in a team.


class Problem(msgspec.Struct, frozen=True, kw_only=True):
    """A broken rule. `seq` is None if it concerns a whole run; `evidence` lists other entries."""

    rule: str
    severity: str
    stream: str
    seq: int | None
    message: str
    waived: bool
    evidence: list[int]
    ledger: str | None = None  # Its name in a team.


class Replay(msgspec.Struct, frozen=True, kw_only=True):
    """The audit. `gates`, `loops` and `runs` are as in `ledger replay --json`."""

    ok: bool
    problems: list[Problem]
    remarks: list[Problem]
    gates: list[dict[str, Any]]
    loops: list[dict[str, Any]]
    runs: list[dict[str, Any]]
    not_checked: list[str]


class MergeCheck(msgspec.Struct, frozen=True, kw_only=True):
    """The merge gate's answer. It is true in an `if` only if the commit may be merged."""

    ok: bool
    approved_by: str | None
    rules: list[str]
    reasons: list[str]
    not_checked: list[str]

    def __bool__(self) -> bool:
        return self.ok


class ReviewStep(msgspec.Struct, frozen=True, kw_only=True):
    """A step of a review loop. `loop` is as in `ledger review status --json`."""

    ok: bool  # False if the step recorded a fact that is itself a violation.
    seq: int | None  # None in a dry run.
    duplicate: bool  # The step was taken before, so nothing new is recorded.
    events: list[str]  # The types that it recorded.
    raised: list[Problem]
    notes: list[str]
    loop: dict[str, Any]


class Verdict(msgspec.Struct, frozen=True, kw_only=True):
    """A review that was signed, in a loop or in a run of the findings cycle."""

    ok: bool  # It says that recording went well, and not that the review approves.
    verdict: str  # APPROVED or REJECTED.
    stream: str
    seq: int | None
    findings: int  # The open ones.
    duplicate: bool
    notes: list[str]
    loop: dict[str, Any] | None = None


class CycleDecision(msgspec.Struct, frozen=True, kw_only=True):
    """What `ledger act` decided. `findings` are as in its JSON."""

    decision: str  # merge, cycle_back, stop or escalate.
    exit_condition: str
    reason: str
    cycle: int
    findings: list[dict[str, Any]]
    next_phase: str | None
    feedback: str | None  # For the next cycle, in Markdown.
    already_decided: bool
    problems: list[Problem]
    notices: list[str]


class GateAnswer(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """The self-review gate's answer. It is true in an `if` only if the round may start."""

    should_proceed: bool
    round: int
    max_auto_rounds: int
    tier: str
    prompt_pack: str
    converged: bool = False

    def __bool__(self) -> bool:
        return self.should_proceed
