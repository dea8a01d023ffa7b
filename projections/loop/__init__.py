"""The review loop: an author asks for a review of one commit, until approval or escalation."""

from loop_ledger.projections.loop.findings import dispositions
from loop_ledger.projections.loop.fold import TYPES, bridges, fold
from loop_ledger.projections.loop.summary import describe, summarize
from loop_ledger.projections.model.workflow import Workflow

WORKFLOW = Workflow(
    "loops", "Review loops", TYPES, fold, summarize, describe, bridges, dispositions=dispositions
)
