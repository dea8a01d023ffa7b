"""A run of a check."""

from typing import Final, Literal

import msgspec

from loop_ledger.projections.session.shell import Pattern

Kind = Literal["tests", "lint", "types", "build"]
Result = Literal["passed", "failed", "unknown"]
# Why a result is unknown. With "untold", the agent may have seen a status that the record lacks.
Doubt = Literal["hidden", "no-tests", "unfinished", "not-started", "untold"]
TeamChecks = tuple[tuple[Kind, Pattern], ...]

KINDS: Final[tuple[Kind, ...]] = ("tests", "lint", "types", "build")


class Runner(msgspec.Struct, frozen=True):
    """What a command's words tell."""

    kind: Kind | None  # None for a script such as `npm run ci`, which may run any.
    tool: str  # `pytest`, `cargo test`; empty for a script or a target, which may run any tool.
    part: bool = False  # It picks some tests or files.
    implies: tuple[Kind, ...] = ()  # These hold too if it passes: `go test` compiles.
    may_run: tuple[Kind, ...] = ()  # What else a script of that name often runs.


class Check(msgspec.Struct, frozen=True):
    kind: Kind
    command: str  # The simple command as written, without its redirects and pipes.
    result: Result
    doubt: Doubt | None = None
    tool: str = ""
    part: bool = False
    implies: tuple[Kind, ...] = ()  # Other kinds that it showed to hold, whatever its result.
    passed_tests: int | None = None  # By its summary.
    position: int = 0  # Among the line's commands.
