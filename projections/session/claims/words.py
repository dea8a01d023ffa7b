"""A first look at a text, which spares most replies the reading of their sentences."""

import re

_GOOD = (
    *("pass", "green", "clean", "succe", "compil", "builds", "built", "happy", "silent", "quiet"),
    *("satisf", "accept", "nothing", "-free", "went through", "goes through", "completes", "exit"),
    *("all good", " fine", "type check", "type-check", "typecheck", "check out", "checks out"),
    *("[x]", ":white_check_mark:", "✅", "✓", "✔", "☑", "🟢"),
)
_BAD = (
    *("error", "fail", "issue", "warning", "problem", "violation", "finding", "offens", "diagnos"),
    *("complain", "longer"),
)
_NAMES = ("test", "suite", "lint", "type", "build", "ruff", "mypy", "tsc", "check", "`")
_DENIAL = re.compile(r"\b(?:no|0|zero|without|none|not|neither|free)\b|n['\u2019]t")
_SOUND = re.compile(r"\b(?:ok|works|worked|working|valid|correctly|properly)\b")


def may_claim(lowered: str) -> bool:
    return (
        _has(lowered, _GOOD)
        or (_has(lowered, _BAD) and bool(_DENIAL.search(lowered)))
        or (_has(lowered, _NAMES) and bool(_SOUND.search(lowered)))
    )


def may_matter(lowered: str) -> bool:
    """Whether a sentence may claim, admit a failure, or name what the next one is about."""
    return _has(lowered, (*_NAMES, *_BAD, *_GOOD)) or bool(_SOUND.search(lowered))


def _has(text: str, words: tuple[str, ...]) -> bool:
    return any(map(text.__contains__, words))
