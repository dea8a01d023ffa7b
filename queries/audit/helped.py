"""Shares the reading of a ledger among forked helpers, each with a connection of its own."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from typing import TypeVar

from ledger.chain import Chain
from ledger.store.layout import StoredChain
from ledger.verify.forks import Helpers, can_fork

_MOST_HELPERS = 4
_Result = TypeVar("_Result")


@contextmanager
def helped(
    folder: str, work: Callable[[StoredChain, int], _Result], result: object, *, may_fork: bool
) -> Iterator[tuple[Chain, Helpers[int, _Result]]]:
    """`result` is the type of what `work` returns. With no helper, this process does the work."""
    with ExitStack() as stack:
        opened = cache(lambda: stack.enter_context(Chain(folder)))
        count = min(os.cpu_count() or 1, _MOST_HELPERS) if may_fork and can_fork() else 0
        for chain in Chain.still_open if count else ():
            chain.store.before_fork()
        helpers: Helpers[int, _Result] = Helpers(
            lambda task: work(opened().reader.stored, task), int, result, count
        )
        with closing(helpers):  # Before our connection: the last one to close tidies the log away.
            yield opened(), helpers
