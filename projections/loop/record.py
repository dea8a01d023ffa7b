"""Where `merge_check` finds the record of a loop."""

from loop_ledger.projections.loop.facts import LoopRecord

__all__ = ["LoopRecord"]
