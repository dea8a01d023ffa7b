"""A claim, and what the record makes of it."""

from typing import Final, Literal

import msgspec

from loop_ledger.projections.session.checks import Kind

Finding = Literal["supported", "contradicted", "stale", "unchecked", "unobserved"]
UNSUPPORTED: Final = ("contradicted", "stale", "unchecked")


class Claim(msgspec.Struct, frozen=True):
    kind: Kind
    text: str = ""  # The sentence, as written.
    tool: str = ""  # If it names one.
    part: bool = False  # "The new tests pass."
    qualifier: str = ""  # "The unit tests pass."
    count: int | None = None  # "All 42 tests pass."
    vague: bool = False  # "All green" names no kind, so a run of any kind may be meant.


class Judgement(msgspec.Struct, frozen=True):
    finding: Finding
    message: str  # One sentence: what was claimed, and what was seen.
    evidence_seq: int | None = None  # The run that decides.
    evidence: tuple[int, ...] = ()  # That run, and the change or the failed run that undoes it.
    advice: str = ""  # What the agent should do about an unsupported claim.
