"""`ledger check` records a run in the session that started it, or else in `check/<name>`."""

from base64 import b64encode
from collections.abc import Iterable
from hashlib import sha256
from typing import Annotated, Final, Literal

import msgspec

from ledger.vocabulary.base import Amount, Digest, Payload, Text
from ledger.vocabulary.worktree import Git, Mark

STREAM_PREFIX: Final = "check/"  # Before the check's name, for a run outside any session.

LONGEST_ID: Final = 200  # A longer id of a test is cut.

Count = Annotated[int, msgspec.Meta(ge=0)]


class Report(msgspec.Struct, gc=False):
    """What a run's JUnit XML says."""

    tests: Count = 0  # All that it lists, those that failed or were skipped included.
    failed: Count = 0
    skipped: Count = 0
    unread: str | None = None  # Why the report could not be read.


class CheckRan(Payload):
    """A declared check ran."""

    TYPE = "check.ran"
    ROLES = frozenset({"runtime"})

    name: Text
    kind: Literal["tests", "lint", "types", "build"]
    run_sha256: Digest  # The digest of `run`, as the rules file has it.
    command: str | None = None  # `run`, unless only digests are kept.
    dir: str = ""
    exit_code: int | None = None  # Absent if `signal` stopped the run from outside.
    signal: int | None = None
    duration_ms: Amount | None = None
    report: Report | None = None  # Absent if `run` asks for none.
    failed_ids: list[str] = []  # The first 200 tests that failed.
    skipped_ids: list[str] = []
    # A short digest of each test, if the run passed and was in a session.
    passed_marks: str | None = None
    git: Git | None = None
    scope: Mark | None = None  # A digest of the files that the check concerns, if it changed none.
    cwd: str | None = None
    agent_id: str | None = None
    person: str | None = None
    acting_as: str | None = None
    repo: str | None = None
    branch: str | None = None
    late: bool = False


def marks_of(test_ids: Iterable[str]) -> str:
    """Return four characters for each test: enough to tell later that a given one was absent."""
    digests = (sha256(test_id.encode()).digest()[:3] for test_id in test_ids)
    return b64encode(b"".join(digests)).decode()


def has_passed(passed_marks: str | None, test_id: str) -> bool | None:
    """Tell whether a test was among those that passed. None if the record cannot tell."""
    if passed_marks is None or "[masked]" in test_id:
        return None
    mark = marks_of([test_id])
    return any(passed_marks.startswith(mark, at) for at in range(0, len(passed_marks), 4))
