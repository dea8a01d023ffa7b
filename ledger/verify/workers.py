"""Shares work among forked processes. They only save time: what they fail to do is done here."""

import gc
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, Final, TypeVar

from ledger.files.location import chosen

WORTH_A_FORK: Final = 2000  # Entries.

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")
_work: Callable[[Any], Any]  # Set in each worker. The fork hands it over, so it is never pickled.


def worker_count(most: int) -> int:
    """Returns how many workers to fork: none on one core, beside threads or in a user's program."""
    cores = os.cpu_count() or 1
    if cores == 1 or threading.active_count() > 1 or chosen.folder:
        return 0
    return min(cores, most)


def map_in_workers(
    work: Callable[[_Task], _Result], tasks: Iterable[_Task], count: int
) -> Iterator[_Result]:
    """Yields `work(task)` for each task, in order. The workers are forked at the first `next`."""
    pool = _start_pool(work, count) if count else None
    if pool is None:
        yield from map(work, tasks)
        return
    pending: deque[tuple[_Task, Future[_Result] | None]] = deque()
    try:
        for task in tasks:
            pending.append((task, _submit(pool, task)))
            if len(pending) > 8 * count:  # Enough to keep them busy while the caller writes.
                yield _result_of(work, *pending.popleft())
        while pending:
            yield _result_of(work, *pending.popleft())
    finally:
        pool.shutdown(cancel_futures=True)


def _start_pool(work: Callable[[Any], Any], count: int) -> ProcessPoolExecutor | None:
    """Returns None where a sandbox or a limit forbids semaphores or new processes."""
    try:
        pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _set_up, (work,))
        pool.submit(int)  # This forks them all, before a task can open anything.
    except (OSError, RuntimeError):
        for child in multiprocessing.active_children():  # Or the exit would wait for them.
            child.kill()
        return None
    return pool


def _submit(pool: ProcessPoolExecutor, task: object) -> "Future[Any] | None":
    try:
        return pool.submit(_run, task)
    except BrokenProcessPool:
        return None


def _result_of(
    work: Callable[[_Task], _Result], task: _Task, future: "Future[_Result] | None"
) -> _Result:
    """A task that failed in a worker is run again here, where a real fault is raised as usual."""
    if future is None or future.exception():
        return work(task)
    return future.result()


def _set_up(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    os.nice(5)  # The parent feeds every worker, so it must not wait for a core.
    gc.freeze()  # What was inherited, such as a DuckDB connection, must not be freed here.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A worker whose parent was killed would wait for ever, with the locks that it inherited."""
    if parent := multiprocessing.parent_process():
        parent.join()
    os._exit(1)


def _run(task: object) -> object:
    return _work(task)
