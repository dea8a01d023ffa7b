"""Draws a progress bar on standard error, if that is a terminal and the work takes a while."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_QUIET_SECONDS = 0.5


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the amount done so far."""
    started = time.monotonic()
    with ExitStack() as stack:
        draw: Callable[[int], None] | None = None

        def advance(done: int) -> None:
            nonlocal draw
            if draw is None and time.monotonic() - started > _QUIET_SECONDS and sys.stderr.isatty():
                draw = _open_bar(stack, label, total)
            if draw:
                draw(done)

        yield advance


def _open_bar(stack: ExitStack, label: str, total: int | None) -> Callable[[int], None]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    columns = (label, BarColumn(), MofNCompleteColumn())
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = stack.enter_context(bar).add_task(label, total=total)
    return lambda done: bar.update(task, completed=done)
