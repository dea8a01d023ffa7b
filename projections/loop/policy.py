"""The protocol's constants, and how its names, times and free text are read."""

import re
from datetime import datetime, timedelta
from functools import lru_cache
from hashlib import sha256
from typing import Final

from ledger.errors import InputError
from ledger.format.times import parse_time, stored_form

DEFAULT_CAP: Final = 2
HIGHEST_CAP: Final = 3
DEFAULT_TURNS: Final = 8
DEFAULT_RUNTIME_S: Final = 600
CLOSE_OUT_MINUTES: Final = 5
REWRITE_PERCENT: Final = 80
NIT_DAYS: Final = {"update": 14, "decision": 30}  # From the merge until each is overdue.

WRITES_PACKET: Final = "writes_findings_packet"
SENDS_REPLY: Final = "sends_oacp_reply"
COMMENTS: Final = "comments_on_github"
SUBMITS_REVIEW: Final = "submits_github_review"
DEFAULT_EFFECTS: Final = (WRITES_PACKET, SENDS_REPLY)
EFFECTS: Final = (*DEFAULT_EFFECTS, COMMENTS, SUBMITS_REVIEW)

ROUNDS_EXCEEDED: Final = "max_rounds_exceeded"
BUDGET_EXCEEDED: Final = "reviewer_budget_exceeded"
RESOLVED: Final = ("fixed", "wont_fix")
DAY: Final = 86_400

_HEAD = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}").fullmatch
_PART = r"[A-Za-z0-9_.][A-Za-z0-9_.-]*"
_REPO = rf"{_PART}(?:/{_PART})+"
_STREAM = re.compile(r"loop/([^/]+)/(.+)/([0-9]{1,16})").fullmatch
_STANDING = re.compile(r"continue[- ]until[- ](?:lgtm|merged)", re.IGNORECASE).search
_BREAKERS = re.compile(r"(?:breaker|reaches)\D{0,30}(\d+)", re.IGNORECASE | re.ASCII).findall


def is_head(text: str | None) -> bool:
    return bool(text and _HEAD(text))


def loop_stream(project: str, repo: str | None, pr: int) -> str:
    place = "-" if repo is None else _label(repo, _REPO, 110)
    return f"loop/{_label(project, _PART, 64)}/{place}/{pr}"


def project_stream(project: str) -> str:
    """Where a project's messages go if they are about no pull request."""
    return f"oacp/{_label(project, _PART, 64)}"


def identity_in(stream: str) -> tuple[str | None, str | None, int | None]:
    """The project, repository and pull request that a stream's name gives."""
    if named := _STREAM(stream):
        return named[1], None if named[2] == "-" else named[2], int(named[3])
    project = stream.removeprefix("oacp/") if stream.startswith("oacp/") else None
    return project, None, None


@lru_cache(maxsize=256)
def _label(text: str, shape: str, limit: int) -> str:
    """Make text fit a stream's name: as it is if it can, or else as a hash."""
    if len(text) <= limit and re.fullmatch(shape, text):
        return text
    return "~" + sha256(text.encode(errors="replace")).hexdigest()[:24]


def is_standing(direction: str) -> bool:
    """Whether a human's direction covers more than one round."""
    return _STANDING(direction) is not None


def breaker_in(direction: str) -> int | None:
    """Give the round at which a standing direction ends, if it names one."""
    named = _BREAKERS(direction)
    return int(named[-1][:18]) if named else None


def passes_breaker(direction: str, number: int) -> bool:
    """Whether a human's words let round `number` go past an earlier breaker."""
    return "continue until merged" in direction.lower() and (breaker_in(direction) or 0) > number


def is_echo(reason: str) -> bool:
    """Whether an escalation only passes on what the feedback said."""
    return any(escalation in reason.lower() for escalation in (ROUNDS_EXCEEDED, BUDGET_EXCEEDED))


def later(time: str, seconds: float) -> str:
    try:
        return stored_form(datetime.fromisoformat(time) + timedelta(seconds=seconds))
    except OverflowError:
        return "9999-12-31T23:59:59.999999Z"


def time_in(text: str | None) -> str | None:
    try:
        return parse_time(text) if text else None
    except InputError:
        return None


def same_repo(named: str | None, wanted: str | None) -> bool:
    """Whether two names may be one repository. Case is ignored, and None matches any."""
    return named is None or wanted is None or named.casefold() == wanted.casefold()
