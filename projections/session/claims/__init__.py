"""What a reply says of the tests, lint, types and build, held against what was run."""

from loop_ledger.projections.session.claims.claim import UNSUPPORTED, Claim, Finding, Judgement
from loop_ledger.projections.session.claims.evidence import Evidence
from loop_ledger.projections.session.claims.paths import matters
from loop_ledger.projections.session.claims.replies import find_claims

__all__ = ["UNSUPPORTED", "Claim", "Evidence", "Finding", "Judgement", "find_claims", "matters"]
