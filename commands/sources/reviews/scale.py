"""The words that reviewers rate findings with, and where in a title such a word is a rating."""

import re

import msgspec

from loop_ledger.projections.cycle.policy import CRITICAL, INFO, RANK, WARNING


class Grade(msgspec.Struct, frozen=True):
    severity: str  # In the findings cycle.
    tier: str  # In the review loop.


SCALE = {
    Grade(CRITICAL, "P0"): "critical, crit, blocker, showstopper, fatal, severe, sev-0, sev-1, P0",
    Grade(CRITICAL, "P1"): "blocking, must fix, must address, required, urgent, P1",
    Grade(WARNING, "P1"): "high, major, important, serious, significant, sev-2",
    Grade(
        WARNING, "P2"
    ): "warning, warn, medium, med, moderate, should fix, should address, recommended, sev-3, P2",
    Grade(INFO, "P3"): (
        "info, informational, low, minor, trivial, cosmetic, nit, nitpick, suggestion, "
        "observation, consider, optional, advisory, non-blocking, nice to have, sev-4, P3"
    ),
}
# Read only where no word rates a finding.
_COLOURS = {
    "\U0001f534": "critical",
    "\U0001f7e0": "high",
    "\U0001f7e1": "medium",
    "\U0001f7e2": "low",
    "\U0001f535": "low",
    "\u26aa": "low",
}
# These begin a sentence, or a part of a finding, more often than a finding.
_WEAK = ("suggestion", "observation", "consider", "required", "important")
UNRATED = Grade(WARNING, "P2")


def _key(word: str) -> str:
    return re.sub("[-_ ]", "", word.lower())


_GRADES = {_key(word): grade for grade, words in SCALE.items() for word in words.split(", ")}
_SPELLINGS = sorted(", ".join(SCALE.values()).split(", "), key=len, reverse=True)
_ANY = "|".join(re.sub("[- ]", "[-_ ]?", word) for word in _SPELLINGS)
# Not a part of a longer word or of a path, such as `non-critical`, `info.py` or `high-level`.
WORD = (
    rf"(?<![^\W_])(?:(?<![^\W\d_]-)|(?<=low-))(?P<word>(?a:{_ANY})s?)"
    rf"(?:(?![^\W_]|[./_-][^\W\d_])|(?=[/-](?:{_ANY}|priority|severity|risk|[A-Z][0-9])\b))"
)
GROUP = (
    "issues|findings|problems|concerns|bugs|defects|vulnerabilities|fixes|items|improvements"
    "|changes|risks|notes|comments|gaps|recommendations|actions|errors|flaws|enhancements|points"
    "|considerations|cleanups"
)
DASH = r"(?:[\u2013-\u2015\xb7\u2022]|(?<=\s)--?(?=\s))"
DECORATION = r"(?:[\s*_`!\[(\u2139\u2190-\u2bff\ufe0f\u200d\U0001f300-\U0001faff]|</?\w++>)*+"
# `3.`, `CR-01:`, `[H2]`, `Finding #2 -`. P0 to P4 are ratings.
NUMBER = (
    r"(?:(?:finding|issue|attack|challenge|bug|problem|concern|comment|item|rec|recommendation"
    r"|requirement)\b[ #]*+)?"
    r"(?P<id>#?(?!P[0-4]\b(?![-.][0-9]))(?:(?-i:[A-Z]{1,8}[-_]|[A-Z]{1,3})){0,2}"
    r"[0-9]{1,4}(?:[.-][0-9]{1,3})?[a-z]?)(?![\w/]|[.-][^\W\d])"
    rf"[.):\]*`]*+\s*+{DASH}?"
)
_NOUN = r"(?:[- ](?:severity|priority|risk|impact|issue|bug|finding|badge|concern))?"
_DELIMITER = rf"\s*+(?:$|[:,;.!|/(\[\])<]|{DASH}|-(?:{_ANY})\b|[^\w\s`*'\"#$@&+-])"


def pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


