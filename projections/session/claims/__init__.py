"""Holds what a reply says of the tests, lint, types and build against what was run."""

from loop_ledger.projections.session.claims.assessment import UNSUPPORTED, Finding
from loop_ledger.projections.session.claims.claim import Claim, may_claim
from loop_ledger.projections.session.claims.evidence import Evidence

__all__ = ["UNSUPPORTED", "Claim", "Evidence", "Finding", "find_claims"]


def find_claims(text: str) -> list[Claim]:
    """Return at most one claim of each kind: the reply's widest, and of those its first."""
    if not may_claim(text.lower()):
        return []
    # Its patterns take long to compile, and most hooks read no reply.
    from loop_ledger.projections.session.claims.replies import read_reply

    return read_reply(text)
