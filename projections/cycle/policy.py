"""The cycle's tables, shared by `ledger act` and replay."""

import re
from typing import Final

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


def role_order(role: str) -> tuple[int, str]:
    return _PLACE_OF_ROLE.get(role, len(REVIEWERS)), role


def approves(verdict: str | None) -> bool:
    return verdict is not None and verdict.lower() in ("approved", "approve")


def category_of(written: str | None, role: str) -> str:
    return (written or "").strip().lower() or _DEFAULT_CATEGORY.get(role, "quality")


def route(role: str, category: str, description: str, fix: str | None) -> str:
    if (role, category) == ("trickster", "reliability"):
        return MAKER if _TEST_GAP(description) or _TEST_GAP(fix or "") else CREATOR
    if category in CATEGORIES:
        return MAKER if category in _MAKER_CATEGORIES else CREATOR
    return CREATOR if role in (GUARDIAN, "skeptic") else MAKER
