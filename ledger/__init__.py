"""A signed, append-only audit trail for AI agents.

The names in `__all__` are the whole public API. Submodules are internal.
"""

# Each name loads on first use, so that the command's fast path can import a submodule cheaply.
# Type checkers read `__init__.pyi`.
_HOMES = {
    "BrokenChainError": "ledger.errors",
    "ChangeReceipt": "loop_ledger.queries.receipt.model",
    "CheckResults": "loop_ledger.commands.record.check",
    "CycleDecision": "ledger.results",
    "Event": "ledger.results",
    "GateAnswer": "ledger.results",
    "History": "loop_ledger.commands.api.history",
    "InputError": "ledger.errors",
    "Ledger": "loop_ledger.commands.api.handle",
    "LedgerError": "ledger.errors",
    "MergeCheck": "ledger.results",
    "Problem": "ledger.results",
    "Receipt": "ledger.write.drafts",
    "RefusedError": "ledger.errors",
    "Replay": "ledger.results",
    "Review": "loop_ledger.commands.api.review",
    "ReviewStep": "ledger.results",
    "StoreUnavailableError": "ledger.errors",
    "UnsupportedError": "ledger.errors",
    "Verdict": "ledger.results",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'ledger' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return list(__all__)
