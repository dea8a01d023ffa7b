"""What a `History` answers."""

from typing import Any

import msgspec


class Event(msgspec.Struct, frozen=True, kw_only=True):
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
