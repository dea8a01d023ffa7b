"""The self-review gate: two personas review a change, round by round, up to a tier's cap."""

from loop_ledger.projections.model.workflow import Workflow
from loop_ledger.projections.self_review.account import describe, summarize
from loop_ledger.projections.self_review.fold import TYPES, fold

WORKFLOW = Workflow("gates", "Self-review gates", TYPES, fold, summarize, describe)
