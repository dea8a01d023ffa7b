"""Defines a claim, and takes a first look at a reply, which spares most a closer reading."""

import re

import msgspec

from loop_ledger.projections.session.checks import Kind

_GOOD = (
    *("pass", "green", "clean", "succe", "compil", "build", "built", "happy", "exit", "all good"),
    *("all clear", "types check", "type check", "type-check", "typecheck", " ok"),
    *("[x]", "✅", "✓", "✔"),
)
_FAULTS = ("error", "fail", "issue", "warning", "problem", "violation", "finding", "regress")
_NO_FAULTS = re.compile(rf"\b(?:no|0|zero|without) .{{0,60}}(?:{'|'.join(_FAULTS)})")


class Claim(msgspec.Struct, frozen=True):
    """A reply's statement that checks of one kind pass."""

    kind: Kind
    text: str = ""  # The sentence, as written.
    tool: str = ""  # If it names one.
    part: bool = False  # "The new tests pass."
    qualifier: str = ""  # "The unit tests pass."
    count: int | None = None  # "All 42 tests pass."
    vague: bool = False  # "All green" names no kind, so a run of any kind may be meant.


def may_claim(lowered: str) -> bool:
    if any(map(lowered.__contains__, _GOOD)):
        return True
    return any(map(lowered.__contains__, _FAULTS)) and bool(_NO_FAULTS.search(lowered))
