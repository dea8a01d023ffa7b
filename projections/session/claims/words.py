"""A first look at a text, which spares most replies the reading of their sentences."""

import re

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
    "test",
    "suite",
    "lint",
    "type",
    "build",
    "pyright",
    "clippy",
    "ruff",
    "mypy",
    "tsc",
    "check",
    "`",
)
_DENIAL = re.compile(r"\b(?:no|0|zero|without|none|not|neither|free)\b|n['\u2019]t")
_SOUND = re.compile(
    r"\b(?:ok|works?|worked|working|valid|correctly|properly|good|healthy|content|sound"
    r"|clears?|cleared|completion|return(?:s|ed) 0)\b"
)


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
