from ledger.errors import (
    BrokenChainError,
    InputError,
    LedgerError,
    RefusedError,
    StoreUnavailableError,
    UnsupportedError,
)
from ledger.results import (
    CycleDecision,
    Event,
    GateAnswer,
    MergeCheck,
    Problem,
    Replay,
    ReviewStep,
    Verdict,
)
from ledger.write.drafts import Receipt
from loop_ledger.commands.api.handle import Ledger
from loop_ledger.commands.api.history import History
from loop_ledger.commands.api.review import Review
from loop_ledger.commands.record.check import CheckResults
from loop_ledger.queries.receipt.model import ChangeReceipt

__all__ = [
    "BrokenChainError",
    "ChangeReceipt",
    "CheckResults",
    "CycleDecision",
    "Event",
    "GateAnswer",
    "History",
    "InputError",
    "Ledger",
    "LedgerError",
    "MergeCheck",
    "Problem",
    "Receipt",
    "RefusedError",
    "Replay",
    "Review",
    "ReviewStep",
    "StoreUnavailableError",
    "UnsupportedError",
    "Verdict",
]
