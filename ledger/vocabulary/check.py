"""What `ledger check` records of one run of a declared check."""

from typing import Annotated, Final, Literal

import msgspec

from ledger.vocabulary.base import Amount, Digest, Payload, Text
from ledger.vocabulary.worktree import Git, Mark

STREAM_PREFIX: Final = "check/"  # Before the check's name, for a run outside any session.

Count = Annotated[int, msgspec.Meta(ge=0)]


class Report(msgspec.Struct, omit_defaults=True, gc=False):
    """What a run's JUnit XML says."""

    tests: Count = 0  # All that it lists, those that failed or were skipped included.
    failed: Count = 0
    skipped: Count = 0
    unread: str | None = None  # Why it says nothing.


class CheckRan(Payload):
    TYPE = "check.ran"
    ROLES = frozenset({"runtime"})

    name: Text
    kind: Literal["tests", "lint", "types", "build"]
    run_sha256: Digest  # Of `run`, as the rules file has it.
    command: str | None = None  # `run`, unless only digests are kept.
    dir: str = ""
    exit_code: int | None = None  # None if a signal ended it.
    signal: int | None = None
    duration_ms: Amount | None = None
    report: Report | None = None  # None if `run` asks for none.
    failed_ids: list[str] = []  # The first of them, if they are many.
    skipped_ids: list[str] = []
    git: Git | None = None
    scope: Mark | None = None  # The content of the files that it concerns, if it changed none.
    cwd: str | None = None
    agent_id: str | None = None
    person: str | None = None
    acting_as: str | None = None
    repo: str | None = None
    branch: str | None = None
    late: bool = False
