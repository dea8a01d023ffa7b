"""What a replay runs. Nothing is found by name: what is not listed here judges nothing."""

from typing import Any, Final

from loop_ledger.projections import cycle, loop, self_review
from loop_ledger.projections.model.workflow import Workflow

WORKFLOWS: Final[tuple[Workflow[Any], ...]] = (cycle.WORKFLOW, self_review.WORKFLOW, loop.WORKFLOW)
