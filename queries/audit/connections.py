"""Reads a ledger from this process and from forked workers, each with a connection of its own."""

import os
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from functools import partial
from typing import Final, TypeVar

from ledger.chain import Chain
from ledger.store.layout import PAGE_SIZE, StoredChain
from ledger.verify.chain import Position
from ledger.verify.fast import SkimmingWalk, skim
from ledger.verify.whole import Collect, Verified, verify_chain
from ledger.verify.workers import WORTH_A_FORK, map_in_workers, worker_count
from loop_ledger.queries.progress import Progress

_MOST_WORKERS: Final = 4
_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


def share_work(
    work: Callable[[_Task], _Result], tasks: Iterable[_Task], *, may_fork: bool
) -> Generator[_Result, None, None]:
    """Yields the result of each task, in order. The workers may read the ledger."""
    count = worker_count(_MOST_WORKERS) if may_fork else 0
    if count:
        for chain in Chain.still_open:
            chain.store.before_fork()
    yield from map_in_workers(work, tasks, count)


class Connections:
    """Opens the ledger when a process first needs it. A chain that is lent to it stays open."""

    def __init__(self, folder: str, *, may_fork: bool, lent: Chain | None = None) -> None:
        self._folder = folder
        self._may_fork = may_fork
        self._lent = lent
        self._chains = {os.getpid(): lent} if lent else {}

    def chain(self) -> Chain:
        if os.getpid() not in self._chains:
            self._chains[os.getpid()] = Chain(self._folder)
        return self._chains[os.getpid()]

    def stored(self) -> StoredChain:
        return self.chain().reader.stored

    def verify(
        self,
        collect: Collect | None,
        progress: Progress,
        start: Position | None = None,
        *,
        with_data: bool = False,
        every_signature: bool = False,
    ) -> Verified:
        """Verifies every byte after `start`. `collect` gets the data too only `with_data`."""
        start = start or Position()
        stored = self.stored()
        size = stored.size()
        is_worth_it = self._may_fork and size - start.size > WORTH_A_FORK
        is_skimmed = is_worth_it and not with_data and not every_signature
        pages = range(start.size, size - PAGE_SIZE, PAGE_SIZE)
        skims = share_work(lambda after: skim(self.stored(), after), pages, may_fork=True)
        with closing(skims), progress("Verifying", size) as advance:
            return verify_chain(
                stored,
                collect=collect,
                every_signature=every_signature,
                start=start,
                progress=advance,
                walker=partial(SkimmingWalk, stored, skims=skims) if is_skimmed else None,
            )

    def close(self) -> None:
        """The next use connects again."""
        if self._lent is None and (chain := self._chains.pop(os.getpid(), None)):
            chain.close()
