"""Every expected failure. A message gives the cause, then the next step."""


class LedgerError(Exception):
    """The base of all errors. Branch on `code` or the class, never on the message."""

    exit_code = 2
    code = "error"

    def __init__(self, message: str, *, code: str | None = None, seq: int | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.seq = seq
        if code is not None:
            self.code = code


class RefusedError(LedgerError):
    """A rule forbids the step. Nothing was written."""

    exit_code = 1
    code = "refused"


class InputError(LedgerError):
    """Bad usage or input. Nothing was written."""

    code = "bad-input"


class UnsupportedError(LedgerError):
    """The ledger uses something that only a later release understands."""

    code = "unsupported"


class BrokenChainError(LedgerError):
    """Integrity is broken. `seq` is the first bad entry, where it is known."""

    exit_code = 3
    code = "broken-chain"


class StoreUnavailableError(LedgerError):
    """The store could not be read or written. Retrying with the same id is safe."""

    exit_code = 4
    code = "store-unavailable"


class ConflictError(StoreUnavailableError):
    """Another writer got there first: read again, and decide again."""

    code = "conflict"


def read_only(folder: str) -> StoreUnavailableError:
    """The error for a write to a ledger's folder that this process may only read."""
    return StoreUnavailableError(
        f"cannot write in {folder}. Check its permissions. In an agent's sandbox, have a person "
        "make it a writable root: `ledger hook install HOST --user` does that."
    )


def explain(error: LedgerError) -> str:
    """An error's message, with the next step that all broken chains share."""
    if isinstance(error, BrokenChainError) and not error.message.endswith("."):
        return f"integrity is broken: {error.message}. Run `ledger verify` for the next step."
    return error.message
