"""A signed, append-only audit trail for AI agents.

The names in `__all__` are the whole public API. Submodules are internal.
"""

# Names load on first use, so that the command's fast path can import a submodule cheaply.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ledger.api import History, Ledger
    from ledger.errors import (
        BrokenChainError,
        InputError,
        LedgerError,
        RefusedError,
        StoreUnavailableError,
        UnsupportedError,
    )
    from ledger.results import Event, MergeCheck, Problem, Replay
    from ledger.write.drafts import Receipt

__all__ = [
    "BrokenChainError",
    "Event",
    "History",
    "InputError",
    "Ledger",
    "LedgerError",
    "MergeCheck",
    "Problem",
    "Receipt",
    "RefusedError",
    "Replay",
    "StoreUnavailableError",
    "UnsupportedError",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'ledger' has no attribute {name!r}")
    from importlib import import_module

    usual = "errors" if name.endswith("Error") else "results"
    module = {"History": "api", "Ledger": "api", "Receipt": "write.drafts"}.get(name, usual)
    return getattr(import_module(f"ledger.{module}"), name)


def __dir__() -> list[str]:
    return list(__all__)
