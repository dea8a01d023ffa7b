"""How a long read tells its caller how far it has come."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

Advance = Callable[[int], None]
Progress = Callable[[str, int | None], AbstractContextManager[Advance]]  # A label, and the total.


def silent(_label: str, _total: int | None) -> AbstractContextManager[Advance]:
    return nullcontext(lambda _done: None)
