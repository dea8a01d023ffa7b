"""The self-review gate: two personas review a change, round by round, up to a tier's cap."""

from loop_ledger.projections.gate.account import describe, summarize
from loop_ledger.projections.gate.fold import TYPES, fold
from loop_ledger.projections.workflow import Workflow

WORKFLOW = Workflow("gates", "Self-review gates", TYPES, fold, summarize, describe)