_LEAD = pattern(
    rf"(?:\[[ x]\] )?{DECORATION}(?:{NUMBER}|(?:finding|issue|attack|challenge)\s*+(?::|{DASH})?"
    r"|(?:style|naming|docs?|test|perf) (?=nit\b))?"
    rf"{DECORATION}{WORD}{_NOUN}(?:[ -]?#?[A-Z]?[0-9.]{{1,5}}(?=[:.\]]))?"
).match
_TAGS = [
    pattern(text).search
    for text in (
        rf"(?<![\w])[\[(][^\w\[(]{{0,6}}(?:low-|[\w -]{{1,20}}[,/|] ?)?{WORD}{_NOUN}[\s*`]{{0,4}}"
        rf"(?:(?:[,;:/|-]|{DASH})[^()\[\]]{{0,60}})?[\])]",
        rf"[\[(]?\b(?:severity(?: level)?|priority)[\s*_]{{0,4}}[:=]\W{{0,8}}{WORD}[*`\])]{{0,4}}",
        rf"(?:{DASH}|\|)(?:[^\w|]|_){{1,6}}{WORD}{_NOUN}(?:(?:(?<=[0-4])|[*]{{0,2}},) [\w-]++$"
        rf"|[\W_]{{0,6}}$|[*`]{{0,2}} (?:{DASH}|\|))",
        rf"[\u2190-\u2bff\ufe0f\U0001f300-\U0001faff][ *]{{1,3}}{WORD}{_NOUN}\W{{0,6}}$",
        rf"(?:\*\*|:[0-9]{{1,9}}[`:]{{0,2}} ){WORD}(?: \([^()]{{1,80}}\))?"
        rf"(?::|\*\*(?::| {DASH}|\s{{0,4}}$))",
    )
]
_VALUE = pattern(rf"{DECORATION}(?:very |(?-i:S|SEV-?)[0-9]\W++)?{WORD}{_NOUN}").match
_ENDS = pattern(rf"`?[*_]++|`?{_DELIMITER}").match
_IN_CODE = re.compile(r"`[^`]*+`")


class Mark(msgspec.Struct):
    """A rating, and where its word stands."""

    word: str
    line: int  # From 0.
    start: int
    around: tuple[int, int] = (0, 0)  # What to cut from the title.
    is_plain: bool = True  # False if the word may only begin a sentence, as in `High latency`.

    @property
    def name(self) -> str:
        return _name_of(self.word)

    @property
    def grade(self) -> Grade:
        return _GRADES[self.name]

    @property
    def is_weak(self) -> bool:
        return self.name in _WEAK

    @property
    def is_ours(self) -> bool:
        return self.word.upper() in RANK


def _name_of(word: str) -> str:
    key = _key(word)
    return key if key in _GRADES else key[:-1]


def grade_of(word: str) -> Grade:
    return _GRADES[_name_of(word)]


def colour_in(text: str, line: int) -> Mark | None:
    """Return the rating that a coloured dot stands for."""
    words = (word for dot, word in _COLOURS.items() if dot in text)
    return next((Mark(word, line, 0, is_plain=False) for word in words), None)


def highest(marks: list[Mark]) -> Mark:
    return min(marks, key=lambda mark: (RANK[mark.grade.severity], mark.grade.tier))


def rating_in_title(text: str, line: int, offset: int) -> Mark | None:
    """Return the rating in a title. `text` begins at column `offset` of its line."""
    lead = None if re.match(r"\W*?`\[[A-Z][a-z]", text) else _LEAD(text)  # As in `[Required]`.
    if lead and (mark := _mark(lead, line, offset)).is_plain:
        return mark
    # In code, `levels[high]` rates nothing.
    prose = _IN_CODE.sub(lambda code: _hidden(code[0]), text[:400])
    for search in _TAGS:
        if tag := search(prose):
            return Mark(tag["word"], line, offset + tag.start("word"), tag.span())
    return _mark(lead, line, offset) if lead else None


def rating_in_value(text: str, line: int, offset: int) -> Mark | None:
    """Return the rating that a table's cell, or a label's value, begins with."""
    match = _VALUE(text)
    return _mark(match, line, offset) if match else None


def _hidden(code: str) -> str:
    is_kept = not re.search(r"[\[(]", code) or re.fullmatch(r"`\[(?:P[0-4]|[A-Z]++)\]`", code)
    return code if is_kept else "x" * len(code)


def _mark(match: re.Match[str], line: int, offset: int) -> Mark:
    word = match["word"]
    text = match.string
    is_plain = bool(_ENDS(text, match.end())) or (word.isupper() and not text.isupper())
    return Mark(word, line, offset + match.start("word"), match.span(), is_plain)
