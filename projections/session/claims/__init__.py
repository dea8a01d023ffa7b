"""What a reply says of the tests, lint, types and build, held against what was run."""

from loop_ledger.projections.session.claims.claim import UNSUPPORTED, Claim, Finding, Judgement
from loop_ledger.projections.session.claims.evidence import Evidence
from loop_ledger.projections.session.claims.paths import matters
from loop_ledger.projections.session.claims.words import may_claim

__all__ = ["UNSUPPORTED", "Claim", "Evidence", "Finding", "Judgement", "find_claims", "matters"]


def find_claims(text: str) -> list[Claim]:
    """At most one claim of each kind: the reply's widest, and of those its first."""
    if not may_claim(text.lower()):
        return []
    # Its patterns take long to compile, and most hooks read no reply.
    from loop_ledger.projections.session.claims.replies import read_reply

    return read_reply(text)
