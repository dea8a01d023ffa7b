"""Runs a check's command line, so that its exit status is its own and nobody else's doing."""

import os
import signal
import stat
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import msgspec

Output = int | IO[Any] | None  # As `subprocess` takes it. None is our own two streams.

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_RELAY = "cat 2>/dev/null || cat >/dev/null"
_DRAIN_SECONDS = 2  # A server that the check left running may hold its output open for ever.


class Ending(msgspec.Struct):
    exit_code: int | None
    signal: int | None
    duration_ms: float


def execute(command: str, folder: str, output: Output) -> Ending:
    """Run a command line. With these options, no pipe or later command can hide a failure."""
    shell = ["bash", "-e", "-o", "pipefail", "-c", command]
    started = time.monotonic()
    with (
        _unbreakable(output) as (stdout, stderr),
        subprocess.Popen(
            shell, cwd=folder, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
        ) as process,
        _passing_signals_on(process) as received,
    ):
        code = process.wait()
        duration_ms = round((time.monotonic() - started) * 1000, 1)
    # A runner may catch a signal, and exit as if it had ended.
    if received or -code in (*_STOPS, signal.SIGKILL):
        return Ending(None, received[0] if received else -code, duration_ms)
    return Ending(code if code >= 0 else 128 - code, None, duration_ms)


@contextmanager
def _passing_signals_on(process: subprocess.Popen[bytes]) -> Iterator[list[int]]:
    """Outlive a signal that stops the check, so that it is recorded. Yields those that came."""
    received: list[int] = []

    def pass_on(number: int, _frame: object) -> None:
        received.append(int(number))
        if number != signal.SIGINT or not _is_in_the_foreground():
            process.send_signal(number)

    is_main = threading.current_thread() is threading.main_thread()
    caught = [each for each in _STOPS if is_main and signal.getsignal(each) != signal.SIG_IGN]
    earlier = {number: signal.signal(number, pass_on) for number in caught}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _is_in_the_foreground() -> bool:
    """If so, the terminal has sent its Ctrl-C to the check as well."""
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


@contextmanager
def _unbreakable(output: Output) -> Iterator[tuple[Output, Output]]:
    """Yield a check's two streams. With `ledger check | head`, a closed pipe would fail it."""
    descriptor = 1 if output is None else output
    if not isinstance(descriptor, int) or not _is_pipe(descriptor):
        yield output, output
        return
    is_shared = output is not None or (_is_pipe(2) and os.path.sameopenfile(1, 2))
    relay = subprocess.Popen(["bash", "-c", _RELAY], stdin=subprocess.PIPE, stdout=descriptor)
    try:
        yield relay.stdin, relay.stdin if is_shared else None
    finally:
        with suppress(subprocess.TimeoutExpired):
            relay.communicate(timeout=_DRAIN_SECONDS)


def _is_pipe(descriptor: int) -> bool:
    with suppress(OSError):
        return stat.S_ISFIFO(os.fstat(descriptor).st_mode)
    return False
