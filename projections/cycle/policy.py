"""The cycle's tables, and how a finding's route, location and evidence are read from its text."""

import re
import unicodedata
from typing import Final

from ledger.vocabulary.cycle import Reported

STREAM_PREFIX: Final = "run/"

CRITICAL: Final = "CRITICAL"
WARNING: Final = "WARNING"
INFO: Final = "INFO"
RANK: Final = {CRITICAL: 0, WARNING: 1, INFO: 2}

GUARDIAN: Final = "guardian"
REVIEWERS: Final = (GUARDIAN, "skeptic", "sage", "trickster")
REVIEWERS_OF: Final = {"fast": REVIEWERS[:1], "standard": REVIEWERS[:3], "thorough": REVIEWERS}
LIMIT_OF: Final = {"fast": 1, "standard": 2, "thorough": 3}
DEFAULT_LIMIT: Final = LIMIT_OF["standard"]

DECISIONS: Final = ("merge", "cycle_back", "stop", "escalate")
EXIT_CONDITIONS: Final = ("wiggum_break", "escalated", "approved", "findings_open", "max_cycles")
MERGED_STATUSES: Final = ("merged", "awaiting_merge")
# The `cycle.choice` by which `ledger act` dates ArcheFlow's post-merge marker file.
MARKER_CHOICE: Final = ("post_merge_marker", "FAILED")

CREATOR: Final = "creator"
MAKER: Final = "maker"
_MAKER_CATEGORIES = ("quality", "consistency", "testing")
_GUARDIAN_CATEGORIES = ("security", "breaking-change", "reliability", "dependency")
CATEGORIES: Final = (*_GUARDIAN_CATEGORIES, "design", "scalability", *_MAKER_CATEGORIES)
# The routes that ArcheFlow itself lays down. Replay checks only these.
FIXED_ROUTES: Final = {
    **{(GUARDIAN, category): CREATOR for category in _GUARDIAN_CATEGORIES},
    **{("skeptic", category): CREATOR for category in ("design", "scalability")},
    **{("sage", category): MAKER for category in _MAKER_CATEGORIES},
    ("trickster", "testing"): MAKER,
}

_DEFAULT_CATEGORY = {GUARDIAN: "security", "skeptic": "design", "trickster": "reliability"}
_PLACE_OF_ROLE = {role: place for place, role in enumerate(REVIEWERS)}
_TEST_GAP = re.compile(r"\b(?:tests?|untested|coverage)\b", re.IGNORECASE).search

UNKNOWN_FILE: Final = "unknown"

# The look-behind and the possessive `+` keep a long line from being scanned once per character.
PATH_AND_LINE = re.compile(r"(?<![\w./\\-])([\w./\\-]++):([0-9]{1,15})")
# A whole location may hold more than running text can: spaces, and `app/(shop)/[id]/+page.ts`.
_WHOLE_PATH = re.compile(
    r"(?:[A-Za-z]:(?=/))?(?:[\w./ -]|(?<![^/])[@+$]|\[++[\w.-]++\]++(?=[/.])|\([\w.-]++\)/)++"
)
_PROSE = re.compile(
    r"(?:^| )(?:see|in|at|of|and|or|near|around|from|also|file|line|-) |\.\w+ ", re.IGNORECASE
)

_EVIDENCE = re.compile(
    r"(?:output|error|command|result|observed|expected|actual|reproduction):"
    r"|steps to reproduce|stack trace|exit code|line [0-9]|:[0-9]|\$ |```"
).search
_HEDGE = re.compile(
    "might be|could potentially|appears to|seems like|may not|possibly|it is possible"
    "|there could be|it might|perhaps|conceivably|one could argue"
).search


def role_order(role: str) -> tuple[int, str]:
    return _PLACE_OF_ROLE.get(role, len(REVIEWERS)), role


def approves(verdict: str | None) -> bool:
    return verdict is not None and verdict.lower() in ("approved", "approve")


def category_of(written: str | None, role: str) -> str:
    return (written or "").strip().lower() or _DEFAULT_CATEGORY.get(role, "quality")


def route(role: str, category: str, description: str, fix: str | None) -> str:
    """Say who must deal with a finding: the Creator, who plans, or the Maker, who writes code."""
    if (role, category) == ("trickster", "reliability"):
        return MAKER if _TEST_GAP(description) or _TEST_GAP(fix or "") else CREATOR
    if category in CATEGORIES:
        return MAKER if category in _MAKER_CATEGORIES else CREATOR
    return CREATOR if role in (GUARDIAN, "skeptic") else MAKER


def split_location(location: str | None) -> tuple[str, int | None]:
    """Find the file and line that a reviewer points at, whatever the slashes and Unicode form."""
    text = composed((location or "").replace("\\", "/"))
    line = None
    if match := PATH_AND_LINE.search(text):
        line = int(match[2])
        whole = text[: match.end(1)].rpartition("`")[2].strip()
        is_path = match.start() and _WHOLE_PATH.fullmatch(whole) and not _PROSE.search(whole)
        text = whole if is_path else match[1]
    return text.replace("`", "").strip().removeprefix("./") or UNKNOWN_FILE, line


def composed(text: str) -> str:
    """Join letters to their accents. A separate accent would cut a path in two."""
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def downgrade_reason(severity: str, text: str) -> str | None:
    """Apply the evidence gate: say why a finding with this text is only an INFO, if it is."""
    text = text.lower()
    if severity == INFO or _EVIDENCE(text):
        return None
    return "hedge_without_evidence" if _HEDGE(text) else "no_evidence"


def reason_against(finding: Reported) -> str | None:
    """Apply the evidence gate to a finding that was recorded as fields, and not as text."""
    if finding.file or finding.line is not None:
        return None
    parts = (finding.location, finding.description, finding.body, finding.evidence, finding.fix)
    return downgrade_reason(finding.severity, "\n".join(filter(None, parts)))
