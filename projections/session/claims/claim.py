"""Defines a claim, and takes a first look at a reply, which spares most a closer reading."""

import re

import msgspec

from loop_ledger.projections.session.checks import Kind

_GOOD = (
    *("pass", "green", "clean", "succe", "compil", "builds", "built", "happy", "silent", "quiet"),
    *("satisf", "accept", "nothing", "-free", "-compliant", "types check", "completes", "exit"),
    *("all good", " fine", "type check", "type-check", "typecheck", "check out", "checks out"),
    *("[x]", ":white_check_mark:", "✅", "✓", "✔", "☑", "🟢", "👍"),
    *(" gone", "disappeared", "stopped", " through", "survive", "10/10", "100%"),
)
_BAD = (
    *("error", "fail", "issue", "warning", "problem", "violation", "finding", "offens", "diagnos"),
    *("complain", "longer", "objection", "trouble", "anything", "no output", "regress"),
)
_FAILING = (
    *("fail", "error", " red", "hangs", "crashes", "except", " from", "other than", "all but"),
    *("❌", "✗", "✘"),
)
_NAMES = (
    *("test", "suite", "lint", "type", "build", "check", "`"),
    *("pyright", "clippy", "ruff", "mypy", "tsc"),
)
_DENIAL = re.compile(r"\b(?:no|0|zero|without|none|not|neither|free)\b|n['\u2019]t")
_SOUND = re.compile(
    r"\b(?:ok|works?|worked|working|valid|correctly|properly|good|healthy|content|sound"
    r"|clears?|cleared|completion|return(?:s|ed) 0)\b"
)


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
    return (
        _has(lowered, _GOOD)
        or (_has(lowered, _BAD) and bool(_DENIAL.search(lowered)))
        or (_has(lowered, _NAMES) and bool(_SOUND.search(lowered)))
    )


def may_concede(lowered: str) -> bool:
    return _has(lowered, _FAILING)


def _has(text: str, words: tuple[str, ...]) -> bool:
    return any(map(text.__contains__, words))
