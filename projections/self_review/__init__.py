"""The self-review gate: two personas review a change, round by round, up to a tier's cap."""

from loop_ledger.projections.model.workflow import Workflow
from loop_ledger.projections.self_review.fold import TYPES, fold
from loop_ledger.projections.self_review.summary import describe, summarize

WORKFLOW = Workflow("gates", "Self-review gates", TYPES, fold, summarize, describe)
