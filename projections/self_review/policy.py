"""The gate's tables, shared by `ledger skill` and replay."""

from hashlib import sha256

from ledger.format.entry import is_label
from ledger.text import printable
from ledger.vocabulary.gate import PERSONAS, STREAM_PREFIX

PERSONA_OF_SKILL = {f"self-review-{persona}": persona for persona in PERSONAS}
CAP_OF_TIER = {"autonomous": 3, "supervised": 2, "restricted": 0}
PASS_MARK = 0.85


def cap_of(tier: str | None) -> int:
    return CAP_OF_TIER.get(tier.lower(), 0) if tier else 0


def band_of(score: float) -> str:
    if score >= PASS_MARK:
        return "PASS" if score == 1 else "MINOR"
    return "MAJOR" if score >= 0.65 else "BLOCKING"


def gate_stream(run_id: str) -> str:
    """Name a run's stream. An id that cannot stand in that name is cut, and tagged by hash."""
    stream = STREAM_PREFIX + run_id
    if is_label(stream):
        return stream
    tag = sha256(run_id.encode(errors="surrogatepass")).hexdigest()[:16]
    return f"{printable(stream)[:160]}~{tag}"
