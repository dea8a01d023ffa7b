"""The gate's tables, shared by `ledger skill` and replay."""

from hashlib import sha256

from ledger.format.entry import is_label
from ledger.text import printable

PERSONA_OF_SKILL = {
    "self-review-impl-architect": "impl-architect",
    "self-review-impl-security": "impl-security",
}
PERSONAS = tuple(PERSONA_OF_SKILL.values())
CAP_OF_TIER = {"autonomous": 3, "supervised": 2, "restricted": 0}
SEVERITIES = ("PASS", "MINOR", "MAJOR", "BLOCKING")
PASS_MARK = 0.85
RUN_PREFIX = "IMPL-"
STREAM_PREFIX = "gate/"


def cap_of(tier: str | None) -> int:
    return CAP_OF_TIER.get(tier.lower(), 0) if tier else 0


def band_of(score: float) -> str:
    if score >= PASS_MARK:
        return "PASS" if score == 1 else "MINOR"
    return "MAJOR" if score >= 0.65 else "BLOCKING"


def as_number(value: object) -> float | None:
    """Accept only a JSON number. Python would take `true` for one."""
    return value if type(value) is int or type(value) is float else None


def as_round(value: object) -> int | None:
    """Accept only a whole number from 1 up, however it is spelled."""
    if type(value) is float and value.is_integer():
        value = int(value)
    return value if type(value) is int and value >= 1 else None


def gate_stream(run_id: str) -> str:
    """Name a run's stream. An id that cannot stand in that name is cut, and tagged by hash."""
    stream = STREAM_PREFIX + run_id
    if is_label(stream):
        return stream
    tag = sha256(run_id.encode(errors="surrogatepass")).hexdigest()[:16]
    return f"{printable(stream)[:160]}~{tag}"
