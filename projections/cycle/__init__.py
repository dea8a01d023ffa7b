"""The findings cycle: reviewers report, and rules decide to merge, go round again or stop."""

from loop_ledger.projections.cycle.findings import dispositions
from loop_ledger.projections.cycle.fold import TYPES, fold
from loop_ledger.projections.cycle.summary import describe, summarize
from loop_ledger.projections.model.workflow import Workflow

WORKFLOW = Workflow(
    "runs", "Findings cycles", TYPES, fold, summarize, describe, dispositions=dispositions
)
